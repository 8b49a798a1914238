"""Two Jobs that do not fit together, and one large gang."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random
from typing import NamedTuple

from benchmarks.burst.cluster import Cluster, Setup
from benchmarks.burst.command import check_targets
from benchmarks.burst.journal import WORKLOAD, Journal
from benchmarks.burst.workload import sized
from benchmarks.priority.urgent import SOURCES
from benchmarks.report import print_table
from benchmarks.rig import numafit_serving
from extender.kube.client import connect
from extender.kube.resources import PODS
from extender.kube.watch import Watcher
from extender.objects.gangs import GANG, GANG_SIZE
from tests.lab import ControlPlane, Json, make_node, make_nrt, make_pod, object_path, wait_for
from tests.lab.kubelet import KubeletConfig

WORKERS = 8
_RUN_TIME = 10.0  # seconds
_WITHIN = 15.0


class Outcome(NamedTuple):
    spreads: list[float]  # for each Job, the seconds from its first Binding to its eighth
    overlap: int  # the most pods of the second Job that were bound while the first needed its room
    follows_after: float  # seconds from there being room to the second Job's last Binding
    refused: int


def _job(name: str) -> Json:
    marks = {GANG: name, GANG_SIZE: str(WORKERS)}
    spec = make_pod(name, sized(6, 1, gpus=1), restartPolicy="Never")["spec"]
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {
            "completionMode": "Indexed",
            "completions": WORKERS,
            "parallelism": WORKERS,
            "template": {
                "metadata": {"labels": {WORKLOAD: name}, "annotations": marks},
                "spec": spec,
            },
        },
    }


def two_jobs(control: ControlPlane, seed: int, *, with_agent: bool) -> Outcome:
    """On room for 12. numafit is killed as they are placed, and then a member is deleted."""
    setup = Setup(
        refreshed=not with_agent,
        kubelets=[KubeletConfig()] * 3,
        with_agent=with_agent,
        run_time=_RUN_TIME,
    )
    with Cluster(control, setup) as cluster:
        lives = cluster.journal.lives

        def bound(name: str) -> list[float]:
            return sorted(each.bound for each in lives(name) if each.bound)

        def on_nodes(name: str) -> int:
            return sum(each.is_on_node for each in lives(name))

        control.create(_job("a"), _job("b"))
        wait_for(lambda: len(lives()) >= WORKERS, "the pods", interval=0.005)
        time.sleep(Random(seed).uniform(0, 0.3))
        cluster.kill_numafit()
        cluster.start_numafit()
        first = wait_for(lambda: next((e for e in "ab" if len(bound(e)) >= WORKERS), None), "a Job")
        second = "ab".replace(first, "")
        wait_for(lambda: all(each.is_running for each in lives(first)), "the first Job to run")
        # Otherwise the Job would see the stub container exit with 0, and count the pod as done.
        control.api.patch(
            object_path(lost := lives(first)[0].pod), {"metadata": {"finalizers": []}}
        )
        control.delete(lost)
        wait_for(lambda: len(bound(first)) > WORKERS, "the replacement")
        overlap = len(bound(second))
        wait_for(lambda: on_nodes(first) <= 12 - WORKERS, "room for the second", interval=0.02)
        has_room = time.time()
        wait_for(lambda: len(bound(second)) >= WORKERS, "the second Job")
        wait_for(lambda: all(e.admitted or e.refusal for e in lives(second)), "the kubelets")
        return Outcome(
            [bound(name)[WORKERS - 1] - bound(name)[0] for name in (first, second)],
            overlap,
            bound(second)[-1] - has_room,
            sum(bool(each.refusal) for each in lives()),
        )


def gangs(control: ControlPlane, arguments: argparse.Namespace) -> bool:
    """Two Indexed Jobs of 8 workers on room for 12, across `kill -9` and a deleted member."""
    outcomes = {k: two_jobs(control, arguments.seed, with_agent=e) for k, e in SOURCES.items()}
    rows = [
        (
            source,
            " and ".join(f"{n:.2f}" for n in spreads) + " s",
            overlap,
            f"{after:.2f} s",
            refused,
        )
        for source, (spreads, overlap, after, refused) in outcomes.items()
    ]
    header = "with", "first to last Binding", "of the second, too soon", "it followed after"
    print_table("Two Jobs of 8 on room for 12", (*header, "refused by a kubelet"), rows)
    is_met = not any(each.overlap or each.refused for each in outcomes.values())
    return check_targets({"one runs whole, the other follows, and none is refused": is_met})


def one_gang(control: ControlPlane, members: int, timeout: str = "") -> tuple[float, float]:
    """The seconds from the last member's creation to the first Binding, and to the last."""
    zones, journal = [{"cpu": 8, "memory": "16Gi"}] * 2, Journal(lambda _: None, lambda *_: None)
    marks = {GANG: "large", GANG_SIZE: str(members)}
    pods = [make_pod(f"m{n}", sized(3, 1), annotations=marks) for n in range(members)]
    names = [f"n{n}" for n in range(members // 4 + 2)]
    settings = {"httpTimeout": timeout} if timeout else {}
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        stack.callback(control.reset)
        list(pool.map(lambda e: control.create(make_node(e, zones), make_nrt(e, zones)), names))
        watcher = Watcher(connect(str(control.kubeconfig)), PODS, journal)
        watcher.start()
        stack.callback(watcher.stop)
        numafit = stack.enter_context(numafit_serving(control.kubeconfig, settings))
        control.start_scheduler(numafit.url, lambda config: config["extenders"][0].update(settings))
        list(pool.map(control.create, pods))
        created = time.time()
        wait_for(
            lambda: sum(bool(e.bound) for e in journal.lives()) == members, "the gang", 600, 0.2
        )
        times = [each.bound - created for each in journal.lives()]
        return min(times), max(times)


def large(control: ControlPlane, arguments: argparse.Namespace) -> bool:
    """One large gang, on fake nodes that take four members each."""
    members = arguments.members
    first, last = one_gang(control, members, "" if members <= 512 else "5m")
    row = members, f"{first:.1f} s", f"{last:.1f} s"
    print_table("After the last member's creation", ("members", "first bound", "all bound"), [row])
    return check_targets({f"within {_WITHIN:g} s": last <= _WITHIN}) if members <= 256 else True
