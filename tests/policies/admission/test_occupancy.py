import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.admission import admit, force, hold_startup, occupy, published, release
from policies.admission.requests import requests_of
from policies.placement import Grant, Placement
from policies.topology import Scope
from policies.versions import Version, kubelet_rules

from .cases import (
    amounts,
    app,
    exported,
    free,
    history,
    init,
    kubelet,
    pod,
    random_node,
    running,
    zones,
)

randoms = st.randoms(use_true_random=True)
RESTRICTED = kubelet("restricted")


def test_init_cpus_stay_held_and_init_memory_does_not():
    demand = pod(init(cpu=4, memory=4), app(cpu=1, memory=1))
    state, (placement,) = running(zones(cpu=[8, 8], memory=[8, 8]), kubelet(), demand)
    assert (free(state, "cpu"), free(state, "memory")) == ([4, 8], [7, 8])
    assert free(hold_startup(state, placement), "memory") == [4, 8]


def test_a_group_lasts_until_its_last_pod_is_gone():
    empty = zones(memory=[8, 8])
    pods = pod(app(memory=9)), pod(app(memory=2))
    state, (first, second) = running(empty, kubelet("best-effort"), *pods)
    state = release(state, second)
    assert (free(state, "memory"), state.memory_groups) == ([2, 5], (0b11, 0b11))
    assert release(state, first) == empty


def test_a_placement_that_does_not_suit_the_node_keeps_the_books_in_range():
    state = zones(cpu=([2, 8], [8, 8]))
    stray = Grant("c", "cpu", 0, 7000), Grant("c", "cpu", 5, 1000), Grant("c", "a/b", 0, 1)
    assert free(occupy(state, Placement(stray)), "cpu") == [0, 8]
    assert free(release(state, Placement(stray)), "cpu") == [8, 8]


def test_force_takes_what_there_is():
    placement = force(pod(app(cpu=6)), zones(cpu=([1, 3], [8, 8])), kubelet())
    assert (amounts(placement.lasting), placement.aligned) == ({"c0.cpu": {0: 1, 1: 3}}, False)


def test_both_ways_to_count_wide_memory_are_known():
    state, placements = running(zones(memory=[8, 8]), RESTRICTED, pod(app(memory=10)))
    for available, expected in [([0, 6], True), ([0, 0], True), ([3, 3], False), ([8, 8], False)]:
        assert (zones(memory=(available, [8, 8])).free in published(state, placements)) is expected


@pytest.mark.parametrize("in_full", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_blocks_that_overlap_before_1_32_are_counted_one_by_one(in_full, order):
    old = RESTRICTED._replace(rules=kubelet_rules(Version(1, 31), {}))
    pods = pod(app(cpu=8, memory=1)), pod(app(cpu=1, memory=5)), pod(app(cpu=9, memory=9))
    start = zones(cpu=([2, 8, 8], [8, 8, 8]), memory=[8, 8, 8])
    state, placements = running(start, old, *pods)
    assert [each.zones for each in placements] == [(1,), (0,), (0, 2)]

    shown = exported(state.layout, placements[::order], in_full=in_full).free[1]
    assert shown in {each[1] for each in published(state, placements)}


@given(randoms)
def test_the_books_balance(rng):
    empty, config = random_node(rng)
    for state, _, demand in history(rng, empty, config, 10):
        placement = force(demand, state, config)
        after = occupy(state, placement)
        taken = placement.lasting + placement.lingering
        for row, resource in enumerate(state.layout.resources):
            amount = sum(grant.amount for grant in taken if grant.resource == resource)
            assert sum(state.free[row]) - sum(after.free[row]) == amount
            assert sum(release(after, placement).free[row]) == sum(state.free[row])
            assert min(after.free[row]) >= 0
        if isinstance(verdict := admit(demand, state, config), Placement):
            assert placement == verdict
            for request in requests_of(demand, state.layout, config).containers:
                for row, need in request.needs:
                    key = request.name, state.layout.resources[row]
                    assert sum(each.amount for each in verdict.grants if each[:2] == key) == need


@given(randoms, st.booleans())
def test_a_state_shows_what_either_exporter_publishes(rng, in_full):
    empty, config = random_node(rng, policies=("single-numa-node", "restricted", "none"))
    config = config._replace(scope=Scope.CONTAINER)
    for state, tenants, _ in history(rng, empty, config, 10):
        placements = [placement for _, placement in tenants]
        reported = exported(state.layout, placements, in_full=in_full)
        assert reported.free in published(state, placements)
        assert (reported.free in published(empty, [])) is (reported.free == empty.free)
