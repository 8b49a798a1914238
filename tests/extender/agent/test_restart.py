"""A kubelet that has restarted, and is slow to get its pods and to answer."""

import pytest

from extender.agent import settings, snapshots
from extender.agent.pod_resources import Allocatable
from extender.kube.client import Unreachable

CONFIGZ = {"kubeletconfig": {"topologyManagerPolicy": "restricted"}}


class Kubelet:
    def __init__(self):
        self.now, self.since, self.running, self.is_listening = 1000.0, 0.0, ["a"], True

    def restart(self):
        self.since, self.running, self.is_listening = self.now, [], False

    def started(self):
        return self.since

    def pods(self):
        return {("default", name): {} for name in self.running}

    def names(self):
        return self.pods().keys()

    def allocatable(self):
        return Allocatable(frozenset({1}), {}, {})

    def get(self, _path, timeout):
        if not self.is_listening:
            raise Unreachable("connection refused")
        return CONFIGZ


@pytest.fixture
def kubelet():
    return Kubelet()


@pytest.fixture
def agent(kubelet, monkeypatch, tmp_path):
    monkeypatch.setattr(snapshots, "read_hardware", lambda _: None)
    monkeypatch.setattr(settings, "monotonic", lambda: kubelet.now)
    reader = settings.SettingsReader(lambda: kubelet)
    agent = snapshots.Snapshots(tmp_path, tmp_path, kubelet, reader, lambda: kubelet.now)
    agent.take()
    kubelet.restart()
    return agent


def test_it_is_not_taken_for_empty_while_it_may_lack_the_api_server(kubelet, agent):
    agent.note_outage()
    kubelet.now += 60
    with pytest.raises(snapshots.NotYetError):
        agent.take()

    kubelet.now += 60
    assert agent.take().listed == {}


def test_its_settings_stand_until_it_has_long_failed_to_tell_them(kubelet, agent):
    kubelet.running = ["a"]
    assert agent.take().settings.kubelet["topologyManagerPolicy"] == "restricted"
    assert not agent.is_behind()
    kubelet.now += 1
    assert agent.is_behind()

    kubelet.now += 30
    assert agent.take().settings == settings.Settings(None, "connection refused")
