"""Figures as people read them."""

from extender.status.census import State
from policies.quantity import format_amount
from policies.resources import CPU, ONE_CPU, is_memory

_BYTE_UNITS = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))
_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60))

STATES = {
    State.CURRENT: "current",
    State.BEHIND: "NRT behind",
    State.UNCERTAIN: "zones uncertain",
    State.DOUBTED: "in doubt",
    State.NO_TOPOLOGY: "no NRT",
}


def amount(value: int, resource: str) -> str:
    """Bytes are cut to a tenth of their unit, so that no zone seems to have more than it has."""
    if value < 0:
        return f"-{amount(-value, resource)}"
    if resource == CPU:
        return f"{value / ONE_CPU:,.3f}".rstrip("0").rstrip(".")
    for suffix, unit in _BYTE_UNITS if is_memory(resource) else ():
        if value >= unit:
            return f"{value * 10 // unit / 10:g}{suffix}"
    return format_amount(resource, value)


def duration(seconds: float) -> str:
    for name, unit in _TIME_UNITS:
        if seconds >= 2 * unit:
            return f"{seconds // unit:.0f} {name}"
    return f"{max(seconds, 0):.0f} s"
