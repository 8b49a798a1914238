"""Names and figures as people read them."""

import re
from functools import lru_cache

from extender.cache.placements import Source
from extender.output import byte_unit
from extender.status.census import AgentUse, Mark, State
from policies.quantity import format_amount
from policies.resources import CPU, MEMORY, ONE_CPU, is_device, is_memory

_NUMBER = re.compile("[0-9]+")
_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60))

TAGS: dict[State | Mark, str] = {
    State.CURRENT: "current",
    State.BEHIND: "NRT behind",
    State.UNCERTAIN: "zones uncertain",
    State.DOUBTED: "in doubt",
    State.NO_TOPOLOGY: "no NRT",
    Mark.CORDONED: "cordoned",
    Mark.NOT_READY: "not ready",
    Mark.NO_ZONES: "NRT is empty",
    Mark.UNREADABLE_NRT: "unreadable NRT",
    Mark.UNREADABLE_NODE: "unreadable Node",
    Mark.UNREADABLE_POD: "unreadable Pod",
}
SOURCES = {
    Source.KUBELET: "read from the kubelet",
    Source.PREDICTED: "predicted",
    Source.INFERRED: "inferred",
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
    suffix, unit = byte_unit(value)
    if suffix and is_memory(resource):
        return f"{value * 10 // unit / 10:g}{suffix}"
    return f"{value:,}" if is_device(resource) else format_amount(resource, value)


def duration(seconds: float) -> str:
    for name, unit in _TIME_UNITS:
        if seconds >= 2 * unit:
            return f"{seconds // unit:.0f} {name}"
    return f"{max(seconds, 0):.0f} s"


def display_order(resource: str) -> tuple[bool, bool, bool, str]:
    return resource != CPU, resource != MEMORY, not is_device(resource), resource


@lru_cache(maxsize=16384)
def natural_order(name: str) -> tuple[str, str]:
    """`gpu-2` comes before `gpu-10`."""
    return _NUMBER.sub(lambda digits: digits[0].zfill(20), name), name
