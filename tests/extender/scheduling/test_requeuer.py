import pytest

from extender.kube.client import Unreachable
from extender.scheduling.requeuer import Requeuer
from tests.rig import Rig, cpus, machine, on

ROOM = machine("n", 8, 3)[1]


@pytest.fixture
def rig():
    return Rig(*machine("n", 3, 3), *machine("tainted", 8, 8))


def refuse(rig, *pods):
    for pod in pods:
        rig.put(pod)
        assert rig.refusal(pod)


def nudges(rig, steps=5):
    service, rig.api.writes = rig.service, []
    nudger = Requeuer(rig.cache, service.waiting, rig.api, service.metrics)
    for _ in range(steps):
        rig.cache.catch_up()
        nudger.step()
    assert all(path.endswith("/status") for path, _ in rig.api.writes)
    return [path.split("/")[-2] for path, _ in rig.api.writes]


def test_a_pod_is_nudged_once_and_only_when_it_would_fit(rig):
    refuse(rig, cpus("a", 6))
    rig.put(machine("n", 5, 3)[1])
    assert nudges(rig) == []

    rig.put(ROOM)
    assert nudges(rig) == ["a"]


def test_room_on_a_node_that_the_scheduler_ruled_out_is_no_reason(rig):
    refuse(rig, cpus("a", 6))
    rig.put(machine("tainted", 7, 8)[1])

    assert nudges(rig) == []


def test_the_highest_priority_goes_first_and_nobody_once_the_room_is_taken(rig):
    refuse(rig, cpus("low", 6), cpus("high", 7, priority=9), cpus("middle", 6, priority=5))
    rig.put(ROOM)
    assert nudges(rig) == ["high"]

    rig.put(on("n", cpus("high", 7)))
    rig.wait(2)
    assert nudges(rig) == []


def test_a_pod_that_is_gone_is_not_nudged(rig):
    refuse(rig, cpus("a", 6))
    rig.remove(cpus("a", 6))
    rig.put(ROOM)

    assert nudges(rig) == []


def test_a_nudge_that_fails_is_sent_again(rig):
    refuse(rig, cpus("a", 6))
    rig.put(ROOM)
    rig.api.error = Unreachable("down")
    assert nudges(rig) == []

    rig.api.error = None
    assert nudges(rig) == ["a"]


def test_after_a_restart_the_schedulers_message_tells_who_was_refused(rig):
    def pending(name, message):
        condition = {"type": "PodScheduled", "status": "False", "message": message}
        return {**cpus(name, 6), "status": {"conditions": [condition]}}

    ours = rig.filter(cpus("a", 6), ["n"])["FailedNodes"]["n"]
    pods = pending("a", f"0/1 nodes are available: 1 {ours}."), pending("b", "untolerated taint")

    assert nudges(Rig(*machine("n", 8, 3), *pods)) == ["a"]
