"""Drives a workload, and looks at the cluster four times a second."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from benchmarks.burst.journal import Life
from benchmarks.jobs.cluster import Cluster
from benchmarks.jobs.judge import Judge
from benchmarks.jobs.tally import Tally
from tests.lab import LabError, wait_for

_STEP = 0.25  # seconds
# Until pods begin to leave, every scheduler looks alike. Averages start after this many seconds.
_WARM_UP = 15.0


class Length(NamedTuple):
    """A run ends at whichever comes first."""

    seconds: float
    pods: int | None = None  # created


@dataclass(frozen=True)
class Outcome:
    lives: list[Life]
    tally: Tally
    seconds: float
    cpus: int  # that the nodes offer
    scans: Counter[str]
    predictions: Counter[str]
    machine_busy: float  # the share of this machine's CPU time that was in use

    def judged(self, node: str = "") -> list[Life]:
        """The pods that this kubelet, or any, admitted or refused."""
        lives = (life for life in self.lives if life.admitted or life.refusal)
        return [life for life in lives if node in ("", life.node)]

    def refused(self, node: str = "") -> list[Life]:
        return [life for life in self.judged(node) if life.refusal]


def run(cluster: Cluster, length: Length) -> Outcome:
    workload, tally = cluster.workload, Tally()
    empty = {name: reader.latest() for name, reader in cluster.truths.items()}
    judges = {name: Judge(workload.machine, workload.kubelets[name], empty[name]) for name in empty}
    cpus = sum(sum(truth["free"]["cpu"]) for truth in empty.values())
    start = last = time.monotonic()
    psutil.cpu_percent()
    while last - start < length.seconds:
        cluster.check()
        now, lives = time.monotonic(), cluster.journal.lives()
        if length.pods and len(lives) >= length.pods:
            break
        truths = {name: reader.latest() for name, reader in cluster.truths.items()}
        bound = [life for life in lives if life.is_on_node]
        pending = [life.pod for life in lives if life.is_pending]
        rooms = {
            name: judge.room(
                truths[name], cluster.manifests[name], [x.pod for x in bound if x.node == name]
            )
            for name, judge in judges.items()
        }
        tally.add_waits(now - last, rooms, pending)
        if now - start >= min(_WARM_UP, length.seconds / 2):
            free = sum(sum(truth["free"]["cpu"]) for truth in truths.values())
            tally.add_use(now - last, rooms, pending, cpus - free)
        last = now
        workload.step(cluster.control, lives)
        time.sleep(max(0, now + _STEP - time.monotonic()))
    lives, busy = cluster.journal.lives(), psutil.cpu_percent() / 100
    _await_verdicts([life for life in lives if life.node])
    return Outcome(lives, tally, last - start, cpus, cluster.scans(), cluster.predictions(), busy)


def _await_verdicts(bound: list[Life]) -> None:
    def all_in() -> bool:
        return all(life.admitted or not life.is_live for life in bound)

    with suppress(LabError):  # a pod with no verdict counts neither way
        wait_for(all_in, "the last verdicts", timeout=5)
