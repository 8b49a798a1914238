"""Reads once what many objects have in common."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import TypeVar, TypeVarTuple

from orjson import OPT_PASSTHROUGH_SUBCLASS, dumps

_Arguments = TypeVarTuple("_Arguments")
_Value = TypeVar("_Value")

# The parts of an object that a reader looks at, and whatever else its result depends on.
Content = tuple[object, Hashable]

# For each reader.
_MOST_KEYS = 4096
_MOST_CHARACTERS = 4 << 20


def by_content(
    content_of: Callable[[*_Arguments], Content],
) -> Callable[[Callable[[*_Arguments], _Value]], Callable[[*_Arguments], _Value]]:
    """Remembers a reader's results. `content_of` must leave out nothing that the reader uses.

    It need check no types: where it fails, the object is read in full. So is a malformed one,
    each time, since errors are not remembered.
    """

    def decorate(read: Callable[[*_Arguments], _Value]) -> Callable[[*_Arguments], _Value]:
        known: dict[tuple[str, Hashable], _Value] = {}
        characters = 0

        @wraps(read)
        def remembered(*arguments: *_Arguments) -> _Value:
            nonlocal characters
            try:
                parts, rest = content_of(*arguments)
                # Decoded, because orjson's bytes keep their spare room.
                text = dumps(parts, None, OPT_PASSTHROUGH_SUBCLASS).decode()
            except (AttributeError, LookupError, TypeError):
                text = ""
            if not 0 < len(text) <= _MOST_CHARACTERS:
                return read(*arguments)
            try:
                return known[text, rest]
            except KeyError:
                characters += len(text)
            if len(known) >= _MOST_KEYS or characters > _MOST_CHARACTERS:
                known.clear()  # unlike an eviction order, this needs no lock
                characters = len(text)
            value = known[text, rest] = read(*arguments)
            return value

        return remembered

    return decorate
