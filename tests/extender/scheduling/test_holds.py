"""Room that frees up goes to the pod that goes first. Zones have 8 CPUs."""

import pytest

from extender.cache.holds import LONG_HOLD, SHORT_HOLD, rank
from tests.rig import START, Rig, cpus, machine, on, stamp

HELD = "HeldForWaitingPod"


def made(pod, seconds_ago):
    pod["metadata"]["creationTimestamp"] = stamp(START - seconds_ago)
    return pod


def refuse(rig, *pods, nodes=("n",)):
    for pod in pods:
        rig.put(pod)
        assert rig.filter(pod, list(nodes))["NodeNames"] == []


def with_room_freed(*waiting, free=(6, 3)):
    rig = Rig(*machine("n", 3, 3))
    refuse(rig, *waiting)
    rig.put(machine("n", *free)[1])
    return rig


def declined(pod):
    condition = {"type": "PodScheduled", "reason": "Unschedulable", "message": "untolerated taint"}
    return pod | {"status": {"conditions": [condition]}}


def test_the_highest_priority_gets_the_room_and_then_the_oldest():
    old, young = made(cpus("old", 6), 9), made(cpus("young", 5), 1)
    urgent = made(cpus("urgent", 4, priority=1), 0)

    rig = with_room_freed(young, old, urgent)
    assert [rig.refusal(each) for each in (young, old, urgent)] == [HELD, HELD, None]
    rig = with_room_freed(young, old)
    assert [rig.refusal(each) for each in (young, old)] == [HELD, None]


def test_others_may_use_what_it_does_not_need():
    rig = with_room_freed(cpus("urgent", 6, priority=9), free=(3, 7))

    assert [rig.refusal(cpus("other", n)) for n in (1, 3, 4)] == [None, None, HELD]


def test_a_pod_that_would_fit_beside_it_but_is_given_its_zone_has_to_wait():
    rig = with_room_freed(cpus("urgent", 6, priority=9), free=(6, 4))

    assert rig.refusal(cpus("other", 4)) == HELD


def test_a_pod_that_fits_nowhere_holds_nothing():
    rig = with_room_freed(cpus("huge", 7, priority=9))

    assert (rig.refusal(cpus("other", 6)), rig.metric("numafit_holds", kind="waiting")) == (None, 0)


def test_a_pod_holds_room_on_one_node_only():
    rig = Rig(*machine("m", 3, 3), *machine("n", 3, 3))
    refuse(rig, cpus("urgent", 6, priority=9), nodes="mn")
    rig.put(machine("m", 6, 3)[1], machine("n", 6, 3)[1])

    assert len(rig.filter(cpus("other", 6), ["m", "n"])["NodeNames"]) == 1


@pytest.mark.parametrize(("priority", "is_vetoed"), [(0, False), (1, True)])
def test_only_a_higher_priority_vetoes_a_pod_that_has_passed(priority, is_vetoed):
    rig = Rig(*machine("n", 3, 3))
    refuse(rig, made(cpus("waiting", 6, priority=priority), 9))
    assert rig.refusal(passed := made(cpus("passed", 3), 1)) is None
    rig.put(machine("n", 6, 3)[1])

    assert (HELD in rig.bind(passed)) == is_vetoed


ENDINGS = {
    "bound elsewhere": lambda rig, pod: rig.put(on("elsewhere", pod)),
    "deleted": Rig.remove,
    "node not offered": lambda rig, pod: rig.filter(pod, ["elsewhere"]),
    "no node offered": lambda rig, pod: rig.put(declined(pod)),
    "time": lambda rig, _: rig.wait(SHORT_HOLD + 1),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_hold_ends_and_the_next_pod_is_nudged(ending):
    rig = with_room_freed(urgent := cpus("urgent", 6, priority=9), cpus("next", 6))
    assert rig.nudges() == ["urgent"]

    ENDINGS[ending](rig, urgent)

    assert rig.nudges() == ["next"]
    assert rig.refusal(cpus("next", 6)) is None


def test_a_pod_that_a_doubt_keeps_waiting_holds_its_room_against_lower_priorities():
    rig = Rig(*machine("n", 6, 4, pods=[]))
    rig.bound(cpus("arriving", 6), phase="Pending")
    rig.put(urgent := made(cpus("urgent", 4, priority=9), 5))
    assert rig.refusal(urgent) == "WaitingForKubelet"

    rig.put(on("n", cpus("arriving", 6), startTime=stamp(rig.now)))
    assert rig.refusal(cpus("low", 4)) == HELD


def test_a_nomination_does_not_hold_for_ever():
    rig = Rig(*machine("n", 6, 3), cpus("a", 6) | {"status": {"nominatedNodeName": "n"}})
    assert rig.refusal(cpus("other", 6)) == "HeldForNominatedPod"

    rig.wait(LONG_HOLD + 1)
    assert rig.refusal(cpus("other", 6)) is None


def claim(node=None, phase="Pending"):
    marks = {"volume.kubernetes.io/selected-node": node} if node else {}
    metadata = {"name": "data", "namespace": "default", "annotations": marks}
    return {"metadata": metadata, "status": {"phase": phase}}


def test_a_pod_holds_its_room_while_its_volume_is_made():
    rig = Rig(*machine("m", 6, 3), *machine("n", 6, 3))
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    rig.put(pod := cpus("a", 6, volumes=volumes))
    rig.filter(pod, ["m", "n"])

    def open_nodes():
        return rig.filter(cpus("other", 6), ["m", "n"])["NodeNames"]

    rig.service.volumes.feed.put(claim("n"))
    assert open_nodes() == ["m"]
    rig.service.volumes.feed.put(claim())  # the provisioner has failed
    assert open_nodes() == ["m", "n"]
    rig.service.volumes.feed.put(claim("m"))
    rig.service.volumes.feed.put(claim("m", "Bound"))
    assert (open_nodes(), rig.bind(pod, "m")) == (["n"], "")


def test_the_hold_follows_a_claim_that_a_list_shows_on_another_node():
    rig = Rig(*machine("m", 6, 3), *machine("n", 6, 3))
    pod = cpus("a", 6, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    rig.put(pod)
    rig.filter(pod, ["m", "n"])
    rig.service.volumes.feed.put(claim("m"))
    rig.service.volumes.feed.replace([claim("n")])

    assert [rig.refusal(cpus("b", 6), node) for node in "mn"] == [None, HELD]


def test_a_volumes_claim_does_not_replace_a_nomination(monkeypatch):
    rig = Rig(*machine("n", 6, 3))
    pod = cpus("a", 6, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    rig.put(pod)
    rig.filter(pod, ["n"])

    def nominated_meanwhile(*arguments):  # by the watch of pods, while the claim's hold is built
        rig.put(pod | {"status": {"nominatedNodeName": "n"}})
        return rank(*arguments)

    monkeypatch.setattr("extender.scheduling.volumes.rank", nominated_meanwhile)
    rig.service.volumes.feed.put(claim("n"))

    assert rig.metric("numafit_holds", kind="nominated") == 1


def test_a_pods_owner_cannot_make_up_a_preemption():
    mark = {"numafit.dev/VictimsChosen": '{"version": 1, "node": "n", "victims": []}'}
    rig = Rig(*machine("n", 6, 3), cpus("a", 6, priority=9, annotations=mark))

    assert rig.refusal(cpus("other", 6)) is None
