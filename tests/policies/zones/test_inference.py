import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from policies.inference import can_hide, hidden, infer

from policies.admission import admit, shows
from policies.topology import Policy
from tests.policies.admission.cases import (
    amounts,
    app,
    exported,
    free,
    history,
    init,
    kubelet,
    pod,
    random_node,
    zones,
)

LEAKY = pod(init(cpu=4), app(cpu=1))
randoms = st.randoms(use_true_random=True)


def free_cpus(demands, available, config=None):
    reported = zones(cpu=(available, [8] * len(available)))
    return [free(each.zones, "cpu") for each in infer(demands, reported, config or kubelet())]


@pytest.mark.parametrize(
    ("demands", "available", "expected"),
    [
        pytest.param([LEAKY], [7, 8], [[4, 8]], id="replayed"),
        pytest.param([LEAKY], [8, 7], [[8, 4]], id="an-earlier-pod-is-gone"),
        pytest.param([LEAKY, pod(app(cpu=1))], [7, 7], [[4, 7], [7, 4]], id="either-zone"),
        pytest.param([pod(app(cpu=6)), LEAKY, pod(app(cpu=2))], [1, 6], [], id="no-room-to-hide"),
        pytest.param([LEAKY], [5, 8], [], id="the-nrt-counts-other-pods"),
    ],
)
def test_what_init_containers_hold(demands, available, expected):
    assert free_cpus(demands, available) == expected


@pytest.mark.parametrize("available", [[8, 0, 0], [8, 0, 6]], ids=["in-full", "lowest-first"])
def test_a_memory_group_is_found_for_either_exporter(available):
    reported = zones(memory=(available, [8, 8, 8]))
    (found,) = infer([pod(app(memory=10))], reported, kubelet("restricted"))
    assert (free(found.zones, "memory"), found.zones.memory_groups) == ([8, 0, 6], (0, 6, 6))
    assert amounts(found.placements[0].lasting) == {"c0.memory": {1: 8, 2: 2}}


def test_plain_pods_hide_nothing():
    plain = [pod(app(cpu=2, memory=1)), pod(init(cpu=1, memory=4), app(cpu=2, memory=1))]
    reported = zones(cpu=([4, 8], [8, 8]), memory=([6, 8], [8, 8]))
    assert not can_hide(plain, reported, kubelet("restricted"))
    assert can_hide([*plain, LEAKY], reported, kubelet("restricted"))


def test_the_number_of_explanations_is_bounded():
    found = free_cpus([pod(init(cpu=1), app())] * 3 + [pod(app(cpu=1))], [8] * 7 + [7])
    assert len(found) == len({tuple(each) for each in found}) == hidden.MAX_EXPLANATIONS


def test_a_search_that_is_cut_off_still_counts_what_is_held():
    rng = random.Random(1)
    sizes = [2 * rng.randint(1, 99) for _ in range(60)]
    used = [sum(sizes[zone::8]) + (-1) ** zone for zone in range(8)]  # odd, so never a sum of them
    reported = zones(memory=([2000 - n for n in used], [2000] * 8), cpu=([7] + [8] * 7, [8] * 8))
    demands = [LEAKY] + [pod(app(memory=size)) for size in sizes]
    (found,) = infer(demands, reported, kubelet())
    assert free(found.zones, "cpu") == [4] + [8] * 7
    assert not any(placement.lasting for placement in found.placements)


@settings(max_examples=150)
@given(randoms, st.booleans())
def test_every_explanation_gives_the_nrt(rng, in_full):
    empty, config = random_node(rng)
    *_, (_, tenants, _) = history(rng, empty, config, 12)
    demands = [demand for demand, _ in tenants]
    reported = exported(empty.layout, [placement for _, placement in tenants], in_full=in_full)
    found = infer(demands, reported, config)
    assert len({each.zones for each in found}) == len(found)
    for state, placements in found:
        if not any(placement.lasting for placement in placements):
            continue  # cut off
        assert shows(state, placements, reported)
        for placement, (_, true) in zip(placements, tenants, strict=True):
            assert _totals(placement) == _totals(true)


@settings(max_examples=150)
@given(randoms)
def test_where_nothing_can_hide_the_nrt_is_the_truth(rng):
    empty, config = random_node(rng, policies=(Policy.SINGLE_NUMA_NODE, Policy.RESTRICTED))
    for state, tenants, demand in history(rng, empty, config, 12):
        reported = exported(empty.layout, [placement for _, placement in tenants], in_full=True)
        if not can_hide([each for each, _ in tenants], reported, config):
            assert admit(demand, reported, config) == admit(demand, state, config)


def _totals(placement):
    return {key: sum(split.values()) for key, split in amounts(placement.lasting).items()}
