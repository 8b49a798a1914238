"""The CPU time that a node's update takes under the cache's lock, and that waiting pods cost.

The exit status is 1 if any update holds the lock for over 20 ms of CPU.
"""

import gc
import logging
import statistics
import sys
import threading
import time
from collections.abc import Callable

from benchmarks.report import milliseconds, print_table, ratio
from tests.extender.cache.story import Story
from tests.lab import make_pod
from tests.rig import Rig, machine

_STORIES = 24
_LONGEST_HOLD = 0.02
_NODES = 100
_STEPS = 2000


class _TimedLock:
    def __init__(self, holds: list[float]) -> None:
        self._lock, self._holds, self._since = threading.Lock(), holds, 0.0

    def __enter__(self) -> None:
        self._lock.acquire()
        self._since = time.thread_time()

    def __exit__(self, *_: object) -> None:
        self._holds.append(time.thread_time() - self._since)
        self._lock.release()


def _timed(call: Callable[..., None], times: list[float]) -> Callable[..., None]:
    def timed(*arguments: object, **options: object) -> None:
        before = time.thread_time()
        call(*arguments, **options)
        times.append(time.thread_time() - before)

    return timed


def updates() -> bool:
    holds: list[float] = []
    pods: list[float] = []
    nrts: list[float] = []
    for seed in range(_STORIES):
        story = Story(seed, races=True)
        cache = story.rig.cache
        cache._lock = _TimedLock(holds)
        cache.set_pod = _timed(cache.set_pod, pods)
        cache.set_topology = _timed(cache.set_topology, nrts)
        gc.freeze()  # as `serve` does, so that a collection walks only what is new
        story.play()
    baseline, rows = statistics.median(pods), []
    for name, times in (("a pod's event", pods), ("an NRT", nrts), ("a hold of the lock", holds)):
        figures = statistics.median(times), sorted(times)[len(times) * 99 // 100], max(times)
        rows.append((name, *(f"{milliseconds(n)} ({ratio(n / baseline)})" for n in figures)))
    title = f"CPU time on {_STORIES} busy nodes, against the median event of a pod"
    print_table(title, ("", "median", "99th percentile", "worst"), rows)
    return max(holds) <= _LONGEST_HOLD


def _steps(shapes: int) -> tuple[float, float]:
    """The mean step of the queue's thread while nothing changes, and the worst after a change."""
    names = [f"n{index}" for index in range(_NODES)]
    rig = Rig(*(each for name in names for each in machine(name, 5, 5)))
    for index in range(shapes):
        pod = make_pod(f"p{index}", {"cpu": 9, "memory": f"{index + 1}Mi"}, uid=f"p{index}")
        rig.put(pod)
        rig.filter(pod, names)
    gc.freeze()
    idle: list[float] = []
    busy: list[float] = []
    step = rig.service.waiting.step
    rig.put(*(machine(name, 6, 5)[1] for name in names))
    for times in (busy, idle):
        for _ in range(_STEPS):
            _timed(step, times)()
    return statistics.mean(idle), max(busy)


def waiting() -> None:
    steps = {shapes: _steps(shapes) for shapes in (0, 512, 4096)}
    rows = [
        (f"{shapes:,}", f"{idle * 1e6:.1f} µs ({ratio(idle / steps[0][0])})", milliseconds(worst))
        for shapes, (idle, worst) in steps.items()
    ]
    header = "shapes waiting", "while nothing changes", f"worst, once {_NODES} nodes have changed"
    print_table("One step of the queue's thread, which makes 20 a second", header, rows)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    is_met = updates()
    waiting()
    sys.exit(not is_met)
