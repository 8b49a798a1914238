"""Nodes have two zones of 8 CPUs, which pods fill in order."""

import json
from itertools import combinations
from random import Random

import pytest

from extender.cache.holds import SHORT_HOLD
from extender.scheduling.holding import shorten_declined
from policies.admission import admit, release
from policies.placement import Placement
from tests.end_to_end.test_gangs import HOST, rule
from tests.extender.scheduling.cluster import Cluster, gang, sized
from tests.extender.scheduling.test_preempting import budget, preempt
from tests.rig import Rig, cpus, machine, on

URGENT = sized("urgent", 6, priority=100)


def low(name, amount, priority=1, **spec):
    return sized(name, amount, priority=priority, labels={"app": name}, **spec)


def fragmented(*pods, nodes=1, **options):
    """By default 3 CPUs are free in each zone."""
    cluster = Cluster(nodes, **{"zonePreemption": True} | options)
    cluster.run(*(pods or (low("a", 5, 2), low("b", 5))))
    cluster.publish()
    return cluster


def ask(cluster, *pods):
    cluster.create(*(pods or [URGENT]))
    cluster.settle()
    return cluster.evicted


@pytest.fixture(params=[True, False], ids=["agent", "plain"])
def cluster(request):
    return fragmented(with_agent=request.param)


def test_the_least_important_pod_goes_and_its_replacement_does_not_get_the_room(cluster):
    assert ask(cluster) == ["b"]
    ask(cluster, low("b2", 5), low("small", 3))
    cluster.finish_terminating()
    cluster.try_pod("b2")
    cluster.settle(5)

    assert (cluster.placed(), cluster.evicted) == ({"a", "small", "urgent"}, ["b"])
    said = {each[:2]: each[2] for each in cluster.events}
    assert "for default/urgent, of priority 100" in said["b", "Preempted"]
    assert "Evicted default/b from n0" in said["urgent", "Preempting"]
    assert cluster.rig.metric("numafit_evictions_total", result="evicted") == 1


@pytest.mark.parametrize("is_gone", [False, True])
def test_after_a_restart_the_room_is_still_held_and_nobody_else_is_evicted(cluster, is_gone):
    ask(cluster)
    if is_gone:
        cluster.delete("b")
    cluster.restart()
    cluster.to_try.clear()
    cluster.create(low("b2", 5), low("three", 3), low("more", 3))
    for name in ("b2", "three", "more", "urgent"):
        cluster.try_pod(name)
    cluster.settle(10)
    cluster.finish_terminating()
    cluster.publish()
    cluster.settle(5)

    assert ("urgent" in cluster.placed(), cluster.evicted, cluster.refused) == (True, ["b"], [])


def test_evictions_that_a_dead_process_had_left_undone_are_finished():
    cluster = fragmented(low("a", 2), low("b", 2), low("c", 2, 200), low("d", 4, 200))
    cluster.refuses = lambda path, body: cluster.evicted and "eviction" in path and 1 / 0
    with pytest.raises(ZeroDivisionError):
        ask(cluster)
    cluster.refuses = lambda *_: None
    cluster.restart()
    cluster.try_pod("urgent")
    cluster.settle()

    assert sorted(cluster.evicted) == ["a", "b"]


@pytest.mark.parametrize("seed", range(40))
def test_the_victims_are_as_few_and_unimportant_as_brute_force_finds(seed):
    rng, cluster = Random(seed), Cluster(2, zonePreemption=True, with_agent=seed % 2)
    cluster.choose = rng.choice
    for index in range(10):
        pod = low(f"p{index}", rng.choice([1, 2, 2, 3, 5]), rng.choice([1, 2, 3, 200]))
        cluster.create(pod | {"spec": pod["spec"] | {"preemptionPolicy": "Never"}})
        cluster.settle(0.1)
    cluster.delete(*cluster.pending())
    cluster.publish()
    cluster.settle(4)
    urgent, options = sized("urgent", rng.choice([4, 5, 6, 7]), priority=100), []
    priority = {name: pod["spec"]["priority"] for name, pod in cluster.pods.items()}
    for node, kubelet in cluster.kubelets.items():
        names = [e for e in kubelet.pods if priority[e] < 100 and cluster.has_totals(urgent, node)]
        sizes = range(len(names) + 1) if cluster.has_totals(urgent, node) else ()
        for victims in (each for size in sizes for each in combinations(names, size)):
            zones = kubelet.zones
            for name in victims:
                zones = release(zones, kubelet.pods[name][1])
            cluster.pods["urgent"] = urgent
            verdict = admit(cluster.parsed("urgent").demand, zones, kubelet._settings)
            del cluster.pods["urgent"]
            options += [victims] if isinstance(verdict, Placement) else []

    def cost(victims):
        return len(victims), max(map(priority.get, victims), default=0)

    assert cost(ask(cluster, urgent)) == min(map(cost, options), default=(0, 0))


