"""Time and memory from 500 to 50,000 nodes."""

from itertools import pairwise

from benchmarks.latency import time_cycles, unseen_shapes, warm_cycles
from benchmarks.plots import plot
from benchmarks.report import print_table, ratio
from benchmarks.rig import Options, synthetic_rig
from extender.cli.options import notice

_PODS_PER_NODE = 5


def _measure(nodes: int, options: Options) -> dict[str, float]:
    notice(f"scaling: {nodes:,} nodes")
    with synthetic_rig(nodes, _PODS_PER_NODE, options.seed) as rig:
        start_up = rig.cpu_seconds()
        warm = warm_cycles(rig, 50 if options.quick else 300)
        memory = rig.mebibytes()
        cold = time_cycles(rig, unseen_shapes(10 if options.quick else 50))
    return {
        "start-up, CPU s": start_up,
        "memory, MiB": memory,
        "warm /filter, ms": warm.filter.medians()[0] * 1000,
        "do-nothing /filter, ms": warm.filter.medians()[1] * 1000,
        "warm /prioritize, ms": warm.prioritize.medians()[0] * 1000,
        "do-nothing /prioritize, ms": warm.prioritize.medians()[1] * 1000,
        "new shape /filter, ms": cold.filter.medians()[0] * 1000,
    }


def run(options: Options) -> None:
    sizes = sorted(set(options.sizes((500, 5000, 50_000), (50, 500))))
    results = {nodes: _measure(nodes, options) for nodes in sizes}
    curves = {what: [results[nodes][what] for nodes in sizes] for what in results[sizes[0]]}
    header = ["", *(f"{nodes:,} nodes" for nodes in sizes)]
    header += [f"growth for {ratio(more / fewer)} the nodes" for fewer, more in pairwise(sizes)]
    rows = [
        [what, *(f"{value:.2f}" for value in curve), *(ratio(b / a) for a, b in pairwise(curve))]
        for what, curve in curves.items()
    ]
    print_table(f"Scaling, with {_PODS_PER_NODE} pods a node", header, rows)
    with plot(options.images / "scaling.png", "Growth with the number of nodes") as axes:
        axes.loglog(sizes, [nodes / sizes[0] for nodes in sizes], "k--", label="linear")
        for what, curve in curves.items():
            label = what.partition(",")[0]
            axes.loglog(sizes, [value / curve[0] for value in curve], marker=".", label=label)
        axes.minorticks_off()
        axes.set_xticks(sizes, [f"{nodes:,}" for nodes in sizes])
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="nodes", ylabel=f"ratio to {sizes[0]:,} nodes")
