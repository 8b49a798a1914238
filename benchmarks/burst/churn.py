"""Mixed pods that come and go on nearly full nodes."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from benchmarks.burst import exporter, oracle
from benchmarks.burst.cluster import Cluster
from benchmarks.burst.journal import Life
from benchmarks.burst.workload import Churn
from tests.lab.pods import container_totals

STEPS = 170
_STEP_SECONDS = 0.25
_LOOP = 3  # refusals of one workload's pods by one kubelet

Faults = Mapping[int, Callable[[Cluster], None]]  # by the step that they follow


@dataclass(frozen=True)
class Outcome:
    lives: list[Life]
    binds: Counter[str]
    cpu_share: float  # of the nodes' CPUs, requested by admitted pods, on average
    pending: list[Life]  # at the end
    stranded: list[Life]  # those of them that a kubelet would have admitted

    @property
    def admitted(self) -> list[Life]:
        return [life for life in self.lives if life.admitted]

    @property
    def refused(self) -> list[Life]:
        return [life for life in self.lives if life.refusal]

    @property
    def loops(self) -> int:
        refusals = Counter((life.workload, life.node) for life in self.refused)
        return sum(count >= _LOOP for count in refusals.values())


def run_churn(cluster: Cluster, steps: int = STEPS, faults: Faults | None = None) -> Outcome:
    churn, start = Churn(cluster), time.time()
    churn.start()
    for step in range(steps):
        next_step = time.time() + _STEP_SECONDS
        churn.step()
        if faults and step in faults:
            faults[step](cluster)
        time.sleep(max(0, next_step - time.time()))
    end = time.time()
    if cluster.setup.refreshed:
        time.sleep(exporter.PERIOD)  # every node reports once more
    cluster.settle(limit=15 if cluster.numafit else 3)
    cluster.stop_scheduling()
    lives, binds = cluster.journal.lives(), cluster.binds()
    pending = [life for life in lives if life.is_pending]
    stranded = _stranded(cluster, pending) if cluster.numafit else []
    return Outcome(lives, binds, _cpu_share(cluster, lives, start, end), pending, stranded)


def _stranded(cluster: Cluster, pending: list[Life]) -> list[Life]:
    running = [life for life in cluster.journal.lives() if life.is_live and life.node]
    fits = {
        workload: any(
            oracle.would_admit(node, pod, [each.pod for each in running if each.node == name])
            for name, node in cluster.nodes.items()
        )
        for workload, pod in {life.workload: life.pod for life in pending}.items()
    }
    return [life for life in pending if fits[life.workload]]


def _cpu_share(cluster: Cluster, lives: list[Life], start: float, end: float) -> float:
    used = sum(
        container_totals(life.pod)["cpu"] * max(0, min(life.gone or end, end) - life.admitted)
        for life in lives
        if life.admitted
    )
    nodes = cluster.nodes.values()
    cpus = sum(len(node.machine.cpus()) - len(node.config.reserved_cpus) for node in nodes)
    return used / (cpus * (end - start))
