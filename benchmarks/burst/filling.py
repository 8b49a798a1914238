"""Identical pods, more than there is room for."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from benchmarks.burst import oracle
from benchmarks.burst.cluster import Cluster
from benchmarks.burst.workload import controller, sized
from tests.lab import Json, LabError, make_pod, object_path, wait_for
from tests.lab.kubelet import Node

_SURPLUS = 4


class Filling(NamedTuple):
    slots: int  # by the kubelets' own books
    running: int
    pending: int
    failed: int
    seconds: float  # until the last pod was bound


def fragment(node: Node, seed: int) -> None:
    """Leaves the zones unevenly used, by pods that no scheduler placed."""
    pick = random.Random(f"{seed} {node.name}").randint
    for index in range(pick(1, 3)):
        size = sized(pick(1, 6), pick(1, 8), gpus=pick(0, 2) // 2)
        node.verdict(node.submit(make_pod(f"resident-{node.name}-{index}", size)))


def fill(
    cluster: Cluster,
    pod: Json,
    fault: Callable[[Cluster], None] | None = None,
    limit: float = 15,
) -> Filling:
    """A Deployment of four more pods than fit. `fault` strikes once a quarter of them are bound."""
    name, slots = pod["metadata"]["name"], oracle.slots(cluster.nodes.values(), pod)
    journal, start = cluster.journal, time.time()
    cluster.control.create(controller(pod, slots + _SURPLUS))

    def bound() -> list[float]:
        return [life.bound for life in journal.lives(name) if life.bound]

    wait_for(lambda: len(bound()) >= max(1, slots // 4), "the first binds", interval=0.002)
    if fault:
        fault(cluster)
    deadline = time.time() + limit
    with suppress(LabError):  # falling short is a result
        wait_for(
            lambda: sum(life.is_running for life in journal.lives(name)) >= slots, "pods", limit
        )
    cluster.settle(deadline - time.time())
    lives = journal.lives(name)
    return Filling(
        slots,
        sum(life.is_running for life in lives),
        sum(life.is_pending for life in lives),
        sum(bool(life.refusal) for life in lives),
        max(bound()) - start,
    )


def empty(cluster: Cluster, pod: Json) -> None:
    """Scales a Deployment to nothing, and waits until its pods are gone."""
    cluster.control.api.patch(object_path(controller(pod, 0)), {"spec": {"replicas": 0}})
    name = pod["metadata"]["name"]
    wait_for(
        lambda: all(life.gone or life.refusal for life in cluster.journal.lives(name)),
        f"the pods of {name} to go",
    )
