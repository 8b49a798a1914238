"""Samples that are only bounds, and peaks that were stored."""

import json
import math
import random
from pathlib import Path

import pytest

from extender.fields import Fields
from extender.objects.cap_annotation import CAP_ANNOTATION, STATE_ANNOTATION, parse_cap
from extender.recommender.advisor import Advisor
from extender.recommender.nodes import RESOURCES, parse_node
from extender.recommender.report import as_json, as_text
from extender.recommender.state import format_state, parse_state
from extender.recommender.usage import Sample
from policies.reservation import DEFAULT_TUNINGS

from .monitoring import GIB, Machine

HOUR = 3600
# As commit ae162d8 annotated it: a 24-core Job had just ended, and the system used 1 core.
STORED = json.loads(Path(__file__).with_name("node-of-the-release.json").read_text())


class Script:
    def __init__(self, node=None, now=0):
        self.node, self.now = parse_node(Fields(node or Machine("a").node())), now
        self.advisor = Advisor(self, DEFAULT_TUNINGS)
        self.memory = lambda now: Sample(4 * GIB, now)

    def read(self, nodes, now):
        return {(self.node.name, "cpu"): self.cpu, (self.node.name, "memory"): self.memory(now)}

    def history(self, nodes, now):
        return []

    def round(self, low, most=None, after=60, error=0):
        self.now += after
        self.cpu = Sample(low, self.now, most, error)
        return self.advisor.advise([self.node], self.now)[0]


def test_bounds_move_the_use_only_as_far_as_they_must():
    script = Script()
    bounds = [(1000, None), (-math.inf, 30_000), (1800, 9000), (200, 1500)]
    assert [script.round(*each).measured["cpu"].use for each in bounds] == [1000, 1000, 1800, 1500]


def test_bounds_that_say_little_keep_an_estimate_for_two_hours():
    script = Script()
    assert "too fast" in script.round(-500, 9000).problems["cpu"]
    script.round(1000)
    assert script.round(-500, 9000, after=1.9 * HOUR).problems == {}
    assert "too fast" in script.round(-500, 9000, after=0.2 * HOUR).problems["cpu"]
    assert script.round(800, 9000).problems == {}


def test_doubt_within_the_static_reservation_is_no_problem():
    assert Script().round(-100, 300).cap("cpu") == 31_500


def test_wide_bounds_are_not_reported_as_fully_measured():
    advice = [Script().round(1000, 4000)]
    text = "\n".join(as_text(advice, lambda _: "pool", DEFAULT_TUNINGS))
    assert text.count("; rough") == 1
    assert "0 of 1 nodes fully measured" in text
    assert as_json(advice, lambda _: "pool")[0]["rough"] == ["cpu"]


def test_noisy_samples_are_averaged_and_a_clear_rise_is_not():
    script, rng = Script(), random.Random(1)
    rounds = [script.round(rng.gauss(1000, 200), error=200, after=300) for _ in range(100)]
    assert rounds[0].rough == {"cpu"}
    assert not rounds[-1].rough
    assert 950 < max(each.measured["cpu"].peak for each in rounds) < 1150
    assert script.round(4000, error=200).measured["cpu"].use > 3500


def test_rise_in_noisy_memory_counts_at_once():
    script = Script()
    script.round(1000)
    script.memory = lambda now: Sample(7 * GIB, now, error=0.4 * GIB)
    assert script.round(1000).measured["memory"].peak > 5 * GIB


def test_average_that_is_not_sure_to_a_tenth_is_rough():
    assert Script().round(1000, error=75).rough == {"cpu"}
    assert not Script().round(1000, error=60).rough


@pytest.mark.parametrize(("minutes", "peak"), [(5, 1000), (10, 3000)])
def test_rise_in_noisy_samples_counts_only_if_it_outlasts_one_reading(minutes, peak):
    script = Script()
    script.round(1000)
    rounds = [script.round(3000, error=250) for _ in range(minutes)]
    assert all(each.rough == {"cpu"} for each in rounds[:5])
    assert script.round(1000).measured["cpu"].peak == pytest.approx(peak, rel=0.1)


def test_rounds_without_a_sample_do_not_confirm_a_noisy_rise():
    script = Script()
    script.round(1000)
    script.round(-math.inf, 30_000, after=600)
    assert script.round(3000, error=250).measured["cpu"].peak == 1000


def test_noisy_rise_in_history_counts_if_two_rounds_show_it():
    script = Script(now=HOUR)
    past = [Sample(use, 900 * n, error=200) for n, use in enumerate((1000, 3000, 3000, 1000))]
    script.history = lambda *_: [(("a", "cpu"), past)]
    assert script.round(1000).measured["cpu"].peak > 2500


def test_noisy_rise_is_not_kept_by_leaving_out_the_samples_that_disagree():
    script = Script()
    script.round(2500, error=400)
    for use in [600, 600, 600, 600, 2500] * 12:
        assert script.round(use, error=400).measured["cpu"].peak < 1700


def test_peak_stays_rough_until_a_sure_sample_shows_it():
    script = Script()
    script.round(1000)
    script.round(1500, 2500)
    assert script.round(1000).rough == {"cpu"}
    assert not script.round(1450).rough
    assert not script.round(1000).rough


def test_state_of_the_release_opens_whole():
    annotations = STORED["metadata"]["annotations"]
    state = annotations[STATE_ANNOTATION]
    estimates = parse_state(state)
    assert tuple(estimates) == RESOURCES
    assert format_state(estimates, parse_cap(annotations[CAP_ANNOTATION], state)) == state


def test_inflated_peak_of_the_release_fades_or_goes_with_its_annotation():
    stored = parse_state(STORED["metadata"]["annotations"][STATE_ANNOTATION])["cpu"]
    assert stored.peak > 10_000
    later = Script(STORED, stored.at).round(1000, after=6 * HOUR)
    assert later.measured["cpu"].peak == pytest.approx((stored.peak + 1000) / 2)
    cleared = STORED | {"metadata": {"name": STORED["metadata"]["name"]}}
    assert Script(cleared, stored.at).round(1000).measured["cpu"].peak == 1000
