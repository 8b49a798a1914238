import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from policies.admission import admit, prepare
from policies.placement import Placement
from policies.zones.estimate import Possibility, ZoneEstimate, bounds_of, weigh
from policies.zones.machine import machine_type
from tests.policies.admission.cases import history, random_node, random_pod


@settings(max_examples=400)
@given(st.randoms(use_true_random=True))
def test_the_bounds_give_the_same_odds_as_asking_every_state(rng):
    empty, config = random_node(rng)
    states = [[*history(rng, empty, config, 8, sizes=(1, 2))][-1][0] for _ in range(4)]
    demand = random_pod(rng, config, sizes=(1, 2, 4))
    demand = demand._replace(containers=demand.containers[-1:])
    assume(bounds := bounds_of(states))
    possibilities = tuple(Possibility(each, 0.25) for each in states)
    machine = machine_type(empty.layout, config)
    estimate = ZoneEstimate(machine, states[0], False, possibilities, bounds)

    odds = weigh(estimate, demand, prepare(demand, empty.layout, config))

    admitted = [isinstance(admit(demand, each, config), Placement) for each in states]
    assert odds.chance == pytest.approx(sum(admitted) / 4)
    assert (odds.code is None) == (sum(admitted) > 2)


@settings(max_examples=400)
@given(st.randoms(use_true_random=True))
def test_a_pod_must_fit_a_state_both_while_its_init_containers_run_and_after(rng):
    empty, config = random_node(rng)
    pasts = [[each[0] for each in history(rng, empty, config, 6, sizes=(1, 2))] for _ in range(4)]
    chances = (0.4, 0.3, 0.2, 0.1)
    possibilities = tuple(
        Possibility(rng.choice(past), chance, rng.choice([None, past[-1]]))
        for past, chance in zip(pasts, chances, strict=True)
    )
    demand, machine = random_pod(rng, config, sizes=(1, 2, 4)), machine_type(empty.layout, config)
    estimate = ZoneEstimate(machine, possibilities[0].zones, False, possibilities)

    odds = weigh(estimate, demand, prepare(demand, empty.layout, config))

    def fits(zones):
        return zones is None or isinstance(admit(demand, zones, config), Placement)

    chance = round(sum(e.chance for e in possibilities if fits(e.zones) and fits(e.starting)), 6)
    assert (odds.code is None) == (chance > 0.5)
    if odds.code is None:
        assert odds.chance == pytest.approx(chance)
        assert (odds.doubt is None) == (chance == 1)
        assert fits(odds.zones)
        assert fits(odds.starting)
