"""Kubernetes resource quantities, in exact arithmetic."""

import math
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
_MAX_EXPONENT = 256


class QuantityError(ValueError):
    """Text that is no quantity. The message gives the fix, where one can be guessed."""


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Fraction:
    """The value of `text`, rounded away from zero to a billionth as Kubernetes does."""
    stripped = text.strip()
    if len(text) > _MAX_LENGTH:
        raise QuantityError(f"a quantity has at most {_MAX_LENGTH} characters, not {len(text)}")
    parts = _GRAMMAR.fullmatch(stripped)
    if not stripped or parts is None:
        raise QuantityError(f"{text!r} is not a quantity; {_advice(stripped)}")
    decimals = parts["fraction"] or ""
    value = Fraction(int(parts["whole"] + decimals or 0), 10 ** len(decimals))
    suffix = parts["suffix"] or ""
    if suffix in _BINARY:
        value = min(value * _BINARY[suffix], Fraction(_INT64_MAX))
    else:
        exponent = int(parts["exponent"] or _DECIMAL[suffix])
        if exponent > _MAX_EXPONENT:
            raise QuantityError(f"{text!r} is too large; the exponent may be {_MAX_EXPONENT}")
        value *= Fraction(10) ** max(exponent, -_MAX_EXPONENT)
    value = Fraction(math.ceil(value * _NANO), _NANO)
    return -value if parts["sign"] == "-" else value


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
    if compact and _GRAMMAR.fullmatch(compact):
        return f"write {compact}"
    return "write a number with an optional suffix, such as 2, 1.5, 500m or 4Gi"


def to_amount(resource: str, value: Fraction) -> int:
    """Round up to millicores for CPU, and to whole units for all else."""
    return math.ceil(value * ONE_CPU if resource == CPU else value)


def format_amount(resource: str, amount: int) -> str:
    """A short quantity that stands for exactly `amount`."""
    if resource == CPU:
        return f"{amount}m" if amount % ONE_CPU else str(amount // ONE_CPU)
    if not amount or is_device(resource):
        return str(amount)
    units = _BINARY | {name: 10**power for name, power in _DECIMAL.items() if power >= 0}
    suffix = max((name for name in units if amount % units[name] == 0), key=units.__getitem__)
    return f"{amount // units[suffix]}{suffix}"
