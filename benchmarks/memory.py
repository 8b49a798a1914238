"""Memory with 150,000 pods, and over 100,000 different pod shapes."""

from benchmarks.latency import PODS_PER_NODE, unseen_shapes, warm_cycles
from benchmarks.plots import plot
from benchmarks.report import against, print_table
from benchmarks.rig import Options, Rig, synthetic_rig, verb_body
from benchmarks.synthetic.shapes import pending_pod
from extender.cli.options import notice

_TARGET_MEBIBYTES = 400
# Flat: once the caches are full, at half way, it grows by no more than this share.
_FLAT = 0.02
_STEPS = 10
# Each new shape is judged on every node, so the long run uses few nodes.
_NODES_OF_LONG_RUN = 50


def _growth(rig: Rig, shapes: int) -> dict[int, float]:
    """MiB after each tenth of the shapes."""
    curve, seen = {0: rig.mebibytes()}, 0
    for _ in range(_STEPS):
        for shape in unseen_shapes(shapes // _STEPS):
            seen += 1
            body = verb_body(pending_pod(shape, f"novel-{seen}"), rig.names)
            rig.numafit.timed("/filter", body)
            rig.numafit.timed("/prioritize", body)
        curve[seen] = rig.mebibytes()
    return curve


def run(options: Options) -> None:
    nodes = max(options.sizes((5000,), (100,)))
    few, many = (100, 1000) if options.quick else (1000, 100_000)
    notice(f"memory: {nodes:,} nodes")
    with synthetic_rig(nodes, PODS_PER_NODE, options.seed) as rig:
        ready = rig.mebibytes()
        warm_cycles(rig, 1)
        large = _growth(rig, few)
    notice(f"memory: {many:,} shapes")
    with synthetic_rig(_NODES_OF_LONG_RUN, PODS_PER_NODE, options.seed) as rig:
        small = _growth(rig, many)

    def bounded(when: str, size: float) -> tuple[object, ...]:
        target = against(f"at most {_TARGET_MEBIBYTES}", size <= _TARGET_MEBIBYTES)
        return nodes, nodes * PODS_PER_NODE, when, round(size), target

    def after(shapes: int, target: str = "") -> tuple[object, ...]:
        sizes = _NODES_OF_LONG_RUN, _NODES_OF_LONG_RUN * PODS_PER_NODE
        return *sizes, f"after {shapes:,} shapes", round(small[shapes]), target

    flat = small[many] <= small[many // 2] * (1 + _FLAT)
    rows = [
        bounded("when ready", ready),
        bounded("with 50 shapes in use", large[0]),
        bounded(f"after {few:,} more shapes", large[few]),
        after(0),
        after(many // 2),
        after(many, against(f"within {_FLAT:.0%} of the row above", flat)),
    ]
    title = "Resident memory, master and worker together"
    print_table(title, ("nodes", "pods", "when", "MiB", "target"), rows)
    with plot(options.images / "memory.png", title) as axes:
        for count, curve in ((nodes, large), (_NODES_OF_LONG_RUN, small)):
            axes.plot(list(curve), list(curve.values()), marker=".", label=f"{count:,} nodes")
        axes.set_xscale("symlog", linthresh=few // _STEPS)
        axes.set(xlabel="different pod shapes seen", ylabel="MiB", xlim=(0, None))
        axes.set_ylim(0, 1.1 * max(*large.values(), *small.values()))
