"""What /metrics and the zone map cost, and what the scheduler feels while they are read."""

import argparse
import threading
import time
from statistics import median, quantiles
from urllib.request import ProxyHandler, build_opener

from benchmarks.latency import PODS_PER_NODE, time_cycles, warm_cycles
from benchmarks.report import milliseconds, print_table, ratio
from benchmarks.rig import Rig, synthetic_rig, verb_body
from benchmarks.synthetic.shapes import SHAPES
from tests.lab import make_pod

_READS = 10
_ROUNDS = 3
_ROUND = 10.0  # seconds, for several reads and the rests between them
_WAITING = 60
_SEARCHES = ("/?q=7-1", "/?free.cpu=8&sort=cpu")


def _read(rig: Rig, path: str) -> None:
    with build_opener(ProxyHandler({})).open(rig.numafit.url + path) as reply:
        reply.read()


def _cost(rig: Rig, path: str, reads: int) -> float:
    """CPU seconds for one read."""
    before = rig.cpu_seconds()
    for _ in range(reads):
        _read(rig, path)
    return (rig.cpu_seconds() - before) / reads


def _filter_while_reading(rig: Rig, path: str | None) -> list[float]:
    """The seconds of each filter call in one round."""
    done, seconds = threading.Event(), []

    def keep_reading() -> None:
        while path and not done.is_set():
            _read(rig, path)

    reader = threading.Thread(target=keep_reading)
    reader.start()
    try:
        end = time.monotonic() + _ROUND
        while time.monotonic() < end:
            seconds += time_cycles(rig, SHAPES).filter.numafit
    finally:
        done.set()
        reader.join()
    return seconds


def _slowdown(rig: Rig, path: str | None) -> list[str]:
    """Of the median and the 90th percentile. Each is the median of rounds with and without."""
    warm_cycles(rig, 1)
    ratios = []
    for _ in range(_ROUNDS):
        quiet, read = (quantiles(_filter_while_reading(rig, e), n=10) for e in (None, path))
        ratios.append((read[4] / quiet[4], read[8] / quiet[8]))
    return [ratio(median(each)) for each in zip(*ratios, strict=True)]


def _refuse_pods(rig: Rig) -> None:
    """Each is of another shape, and fits no zone."""
    for number in range(_WAITING):
        amounts = {"cpu": 2, "memory": f"{10**7 + number}Mi"}
        rig.numafit.timed("/filter", verb_body(make_pod(f"w{number}", amounts), rig.names))


def _row(rig: Rig, path: str | None, note: str = "") -> tuple[str, ...]:
    costs = (milliseconds(_cost(rig, path, reads)) if path else "" for reads in (1, _READS))
    title = f"`{path}`{note}" if path else "nothing"
    return title, next(costs), next(costs), *_slowdown(rig, path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.status", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    nodes = parser.parse_args().nodes
    with synthetic_rig(nodes, PODS_PER_NODE, seed=1) as rig:
        rows = [_row(rig, path) for path in (None, "/metrics", "/", *_SEARCHES)]
        _refuse_pods(rig)
        rows.append(_row(rig, "/", f", with pods of {_WAITING} shapes waiting"))
    header = (
        "read without pause",
        "CPU, first read",
        "later",
        "median filter, against no reading",
        "its 90th percentile",
    )
    print_table(f"{nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods", header, rows)


if __name__ == "__main__":
    main()
