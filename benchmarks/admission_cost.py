"""What a prediction costs, in CPU time.

    python -m benchmarks.admission_cost

Each figure is also given as a ratio to a baseline from the same run: a loop that only looks for
the first zone with room for the pod's totals.
"""

import gc
import random
import time
from collections.abc import Callable, Sequence
from statistics import median

from policies.admission import admit, prepare
from policies.admission.requests import requests_of
from policies.pods.demand import Demand
from policies.scoring import Scoring, score
from policies.topology import KubeletSettings, Zones
from policies.zones.inference import infer
from policies.zones.machine import machine_type
from tests.corpus import read_lines
from tests.policies.admission.cases import GI, app, init, kubelet, pod, sidecar, zones

NODES = 5000
ROUNDS = 7
TOTALS = {"cpu": 128_000, "memory": 512 * GI}, {"cpu": 40_000, "memory": 100 * GI}
Node = tuple[Zones, KubeletSettings]


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def make_cluster(rng: random.Random) -> list[Node]:
    """Three machine models under four settings, with every node in a state of its own."""
    layouts, nodes = {}, []
    for _ in range(NODES):
        count = rng.choice([2, 2, 4, 8])
        load = [rng.random() for _ in range(count)]
        state = zones(
            cpu=([int(30 * (1 - each)) for each in load], [30] * count, [32] * count),
            memory=([int(120 * (1 - each * rng.random())) for each in load], [120] * count),
            gpu=([rng.randint(0, 2) for _ in load], [2] * count),
        )
        policy = rng.choice(["single-numa-node"] * 3 + ["restricted"])
        settings = kubelet(policy, rng.choice(["container", "pod"]), threads_per_core=2)
        nodes.append((state._replace(layout=layouts.setdefault(count, state.layout)), settings))
    return nodes


def new_shape(serial: int) -> Demand:
    return pod(
        init(cpu=2, memory=1), sidecar(cpu=1, memory=1), app(cpu=6, memory=8 + serial, gpu=1)
    )


def by_kind(nodes: Sequence[Node]) -> list[tuple[KubeletSettings, list[Zones]]]:
    kinds: dict[object, tuple[KubeletSettings, list[Zones]]] = {}
    for state, settings in nodes:
        kinds.setdefault((state.layout, settings), (settings, []))[1].append(state)
    return list(kinds.values())


def baseline(demand: Demand, settings: KubeletSettings, states: list[Zones]) -> None:
    needs = requests_of(demand, states[0].layout, settings).whole.needs
    for _, free, groups, _ in states:
        any(all(free[row][zone] >= need for row, need in needs) for zone in range(len(groups)))


def verdicts(demand: Demand, settings: KubeletSettings, states: list[Zones]) -> None:
    refuses = prepare(demand, states[0].layout, settings).refuses
    for state in states:
        refuses(state)


def scores(demand: Demand, settings: KubeletSettings, states: list[Zones]) -> None:
    admitter, scoring = prepare(demand, states[0].layout, settings), Scoring()
    for state in states:
        if not admitter.refuses(state):
            score(scoring, demand, admitter.admit(state), state, settings, *TOTALS)


def general(demand: Demand, settings: KubeletSettings, states: list[Zones]) -> None:
    for state in states:
        admit(demand, state, settings)


def cluster_costs() -> float:
    """Returns the baseline's seconds for one node."""
    kinds = by_kind(make_cluster(random.Random(1)))
    gc.freeze()
    cases = {
        "baseline: first zone with room": baseline,
        "verdict": verdicts,
        "verdict, placement and score": scores,
        "`admit`, without the shortcut": general,
    }
    times = {
        name: median(
            sum(seconds(work, demand, *kind) for kind in kinds) / NODES
            for demand in map(new_shape, range(ROUNDS))
        )
        for name, work in cases.items()
    }
    unit = next(iter(times.values()))
    print(f"A new pod shape on {NODES} nodes, for each node:")
    for name, each in times.items():
        show(name, each, unit)
    return unit


def worst_costs(unit: float) -> None:
    print("The dearest of all widths; five aligned resources, prefer-closest-numa-nodes:")
    names = ("cpu", "gpu", "nic", "memory", "huge")
    for count, containers in ((8, 1), (8, 16), (16, 1), (64, 1)):
        costs = [[10 if a == b else 12 + (a ^ b) for a in range(count)] for b in range(count)]
        state = zones(costs=costs, **{name: [16] * count for name in names})
        for policy in ("restricted", "best-effort"):
            settings = kubelet(policy, prefer_closest=True)
            results = []
            for width in range(2, min(count, 8) + 1):
                wide = dict.fromkeys(names, 16 * width - 8)
                # Resources of unlike widths leave `best-effort` no preferred mask.
                wide |= {"nic": 1} if policy == "best-effort" else {}
                # Init containers give back what they take, so that each is as hard as the first.
                demand = pod(*[init(**wide)] * (containers - 1), app(**wide))
                cost = median(seconds(admit, demand, state, settings) for _ in range(ROUNDS))
                results.append((cost, getattr(admit(demand, state, settings), "code", "admitted")))
            cost, outcome = max(results)
            show(f"{count} zones, {policy}, {containers} container(s)", cost, unit, outcome)


def inference_costs(unit: float) -> None:
    times = []
    for line in read_lines():
        zones = line.report.zones
        machine = machine_type(zones.layout, line.settings)
        if line.hidden:
            times.append(seconds(infer, line.residents(machine), zones, machine))
    times.sort()
    print(f"Inference, for the {len(times)} recorded node states that hide something:")
    for name, share in (("median", 0.5), ("99th percentile", 0.99), ("worst", 1)):
        show(name, times[int(share * (len(times) - 1))], unit)


def show(name: str, cost: float, unit: float, note: str = "") -> None:
    print(f"  {name:42}{cost * 1e6:>10.1f} µs{cost / unit:>10.1f}x  {note}".rstrip())


def main() -> None:
    unit = cluster_costs()
    worst_costs(unit)
    inference_costs(unit)


if __name__ == "__main__":
    main()
