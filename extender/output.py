"""Turns results into text and JSON that are safe to print."""

import json
from collections.abc import Iterable, Sequence

_NAMES_SHOWN = 3
_BYTE_UNITS = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


def dump_json(value: object) -> bytes:
    """Not with orjson, because a sum of quantities can pass 64 bits."""
    return json.dumps(value, separators=(",", ":")).encode()


def printable(text: str) -> str:
    """A user's text must not move the terminal's cursor, or forge a line of the log."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a table, with its cells made printable."""
    cells = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def byte_unit(amount: int) -> tuple[str, int]:
    """The suffix and the size of the largest binary unit that `amount` reaches."""
    return next((each for each in _BYTE_UNITS if amount >= each[1]), ("", 1))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = _NAMES_SHOWN) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
