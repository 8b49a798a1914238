"""What /metrics and the zone map cost, and what the scheduler feels while they are read."""

import argparse
import threading
from statistics import median
from urllib.request import ProxyHandler, build_opener

from benchmarks.latency import PODS_PER_NODE, warm_cycles
from benchmarks.report import milliseconds, print_table, ratio
from benchmarks.rig import Rig, synthetic_rig

_READS = 20
_CYCLES = 600


def _read(rig: Rig, path: str) -> None:
    with build_opener(ProxyHandler({})).open(rig.numafit.url + path) as reply:
        reply.read()


def _cost(rig: Rig, path: str) -> float:
    """CPU seconds for one read."""
    _read(rig, path)
    before = rig.cpu_seconds()
    for _ in range(_READS):
        _read(rig, path)
    return (rig.cpu_seconds() - before) / _READS


def _filter_while_reading(rig: Rig, path: str | None) -> float:
    """The median filter call, as a multiple of the do-nothing extender's."""
    done = threading.Event()

    def keep_reading() -> None:
        while path and not done.is_set():
            _read(rig, path)

    reader = threading.Thread(target=keep_reading)
    reader.start()
    try:
        timings = warm_cycles(rig, _CYCLES).filter
    finally:
        done.set()
        reader.join()
    return median(timings.numafit) / median(timings.baseline)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.status", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    nodes = parser.parse_args().nodes
    with synthetic_rig(nodes, PODS_PER_NODE, seed=1) as rig:
        rows = [
            (
                f"`{path}`" if path else "nothing",
                milliseconds(_cost(rig, path)) if path else "",
                ratio(_filter_while_reading(rig, path)),
            )
            for path in (None, "/metrics", "/")
        ]
    header = ("read without pause", "CPU for one read", "median filter, against doing nothing")
    print_table(f"{nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods", header, rows)


if __name__ == "__main__":
    main()
