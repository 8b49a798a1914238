import random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from policies.admission import admit, occupy, release
from policies.placement import Placement
from policies.topology import Policy
from policies.zones.inference import MAX_EXPLANATIONS, Resident, infer
from policies.zones.locating import locate
from policies.zones.machine import machine_type
from policies.zones.state import ZoneState
from tests.policies.admission.cases import (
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


def inferred(demands, reported, config):
    machine = machine_type(reported.layout, config)
    pods = [Resident(str(i), each) for i, each in enumerate(demands) if machine.pins(each)]
    return list(infer(pods, reported, machine))


def free_cpus(demands, available):
    reported = zones(cpu=(available, [8] * len(available)))
    return [free(each.zones, "cpu") for each in inferred(demands, reported, kubelet())]


@pytest.mark.parametrize(
    ("demands", "available", "expected"),
    [
        pytest.param([LEAKY], [7, 8], [[4, 8]], id="replayed"),
        pytest.param([LEAKY], [8, 7], [[8, 4]], id="an-earlier-pod-is-gone"),
        pytest.param([LEAKY, pod(app(cpu=1))], [7, 7], [[4, 7], [7, 4]], id="either-zone"),
        pytest.param(
            [pod(app(cpu=6)), LEAKY, pod(app(cpu=2))],
            [1, 6],
            [[1, 3]],
            id="only-where-there-is-room",
        ),
        pytest.param([LEAKY], [5, 8], [[2, 8]], id="the-nrt-counts-other-pods-too"),
        pytest.param([pod(app(cpu=5))] * 2, [8, 8], [[3, 3]], id="the-nrt-overlooks-all"),
        pytest.param([pod(app(cpu=2)), pod(app(cpu=5))], [8, 6], [[3, 6]], id="it-overlooks-one"),
    ],
)
def test_what_init_containers_hold(demands, available, expected):
    assert free_cpus(demands, available) == expected


@pytest.mark.parametrize("available", [[8, 0, 0], [8, 0, 6]], ids=["in-full", "lowest-first"])
def test_a_memory_group_is_found_for_either_exporter(available):
    reported = zones(memory=(available, [8, 8, 8]))
    (found,) = inferred([pod(app(memory=10))], reported, kubelet("restricted"))
    assert (free(found.zones, "memory"), found.zones.memory_groups) == ([8, 0, 6], (0, 6, 6))


def test_under_best_effort_an_init_containers_cpus_may_not_have_been_reused():
    trainer, reported = pod(init(cpu=2), app(cpu=4)), zones(cpu=([8, 4], [8, 8]))

    found = inferred([trainer], reported, kubelet("best-effort"))

    assert [sum(free(each.zones, "cpu")) for each in found] == [12, 10, 10]


def test_the_number_of_explanations_is_bounded():
    found = free_cpus([pod(init(cpu=1), app())] * 3 + [pod(app(cpu=1))], [8] * 7 + [7])
    assert len(found) == len({tuple(each) for each in found}) == MAX_EXPLANATIONS


def test_a_search_that_is_cut_off_still_counts_what_is_held():
    rng = random.Random(1)
    sizes = [2 * rng.randint(1, 99) for _ in range(60)]
    used = [sum(sizes[zone::8]) + (-1) ** zone for zone in range(8)]  # odd, so never a sum of them
    reported = zones(memory=([2000 - n for n in used], [2000] * 8), cpu=([7] + [8] * 7, [8] * 8))
    demands = [LEAKY] + [pod(app(memory=size)) for size in sizes]
    (found,) = inferred(demands, reported, kubelet())
    assert free(found.zones, "cpu") == [4] + [8] * 7


@settings(max_examples=150)
@given(randoms, st.booleans())
def test_every_explanation_gives_the_nrt(rng, in_full):
    empty, config = random_node(rng)
    *_, (_, tenants, _) = history(rng, empty, config, 12)
    demands = [demand for demand, _ in tenants]
    reported = exported(empty.layout, [placement for _, placement in tenants], in_full=in_full)
    found = inferred(demands, reported, config)
    nothing = (0,) * len(reported.free)
    assert all(each.agrees_with(reported, nothing) for each in found)


@settings(max_examples=150)
@given(randoms)
def test_where_nothing_is_hidden_the_nrt_gives_the_true_verdict(rng):
    empty, config = random_node(rng, policies=(Policy.SINGLE_NUMA_NODE, Policy.RESTRICTED))
    for state, tenants, demand in history(rng, empty, config, 12):
        reported = exported(empty.layout, [placement for _, placement in tenants], in_full=True)
        found = inferred([each for each, _ in tenants], reported, config)
        if [each.zones for each in found] == [reported] and reported.free == state.free:
            assert admit(demand, reported, config) == admit(demand, state, config)


@settings(max_examples=150)
@given(randoms)
def test_a_leaving_pods_true_zone_is_among_those_that_are_tried(rng):
    empty, config = random_node(rng, counts=(2, 3, 4), policies=(Policy.SINGLE_NUMA_NODE,))
    config = config._replace(cpu_options=config.cpu_options._replace(full_pcpus_only=False))
    state, tenants = empty, []
    for _ in range(8):
        demand = pod(app(cpu=rng.randint(1, 3), memory=rng.randint(1, 4)))
        if isinstance(placement := admit(demand, state, config), Placement) and placement.lasting:
            state, tenants = occupy(state, placement), [*tenants, (demand, placement)]
    assume(tenants)
    demand, true = tenants.pop(rng.randrange(len(tenants)))

    places = locate(ZoneState(state), demand, [each for each, _ in tenants], config, set())

    assert release(state, true) in [release(state, each) for each, _ in places]
