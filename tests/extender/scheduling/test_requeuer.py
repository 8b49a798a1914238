import pytest

from extender.kube.client import ApiError, Unreachable
from extender.kube.watch import Watcher, WatchHealth
from policies.fit import Judge
from tests.lab.objects import make_pod
from tests.rig import Rig, cpus, machine, on

ROOM = machine("n", 8, 3)[1]


@pytest.fixture
def rig():
    return Rig(*machine("n", 3, 3), *machine("tainted", 8, 8))


def refuse(rig, *pods):
    for pod in pods:
        rig.put(pod)
        assert rig.refusal(pod)


def test_a_pod_is_nudged_once_and_only_when_it_would_fit(rig):
    refuse(rig, cpus("a", 6))
    rig.put(machine("n", 5, 3)[1])
    assert rig.nudges() == []

    rig.put(ROOM)
    assert rig.nudges() == ["a"]


def test_room_on_a_node_that_the_scheduler_ruled_out_is_no_reason(rig):
    refuse(rig, cpus("a", 6))
    rig.put(machine("tainted", 7, 8)[1])

    assert rig.nudges() == []


def test_the_highest_priority_goes_first_and_nobody_once_the_room_is_taken(rig):
    refuse(rig, cpus("low", 6), cpus("high", 7, priority=9), cpus("middle", 6, priority=5))
    rig.put(ROOM)
    assert rig.nudges() == ["high"]

    rig.put(on("n", cpus("high", 7)))
    rig.wait(2)
    assert rig.nudges() == []


def test_a_pod_that_is_gone_is_not_nudged(rig):
    refuse(rig, cpus("a", 6))
    rig.remove(cpus("a", 6))
    rig.put(ROOM)

    assert rig.nudges() == []


def test_a_pod_that_was_deleted_as_it_was_filtered_holds_nothing(rig):
    assert rig.refusal(cpus("a", 6))
    rig.put(ROOM)
    assert rig.refusal(cpus("b", 6)) == "HeldForWaitingPod"

    rig.put(cpus("b", 6))
    rig.api.error = ApiError(404, "not found")
    rig.nudges()
    assert rig.refusal(cpus("b", 6)) is None


def test_a_nudge_that_fails_is_sent_again(rig):
    refuse(rig, cpus("a", 6))
    rig.put(ROOM)
    rig.api.error = Unreachable("down")
    assert rig.nudges() == []

    rig.api.error = None
    rig.wait(2)
    assert rig.nudges() == ["a"]


def test_after_a_restart_the_schedulers_message_tells_who_was_refused(rig):
    def pending(name, message):
        condition = {"type": "PodScheduled", "status": "False", "message": message}
        return {**cpus(name, 6), "status": {"conditions": [condition]}}

    ours = rig.filter(cpus("a", 6), ["n"])["FailedNodes"]["n"]
    pods = pending("a", f"0/1 nodes are available: 1 {ours}."), pending("b", "untolerated taint")

    assert Rig(*machine("n", 8, 3), *pods).nudges() == ["a"]


def many_shapes(count):
    return [
        make_pod(f"p{i}", {"cpu": 9, "memory": f"{i + 1}Mi"}, uid=f"p{i}") for i in range(count)
    ]


@pytest.mark.parametrize("priority", [-1, 1000])
def test_a_pod_is_retried_however_many_shapes_wait(priority):
    rig = Rig(*machine("n", 5, 5))
    refuse(rig, cpus("small", 6, priority=priority), *many_shapes(600))
    rig.put(ROOM)

    assert rig.nudges(steps=100) == ["small"]


def test_waiting_pods_are_not_judged_while_nothing_changes(rig, monkeypatch):
    refuse(rig, *many_shapes(50))
    rig.nudges()
    judged, refuses = [], Judge.refuses
    monkeypatch.setattr(Judge, "refuses", lambda *a, **k: judged.append(a) or refuses(*a, **k))
    rig.put(machine("tainted", 7, 8)[1])
    rig.nudges(steps=100)
    assert judged == []

    rig.put(machine("n", 4, 3)[1])
    rig.nudges(steps=100)
    assert len(judged) == 50


def test_one_nominee_does_not_stop_the_retry_of_its_twin():
    rig = Rig(*machine("n1", 3, 3), *machine("n2", 3, 3))
    for name, node in (("a", "n1"), ("b", "n2")):
        pod = {**cpus(name, 6, priority=5), "status": {"nominatedNodeName": node}}
        rig.put(pod)
        rig.filter(pod, ["n1", "n2"])
    rig.put(machine("n2", 8, 3)[1])

    assert rig.nudges() == ["b"]


def test_a_refused_pod_that_never_existed_is_forgotten(rig, monkeypatch):
    monkeypatch.setattr(Watcher, "health", lambda _: WatchHealth("", True, True, False, 0, ""))
    refuse(rig, cpus("real", 6))
    assert rig.refusal(cpus("imagined", 6))
    rig.wait(61)
    rig.service._sweep()
    rig.put(ROOM)

    assert (rig.metric("numafit_waiting_pods"), rig.nudges()) == (1, ["real"])
