"""Affinity and host ports among the members of a gang. Nodes have two zones of 8 CPUs."""

import pytest

from extender.scheduling.gangs.rules import Rules
from tests.end_to_end.test_gangs import HOST, rule
from tests.extender.scheduling.cluster import Cluster, gang, sized
from tests.extender.scheduling.test_zone_preemption import low

PAIR = [6, 6]


def linked(*sets, in_one_rack=False, **spec):
    """One gang, in sets that each share a node. A set is its members' numbers of CPUs."""
    pods, size = [], sum(map(len, sets))
    for name, cpus in ((str(index), cpus) for index, each in enumerate(sets) for cpus in each):
        near, labels = rule("podAffinity", HOST, set=name), {"set": name, "job": "g"}
        for when, terms in rule("podAffinity", "rack", job="g")["podAffinity"].items():
            near["podAffinity"][when] += terms if in_one_rack else []
        pods += gang("g", size, cpus, 1, len(pods), labels=labels, affinity=near, **spec)
    return pods


@pytest.mark.parametrize("busy", ["n0", "n1"])
def test_a_set_is_not_planned_in_the_room_of_another(busy):
    cluster = Cluster(2)
    cluster.run_on(busy, sized("x", 8))
    cluster.create(*linked([4] * 4, [4] * 2))
    cluster.settle()

    assert cluster.pending() == []


def test_pairs_share_nodes_in_the_rack_that_they_all_share():
    cluster = Cluster(5)
    for name, rack in zip(cluster.kubelets, "aabbb", strict=True):
        cluster.change_node(name, {"rack": rack})
    cluster.create(*linked(*[PAIR] * 3, in_one_rack=True))
    cluster.settle()

    nodes = [{cluster.node_of(f"g{n}"), cluster.node_of(f"g{n + 1}")} for n in (0, 2, 4)]
    assert sorted(map(sorted, nodes)) == [["n2"], ["n3"], ["n4"]]


@pytest.mark.parametrize("free", [0, 15, 16])
def test_the_search_for_sets_does_not_grow_with_sets_times_nodes(free):
    cluster, looks = Cluster(40), []
    cluster.create(*linked(*[PAIR] * 16))
    names, pods = sorted(cluster.kubelets), [cluster.parsed(name) for name in cluster.pods]

    def fit(choices):
        looks.append(choices)
        return len(choices) == 2 and {e[0] for e in choices.values()} <= {*names[40 - free :]}

    plans = Rules(cluster.rig.cache, pods).by_domain(dict.fromkeys(pods, names), fit)
    assert any(all(each.values()) for each in plans) == (free == 16)
    assert len(looks) < 10 * len(names)


def test_the_set_that_needs_most_chooses_first():
    cluster = Cluster(3)
    cluster.run_on("n0", sized("x", 8))
    cluster.run_on("n1", sized("y", 2))
    cluster.create(*linked([4, 4, 4], [4, 4], [8, 8]))
    cluster.settle()

    assert cluster.pending() == []


def test_a_set_makes_way_for_a_later_one_that_has_no_other_room():
    cluster = Cluster(3)
    cluster.run_on("n0", sized("x", 5))
    cluster.run_on("n1", sized("y", 8))
    cluster.create(*linked([5, 3], [1, 4], [3, 1], [8, 5]))
    cluster.settle()

    assert cluster.pending() == []


def test_every_rack_is_tried_for_pairs_that_share_one():
    cluster = Cluster(24)
    for index, name in enumerate(cluster.kubelets):
        cluster.change_node(name, {"rack": str(index // 4)})
        if index < 20:
            cluster.run_on(name, sized(f"x{index}", 8))
    cluster.create(*linked(PAIR, PAIR, in_one_rack=True))
    cluster.settle()

    assert cluster.pending() == []


def test_sets_go_where_room_was_made_for_them_though_a_fresh_plan_would_miss_it():
    cluster = Cluster(4, zonePreemption=True)
    cluster.run_on("n0", low("a", 4), low("b", 2))
    cluster.run_on("n1", low("c", 5), low("d", 5, 200))
    cluster.run_on("n2", low("e", 2, 200), low("f", 4))
    cluster.run_on("n3", low("h", 4))
    cluster.create(*linked([1, 8], [1, 4], [8, 4], [4, 8], [2, 4], priority=100))
    cluster.settle(2)
    cluster.finish_terminating()
    cluster.settle(2)

    assert (cluster.evicted, cluster.pending()) == (["a", "c"], [])


@pytest.mark.parametrize("pairs", [1, 2])
def test_sets_spare_a_running_gang_if_other_pods_will_do(pairs):
    cluster = Cluster(8, zonePreemption=True)
    cluster.allows = lambda _, node: node < "n4"
    cluster.create(*gang("running", 8, 5, priority=1))
    cluster.settle(2)
    cluster.allows = lambda *_: True
    for node in ("n4", "n5", "n6", "n7"):
        cluster.run_on(node, low(f"{node}a", 5), low(f"{node}b", 5))
    cluster.create(*linked(*[PAIR] * pairs, priority=100))
    cluster.settle(3)

    assert len(cluster.evicted) == 2 * pairs
    assert not any(name.startswith("running") for name in cluster.evicted)


def test_sets_take_free_nodes_before_they_evict():
    cluster = Cluster(4, zonePreemption=True)
    for node in ("n0", "n1"):
        cluster.run_on(node, low(f"{node}a", 5), low(f"{node}b", 5))
    cluster.create(*linked(*[PAIR] * 3, priority=100))
    cluster.settle(5)

    assert sorted(cluster.evicted) == ["n0a", "n0b"]


@pytest.mark.parametrize(
    ("addresses", "placed"),
    [
        (("", "0.0.0.0"), 0),
        (("127.0.0.1", "127.0.0.1"), 0),
        (("127.0.0.1", ""), 0),
        (("0.0.0.0", "127.0.0.1"), 0),
        (("127.0.0.1", "127.0.0.2"), 2),
    ],
)
def test_a_host_port_keeps_members_apart_unless_its_addresses_differ(addresses, placed):
    cluster, pods = Cluster(1), gang("g", 2, 6)
    for pod, address in zip(pods, addresses, strict=True):
        pod["spec"]["containers"][0]["ports"] = [{"hostPort": 80, "hostIP": address}]
    cluster.create(*pods)
    cluster.settle()

    assert len(cluster.placed()) == placed


@pytest.mark.parametrize(("workers", "launchers_node"), [(3, None), (2, "n1"), (1, "n1")])
def test_a_worker_is_never_given_the_node_that_only_its_launcher_tolerates(workers, launchers_node):
    cluster = Cluster(2)
    cluster.choose = max
    cluster.change_node("n0", {"rack": "one"})
    cluster.change_node("n1", {"rack": "one"}, taints=[{"key": "t", "effect": "NoSchedule"}])
    tolerations, size = [{"key": "t", "operator": "Exists"}], workers + 1
    cluster.create(*gang("g", size, 5, 1, labels={"role": "launcher"}, tolerations=tolerations))
    cluster.settle()
    near = rule("podAffinity", "rack", role="launcher")
    cluster.create(*gang("g", size, 5, workers, 1, affinity=near))
    cluster.step(0.1)  # the plan is made before the scheduler has tried a worker
    for name in cluster.pending()[1:]:
        cluster.decline(name, "1 node(s) didn't match pod affinity rules")
    cluster.try_pod("g0")
    cluster.step(0.1)

    assert cluster.node_of("g0") == launchers_node
    assert "n1" not in {each.node for each in cluster.rig.cache.holds() if each.pod.name != "g0"}
