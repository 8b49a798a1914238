"""Tells a kubelet that has miscounted from one that is between two writes."""

import logging
from collections import deque

from extender.agent.checkpoints import Checkpoints
from extender.errors import InputError

log = logging.getLogger(__name__)

_MISCOUNTED = (
    "the kubelet's memory counters are off by %+d bytes, so it may not start again; "
    "drain the node, remove memory_manager_state and restart the kubelet"
)
_LONGEST_WRITE = 2.0  # seconds
# Identical pods leave identical half-written files, and a burst has some among its whole ones.
# So a difference must also show in most of this many reads.
_READS = 9


class Drift:
    """The bytes that the memory manager counts beyond its blocks, and admits pods by."""

    def __init__(self) -> None:
        self._known = 0
        # Since the files last agreed with that. None stands for CPUs or blocks that do not add up.
        self._reads = deque[int | None](maxlen=_READS)
        self._first_seen: dict[int | None, float] = {}

    def is_settled(self, checkpoints: Checkpoints, now: float) -> bool:
        """False while the files may be half written."""
        drift = checkpoints.memory_drift if checkpoints.counts_add_up else None
        if drift is not None:  # so the others were half written
            self._first_seen.pop(None, None)
        if drift != self._known:
            self._reads.append(drift)
            has_lasted = now >= self._first_seen.setdefault(drift, now) + _LONGEST_WRITE
            if not (has_lasted and 2 * self._reads.count(drift) > _READS):
                return False
            if drift is None:
                raise InputError("the kubelet's checkpoints do not add up")
            self._known = drift
            if drift:
                log.warning(_MISCOUNTED, drift)
        self._reads.clear()
        self._first_seen.clear()
        return True