SPARED = {
    "equal priority": {"priority": 100},
    "a DaemonSet's": {"owner": {"kind": "DaemonSet", "apiVersion": "apps/v1"}},
    "static": {
        "owner": {"kind": "Node", "apiVersion": "v1"},
        "annotations": {"kubernetes.io/config.mirror": "hash"},
    },
    "system-critical": {"priorityClassName": "system-node-critical"},
    "a gang's": {"annotations": {"numafit.dev/gang": "g", "numafit.dev/gang-size": "1"}},
}


@pytest.mark.parametrize("kind", SPARED)
def test_such_a_pod_is_spared_though_it_is_the_least_important(kind):
    marks = dict(SPARED[kind])
    owner = marks.pop("owner", None)
    pod = low("b", 5, **marks)
    pod["metadata"]["ownerReferences"] = [owner] if owner else []

    assert ask(fragmented(low("a", 5, 50), pod)) == ["a"]


def test_part_of_a_gang_is_taken_only_where_nothing_else_would_do():
    cluster = Cluster(zonePreemption=True)
    ask(cluster, *gang("g", 2, 5))

    assert len(ask(cluster)) == 1


def test_a_disruption_budget_holds_and_the_pod_is_tried_again_once_it_allows():
    cluster = fragmented(others=[budget("a", 0), budget("b", 0)])
    assert ask(cluster) == []
    cluster.settle(20)

    cluster.rig.put(budget("a", 1))
    cluster.settle(10)
    assert cluster.evicted == ["a"]


def test_if_the_api_server_would_refuse_one_victim_none_of_them_is_evicted():
    cluster = fragmented(low("a", 2), low("b", 2), low("c", 2, 200), low("d", 4, 200))
    cluster.refuses = lambda path, _: path.endswith("/a/eviction") and 429

    assert ask(cluster) == []
    assert cluster.rig.cache.holds() == []


def test_nobody_is_evicted_unless_the_room_could_be_noted_on_the_pod():
    cluster = fragmented()
    cluster.refuses = lambda path, _: path.endswith("/status") and 500

    assert ask(cluster) == []


@pytest.mark.parametrize(
    ("config", "spec"),
    [
        ({"zonePreemption": False}, {}),
        ({"nodePools": [{"zonePreemption": False}]}, {}),
        ({}, {"preemptionPolicy": "Never"}),
    ],
)
def test_it_is_off(config, spec):
    assert ask(fragmented(**config), sized("urgent", 6, priority=100, **spec)) == []


def test_a_pool_can_turn_it_on():
    assert ask(fragmented(zonePreemption=False, nodePools=[{"zonePreemption": True}])) == ["b"]


def test_only_a_node_that_the_scheduler_offered_is_used():
    cluster = fragmented(low("a", 5), low("b", 5), low("c", 5, 9), low("d", 5, 8), nodes=2)
    cluster.allows = lambda _, node: node == "n1"

    assert ask(cluster) == ["d"]


def test_a_replica_that_the_scheduler_does_not_call_evicts_nobody():
    cluster = fragmented(others=[budget("a", 0), budget("b", 0)])
    ask(cluster)
    cluster.step(10)
    cluster.rig.put(budget("a", 1))
    for _ in range(20):
        cluster.step(1)

    assert (cluster.evicted, list(cluster.to_try)) == ([], ["urgent"])


