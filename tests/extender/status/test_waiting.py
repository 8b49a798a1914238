"""The waiting pods on the zone map."""

import re

from hypothesis import given
from hypothesis import strategies as st

from extender.status import waiting
from extender.status.census import take_census
from policies.explain.misses import nearness
from tests.extender.scheduling.cluster import gang
from tests.extender.status.scene import GPU, cordoned
from tests.extender.status.test_page import page, words
from tests.lab import container, make_node, make_nrt, make_pod
from tests.rig import Rig, cpu_zones, cpus, machine

POLICIES = ("single-numa-node", "restricted")


def misses(rig, **query):
    """The nearest node of each waiting pod, in the page's order."""
    rows = r'<td>default/(.*)</td>\s*<td>(?:<a href="\?node=.*">(.*)</a>)?</td>'
    return dict(re.findall(rows, page(rig, view="waiting", **query)))


def test_every_pod_is_listed_however_many_were_refused_after_it():
    rig = Rig(*machine("far", 1, 1), *machine("near", 2, 5), *machine("not-offered", 6, 6))
    names = [f"p{number}" for number in range(130)]
    for name in names:
        rig.filter(cpus(name, 7), ["far", "near"])
    both_pages = misses(rig) | misses(rig, page=2)
    assert list(both_pages.items()) == [(name, "near") for name in names]
    assert misses(rig, q="p0") == {"p0": "near"}
    assert misses(rig, node="far") == {}
    assert "The nearest miss of 130 waiting pods" in words(rig, node="near")
    assert "default/p0 near TopologyAffinityError container app needs 7 CPUs" in words(rig)


def test_the_nearest_miss_follows_the_cluster():
    near = machine("near", 2, 5)
    rig = Rig(*machine("far", 1, 1), *near)
    rig.put(pod := cpus("p", 7))
    rig.filter(pod, ["far", "near"])
    assert misses(rig) == {"p": "near"}
    rig.remove(*near)
    assert misses(rig) == {"p": "far"}
    rig.put(make_nrt("far", cpu_zones(8, 1)))
    assert "it fits there by now" in words(rig)
    rig.remove(pod)
    assert misses(rig) == {}


def test_after_a_restart_only_the_nodes_that_the_pod_may_use_count():
    refused = {"status": {"conditions": [{"type": "PodScheduled", "message": "numafit: no"}]}}
    node, nrt = machine("closed", 6, 6, labels={"pool": "a"})
    pods = [cpus(pool, 7, nodeSelector={"pool": pool}) | refused for pool in "ab"]
    nodes = (*machine("open", 1, 1, labels={"pool": "a"}), *machine("other", 6, 6))
    rig = Rig(cordoned(node), nrt, *nodes, *pods)
    assert misses(rig) == {"a": "open", "b": ""}
    assert "no node is open to it" in words(rig)


def test_a_gangs_members_are_listed_with_what_it_waits_for():
    rig, members = Rig(*machine("n", 8, 8)), gang("g", 3, 5)[:2]
    rig.put(*members)
    rig.filter(members[0], ["n"])
    assert list(misses(rig).values()) == ["n", "n"]
    assert "waits for its members: 2 of 3 exist by itself it would fit there" in words(rig)


def test_a_search_that_finds_no_time_is_left_to_the_next_page(monkeypatch):
    rig = Rig(*machine("n", 1, 1))
    rig.filter(cpus("p", 7), ["n"])
    with monkeypatch.context() as patch:
        patch.setattr(waiting, "_FIRST_SEARCHES", -1)
        assert "default/p not worked out yet" in words(rig)
    assert misses(rig) == {"p": "n"}


def test_figures_that_differ_do_not_read_the_same():
    zones = [{"cpu": 8, "memory": "64Gi"}] * 2
    rig = Rig(make_node("n", zones), make_nrt("n", zones))
    rig.filter(make_pod("p", {"cpu": 1, "memory": "65537Mi"}, uid="p"), ["n"])
    assert "needs ~64.01Gi of memory in one zone; node-0 has 64Gi, node-1 has 64Gi" in words(rig)


ZONE = st.tuples(st.integers(0, 8), st.integers(0, 4))
NODE = st.tuples(st.lists(ZONE, min_size=2, max_size=3), st.sampled_from(POLICIES))


@given(st.lists(NODE, min_size=1, max_size=5), st.lists(ZONE, min_size=1, max_size=2))
def test_no_node_is_nearer_than_the_nearest_miss(nodes, sizes):
    objects = []
    for name, (free, policy) in enumerate(nodes):
        zones = [{"cpu": (cores, 8), GPU: (gpus, 4)} for cores, gpus in free]
        allocatable = {"cpu": 8 * len(free), GPU: sum(gpus for _, gpus in free), "memory": "8Gi"}
        objects += make_node(f"n{name}", allocatable), make_nrt(f"n{name}", zones, policy)
    amounts = [{"cpu": cores + 1, "memory": "1Gi", GPU: gpus} for cores, gpus in sizes]
    pod = make_pod("p", [container(f"c{i}", each) for i, each in enumerate(amounts)], uid="p")
    rig = Rig(*objects, pod)
    rig.service.waiting.enter(stored := rig.cache.pod("p"), None, None)

    pods = waiting.WaitingPods(rig.service).all(take_census(rig.service))

    shape = rig.cache.shape_of(stored)
    shares = {name: nearness(shape, info.view) for name, info in rig.cache.nodes().items()}
    assert [shares[each.nearest] for each in pods] == [max(shares.values())]
