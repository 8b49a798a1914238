"""Figures as people read them."""

from extender.status.census import AgentUse, State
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
AGENT_PROBLEMS: dict[AgentUse | None, str] = {
    AgentUse.PARTIAL: "cannot read all of the kubelet's state; numafit doctor says what it lacks",
    AgentUse.STALE: "seems to have stopped, so the zones of new pods are predicted",
    AgentUse.UNUSABLE: "has left a state that is ignored; numafit doctor says why",
    AgentUse.STOOD_DOWN: "has stood down, because another exporter writes this NRT",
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
