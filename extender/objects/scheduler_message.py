"""Reads which rules the scheduler's message on a pending pod blames."""

import re

from extender.objects.affinity import DRA_CLAIMS, SPREAD, VOLUMES
from policies.reasons import PREFIX

AFFINITY, HOST_PORTS = "affinity", "host ports"
_PHRASES = {
    AFFINITY: ("pod affinity", "anti-affinity"),
    SPREAD: ("topology spread",),
    VOLUMES: ("volume", "free storage"),
    HOST_PORTS: ("free ports",),
    DRA_CLAIMS: ("resourceclaim", "resource claim", "allocate all claims", "device class"),
}
_OF_ROOM = (PREFIX, "Insufficient ", "Too many pods", "free ports", "anti-affinity")
_REFUSED_BY_NUMAFIT = re.compile(rf"[:,] ([0-9]{{1,9}}) {re.escape(PREFIX)}")


def lacks_only_room(message: str) -> bool:
    """Whether moving other pods is all that it takes, on some of the nodes."""
    is_of_room = any(each in _of_filters(message) for each in _OF_ROOM)
    return is_of_room and {SPREAD, VOLUMES, DRA_CLAIMS}.isdisjoint(rules_named_in(message))


def rules_named_in(message: str) -> list[str]:
    text = _of_filters(message).lower()
    return [rule for rule, phrases in _PHRASES.items() if any(each in text for each in phrases)]


def count_refused_by_numafit(message: str) -> int:
    """Of nodes."""
    return sum(map(int, _REFUSED_BY_NUMAFIT.findall(_of_filters(message))))


def _of_filters(message: str) -> str:
    """The part on preemption repeats the reasons, or gives others that are beside the point."""
    return message.partition(" preemption: ")[0]
