"""Both halves of the promise, on a busy node. `story.py` says how to play more seeds."""

from collections import Counter

import pytest

from tests.extender.cache.story import Story

# Measuring coverage makes a story take about twice as long.
pytestmark = pytest.mark.no_cover

# Each of these once showed a fault.
FAILED_ONCE = (5, 7, 25, 29, 48, 63, 65, 77, 95, 101, 105, 115, 131, 10671, 10994)
FAILED_ONCE += (30445, 30470, 30489, 30725, 30864, 30893, 50338)
# In these a plain NRT leaves more than one state possible, and the likeliest is the wrong one.
UNLUCKY = (30673, 30830, 40325, 40358, 40465, 40538, 40721, 40745, 40958, 50990)
UNLUCKY += (60395, 60450, 60559, 120082, 120355, 120446, 120649)
# With races, these had several pods refused or kept out.
RACED = (60116, 60140, 60198, 60221, 60252, 60439, 60620, 60670, 60742, 60863, 60876, 60889)
RACED += (60891, 60920, 120002, 120020, 120071, 120082, 120133, 120152, 120721, 120725)
RACED += (130083, 130233, 130708, 130878, 130976, 140025, 140049, 140073, 140289, 140462, 140550)
RACED += (140610, 140793, 140858, 140900, 140901, 141003, 141308, 141359, 141416, 141629)
RACED += (141893, 141954, 141957, 142016, 142283, 142393, 142432, 142781, 142973, 143043, 143044)
RACED += (143074, 143250, 143290, 143354, 143406, 143609, 143629, 143777, 143788, 143849, 143879)
RACED += (143893, 144395, 144433, 144662, 144761, 144768, 144905, 147149, 147174, 147317, 147341)
RACED += (147467, 147557, 147593, 147737, 147811, 147967, 148134, 148225, 148241, 148365, 148427)
RACED += (148553, 148748, 148985, 149041, 149210, 149404, 149478, 149713, 149876, 151008, 151227)
RACED += (151392, 151420, 151495, 151628, 151639, 151656, 151710, 151945, 151974)
RACED += (152018, 152149, 152173, 152273, 152279, 152294, 152508, 152548, 152665, 152692, 153309)
RACED += (153420, 153464, 153551, 153619, 153742, 154078, 154088, 154130, 154235, 154261, 154361)
RACED += (154988, 155009, 155033, 155186, 155284, 155334, 155405, 156094, 156503, 156615, 157122)
RACED += (157276, 157291, 157524, 157529, 157688, 157740, 157764, 157955)


def played(seed, *, races):
    tally = Story(seed, races=races).play()
    assert (tally["faults"], tally["ended wrong"]) == (0, 0), f"seed {seed}"
    return tally


@pytest.mark.parametrize("seed", sorted({*range(12), *FAILED_ONCE}))
def test_with_no_races_no_pod_is_refused_and_none_is_kept_out_beyond_a_hold(seed):
    tally = played(seed, races=False)

    assert tally["bound"] > 10
    assert (tally["refused"], tally["kept out for long"]) == (0, 0)


@pytest.mark.parametrize("seed", UNLUCKY)
def test_a_wrong_guess_costs_two_pods_at_most(seed):
    tally = played(seed, races=False)

    assert tally["refused"] + tally["kept out for long"] <= 2


def test_with_no_fingerprint_a_wrong_point_in_the_history_costs_a_few():
    assert played(50050, races=False)["refused"] <= 4


def test_under_policy_none_pods_whose_zones_are_inferred_wrongly_cost_a_few():
    assert played(120852, races=False)["refused"] <= 4


def test_with_races_few_are():
    """The seeds that once failed are no fair sample, and would skew the shares."""
    tally = sum((played(seed, races=True) for seed in range(48)), Counter())

    assert tally["bound"] > 2000
    assert tally["refused"] <= 0.003 * tally["bound"]
    assert tally["kept out"] <= 0.01 * tally["bound"]


@pytest.mark.parametrize("seed", FAILED_ONCE + RACED)
def test_with_races_a_wrong_state_ends_with_the_next_nrt(seed):
    assert played(seed, races=True)["bound"] > 10


@pytest.mark.parametrize("seed", [150213, 150275])
def test_nothing_that_restarts_have_got_wrong_outlasts_the_pods(seed):
    story = Story(seed, races=True)
    for moment in (18, 41, 66):
        story.after(moment, story.start_numafit)

    tally = story.play()

    assert (tally["faults"], tally["ended wrong"]) == (0, 0)


def test_with_races_and_the_agent_fewer_still():
    tally = sum((Story(seed, races=True, with_agent=True).play() for seed in range(16)), Counter())

    assert tally["bound"] > 600
    assert [tally[each] for each in ("refused", "kept out", "faults", "ended wrong")] == [0] * 4
