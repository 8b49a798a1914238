"""A kubelet that has restarted, and is slow to get its pods and to answer."""

import threading

import pytest

from extender.agent import settings, snapshots
from extender.agent.pod_resources import Allocatable
from extender.kube.client import Unreachable
from tests.lab import wait_for

CONFIGZ = {"kubeletconfig": {"topologyManagerPolicy": "restricted"}}


class Kubelet:
    def __init__(self):
        self.now, self.since, self.running, self.is_listening = 1000.0, 0.0, ["a", "b", "c"], True
        self.static = ["etcd-n", "apiserver-n", "scheduler-n"]

    def restart(self):
        self.since, self.running, self.is_listening = self.now, [], False

    def started(self):
        return self.since

    def pods(self):
        return {("default", name): {} for name in self.running + self.static}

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
def new_agent(kubelet, monkeypatch, tmp_path):
    monkeypatch.setattr(snapshots, "read_hardware", lambda _: None)
    monkeypatch.setattr(settings, "monotonic", lambda: kubelet.now)
    reader = settings.SettingsReader(lambda: kubelet)
    return snapshots.Snapshots("n", tmp_path, tmp_path, kubelet, reader, lambda: kubelet.now)


@pytest.fixture
def agent(kubelet, new_agent):
    new_agent.take()
    kubelet.restart()
    return new_agent


def has_started_after(seconds, kubelet, agent):
    kubelet.now += seconds
    try:
        return bool(agent.take())
    except snapshots.StartingError:
        return False


def test_it_is_not_taken_for_empty_while_it_may_lack_the_api_server(kubelet, agent):
    agent.note_outage()

    assert [has_started_after(n, kubelet, agent) for n in (1, 59, 60)] == [False, False, True]


def test_pods_that_were_deleted_meanwhile_are_waited_for_only_briefly(kubelet, agent):
    agent.note_outage()
    kubelet.now += 60
    kubelet.running = ["a", "b"]
    assert not has_started_after(0, kubelet, agent)

    kubelet.running = ["a"]  # one that leaves prolongs nothing
    assert [has_started_after(2, kubelet, agent) for _ in range(2)] == [False, True]


def test_an_agent_that_starts_in_an_outage_does_not_wait_it_out(kubelet, new_agent):
    new_agent.note_outage()

    assert [has_started_after(n, kubelet, new_agent) for n in (0, 4)] == [False, True]


def test_its_settings_stand_until_it_has_long_failed_to_tell_them(kubelet, agent):
    kubelet.running = ["a", "b", "c"]
    assert agent.take().settings.kubelet["topologyManagerPolicy"] == "restricted"
    assert not agent.is_behind()
    kubelet.now += 1
    assert agent.is_behind()

    kubelet.now += 30
    refused = settings.Settings(None, "connection refused")
    wait_for(lambda: agent.take().settings == refused, "the settings to go", 10)


def test_a_port_that_never_answers_holds_up_no_snapshot(kubelet, agent):
    kubelet.running, answer = ["a", "b", "c"], threading.Event()
    agent.take()
    kubelet.get = lambda *_, timeout: answer.wait(10) and {"kubeletconfig": {}}
    kubelet.now += 1
    assert agent.take().settings.kubelet["topologyManagerPolicy"] == "restricted"
    assert not agent.is_behind()

    answer.set()
    wait_for(agent.is_behind, "the answer", 10)
    assert "topologyManagerPolicy" not in agent.take().settings.kubelet
