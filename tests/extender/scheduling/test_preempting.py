"""Zones have 8 CPUs. Each test's pods are bound in the order given."""

import pytest

from extender.kube.watch import Watcher, WatchHealth
from tests.rig import Rig, cpus, machine, stamp

URGENT = cpus("urgent", 6, priority=100)


def cluster(*objects, **sizes):
    rig = Rig(*machine("n", 8, 8, pods=[]), *objects)
    pods = {
        name: rig.bound(cpus(name, size, priority=index, labels={"app": name}))
        for index, (name, size) in enumerate(sizes.items())
    }
    return rig, pods


def preempt(rig, pod, **victims):
    offered = {node: {"Pods": [{"UID": uid} for uid in uids]} for node, uids in victims.items()}
    reply = rig.http.post("/preempt", json={"Pod": pod, "NodeNameToMetaVictims": offered}).json
    kept = reply["NodeNameToMetaVictims"].items()
    return {node: "".join(each["UID"] for each in entry["Pods"]) for node, entry in kept}


def budget(app, allowed):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": allowed},
    }


def nominated(pod, node="n"):
    return {**pod, "status": {"nominatedNodeName": node}}


def test_victims_that_free_a_zone_are_kept_as_are_unknown_nodes():
    rig, _ = cluster(a=6, b=7)

    assert preempt(rig, URGENT, n="a", unknown="x") == {"n": "a", "unknown": "x"}


def test_the_least_important_pod_that_helps_is_added():
    rig, _ = cluster(a=4, b=4, c=4, d=4)

    assert preempt(rig, URGENT, n="d") == {"n": "dc"}
    assert preempt(rig, URGENT, n="ac") == {"n": "acb"}


def test_several_are_added_but_none_for_nothing():
    rig, _ = cluster(a=8, b=2, c=2, d=2, e=2)
    rig.put(budget("a", 0))

    assert preempt(rig, URGENT, n="e") == {"n": "ebc"}


def test_no_pod_of_equal_priority_is_added():
    rig, _ = cluster(a=4, b=4, c=4, d=4)

    assert preempt(rig, cpus("meek", 6, priority=1), n="a") == {}


@pytest.mark.parametrize(("allowed", "kept"), [(1, {"n": "acb"}), (0, {"n": "acd"})])
def test_a_disruption_budget_is_respected(allowed, kept):
    rig, _ = cluster(budget("b", allowed), a=4, b=4, c=4, d=4)

    assert preempt(rig, URGENT, n="ac") == kept


@pytest.mark.parametrize(("missing", "age"), [(True, 0), (False, 3600)])
def test_no_victim_is_added_while_the_budgets_cannot_be_seen(monkeypatch, missing, age):
    rig, _ = cluster(a=4, b=4, c=4, d=4)
    monkeypatch.setattr(Watcher, "health", lambda _: WatchHealth("", True, True, missing, age, ""))

    assert preempt(rig, URGENT, n="ac") == {}
    assert preempt(rig, URGENT, n="ab") == {"n": "ab"}


def test_a_nominated_pod_holds_its_zone_against_pods_of_no_higher_priority():
    rig, _ = cluster(a=7)
    rig.put(nominated(URGENT))

    assert rig.refusal(cpus("other", 4, priority=100)) == "HeldForNominatedPod"
    assert rig.refusal(cpus("small", 1)) is None
    assert rig.refusal(cpus("higher", 4, priority=101)) is None
    assert rig.refusal(nominated(URGENT)) is None


def test_the_same_room_is_not_promised_to_a_second_preemptor():
    rig, _ = cluster(budget("b", 0), a=6, b=7)
    rig.put(nominated(URGENT))

    assert preempt(rig, cpus("second", 6, priority=100), n="a") == {}


def test_no_second_round_while_the_nrt_still_counts_the_victims():
    old = {name: cpus(name, size, nodeName="n") for name, size in {"a": 4, "b": 4, "c": 3}.items()}
    rig = Rig(*machine("n", 1, 4, pods="abc"), *old.values(), *machine("m", 8, 8, pods=[]))
    rig.bound(cpus("x", 8), "m")
    rig.put(nominated(URGENT))
    rig.remove(old["a"])
    rig.put(URGENT)  # the scheduler has cleared the nomination
    assert rig.refusal(URGENT)
    assert preempt(rig, URGENT, m="x") == {}

    rig.put(machine("n", 5, 4, pods="bc")[1])
    assert preempt(rig, URGENT, m="x") == {"m": "x"}


@pytest.mark.parametrize(("leaving", "kept"), [("ab", {}), ("a", {"m": "x"}), ("", {"m": "x"})])
def test_no_second_round_while_enough_victims_terminate(leaving, kept):
    old = {name: cpus(name, size, nodeName="n") for name, size in {"a": 4, "b": 4, "c": 8}.items()}
    rig = Rig(*machine("n", 0, 0, pods="abc"), *old.values(), *machine("m", 8, 8, pods=[]))
    rig.bound(cpus("x", 8), "m")
    rig.put(nominated(URGENT))
    for name in leaving:
        old[name]["metadata"]["deletionTimestamp"] = stamp(rig.now + 30)
        rig.put(old[name])
    rig.put(URGENT)  # the scheduler has cleared the nomination

    assert preempt(rig, URGENT, m="x") == kept
    rig.wait(301)  # they are stuck
    assert preempt(rig, URGENT, m="x") == {"m": "x"}


@pytest.mark.parametrize(("priority", "kept"), [(200, {"m": "x"}), (50, {})])
def test_a_second_round_once_the_victims_room_is_held_for_a_higher_pod(priority, kept):
    old = {name: cpus(name, 8, nodeName="n") for name in "ab"}
    rig = Rig(*machine("n", 0, 0, pods="ab"), *old.values(), *machine("m", 8, 8, pods=[]))
    rig.bound(cpus("x", 8), "m")
    rig.put(nominated(URGENT))
    old["a"]["metadata"]["deletionTimestamp"] = stamp(rig.now + 30)
    rig.put(old["a"])
    rig.put(nominated(cpus("other", 8, priority=priority)))
    rig.put(URGENT)  # the scheduler has cleared the nomination

    assert preempt(rig, URGENT, m="x") == kept


@pytest.mark.parametrize("owner", ["DaemonSet", "Node"])
def test_a_pod_that_would_only_come_back_is_not_added(owner):
    rig, pods = cluster(a=4, b=4, c=8)
    pods["a"]["metadata"]["ownerReferences"] = [{"kind": owner}]
    if owner == "Node":
        pods["a"]["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "hash"}
    rig.put(pods["a"])

    assert preempt(rig, URGENT, n="b") == {"n": "bc"}
