"""An urgent pod that only the zones keep out, beside a ReplicaSet that replaces its victims."""

import argparse
import time
from statistics import median
from typing import NamedTuple

from benchmarks.burst.cluster import Cluster, Setup
from benchmarks.burst.command import check_targets
from benchmarks.burst.workload import controller, sized
from benchmarks.report import print_table
from tests.lab import ControlPlane, make_pod, wait_for
from tests.lab.kubelet import KubeletConfig

SOURCES = {"the agent": True, "plain NRTs": False}
_TRIALS, _ZONES = 20, 4
_WITHIN = 2.0  # seconds


class Trial(NamedTuple):
    victims: int
    until_evicted: float  # seconds from the pod's creation
    until_running: float  # from its last victim's end, which comes before the deletion


def trials(control: ControlPlane, count: int, *, with_agent: bool) -> tuple[list[Trial], int]:
    """Also how many pods a kubelet refused.

    Each zone runs a pod of 10 CPUs, and has 5 or 6 left. The urgent pod asks for 8.
    """
    setup = Setup(
        refreshed=not with_agent,
        kubelets=[KubeletConfig()] * (_ZONES // 2),
        with_agent=with_agent,
        config={"zonePreemption": True},
    )
    with Cluster(control, setup) as cluster:
        for name, value in (("batch", 10), ("urgent", 100_000)):
            head = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
            control.create(head | {"metadata": {"name": name}, "value": value})
        batch = make_pod("batch", sized(10, 1), priorityClassName="batch")
        control.create(controller(batch, _ZONES + 1))
        done = [_trial(cluster, f"urgent-{number}") for number in range(count)]
        return done, sum(bool(life.refusal) for life in cluster.journal.lives())


def _trial(cluster: Cluster, name: str) -> Trial:
    lives = cluster.journal.lives
    wait_for(lambda: sum(e.is_running for e in lives("batch")) == _ZONES, "the batch to run")
    start = time.time()
    pod = cluster.control.create(make_pod(name, sized(8, 1), priorityClassName="urgent"))

    def victims() -> list:
        return [e for e in lives("batch") if not e.is_live and (e.gone or start) >= start]

    wait_for(victims, "an eviction", interval=0.01)
    evicted = time.time()
    wait_for(lambda: not any(e.is_on_node for e in victims()), "the victims to end", interval=0.01)
    ended = time.time()
    wait_for(lambda: any(each.is_running for each in lives(name)), f"{name} to run", interval=0.01)
    trial = Trial(len(victims()), evicted - start, time.time() - ended)
    wait_for(lambda: all(each.gone for each in victims()), "the victims to be deleted")
    cluster.control.delete(pod)
    return trial


def urgent(control: ControlPlane, _: argparse.Namespace) -> bool:
    """An urgent pod preempts for a zone, while a ReplicaSet keeps making replacements."""
    rows, met = [], True
    for source, with_agent in SOURCES.items():
        done, refused = trials(control, _TRIALS, with_agent=with_agent)
        good = sum(each.victims == 1 and each.until_running <= _WITHIN for each in done)
        times = ([each.until_evicted for each in done], [each.until_running for each in done])
        figures = (f"{median(each):.2f} / {max(each):.2f} s" for each in times)
        rows.append((source, f"{good} of {_TRIALS}", *figures, refused))
        met &= good == _TRIALS and not refused
    header = "with", "one victim, and in time", "created to eviction", "victim ended to running"
    print_table("An urgent pod, median / worst", (*header, "refused by a kubelet"), rows)
    return check_targets({f"it runs within {_WITHIN:g} s of its one victim's going": met})