def test_the_hold_ends_if_the_scheduler_then_has_no_node_for_the_pod():
    cluster = fragmented()
    ask(cluster)
    cluster.allows = lambda pod, _: pod["metadata"]["name"] != "urgent"
    cluster.finish_terminating()
    ask(cluster, low("other", 6, 2))
    shorten_declined(cluster.rig.cache)
    assert "other" in cluster.pending()

    cluster.settle(SHORT_HOLD + 1)
    assert "other" in cluster.placed()


def test_two_urgent_pods_do_not_count_on_one_victim():
    cluster = fragmented()

    assert sorted(ask(cluster, URGENT, sized("second", 6, priority=100))) == ["a", "b"]


def test_a_pod_that_is_leaving_anyway_saves_an_eviction():
    cluster = fragmented()
    cluster.terminate("a")

    assert ask(cluster) == []


def test_the_rate_is_limited():
    pods = [low(f"p{n}", 5) for n in range(40)]
    cluster = Cluster(20, zonePreemption=True)
    cluster.run(*pods)
    ask(cluster, *(sized(f"u{n}", 6, priority=100) for n in range(40)))
    cluster.settle(4)

    assert 20 <= len(cluster.evicted) <= 27


def test_in_observe_mode_it_only_says_whom_it_would_have_evicted():
    cluster = fragmented(mode="observe")

    assert ask(cluster) == []
    assert [e[2] for e in cluster.events if e[1] == "WouldPreempt"] == [
        "In enforce mode, numafit would have evicted default/b from n0."
    ]


def test_a_gang_evicts_only_if_all_of_it_then_fits():
    cluster = fragmented(low("a", 5), low("b", 5), low("c", 5), low("d", 5, 200), nodes=2)
    assert ask(cluster, *gang("big", 4, 6, priority=100)) == []

    assert sorted(ask(cluster, *gang("g", 3, 6, priority=100))) == ["a", "b", "c"]
    for name in "abc":
        ask(cluster, low(f"{name}2", 5))
        cluster.delete(name)
        cluster.settle()
    assert cluster.placed() == {"d", "g0", "g1", "g2"}


@pytest.mark.parametrize("kind", ["anti-affinity", "host port"])
def test_a_gang_does_not_evict_for_members_that_cannot_share_the_node(kind):
    affinity = rule("podAntiAffinity", HOST, app="g") if kind == "anti-affinity" else {}
    pods = gang("g", 2, 6, priority=100, labels={"app": "g"}, affinity=affinity)
    for pod in () if affinity else pods:
        pod["spec"]["containers"][0]["ports"] = [{"hostPort": 29500}]

    assert ask(fragmented(), *pods) == []


def test_a_gang_does_not_evict_while_the_scheduler_has_no_node_for_a_member():
    cluster = fragmented()
    cluster.allows = lambda pod, _: pod["metadata"]["name"] != "g1"

    assert ask(cluster, *gang("g", 2, 6, priority=100)) == []


def test_a_gang_that_is_deleted_while_it_waits_evicts_nobody():
    cluster = fragmented()
    cluster.create(*gang("g", 2, 6, priority=100))
    for name in ("g0", "g1"):
        cluster.try_pod(name)
    cluster.delete("g0", "g1")
    cluster.rig.wait(1)
    cluster.rig.service.zone_preemption.step(cluster)

    assert ask(cluster) == ["b"]


def test_a_gangs_room_is_held_until_its_last_victim_has_gone():
    cluster = fragmented(low("a", 5), low("b", 5), low("c", 5), low("d", 5), nodes=2)
    assert len(ask(cluster, *gang("g", 4, 6, priority=100))) == 4
    for name in cluster.pending():
        cluster.decline(name)
    cluster.delete("a", "b")
    shorten_declined(cluster.rig.cache)

    assert min(each.until for each in cluster.rig.cache.holds()) > cluster.rig.now + SHORT_HOLD


