"""How soon `serve` knows of a change, and what the agent and its state cost."""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from random import Random
from statistics import median, quantiles

import psutil

from benchmarks.burst.command import check_targets
from benchmarks.latency import PODS_PER_NODE, warm_cycles
from benchmarks.report import print_table, ratio
from benchmarks.rig import synthetic_rig
from extender.config.model import Config
from extender.kube.client import connect
from extender.objects.state_annotation import KUBELET_STATE
from extender.scheduling.service import Service
from tests.lab import ControlPlane, Json, container, free_port, make_pod, object_path, wait_for
from tests.lab.crd import NRT_PATH
from tests.lab.kubelet import GI, DevicePool, KubeletConfig, Machine, Node, agent_on

_GPU = "example.com/gpu"
_MACHINE = Machine(zones=2, cores_per_zone=64, threads_per_core=2, memory_per_zone=256 * GI)
_CHANGES, _MANY_PODS, _IDLE_SECONDS = 150, 250, 60
_NODES, _EVENTS_A_SECOND, _CHURN_SECONDS = 5000, 100, 20


def _node(control: ControlPlane) -> Node:
    config = KubeletConfig(port=free_port(), extra={"maxPods": _MANY_PODS})
    return Node(control, "worker", _MACHINE, config, [DevicePool(_GPU, [4, 4])])


def delay(control: ControlPlane, arguments: argparse.Namespace) -> bool:
    """From a pod's creation, or its deletion, to `serve` having the kubelet's new state."""
    rng, times = Random(arguments.seed), {"created, already bound": [], "deleted by force": []}
    with _node(control) as node, agent_on(control, node), ExitStack() as stack:
        service = Service(Config(), connect(str(control.kubeconfig)))
        service.start()
        stack.callback(service.stop)
        service.ready.wait(60)

        def holds(pod: Json) -> bool:
            uid, info = pod["metadata"]["uid"], service.cache.node(node.name)
            return bool(info and info.exact and uid in info.exact.holdings.holders)

        def since(start: float, is_known: Callable[[], bool]) -> float:
            wait_for(is_known, "serve to know", interval=0.005)
            return time.monotonic() - start

        for index in range(_CHANGES):
            sized = {"cpu": rng.randint(1, 8), "memory": "1Gi"}
            inits = [container("fetch", sized)] * rng.randint(0, 1)
            start, pod = time.monotonic(), make_pod(f"p{index}", sized | {_GPU: 1}, inits)
            pod = control.create(pod | {"spec": pod["spec"] | {"nodeName": node.name}})
            times["created, already bound"].append(since(start, lambda pod=pod: holds(pod)))
            time.sleep(rng.uniform(0, 0.5))  # at any point between the agent's polls
            start = time.monotonic()
            control.api.delete(object_path(pod))
            times["deleted by force"].append(since(start, lambda pod=pod: not holds(pod)))
    tails = {name: quantiles(each, n=100, method="inclusive")[98] for name, each in times.items()}
    rows = [
        (name, len(each), *(f"{n:.2f} s" for n in (median(each), tails[name], max(each))))
        for name, each in times.items()
    ]
    print_table("Until serve has the state", ("a pod is", "times", "median", "p99", "worst"), rows)
    return check_targets({"under 1 s at the 99th percentile": max(tails.values()) < 1})


def idle(control: ControlPlane, _: argparse.Namespace) -> bool:
    """The agent on a node where nothing changes, empty and with 250 pods."""
    rows, met = [], True
    with _node(control) as node, agent_on(control, node) as agent:
        process, path = psutil.Process(agent.daemon.pid), f"{NRT_PATH}/{node.name}"
        for count in (0, _MANY_PODS):
            for index in range(count):
                sized = {"cpu": 1, "memory": "1Gi"} | ({_GPU: 1} if index < 8 else {})
                control.create(make_pod(f"p{index}", sized, nodeName=node.name))
            wait_for(lambda count=count: _running(control) == count, "the pods to run", 600, 2)
            time.sleep(2)
            nrt, before = control.api.get(path), sum(process.cpu_times()[:2])
            time.sleep(_IDLE_SECONDS)
            share = (sum(process.cpu_times()[:2]) - before) / _IDLE_SECONDS
            size, wrote = process.memory_info().rss / 2**20, control.api.get(path) != nrt
            texts = (
                json.dumps(nrt, separators=(",", ":")),
                nrt["metadata"]["annotations"][KUBELET_STATE],
            )
            sizes = (f"{len(each) / 1024:.1f}" for each in texts)
            rows.append((count, f"{share:.2%}", round(size), "yes" if wrote else "no", *sizes))
            met &= share < 0.005 and size < 80 and not wrote
    header = "pods", "of a core", "MiB", "it wrote", "NRT, KiB", "of that, the state"
    print_table(f"The agent, idle for {_IDLE_SECONDS} s", header, rows)
    return check_targets({"below 0.5% of a core and 80 MiB, and no write": met})


def _running(control: ControlPlane) -> int:
    return len(control.api.get("/api/v1/pods?fieldSelector=status.phase=Running")["items"])


def cluster(_: ControlPlane, arguments: argparse.Namespace) -> bool:
    """`serve` with 5,000 synthetic nodes and 150,000 pods, with the agent's NRTs and with plain."""
    figures = []
    for with_agent in (False, True):
        with synthetic_rig(_NODES, PODS_PER_NODE, arguments.seed, with_agent=with_agent) as rig:
            start_up = rig.cpu_seconds()
            warm_cycles(rig, 1)
            before, sent = rig.cpu_seconds(), rig.churn(_EVENTS_A_SECOND)
            time.sleep(_CHURN_SECONDS)
            events = rig.churn(0) - sent
            time.sleep(2)
            figures.append(
                (rig.mebibytes(), start_up, (rig.cpu_seconds() - before) / events * 1000)
            )
    names = "memory, MiB", "start-up, CPU seconds", "a pod's or an NRT's event, CPU ms"
    rows = [
        (name, f"{plain:.1f}", f"{exact:.1f}", ratio(exact / plain))
        for name, plain, exact in zip(names, *figures, strict=True)
    ]
    print_table(f"serve with {_NODES:,} nodes", ("", "plain NRTs", "the agent's", "ratio"), rows)
    return check_targets({"within 500 MiB": figures[1][0] <= 500})
