"""The types of `numafit recommend`'s flags, for argparse."""

import math
import re
from argparse import ArgumentTypeError

from extender.durations import DAY, parse_duration
from policies.quantity import QuantityError, format_amount, parse_quantity, to_amount
from policies.reservation import Size
from policies.resources import CPU

_LONGEST_DAYS = 30
_SMALLEST_MEMORY = 2**20


def duration(text: str) -> float:
    seconds = 0 if text == "0" else parse_duration(text)
    if seconds is None:
        raise ArgumentTypeError(f"expected a duration such as 30s, 5m or 1h30m, got {text!r}")
    if seconds > _LONGEST_DAYS * DAY:
        raise ArgumentTypeError(f"{text} is too long; the limit is {_LONGEST_DAYS}d")
    return seconds


def positive_duration(text: str) -> float:
    if seconds := duration(text):
        return seconds
    raise ArgumentTypeError("must be more than 0")


def percentage(text: str) -> float:
    try:
        percent = float(text[:-1]) if text.endswith("%") else math.nan
    except ValueError:
        percent = math.nan
    if not 0 <= percent <= 100:
        raise ArgumentTypeError(f"expected a percentage from 0% to 100%, got {text!r}")
    return percent / 100


def size(resource: str, text: str) -> Size:
    """A quantity, or a percentage of each node's capacity."""
    if text.endswith("%"):
        return Size(share=percentage(text))
    try:
        amount = to_amount(resource, parse_quantity(text))
    except QuantityError as error:
        raise ArgumentTypeError(str(error)) from error
    if amount < 0:
        raise ArgumentTypeError(f"{text!r} is negative")
    if resource != CPU and 0 < amount < _SMALLEST_MEMORY:
        raise ArgumentTypeError(f"{text!r} is under 1Mi; write a unit, as in 512Mi or 2Gi")
    return Size(amount)


def format_size(resource: str, value: Size) -> str:
    return f"{value.share:.0%}" if value.share else format_amount(resource, value.amount)


def tenant(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise ArgumentTypeError(f"expected a tenant's ID, in ASCII without spaces, got {text!r}")
    return text


def prometheus_label(text: str) -> str:
    if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", text):
        raise ArgumentTypeError(f"expected the name of a Prometheus label, got {text!r}")
    return text
