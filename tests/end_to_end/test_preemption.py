"""The real scheduler picks victims; numafit sees to it that none dies for nothing."""

import json

import pytest

from policies.refusal import Code
from tests.lab import NRT_PATH, object_path, wait_for

from .stage import PLACEMENT, cpus, manifest

pytestmark = pytest.mark.usefixtures("scheduler")


def fill(stage, node, zones, *, recorded=True):
    """Running pods, as (name, CPUs, priority) for each zone of 8, and an NRT that counts them."""
    stage.add(node, 8, 8, pods=[])
    stage.settle()
    for index, zone in enumerate(zones):
        for name, amount, priority in zone:
            where = {"nodeSelector": {"kubernetes.io/hostname": node}}
            where = where if recorded else {"nodeName": node}
            pod = cpus(name, amount, priorityClassName=priority, labels={"name": name}, **where)
            stage.control.wait_bound(stage.control.create(pod))
            stage.run(pod)
            if recorded:
                assert json.loads(stage.annotations(pod)[PLACEMENT])["lasting"][0]["zone"] == index
    stage.settle()
    free = [8 - sum(amount for _, amount, _ in zone) for zone in zones]
    stage.report(node, *free, pods=[name for zone in zones for name, _, _ in zone])


def urgent(stage, name, amount=6):
    return stage.submit(cpus(name, amount, priorityClassName="high"))


def nominated(stage, pod):
    return wait_for(
        lambda: stage.control.get(pod)["status"].get("nominatedNodeName"), "a nomination", 20
    )


def evicted(stage):
    return {name for name, pod in stage.pods().items() if "deletionTimestamp" in pod["metadata"]}


def wait_evicted(stage, *names):
    wait_for(lambda: len(evicted(stage)) >= len(names), "the evictions", 20)
    assert evicted(stage) == set(names)


def finish(stage, *names):
    for name in names:
        stage.control.delete(cpus(name, 1))


def protect(stage, name):
    selector = {"matchLabels": {"name": name}}
    budget = manifest("policy/v1", "PodDisruptionBudget", name, spec={"selector": selector})
    stage.control.create(budget)
    return budget


@pytest.mark.parametrize("recorded", [True, False], ids=["placed-by-numafit", "placed-by-others"])
def test_victims_that_would_free_no_zone_are_spared(stage, recorded):
    useless, useful = f"useless-{recorded}".lower(), f"useful-{recorded}".lower()
    # The scheduler prefers these victims, for their priority. They free 3 and 4 CPUs.
    halves = [[("a", 5, "high"), ("b", 3, "low")], [("c", 4, "high"), ("d", 4, "low")]]
    fill(stage, useless, halves, recorded=recorded)
    fill(stage, useful, [[("e", 8, "high")], [("f", 7, "middle")]], recorded=recorded)
    pod = urgent(stage, "urgent")
    assert nominated(stage, pod) == useful
    wait_evicted(stage, "f")
    finish(stage, "f")
    assert stage.control.wait_bound(pod, timeout=20) == useful  # though the NRT still counts f
    assert evicted(stage) == set()


# The scheduler evicts `small` alone, which leaves 3 CPUs in each zone.
NEEDS_TWO = [[("big", 5, "middle"), ("small", 3, "low")], [("fixed", 5, "high")]]


def test_a_further_victim_is_added_where_that_frees_a_zone(stage):
    fill(stage, "extended", NEEDS_TWO)
    pod = urgent(stage, "needs-two")
    assert nominated(stage, pod) == "extended"
    wait_evicted(stage, "small", "big")
    stage.control.create(cpus("bystander", 8, nodeName="tempting", priorityClassName="low"))
    # The scheduler watches nodes apart from pods, and must not see that node empty.
    stage.control.wait_unscheduled(
        stage.control.create(cpus("seen", 1, nodeSelector={"no": "node"}))
    )
    stage.add("tempting", 0, pods=["bystander"])
    stage.settle()
    finish(stage, "small")  # enough for the scheduler's own checks
    stage.park(Code.TOPOLOGY_AFFINITY, pod)
    finish(stage, "big")
    assert stage.control.wait_bound(pod, timeout=20) == "extended"
    assert evicted(stage) == set()


def test_no_victim_is_added_against_its_disruption_budget(stage):
    budget = protect(stage, "big")
    fill(stage, "budgeted", NEEDS_TWO)
    dropped = stage.metric("preemption_candidates_total", result="dropped")
    pod = urgent(stage, "held-off")
    stage.control.wait_unscheduled(pod)
    assert stage.metric("preemption_candidates_total", result="dropped") > dropped
    assert evicted(stage) == set()

    stage.control.delete(pod)
    stage.control.api.patch(f"{object_path(budget)}/status", {"status": {"disruptionsAllowed": 1}})
    urgent(stage, "let-in")
    wait_evicted(stage, "small", "big")


def test_the_freed_zone_is_held_for_the_nominated_pod(stage):
    fill(stage, "held", [[("victim", 8, "low")], [("keeper", 5, "high")]])
    pod = urgent(stage, "nominee")
    assert nominated(stage, pod) == "held"
    wait_evicted(stage, "victim")
    stage.stop_scheduler()
    finish(stage, "victim")
    stage.settle()
    try:
        assert stage.verdict(cpus("rival", 4), "held") == Code.NOMINATED
        assert stage.verdict(cpus("modest", 2), "held") is None
    finally:
        stage.schedule()
    assert stage.control.wait_bound(pod, timeout=20) == "held"


@pytest.mark.parametrize("counted", [["goes", "stays"], None], ids=["fingerprint", "none"])
def test_an_nrt_that_still_counts_the_victim_sets_off_no_second_round(stage, counted):
    first, second = (f"{each}-{bool(counted)}".lower() for each in ("first", "second"))
    fill(stage, first, [[("goes", 7, "low")], [("stays", 6, "high")]], recorded=False)
    fill(stage, second, [[("next", 8, "middle")], [("stays-too", 8, "high")]], recorded=False)
    stage.report(first, 1, 2, pods=counted)
    pod = urgent(stage, "patient")
    assert nominated(stage, pod) == first
    wait_evicted(stage, "goes")
    stage.stop_scheduler()
    finish(stage, "goes")
    stage.settle()
    late = {"metadata": {"annotations": {"read": "before the victim left"}}}
    stage.control.api.patch(f"{NRT_PATH}/{first}", late)
    stage.settle()
    stage.schedule()
    assert stage.control.wait_bound(pod, timeout=20) == first
    assert evicted(stage) == set()
