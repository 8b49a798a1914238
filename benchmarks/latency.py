"""Round trips of /filter and /prioritize, against the do-nothing extender."""

import random
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count, cycle, islice, takewhile
from statistics import fmean, median, quantiles
from typing import NamedTuple

from benchmarks.plots import draw_bars, plot
from benchmarks.report import against, milliseconds, print_table, ratio
from benchmarks.rig import Options, Rig, synthetic_rig, verb_body
from benchmarks.synthetic.shapes import NEEDS_NOTHING, SHAPES, Shape, now, pending_pod, running_pod
from extender.cli.options import notice
from tests.lab import LabError, make_node, wait_for

EVENT_RATE = 500
PODS_PER_NODE = 30
_serial = count()


def _p99(samples: list[float]) -> float:
    return quantiles(samples, n=100, method="inclusive")[-1]


@dataclass
class Timings:
    numafit: list[float] = field(default_factory=list)
    baseline: list[float] = field(default_factory=list)

    def medians(self) -> tuple[float, float]:
        return median(self.numafit), median(self.baseline)

    def p99s(self) -> tuple[float, float]:
        return _p99(self.numafit), _p99(self.baseline)


@dataclass
class Cycles:
    filter: Timings = field(default_factory=Timings)
    prioritize: Timings = field(default_factory=Timings)
    refused: list[float] = field(default_factory=list)


class Figure(NamedTuple):
    what: str
    seconds: tuple[float, float]  # numafit's, then the baseline's
    target: float

    @property
    def ratio(self) -> float:
        return self.seconds[0] / self.seconds[1]


def time_cycles(rig: Rig, shapes: Iterable[Shape]) -> Cycles:
    """A scheduling cycle for a new pod of each shape, without the bind.

    Both servers get the same bytes, back to back and in random order, so that noise cancels.
    """
    cycles, draw = Cycles(), random.Random(0)

    def both(path: str, body: bytes, timings: Timings) -> dict:
        turns = [(rig.numafit, timings.numafit), (rig.baseline, timings.baseline)]
        replies = {}
        for caller, samples in draw.sample(turns, 2):
            seconds, replies[caller] = caller.timed(path, body)
            samples.append(seconds)
        return replies[rig.numafit]

    for shape in shapes:
        pod = pending_pod(shape, f"asked-{next(_serial)}")
        # The scheduler's list is never in quite the same order twice.
        start = draw.randrange(len(rig.names))
        names = rig.names[start:] + rig.names[:start]
        passed = both("/filter", verb_body(pod, names), cycles.filter).get("NodeNames") or []
        cycles.refused.append(1 - len(passed) / len(names))
        if len(passed) > 1:
            both("/prioritize", verb_body(pod, passed), cycles.prioritize)
    return cycles


def warm_cycles(rig: Rig, calls: int) -> Cycles:
    time_cycles(rig, SHAPES * 2)
    return time_cycles(rig, islice(cycle(SHAPES), calls))


def unseen_shapes(how_many: int) -> Iterable[Shape]:
    return (shape.variant(next(_serial)) for shape in islice(cycle(SHAPES), how_many))


def _under_churn(rig: Rig, seconds: float) -> tuple[Cycles, float, float]:
    """Also the event rate reached, and how far behind numafit's pod watch was at the end."""
    marker = make_node("marker", {"cpu": 1, "memory": "1Gi"})
    rig.api.post("/events", {"type": "ADDED", "object": marker})
    before, started = rig.churn(EVENT_RATE), time.monotonic()
    in_time = takewhile(lambda _: time.monotonic() < started + seconds, cycle(SHAPES))
    cycles = time_cycles(rig, in_time)
    rate = (rig.churn(0) - before) / (time.monotonic() - started)

    # Latency that is bought by ignoring the watch would show here.
    large = NEEDS_NOTHING._replace(app=NEEDS_NOTHING.app._replace(millicores=600))
    probe = {"Pod": pending_pod(large, "probe-0"), "NodeNames": ["marker"]}

    def has_room() -> bool:
        return bool(rig.numafit.post("/filter", probe).get("NodeNames"))

    if not has_room():
        raise LabError("the marker node is refused while empty, so it cannot show the watch's lag")
    last = running_pod(large, "last-0", "marker", now())
    stopped = time.monotonic()
    rig.api.post("/events", {"type": "ADDED", "object": last})
    wait_for(lambda: not has_room(), "the last event to count", 600, 0.005)
    return cycles, rate, time.monotonic() - stopped


def _measure(nodes: int, options: Options) -> list[Figure]:
    calls, unseen, seconds = (100, 20, 2) if options.quick else (2000, 100, 30)
    notice(f"latency: {nodes:,} nodes")
    with synthetic_rig(nodes, PODS_PER_NODE, options.seed) as rig:
        warm = warm_cycles(rig, calls)
        idle = time_cycles(rig, [NEEDS_NOTHING] * (calls // 2))
        busy, rate, lag = _under_churn(rig, seconds)
        cold = time_cycles(rig, unseen_shapes(unseen))
    figures = [
        Figure("warm /filter, median", warm.filter.medians(), 1.5),
        Figure("warm /prioritize, median", warm.prioritize.medians(), 1.5),
        Figure("/filter under churn, p99", busy.filter.p99s(), 4),
        Figure("/prioritize under churn, p99", busy.prioritize.p99s(), 4),
        Figure("new shape /filter, median", cold.filter.medians(), 40),
        Figure("new shape /prioritize, median", cold.prioritize.medians(), 40),
        Figure("needs nothing /filter, median", idle.filter.medians(), 1),
        Figure("needs nothing /prioritize, median", idle.prioritize.medians(), 1),
    ]
    rows = [
        (
            each.what,
            *map(milliseconds, each.seconds),
            ratio(each.ratio),
            against(f"at most {each.target:g}", each.ratio <= each.target),
        )
        for each in figures
    ]
    title = f"Latency: {nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods"
    print_table(title, ("call", "numafit", "do-nothing", "ratio", "target"), rows)
    print(
        f"On average {fmean(warm.refused):.0%} of nodes refused a pod. Churn came from a scripted"
        f" API server at {rate:.0f} events a second, over {len(busy.refused):,} cycles; /filter's"
        f" median was then {milliseconds(busy.filter.medians()[0])}, and numafit had caught up"
        f" {lag * 1000:.0f} ms after the last event.\n"
    )
    return figures


def run(options: Options) -> None:
    results = {nodes: _measure(nodes, options) for nodes in options.sizes((500, 5000), (100,))}
    ratios = {f"{nodes:,} nodes": [each.ratio for each in row] for nodes, row in results.items()}
    with plot(options.images / "latency.png", "Round trip, against a do-nothing extender") as axes:
        draw_bars(axes, [each.what for each in next(iter(results.values()))], ratios)
        axes.axvline(1, color="grey", linewidth=1)
        axes.set(xscale="log", xlabel="ratio (lower is better)", xlim=(0.1, None))
        axes.xaxis.set_major_formatter("{x:g}")
