"""Reads single settings. Every error says what to write instead."""

import reprlib
from collections.abc import Callable, Collection
from contextlib import suppress

from extender.durations import parse_duration
from extender.errors import FieldError
from extender.fields import Fields, nearest

# Takes a setting that has no effect.
Warn = Callable[[FieldError], None]

SURELY_A_TYPO = 0.88  # no field or flag of the kubelet is this much like one that numafit reads


def only_keys(section: Fields, valid: Collection[str]) -> None:
    for key in section.raw:
        if key not in valid:
            raise section.error(
                key,
                f"unknown key; the nearest valid one is {nearest(key, valid)!r} "
                f"(valid here: {', '.join(valid)})",
            )


def warn_of_typos(section: Fields, known: Collection[str], warn: Warn, likeness: float = 0) -> None:
    """Only a warning, since a newer kubelet has fields and options of its own."""
    for key in section.raw:
        if key not in known and (meant := nearest(key, known, likeness)):
            warn(section.error(key, f"is ignored; did you mean {meant!r}?"))


def whole_number(section: Fields, key: str, low: int, high: int, default: int) -> int:
    if key not in section:
        return default
    with suppress(FieldError):
        if low <= (number := section.integer(key)) <= high:
            return number
    got = reprlib.repr(section.raw[key])
    raise section.error(key, f"got {got}; write a whole number from {low} to {high}")


def seconds(section: Fields, key: str, low: int, high: int, default: float) -> float:
    """A duration as Go writes it, such as `90s` or `1m30s`."""
    if key not in section:
        return default
    total = parse_duration(section.scalar(key).strip())
    if total is None or not low <= total <= high:
        raise section.error(
            key,
            f"got {reprlib.repr(section.raw[key])}; write a duration with its unit, "
            f"from {low}s to {high}s, such as 60s or 1m30s",
        )
    return total
