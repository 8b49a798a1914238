"""Counts numafit's own faults, where they are caught so that each costs one node at most."""

import logging
import threading
from enum import StrEnum

from cachetools import LRUCache

log = logging.getLogger(__name__)

_LOGGED = 256


class Part(StrEnum):
    NODE = "node"
    INFERENCE = "inference"
    OBSERVER = "observer"
    VERDICT = "verdict"


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = dict.fromkeys(Part, 0)
        self._logged: LRUCache[tuple[Part, str], None] = LRUCache(_LOGGED)

    def add(self, part: Part, subject: str) -> None:
        """Counts the exception that is being handled. It is logged once for each subject."""
        with self._lock:
            self._counts[part] += 1
            is_new, self._logged[part, subject] = (part, subject) not in self._logged, None
        if is_new:
            log.exception("a fault in the %s of %s; no other is affected", part, subject)

    def counts(self) -> dict[Part, int]:
        return self._counts.copy()
