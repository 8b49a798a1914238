import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.recommender.bounds import Between, add_up
from extender.recommender.scrapes import Scrapes, cpu_use, memory_use

from .churn import STACKS, BatchNode, Jobs, Load
from .monitoring import GIB

SCRAPES = range(0, 421, 30)


def counter(rate, moments=SCRAPES):
    return [(at, rate * at) for at in moments]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    stack=st.sampled_from(["default", "older", "kept"]),
    slots=st.integers(1, 8),
    shortest=st.integers(5, 300),
    pause=st.integers(0, 120),
    seed=st.integers(0, 1000),
)
def test_lower_bound_holds_no_pod(stack, slots, shortest, pause, seed):
    jobs = [Jobs(slots, (shortest, 3 * shortest), (0, pause))]
    machine = BatchNode("a", Load([(0, 2, 4 * GIB)]), jobs, 1200, seed, STACKS[stack])
    for now in range(600, 1200, 120):
        assert cpu_use(machine.scrapes("cpu", now)).low < 2 * 1.15
        assert memory_use(machine.scrapes("memory", now)).low < 4 * GIB * 1.15


@given(st.lists(st.tuples(*[st.floats(0, 1000)] * 3)))
def test_sum_lies_between_the_likely_and_the_worst_case(pods):
    low, high = add_up(Between(*pod) for pod in pods)
    likely = sum(pod[0] for pod in pods)
    steps = [sum(map(min, pods)), low, likely, high, sum(map(max, pods))]
    assert steps == pytest.approx(sorted(steps), abs=1e-6)


@pytest.mark.parametrize("end", range(10, 420, 37))
def test_24_cores_that_end_at_any_moment(end):
    node = [(at, 1.5 * at + 24 * min(at, end)) for at in SCRAPES]
    pods = [counter(0.5, range(7, 421, 15)), counter(24, range(3, end, 15))]
    assert cpu_use(Scrapes(node, pods, each_pod=True)) == pytest.approx((1, 1), rel=0.03)


def test_burst_is_the_systems_only_if_the_kubelet_started_no_pod():
    node = [(at, 3 * at + (300 if at > 200 else 0)) for at in SCRAPES]
    scrapes = Scrapes(node, [counter(2)], each_pod=True, started=counter(0))
    assert cpu_use(scrapes) == pytest.approx((2, 2))
    for started in ([(at, int(at > 190)) for at in SCRAPES], []):
        assert cpu_use(replace(scrapes, started=started)) == pytest.approx((1, 1))


def test_stream_of_pods_that_are_never_sampled_gives_no_lower_bound():
    scrapes = Scrapes(counter(9), [counter(2)], each_pod=True, started=counter(0.1))
    assert cpu_use(scrapes).low == -math.inf
    levels = {"node": [(at, 9 * GIB) for at in SCRAPES], "cgroups": [[(at, GIB) for at in SCRAPES]]}
    assert memory_use(replace(scrapes, **levels)).low == -math.inf
