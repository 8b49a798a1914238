"""Checkpoints that do not add up: for a moment, or for good."""

import copy
import json

import pytest

from extender.agent import settings, snapshots
from extender.agent.checkpoints import Files
from tests.extender.agent.test_readers import FILES
from tests.extender.agent.test_restart import Kubelet

GI = 1 << 30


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


def test_memory_that_the_kubelet_has_lost_track_of_counts_as_used(take, caplog):
    used = take().holdings.memory_used[0, "memory"]
    with pytest.raises(snapshots.NotYetError):
        take(more_bytes=GI)

    for after in (2, 0):  # once it is known, it delays no snapshot
        assert take(after, more_bytes=GI).holdings.memory_used[0, "memory"] == used + GI
    assert caplog.text.count("off by +1073741824 bytes") == 1

    for other in (2 * GI, 3 * GI, 0):  # each may be a write in progress, until it has lasted
        with pytest.raises(snapshots.NotYetError):
            take(2, more_bytes=other)
    assert take(2).holdings.memory_used[0, "memory"] == used


def test_blocks_that_never_add_up_cost_the_holdings(take):
    with pytest.raises(snapshots.NotYetError):
        take(more_blocks=1)

    snapshot = take(2, more_blocks=1)
    assert (snapshot.holdings, snapshot.problem) == (
        None,
        "the kubelet's checkpoints do not add up",
    )
