"""Typed access to decoded JSON or YAML, with errors that name the field."""

import difflib
import re
import reprlib
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from enum import StrEnum
from fractions import Fraction
from typing import Any, TypeVar

from extender.errors import FieldError, FieldPath
from policies.quantity import QuantityError, parse_quantity, to_amount

Json = dict[str, Any]
Choice = TypeVar("Choice", bound=StrEnum)
_SCALARS = (str, int, float)
_WHOLE = re.compile(r"(-?[0-9]{1,18})(\.0*)?")

# YAML 1.1's booleans.
SWITCH_WORDS = {
    spelling: state
    for state, words in ((True, ("true", "yes", "y", "on")), (False, ("false", "no", "n", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}


def folded(word: str) -> str:
    """Without case, width, spaces or punctuation, to recognise a word that was typed loosely."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", word[:100]).lower()))


def nearest(word: str, valid: Iterable[str], cutoff: float = 0) -> str | None:
    """The most alike of `valid`, whatever the case; None if none reaches `cutoff` (0 to 1)."""
    by_lower = {each.lower(): each for each in valid}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


class Switch(str):
    """An unquoted `yes`, `off` or the like: a boolean where one is wanted, and else a word."""


class Numeral(int):
    """An unquoted `010` or `1_000`: a number where one is wanted, and else its spelling."""

    spelling: str

    @classmethod
    def spelled(cls, value: int, spelling: str) -> "Numeral":
        numeral = cls(value)
        numeral.spelling = spelling
        return numeral

    def __str__(self) -> str:
        return self.spelling


class Fields:
    """A mapping, and the path to it. A missing field and a null one are the same."""

    __slots__ = ("path", "raw")

    def __init__(self, raw: object, path: FieldPath = ()) -> None:
        if raw is None:
            raw = {}
        elif not isinstance(raw, dict):
            raise FieldError(path, f"expected an object, got {reprlib.repr(raw)}")
        self.raw: Json = raw
        self.path = path

    def __contains__(self, key: str) -> bool:
        return self.raw.get(key) is not None

    def error(self, key: str, problem: str) -> FieldError:
        return FieldError((*self.path, key), problem)

    def child(self, key: str) -> "Fields":
        return Fields(self.raw.get(key), (*self.path, key))

    def items(self, key: str, limit: int | None = None) -> list[Any]:
        value = self.raw.get(key)
        if value is None:
            return []
        if not isinstance(value, list):
            raise self._wrong_type(key, "a list")
        if limit is not None and len(value) > limit:
            raise self.error(key, f"has {len(value)} entries; the limit is {limit}")
        return value

    def children(self, key: str, limit: int | None = None) -> Iterator["Fields"]:
        for index, item in enumerate(self.items(key, limit)):
            yield Fields(item, (*self.path, key, index))

    def entry(self, key: str, index: int) -> "Fields":
        """One of `children`."""
        return Fields(self.raw[key][index], (*self.path, key, index))

    def text(self, key: str, default: str = "") -> str:
        value = self.raw.get(key)
        if isinstance(value, str):
            return value
        if value is None:
            return default
        raise self._wrong_type(key, "a string")

    def required_text(self, key: str) -> str:
        if value := self.text(key):
            return value
        raise self.error(key, "is missing")

    def scalar(self, key: str, default: str = "") -> str:
        """Text that people often leave unquoted, such as a label's value."""
        value = self.raw.get(key)
        if value is None:
            return default
        if type(value) is str:
            return value
        if isinstance(value, bool):
            return "true" if value else "false"
        return str(value) if isinstance(value, _SCALARS) else self.text(key)

    def scalars(self, key: str) -> dict[str, str]:
        child = self.child(key)
        return {str(name): child.scalar(name) for name in child.raw}

    def choice(self, key: str, choices: type[Choice]) -> Choice | None:
        text = self.scalar(key)
        try:
            return choices(text) if text else None
        except ValueError:
            problem = self._wrong_type(key, f"one of {', '.join(choices)}").problem
            if meant := nearest(text, choices, cutoff=0.6):
                problem += f"; did you mean {meant}?"
            raise self.error(key, problem) from None

    def integer(self, key: str, default: int = 0) -> int:
        value = self.raw.get(key)
        if value is None:
            return default
        if isinstance(value, int) and not isinstance(value, bool):
            return int(value)
        # Templating tools add quotes, and generators a point.
        if isinstance(value, str | float) and (whole := _WHOLE.fullmatch(str(value).strip())):
            return int(whole[1])
        raise self._wrong_type(key, "a whole number")

    def flag(self, key: str, *, default: bool = False) -> bool:
        value = self.raw.get(key)
        if value is None:
            return default
        if isinstance(value, Switch):
            return SWITCH_WORDS[value]
        if not isinstance(value, bool):
            raise self._wrong_type(key, "true or false")
        return value

    def timestamp(self, key: str) -> float | None:
        """Seconds since the epoch, from RFC 3339."""
        text = self.text(key)
        if not text:
            return None
        try:
            moment = datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OverflowError):
            raise self._wrong_type(key, "a time such as 2031-01-01T12:00:00Z") from None

    def quantity(self, key: str, *, signed: bool = False) -> Fraction:
        value = self.raw.get(key)
        if value is None:
            return Fraction(0)
        if isinstance(value, bool) or not isinstance(value, _SCALARS):
            raise self._wrong_type(key, "a quantity")
        try:
            quantity = parse_quantity(value if isinstance(value, str) else repr(value))
        except QuantityError as error:
            raise self.error(key, str(error)) from error
        if quantity.numerator < 0 and not signed:
            raise self.error(key, f"{value!r} is negative; a quantity must be 0 or more")
        return quantity

    def quantities(self, key: str) -> dict[str, Fraction]:
        if self.raw.get(key) is None:
            return {}
        child = self.child(key)
        return {str(name): child.quantity(name) for name in child.raw}

    def amounts(self, key: str) -> dict[str, int]:
        """A resource list, in millicores and base units."""
        return {name: to_amount(name, value) for name, value in self.quantities(key).items()}

    def _wrong_type(self, key: str, expected: str) -> FieldError:
        return self.error(key, f"expected {expected}, got {reprlib.repr(self.raw[key])}")
