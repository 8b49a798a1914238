"""How long each plan takes once a large cluster is loaded, beside the time for loading it."""

import argparse
import gc
import time
from collections.abc import Callable

from benchmarks.report import print_table, ratio
from benchmarks.synthetic.machines import make_machines
from benchmarks.synthetic.shapes import GPU, running_pod
from extender.cache.cache import Cache
from extender.cache.feeds import Feeds
from extender.cache.placements import placements_on
from extender.config.model import Config
from extender.fields import Fields
from extender.objects.pods import Pod, parse_pod
from extender.pace import Pace
from extender.plan.drain import plan_drain
from extender.plan.moves import SEARCH_SECONDS, plan_moves
from extender.plan.nodes import plan_nodes
from tests.lab import make_pod


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods-per-node", type=int, default=30)
    parser.add_argument("--with-agent", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    cache, loading = _load(arguments)
    rows = [("loading", f"{loading:.1f} s", ratio(1), "")]
    for label, question in _questions(cache).items():
        start = time.monotonic()
        answer = question()
        seconds = time.monotonic() - start
        rows.append((label, f"{seconds:.1f} s", ratio(seconds / loading), answer))
    title = f"{arguments.nodes:,} nodes, {len(cache.pods()):,} pods"
    print_table(title, ("", "time", "beside loading", "answer"), rows)


def _load(arguments: argparse.Namespace) -> tuple[Cache, float]:
    cache, seconds = Cache(Config()), 0.0
    feeds, sizes = Feeds(cache), (arguments.nodes, arguments.pods_per_node, arguments.seed)
    for machine in make_machines(*sizes, with_agent=arguments.with_agent):
        pods = [running_pod(e.shape, e.name, machine.name) for e in machine.residents]
        for pod in pods:
            pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "owner"}]
        node = machine.node()
        node["metadata"]["labels"]["policy"] = machine.policy
        objects, start = [node, machine.nrt(), *pods], time.monotonic()
        for each in objects:
            feeds.by_kind[each["kind"]].add(Fields(each))
        seconds += time.monotonic() - start
    start = time.monotonic()
    cache.finish_loading()
    gc.freeze()
    return cache, seconds + time.monotonic() - start


def _pod(cpus: int, gpus: int = 0) -> Pod:
    amounts = {"cpu": cpus, "memory": "8Gi"} | ({GPU: gpus} if gpus else {})
    pod = make_pod(f"of-{cpus}", amounts, nodeSelector={"policy": "single-numa-node"})
    return parse_pod(Fields(pod), Config())


def _questions(cache: Cache) -> dict[str, Callable[[], str]]:
    infos = cache.nodes()
    like = max(
        (each for each in infos.values() if ("policy", "single-numa-node") in each.node.labels),
        key=lambda each: (each.node.allocatable.get(GPU, 0), -each.node.allocatable["cpu"]),
    )

    def drain(count: int) -> str:
        plan = plan_drain(cache, sorted(infos)[:count], Pace())
        return _said(f"{len(plan.moves):,} moves, {len(plan.stranded):,} stranded", plan.is_best)

    def nodes(*wanted: tuple[Pod, int]) -> str:
        plan = plan_nodes(cache, like, wanted, Pace())
        return _said(f"{plan.needed} nodes", plan.is_best)

    def moves(pod: Pod) -> str:
        plan = plan_moves(cache, [pod], Pace(seconds=SEARCH_SECONDS))
        return _said(f"{len(plan.moves)} moves" if plan.fits else "no plan", plan.is_best)

    def zones() -> str:
        return f"{sum(len(placements_on(each)) for each in infos.values()):,} pods"

    return {
        "drain, 1 node": lambda: drain(1),
        "drain, 100 nodes": lambda: drain(100),
        "nodes, 10,000 replicas": lambda: nodes((_pod(12), 10_000)),
        "nodes, 3 workloads of 1,000": lambda: nodes(*((_pod(n, 1), 1000) for n in (14, 12, 9))),
        "moves, 24 CPUs": lambda: moves(_pod(24)),
        "moves, 32 CPUs and 4 GPUs": lambda: moves(_pod(32, 4)),
        "moves, a pod that no zone holds": lambda: moves(_pod(33, 5)),
        "zones": zones,
    }


def _said(answer: str, is_best: bool) -> str:
    return answer if is_best else f"{answer}; a better plan may exist"


if __name__ == "__main__":
    main()