def test_a_gang_does_not_evict_on_an_old_offer():
    cluster = fragmented(others=[budget("a", 0), budget("b", 0)])
    ask(cluster, *gang("g", 2, 6, priority=100))
    cluster.settle(5)
    cluster.allows = lambda pod, _: pod["metadata"]["name"] == "other"
    cluster.run(low("other", 1, 200))
    cluster.rig.put(budget("a", 1), budget("b", 1))
    cluster.settle(10)

    assert cluster.evicted == []


def test_a_gang_that_has_lost_its_room_to_another_pod_still_evicts():
    cluster = fragmented(low("a", 5), nodes=2)
    cluster.create(*gang("g", 3, 6, priority=100))
    cluster.try_pod("g0")
    taken = cluster.rig.cache.hold_of("g2").node
    cluster.create(sized("first", 8, priority=200))
    cluster.allows = lambda pod, node: pod["metadata"]["name"] != "first" or node == taken
    cluster.try_pod("first")
    cluster.decline("g2")
    for _ in range(3):
        cluster.retry_vetoed()
        cluster.settle()

    assert cluster.evicted == ["a"]


def test_a_gang_that_has_lost_a_node_in_a_try_still_evicts():
    cluster = Cluster(3, zonePreemption=True)
    cluster.run_on("n2", low("a", 5), low("b", 5))
    cluster.create(*gang("g", 4, 6, priority=100))
    cluster.try_pod("g0")
    cluster.try_pod("g1")
    cluster.delete_node("n1")
    for _ in range(3):
        cluster.settle()
        cluster.retry_vetoed()

    assert sorted(cluster.evicted) == ["a", "b"]


def test_after_a_restart_a_gang_that_has_lost_a_member_holds_nothing():
    cluster = fragmented()
    ask(cluster, *gang("g", 2, 6, priority=100))
    del cluster.pods["g1"]
    cluster.restart()
    cluster.settle()

    assert cluster.rig.cache.holds() == []


def test_a_pod_that_the_preemptor_must_be_near_is_spared():
    urgent = sized("urgent", 6, priority=100, affinity=rule("podAffinity", HOST, app="b"))

    assert ask(fragmented(), urgent) == ["a"]


def test_the_scheduler_and_numafit_do_not_both_evict_for_one_pod():
    def two_nodes():
        return fragmented(low("a", 5), low("b", 5), low("c", 8), low("d", 8), nodes=2)

    cluster = two_nodes()
    assert ask(cluster)
    assert preempt(cluster.rig, URGENT, n1="c") == {}

    cluster = two_nodes()
    cluster.create(URGENT)
    cluster.try_pod("urgent")
    assert preempt(cluster.rig, URGENT, n1="c") == {"n1": "c"}
    cluster.settle(2)
    assert cluster.evicted == []


@pytest.mark.parametrize(("is_on", "kept"), [(True, {"n0": "b"}), (False, {})])
def test_a_node_that_comes_with_no_victims_follows_the_setting(is_on, kept):
    assert preempt(fragmented(zonePreemption=is_on).rig, URGENT, n0="") == kept


def evicted_by(rig, pod):
    """Through either way in."""
    rig.put(pod)
    assert rig.refusal(pod)
    rig.wait(0.5)
    rig.service.zone_preemption.step(rig.api)
    return rig.api.writes, preempt(rig, pod, n="")


def test_a_cap_evicts_nobody():
    cap = {"numafit.dev/allocatable": json.dumps({"cpu": "7"})}
    objects = *machine("n", 8, 4, pods=["low"], annotations=cap), on("n", cpus("low", 4))
    rig = Rig(*objects, config={"zonePreemption": True})

    assert evicted_by(rig, cpus("high", 4, priority=1000)) == ([], {})


def test_a_doubt_evicts_nobody():
    objects = *machine("n", 8, 4, pods=["low"]), on("n", cpus("low", 4))
    rig = Rig(*objects, config={"zonePreemption": True})
    rig.put(on("n", cpus("twin", 8), "Failed", reason="TopologyAffinityError"))

    assert evicted_by(rig, cpus("high", 8, priority=1000)) == ([], {})
