"""How long POST /explain takes, and what it does to the filter calls beside it."""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import orjson

from benchmarks.report import milliseconds, print_table, ratio
from benchmarks.rig import Caller, Rig, synthetic_rig, verb_body
from tests.lab import make_pod

_ROUNDS = 5
_PODS_PER_NODE = 12
_BETWEEN_CALLS = 0.01
_TOO_LARGE = make_pod("large", {"cpu": 40, "memory": "600Gi"})
_CASES = {
    "a pod that fits": (make_pod("small", {"cpu": 4, "memory": "1Gi"}), 1),
    "a pod that fits nowhere, with the search for a change": (_TOO_LARGE, 1),
    "10,000 replicas": (make_pod("tiny", {"cpu": 1, "memory": "1Gi"}), 10_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with synthetic_rig(arguments.nodes, _PODS_PER_NODE, arguments.seed) as rig:
        rows = []
        for label, (pod, replicas) in _CASES.items():
            call = f"/explain?replicas={replicas}", orjson.dumps(pod)
            times, replies = zip(*(rig.numafit.timed(*call) for _ in range(_ROUNDS)), strict=True)
            complete = all(answer["complete"] for (answer,) in replies)
            rows.append((label, f"{statistics.median(times):.2f} s", str(complete)))
        print_table(f"POST /explain, {arguments.nodes:,} nodes", ("", "median", "complete"), rows)
        _beside_filter(rig)


def _beside_filter(rig: Rig) -> None:
    body = verb_body(make_pod("next", {"cpu": 2, "memory": "1Gi"}), rig.names)

    def timed_filter() -> float:
        time.sleep(_BETWEEN_CALLS)
        return rig.numafit.timed("/filter", body)[0]

    timed_filter()
    busy: list[float] = []
    quiet: list[float] = []
    with closing(Caller(urlsplit(rig.numafit.url).port)) as asker, ThreadPoolExecutor(1) as thread:
        for _ in range(_ROUNDS):
            explanation = thread.submit(asker.post, "/explain", _TOO_LARGE)
            while not explanation.done():
                busy.append(timed_filter())
            explanation.result()
            quiet += [timed_filter() for _ in range(len(busy) - len(quiet))]
    alone, beside = (statistics.quantiles(each, n=100) for each in (quiet, busy))
    rows = [
        (
            f"p{p}",
            *map(milliseconds, (alone[p - 1], beside[p - 1])),
            ratio(beside[p - 1] / alone[p - 1]),
        )
        for p in (50, 99)
    ]
    print_table("/filter", ("", "alone", "beside an explanation", "ratio"), rows)


if __name__ == "__main__":
    main()
