"""The targets, on every verdict recorded from real kubelets."""

import pytest

from policies.admission import admit, prepare
from tests.corpus import RECORDINGS, Tally, predict, read_lines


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
