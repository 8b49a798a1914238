"""The targets, on every verdict recorded from real kubelets."""

import pytest

from policies.admission import admit, prepare
from policies.versions import KubeletRules
from tests.corpus import DATA, RECORDINGS, Tally, predict, read_lines


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_predictions_meet_the_targets(path):
    in_full, lowest_first = Tally(), Tally()
    for line in read_lines(path):
        zones, rebuilt, predicted = line.report.zones, line.charged_lowest_first, predict(line)
        in_full.add_verdict(line, predicted)
        lowest_first.add_verdict(line, predicted if rebuilt == zones else predict(line, rebuilt))
        admitter = prepare(line.demand, zones.layout, line.settings)
        verdict = admit(line.demand, zones, line.settings)
        assert admitter.admit(zones) == verdict, line.id
        assert admitter.refuses(zones) == getattr(verdict, "code", None), line.id
    assert in_full.plain.total() + in_full.hidden.total() >= 1000
    assert in_full.missed_targets() == []
    assert lowest_first.share_wrong <= 0.003


def test_verdicts_hold_on_a_recording_that_did_not_shape_the_model():
    tally = Tally()
    for line in read_lines(DATA / "kubelet-verdicts-held-out/seed4.jsonl.xz"):
        tally.add_verdict(line, predict(line))
    # It has many pods with devices under policy `none`, whose zones are a matter of chance.
    assert set(tally.missed_targets()) <= {"95% of all zones"}
    right, placed = tally.placed_right, tally.placed
    assert right.total() >= 0.94 * placed.total()
    assert right.total() - right["none"] >= 0.98 * (placed.total() - placed["none"])


@pytest.mark.parametrize(
    ("release", "wrong", "wrong_unhidden", "zones_right", "fewer"),
    [("1.31", 4, 0, 0.91, 12), ("1.32", 5, 2, 0.95, 0), ("1.33", 0, 0, 0.95, 0)],
)
def test_earlier_kubelets_are_judged_by_their_own_rules(
    release, wrong, wrong_unhidden, zones_right, fewer
):
    """Each target has a floor here. `fewer` is how many more the rules of 1.34 get wrong."""
    own, of_1_34 = Tally(), Tally()
    for line in read_lines(DATA / f"kubelet-verdicts-by-release/{release}.jsonl.xz"):
        own.add_verdict(line, predict(line))
        line.settings = line.settings._replace(rules=KubeletRules())
        of_1_34.add_verdict(line, predict(line))

    total = own.plain.total() + own.hidden.total()
    assert total >= 1000
    assert own.share_wrong <= wrong / total
    assert own.plain.total() - own.plain["right"] <= wrong_unhidden
    assert own.placed_right.total() >= zones_right * own.placed.total()
    assert round((of_1_34.share_wrong - own.share_wrong) * total) >= fewer
    assert own.placed_right["single-numa-node"] == own.placed["single-numa-node"]
