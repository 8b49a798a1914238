"""Checkpoints that do not add up: for a moment, or for good."""

import copy
import json

import pytest

from extender.agent import settings, snapshots
from extender.agent.checkpoints import Files
from tests.extender.agent.test_readers import FILES
from tests.extender.agent.test_restart import Kubelet

GI = 1 << 30
USED = FILES[1]["machineState"]["0"]["memoryMap"]["memory"]["reserved"]
WHOLE, MORE, LESS, UNEVEN = {}, {"more_bytes": GI}, {"more_bytes": -1}, {"more_blocks": 1}


@pytest.fixture
def take(monkeypatch, tmp_path):
    """A snapshot so many seconds later, with more in zone 0's counters than its pods hold."""
    kubelet = Kubelet()
    monkeypatch.setattr(snapshots, "read_hardware", lambda _: None)
    reader = settings.SettingsReader(lambda: kubelet)
    agent = snapshots.Snapshots("n", tmp_path, tmp_path, kubelet, reader, lambda: kubelet.now)

    def take(after=0, more_bytes=0, more_blocks=0):
        contents = copy.deepcopy(FILES)
        zone = contents[1]["machineState"]["0"]
        zone["memoryMap"]["memory"]["reserved"] += more_bytes
        zone["numberOfAssignments"] += more_blocks
        files = Files(*(json.dumps(each).encode() for each in contents))
        monkeypatch.setattr(snapshots, "read_files", lambda _: files)
        kubelet.now += after
        return agent.take()

    return take


def published(take, reads, every=0.125):
    """For each read, the bytes in zone 0's counters that are published, or else the problem."""
    results = []
    for read in reads:
        try:
            snapshot = take(every, **read)
            results.append(snapshot.problem or snapshot.holdings.memory_used[0, "memory"] - USED)
        except snapshots.NotYetError:
            results.append(None)
    return results


def test_memory_that_the_kubelet_has_lost_track_of_counts_as_used(take, caplog):
    assert published(take, [WHOLE] + [MORE] * 18) == [0] + [None] * 16 + [GI, GI]
    assert caplog.text.count("off by +1073741824 bytes") == 1

    # Each may be a write in progress, until it has lasted.
    others = [{"more_bytes": each} for each in (2 * GI, 3 * GI, 0)]
    assert published(take, others, every=2) == [None] * 3
    assert published(take, [WHOLE] * 16)[-2:] == [None, 0]


def test_blocks_that_never_add_up_cost_the_holdings(take):
    problem = "the kubelet's checkpoints do not add up"

    assert published(take, [UNEVEN] * 18 + [WHOLE]) == [None] * 16 + [problem] * 2 + [0]


@pytest.mark.parametrize("reads", [[MORE] * 4, [MORE, UNEVEN, LESS] * 9, [MORE, MORE, WHOLE] * 9])
def test_half_written_files_that_look_alike_are_no_miscount(take, caplog, reads):
    assert set(published(take, reads, every=2)) <= {None, 0}
    assert not caplog.text


@pytest.mark.parametrize("half_written", [UNEVEN, LESS])
def test_a_burst_does_not_hold_back_a_miscount(take, half_written):
    results = published(take, [MORE, MORE, MORE, half_written] * 6)

    assert results == [None] * 16 + [GI, GI, GI, None] * 2


def test_blocks_that_add_up_now_and_then_never_cost_the_holdings(take):
    assert published(take, [UNEVEN, UNEVEN, MORE] * 12) == [None] * 36
