import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.admission import admit
from policies.placement import Placement
from policies.scoring import MAX_SCORE, Scoring, Strategy, score
from tests.policies.admission.cases import GI, GPU, app, history, kubelet, pod, random_node, zones

TOTALS = {"cpu": 16_000, "memory": 32 * GI}
BEST_EFFORT = kubelet("best-effort")
every_strategy = pytest.mark.parametrize("strategy", Strategy)


def rate(strategy, container, state, config=BEST_EFFORT, weights=(("cpu", 1),), requested=None):
    demand = pod(container)
    placement = state and admit(demand, state, config)
    scoring = Scoring(strategy, weights)
    return score(scoring, demand, placement, state, config, TOTALS, requested or {})


def cpus(*free, size=8, apart=21):
    return zones(cpu=(free, [size, size]), costs=[[10, apart], [apart, 10]])


@every_strategy
def test_aligned_beats_unaligned_and_does_not_lose_to_the_unknown(strategy):
    aligned = min(rate(strategy, app(cpu=4), cpus(free, 0)) for free in (4, 8))
    assert aligned > max(rate(strategy, app(cpu=4), cpus(free, 3, apart=11)) for free in (1, 3))
    for used in (0, 12_000):
        assert aligned >= rate(strategy, app(cpu=4), None, requested={"cpu": used})
    assert aligned >= rate(strategy, app(cpu=4), cpus(4, 8), kubelet("none"))


@every_strategy
@pytest.mark.parametrize(("need", "free"), [(12, 8), (6, 4)], ids=["aligned", "unaligned"])
def test_close_zones_beat_far_ones(strategy, need, free):
    near, far, farthest = (
        rate(strategy, app(cpu=need), cpus(free, free, apart=d)) for d in (12, 21, 32)
    )
    assert near > far > farthest


def test_fewer_zones_win():
    one, two = (rate(Strategy.LEAST_NUMA_NODES, app(cpu=12), cpus(n, n, size=n)) for n in (16, 8))
    assert one > two


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        (Strategy.LEAST_NUMA_NODES, [10, 9, 8]),
        (Strategy.MOST_ALLOCATED, [10, 8, 6]),
        (Strategy.LEAST_ALLOCATED, [4, 6, 8]),
    ],
)
def test_the_use_of_the_chosen_zone_tells_nodes_apart(strategy, expected):
    assert [rate(strategy, app(cpu=2), cpus(free, 8)) for free in (2, 5, 8)] == expected


def test_balanced_allocation_prefers_even_shares():
    even, uneven = (
        rate(
            Strategy.BALANCED_ALLOCATION,
            app(cpu=2, memory=2),
            zones(cpu=([free], [8]), memory=[8]),
            weights=(("cpu", 1), ("memory", 1)),
        )
        for free in (8, 2)
    )
    assert even == MAX_SCORE > uneven


def test_weights_decide_between_resources():
    busy_cpus = zones(cpu=([1], [8]), gpu=[8])
    busy_gpus = zones(cpu=[8], gpu=([1], [8]))

    def best(weights):
        def packed(state):
            return rate(Strategy.MOST_ALLOCATED, app(cpu=1, gpu=1), state, weights=weights)

        return max(busy_cpus, busy_gpus, key=packed)

    assert best((("cpu", 5), (GPU, 1))) is busy_cpus
    assert best((("cpu", 1), (GPU, 5))) is busy_gpus


@pytest.mark.parametrize("state", [None, cpus(0, 0)])
def test_a_pod_that_pins_nothing_is_scored_on_node_totals(state):
    assert rate(Strategy.MOST_ALLOCATED, app(), state, requested={"cpu": 11_200}) == 7
    assert rate(Strategy.LEAST_ALLOCATED, app(), state, requested={"cpu": 11_200}) == 3


totals = st.dictionaries(st.sampled_from(["cpu", "memory", GPU]), st.integers(0, 2**40))


@given(st.randoms(use_true_random=True), st.sampled_from(Strategy), totals, totals, totals)
def test_scores_are_integers_in_range(rng, strategy, weights, allocatable, requested):
    empty, config = random_node(rng)
    scoring = Scoring(strategy, tuple(weights.items()))
    for state, _, demand in history(rng, empty, config, 6):
        placement = admit(demand, state, config)
        known = (placement, state) if isinstance(placement, Placement) else (None, None)
        result = score(scoring, demand, *known, config, allocatable, requested)
        assert type(result) is int
        assert 0 <= result <= MAX_SCORE
