"""Adds up, look by look, who was kept out of which node, and what stood idle meanwhile."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchmarks.jobs.judge import Room
from tests.lab import Json
from tests.lab.pods import pod_totals

PATIENCE = 5.0  # seconds
NOT_TRIED, NO_CODE = "not tried yet", "the scheduler's own reasons"


@dataclass
class Wait:
    """The seconds for which a pod was pending although a node would have admitted it."""

    in_all: float = 0.0
    longest: float = 0.0  # on one node, without a break
    by_node: Counter[str] = field(default_factory=Counter)
    by_reason: Counter[str] = field(default_factory=Counter)
    unbroken: dict[str, float] = field(default_factory=dict)  # by node, up to the last look


def reason_codes(pod: Json) -> set[str]:
    """The codes in the scheduler's last message, which does not say which node gave which."""
    conditions = pod.get("status", {}).get("conditions", [])
    message = "".join(c.get("message", "") for c in conditions if c["type"] == "PodScheduled")
    codes = set(re.findall(r"numafit: [^(]*\((\w+)\)", message))
    return codes or {NO_CODE if message else NOT_TRIED}


class Tally:
    def __init__(self) -> None:
        self.waits: dict[str, Wait] = defaultdict(Wait)  # by UID
        self._seconds = 0.0
        self._pinned = 0.0  # CPU seconds
        self._idle = 0.0

    def add_waits(self, seconds: float, rooms: Mapping[str, Room], pending: Sequence[Json]) -> None:
        for pod in pending:
            wait = self.waits[pod["metadata"]["uid"]]
            willing = [name for name, room in rooms.items() if room.take(pod)]
            wait.unbroken = {name: wait.unbroken.get(name, 0) + seconds for name in willing}
            if willing:
                wait.in_all += seconds
                wait.longest = max(wait.longest, *wait.unbroken.values())
                wait.by_node.update(dict.fromkeys(willing, seconds))
                wait.by_reason.update(dict.fromkeys(reason_codes(pod), seconds))

    def add_use(
        self, seconds: float, rooms: Mapping[str, Room], pending: Sequence[Json], pinned: int
    ) -> None:
        """Pending pods take room in turn, so that one gap is not counted for each of them."""
        self._seconds += seconds
        self._pinned += seconds * pinned
        left = dict(rooms)
        for pod in pending:
            for name, room in left.items():
                if after := room.take(pod):
                    left[name] = after
                    self._idle += seconds * float(pod_totals(pod).get("cpu", 0))
                    break

    @property
    def pinned_cpus(self) -> float:
        """On average."""
        return self._pinned / (self._seconds or 1)

    @property
    def idle_cpus(self) -> float:
        """Those that pending pods would have taken, on average."""
        return self._idle / (self._seconds or 1)

    def kept_out(self, node: str = "", patience: float = PATIENCE) -> list[Wait]:
        """By that node, or by any one node."""
        return [
            each
            for each in self.waits.values()
            if (each.by_node[node] if node else max(each.by_node.values(), default=0)) > patience
        ]
