"""Kubernetes resource quantities, in exact arithmetic."""

import re
from fractions import Fraction
from functools import lru_cache

from policies.resources import CPU, ONE_CPU, is_device

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_GRAMMAR = re.compile(
    r"(?P<sign>[+-]?)(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*))?"
    r"(?:[eE](?P<exponent>[+-]?[0-9]+)|(?P<suffix>[KMGTPE]i|[numkMGTPE])?)"
)
_NANO = 10**9
_INT64_MAX = 2**63 - 1
# Far above real use; they keep a hostile `1e999999999` from taking all memory.
_MAX_LENGTH = 128
_MAX_EXPONENT = 150


class QuantityError(ValueError):
    """Text that is no quantity. The message gives the fix, where one can be guessed."""


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Fraction:
    """The value of `text`, rounded away from zero to a billionth as Kubernetes does."""
    if len(text) > _MAX_LENGTH:
        raise QuantityError(f"a quantity has at most {_MAX_LENGTH} characters, not {len(text)}")
    if text.isascii() and text.isdecimal():  # as exporters write bytes, which seldom recur
        return Fraction(int(text))
    stripped = text.strip()
    parts = _GRAMMAR.fullmatch(stripped)
    if not stripped or parts is None:
        raise QuantityError(f"{text!r} is not a quantity; {_advice(stripped)}")
    decimals = parts["fraction"] or ""
    nanos, divisor = int(parts["whole"] + decimals or 0) * _NANO, 10 ** len(decimals)
    suffix = parts["suffix"] or ""
    if suffix in _BINARY:
        nanos = min(nanos * _BINARY[suffix], _INT64_MAX * _NANO * divisor)
    else:
        exponent = int(parts["exponent"] or _DECIMAL[suffix])
        if exponent > _MAX_EXPONENT:
            raise QuantityError(f"{text!r} is too large; the highest exponent is {_MAX_EXPONENT}")
        if exponent >= 0:
            nanos *= 10**exponent
        else:
            divisor *= 10 ** min(-exponent, _MAX_EXPONENT)
    nanos = -(-nanos // divisor)
    return Fraction(-nanos if parts["sign"] == "-" else nanos, _NANO)


def _advice(text: str) -> str:
    compact = text.replace(" ", "").replace("_", "")
    if re.fullmatch(r"[0-9]+,[0-9]{3}[A-Za-z]*", compact):
        return f"write {compact.replace(',', '')} or {compact.replace(',', '.')}, with no comma"
    compact = compact.replace(",", ".")
    if sized := re.fullmatch(r"([0-9.]+)([KMGTPE])(i?)B?", compact, re.IGNORECASE):
        number, prefix, binary = sized[1], sized[2].upper(), sized[3]
        if binary:
            return f"write {number}{prefix}i"
        if not compact.endswith("m"):
            decimal = "k" if prefix == "K" else prefix
            return f"write {number}{prefix}i (powers of 1024) or {number}{decimal} (of 1000)"
    if counted := re.fullmatch(r"([0-9.]+)(?:cores?|v?cpus?|B|bytes?)", compact, re.IGNORECASE):
        return f"write {counted[1]}, with no unit"
    if compact and _GRAMMAR.fullmatch(compact):
        return f"write {compact}"
    return "write a number with an optional suffix, such as 2, 1.5, 500m or 4Gi"


def to_amount(resource: str, value: Fraction) -> int:
    """Round up to millicores for CPU, and to whole units for all else."""
    numerator = value.numerator * ONE_CPU if resource == CPU else value.numerator
    return -(-numerator // value.denominator)


def from_amount(resource: str, amount: int) -> Fraction:
    return Fraction(amount, ONE_CPU if resource == CPU else 1)


def format_amount(resource: str, amount: int) -> str:
    """A short quantity that stands for exactly `amount`."""
    if resource == CPU:
        return f"{amount}m" if amount % ONE_CPU else str(amount // ONE_CPU)
    if not amount or is_device(resource):
        return str(amount)
    units = _BINARY | {name: 10**power for name, power in _DECIMAL.items() if power >= 0}
    suffix = max((name for name in units if amount % units[name] == 0), key=units.__getitem__)
    return f"{amount // units[suffix]}{suffix}"
