"""How soon a refused pod is bound once an NRT, and nothing else, makes room for it."""

import random
import time

from benchmarks.burst.cluster import Cluster
from benchmarks.burst.workload import sized
from tests.lab import Json, make_pod
from tests.lab.kubelet import Node

TRIALS = 10
_WATCH_DELAY = 0.3  # seconds for an NRT to reach numafit


def retry_delays(cluster: Cluster) -> list[float]:
    control, chance = cluster.control, random.Random(cluster.setup.seed)
    nodes, delays = list(cluster.nodes.values()), []
    for node in nodes:
        cluster.write_nrt(_with_no_cpu_free(node))
    for trial in range(TRIALS):
        time.sleep(_WATCH_DELAY)
        pod = control.create(make_pod(f"waiting-{trial}", sized(4, 1)))
        control.wait_unscheduled(pod)
        time.sleep(chance.uniform(0, 1))
        node = nodes[trial % len(nodes)]
        nrt, start = node.nrt(), time.monotonic()
        cluster.write_nrt(nrt)
        control.wait_bound(pod)
        delays.append(time.monotonic() - start)
        node.verdict(pod)
        cluster.write_nrt(_with_no_cpu_free(node))
    return delays


def _with_no_cpu_free(node: Node) -> Json:
    """Room that a pod's deletion makes needs no NRT, so the shortage has to be made up."""
    nrt = node.nrt()
    for zone in nrt["zones"]:
        for resource in zone["resources"]:
            if resource["name"] == "cpu":
                resource["available"] = "0"
    return nrt
