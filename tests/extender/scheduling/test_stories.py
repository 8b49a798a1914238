"""No overbooking, no partial gang, no inversion of priority, and no hold that lasts for ever."""

from collections import Counter

from tests.extender.scheduling.story import Story


def test_holds_gangs_and_evictions():
    stories = {seed: Story(seed).play() for seed in (*range(12), 19, 24, 155)}

    assert {seed: each.faults for seed, each in stories.items() if each.faults} == {}
    tally = sum((each.tally for each in stories.values()), Counter())
    assert min(tally[each] for each in ("bound", "held", "gangs", "evicted")) >= 10
