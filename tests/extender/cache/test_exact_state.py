"""Nodes with the agent. They have two zones of 8 CPUs unless said otherwise."""

import json

import pytest

from policies.placement import Grant, Placement
from policies.zones.tracker import OVERDUE
from tests.lab.agent_nrt import agent_nrt
from tests.lab.objects import container, make_node, make_pod
from tests.rig import START, Rig, cpus, on, stamp

AFFINITY, STATE = "TopologyAffinityError", "numafit.dev/state"
NODE = make_node("n", {"cpu": 16, "memory": "64Gi"})
KUBELET = {"topologyManagerPolicy": "single-numa-node"}


def nrt(kubelet=KUBELET, **pods):
    """Each pod is its zone and its CPUs, or a placement."""

    def placement(each):
        is_whole = isinstance(each, Placement)
        return each if is_whole else Placement((Grant("app", "cpu", each[0], each[1] * 1000),))

    held = {uid: (("default", uid), placement(each)) for uid, each in pods.items()}
    return agent_nrt("n", [{"cpu": 8000}] * 2, held, kubelet)


def edited(topology, **changes):
    annotations = topology["metadata"]["annotations"]
    state = json.loads(annotations[STATE]) | changes
    annotations[STATE] = json.dumps({key: each for key, each in state.items() if each is not None})
    return topology


def use(rig):
    states = ("exact", "partial", "stale", "unusable", "stood_down")
    return [each for each in states if rig.metric("numafit_agent_nodes", state=each)]


@pytest.fixture
def rig(monkeypatch):
    for search in ("nrt_sample.infer", "nrt_sample.Counting", "replay.locate"):
        monkeypatch.delattr(f"policies.zones.{search}")
    rig = Rig(NODE, nrt())
    yield rig
    assert not any(rig.cache.faults.counts().values())


def test_a_departure_frees_its_known_zone_at_once(rig):
    pods = {name: on("n", cpus(name, 4)) for name in "abc"}
    rig.put(*pods.values(), nrt(a=(1, 4), b=(0, 4), c=(0, 4)))
    rig.remove(pods["a"])
    assert (rig.free(), use(rig)) == ({(0, 8)}, ["exact"])

    rig.put(nrt(a=(1, 4), b=(0, 4), c=(0, 4)))  # read before the deletion
    assert rig.free() == {(0, 8)}


def test_what_an_init_container_keeps_is_held_until_the_pod_leaves(rig):
    pod = on(
        "n",
        make_pod(
            "a", {"cpu": 2, "memory": "1Gi"}, [container("i", {"cpu": 2, "memory": "1Gi"})], uid="a"
        ),
    )
    kept = (Grant("i", "cpu", 1, 2000),)
    rig.put(pod, nrt(a=Placement((Grant("app", "cpu", 1, 2000),), kept, kept)))
    assert rig.free() == {(8, 4)}

    rig.remove(pod)
    assert rig.free() == {(8, 8)}


def test_a_pod_that_is_half_admitted_stays_charged_in_full(rig):
    halves = [container(name, {"cpu": 3, "memory": "1Gi"}) for name in ("app", "second")]
    rig.bound(make_pod("a", halves, uid="a"), phase="Pending")
    rig.put(nrt(a=(0, 3)))

    assert rig.free() == {(2, 8)}


def test_a_pod_that_the_state_has_before_the_watch_is_charged_once(rig):
    rig.put(nrt(foreign=(1, 6)))
    assert rig.free() == {(8, 2)}

    rig.wait(30)
    rig.put(pod := on("n", cpus("foreign", 6)))
    assert rig.free() == {(8, 2)}
    rig.remove(pod)
    assert rig.free() == {(8, 8)}


def test_a_static_pod_is_charged_once_though_its_mirror_has_another_uid(rig):
    rig.put(nrt(hash=(0, 6)))
    rig.put(on("n", cpus("mirror", 6, annotations={"kubernetes.io/config.mirror": "hash"})))
    rig.wait(2 * OVERDUE)

    assert (rig.free(), use(rig)) == ({(2, 8)}, ["exact"])


def test_a_static_pod_stays_charged_though_the_agent_cannot_tell_that_it_runs(rig):
    rig.put(on("n", cpus("mirror", 6, annotations={"kubernetes.io/config.mirror": "hash"})))
    rig.put(edited(nrt(hash=(0, 6), twin=(1, 6)), unlisted=["hash", "twin"]))

    assert rig.free() == {(2, 8)}


def test_an_agent_that_has_died_on_a_full_node_shows_once_pods_leave(rig):
    topology, pod = nrt(a=(0, 6)), on("n", cpus("a", 6))
    topology["metadata"]["managedFields"] = [{"time": stamp(rig.now)}]
    rig.put(pod, topology)
    rig.wait(60)
    rig.remove(pod)
    assert use(rig) == ["exact"]

    rig.wait(OVERDUE + 1)
    assert use(rig) == use(Rig(NODE, topology, now=rig.now)) == ["stale"]


@pytest.mark.parametrize(("age", "free"), [(1, (2, 2)), (OVERDUE + 1, (8, 2))])
def test_after_a_restart_a_dead_agents_deleted_pods_are_free_but_not_static_ones(age, free):
    topology = nrt(**{"deleted": (0, 6), "0123456789abcdef" * 2: (1, 6)})
    topology["metadata"]["managedFields"] = [{"time": stamp(START - age)}]

    assert Rig(NODE, topology).free() == {free}


def test_a_zone_with_miscounted_memory_leaves_its_group_with_its_last_pod():
    gi, kubelet = 1 << 30, {"topologyManagerPolicy": "best-effort"}
    held = {"gone": (("default", "gone"), Placement((Grant("app", "memory", 1, 4 * gi),)))}
    topology = agent_nrt("n", [{"cpu": 8000, "memory": 16 * gi}] * 2, held, kubelet)
    memory = {"1": {"group": [1], "used": {"memory": 5 * gi}}}
    rig = Rig(NODE, edited(topology, memory=memory, unlisted=["gone"]))

    codes = [rig.refusal(make_pod("wide", {"cpu": 1, "memory": f"{n}Gi"})) for n in (31, 32)]
    assert codes == [None, "UnexpectedAdmissionError"]


def miscounted(used, **held):
    """Two zones of 16 GiB with these counters. Each pod is its zone and its GiB."""
    gi, kubelet = 1 << 30, {"topologyManagerPolicy": "best-effort"}
    pods = {
        uid: make_pod(uid, {"cpu": 0.5, "memory": f"{n}Gi"}, uid=uid)
        for uid, (_, n) in held.items()
    }
    placements = {
        uid: (("default", uid), Placement((Grant("app", "memory", zone, n * gi),)))
        for uid, (zone, n) in held.items()
    }
    counters = {(zone, "memory"): n * gi for zone, n in enumerate(used)}
    zones = [{"cpu": 8000, "memory": 16 * gi}] * 2
    topology = agent_nrt("n", zones, placements, kubelet, memory_used=counters)
    return Rig(NODE, *(on("n", pod) for pod in pods.values()), topology), pods


WIDE = make_pod("wide", {"cpu": 1, "memory": "20Gi"})


@pytest.mark.parametrize("counter", [2, 4, 5], ids=["under", "right", "over"])
@pytest.mark.parametrize("has_newcomer", [False, True])
def test_a_zone_keeps_its_group_for_as_long_as_it_has_a_block(counter, has_newcomer):
    rig, pods = miscounted((counter, 0), x=(0, 2), y=(0, 2))
    if has_newcomer:
        pods["z"] = rig.bound(make_pod("z", {"cpu": 0.5, "memory": "1Gi"}, uid="z"))

    codes = []
    for pod in pods.values():
        rig.remove(on("n", pod))
        rig.wait(5)
        codes.append(rig.refusal(WIDE))
    assert codes == ["UnexpectedAdmissionError"] * (len(pods) - 1) + [None]


def test_a_pod_with_a_wide_and_a_narrow_block_frees_both():
    gi, kubelet = 1 << 30, {"topologyManagerPolicy": "best-effort"}
    sizes = {"wide": "6Gi", "narrow": "2Gi"}
    both = [container(name, {"cpu": 0.5, "memory": size}) for name, size in sizes.items()]
    grants = (("wide", 0, 3), ("wide", 1, 3), ("narrow", 0, 2))
    placement = Placement(tuple(Grant(name, "memory", zone, n * gi) for name, zone, n in grants))
    zones, held = [{"cpu": 8000, "memory": 16 * gi}] * 2, {"p": (("default", "p"), placement)}
    rig = Rig(
        NODE, pod := on("n", make_pod("p", both, uid="p")), agent_nrt("n", zones, held, kubelet)
    )

    rig.remove(pod)

    assert rig.likely(resource="memory") == (16 * gi, 16 * gi)


def test_a_kubelet_counts_as_down_for_five_periods_at_most(rig):
    rig.put(edited(nrt(), kubeletDown=True))
    rig.wait(299)
    assert rig.refusal(cpus("a", 2)) == "KubeletDown"

    rig.wait(2)
    assert rig.refusal(cpus("a", 2)) is None


def test_entries_that_departed_pods_have_left_are_free_unless_their_pod_is_known(rig):
    rig.put(on("n", cpus("a", 2)), edited(nrt(a=(0, 2), old=(1, 6)), unlisted=["a", "old"]))

    assert rig.free() == {(6, 8)}


def test_a_terminating_pod_is_freed_once_the_kubelet_has_freed_it(rig):
    pod = rig.bound(cpus("a", 6))
    pod["metadata"]["deletionTimestamp"] = stamp(rig.now + 30)
    rig.put(nrt(a=(0, 6)), pod)
    assert rig.likely() == (2, 8)

    rig.put(nrt())
    rig.bound(cpus("b", 8))
    rig.remove(pod)
    assert rig.free() == {(0, 8)}


def test_a_pod_from_before_the_cpu_manager_was_on_holds_nothing():
    assert Rig(NODE, nrt(old=Placement()), on("n", cpus("old", 6))).free() == {(8, 8)}


def test_a_dead_agent_shows_and_pods_are_followed_as_with_a_plain_nrt(rig):
    first = rig.bound(cpus("a", 6))
    rig.bound(cpus("b", 4))
    rig.wait(OVERDUE + 1)
    assert (rig.free(), use(rig)) == ({(2, 4)}, ["stale"])
    assert "seems to have stopped" in rig.http.get("/").text

    rig.remove(first)
    rig.wait(3600)
    assert rig.free() == {(8, 4)}
    rig.put(nrt(b=(1, 4)))
    assert (rig.free(), use(rig)) == ({(8, 4)}, ["exact"])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"version": 2}, "unusable"),
        ({"figures": "0123456789abcdef"}, "unusable"),
        ({"machine": {"cores": 7}}, "unusable"),
        ({"pods": {"a": {"app": {"cpu": "all"}}}}, "unusable"),
        ({"stoodDownFor": "nfd"}, "stood_down"),
        ({"pods": None}, "partial"),
    ],
)
def test_without_a_usable_state_the_figures_decide(changes, expected):
    rig = Rig(NODE, nrt(a=(1, 6)), on("n", cpus("a", 6)))
    rig.put(edited(nrt(a=(0, 6)), **changes))

    assert (rig.free(), use(rig), rig.cache.node("n").exact) == ({(2, 8)}, [expected], None)


def test_figures_that_another_exporter_has_changed_overrule_the_state():
    topology = nrt()
    topology["zones"][0]["resources"][0]["available"] = "1"

    assert Rig(NODE, topology).free() == {(1, 8)}


@pytest.mark.parametrize(
    ("kubelet", "code"), [(None, AFFINITY), ({"topologyManagerPolicy": "none"}, None)]
)
def test_a_pool_fills_in_only_what_the_agent_cannot_read(kubelet, code):
    pool = {"kubelet": {"topologyManagerPolicy": "single-numa-node", "cpuManagerPolicy": "none"}}

    assert Rig(NODE, nrt(kubelet), config={"nodePools": [pool]}).refusal(cpus("a", 9)) == code


@pytest.mark.parametrize(("held", "most"), [("", 12), ("8-9", 12), ("2-3", 10)])
def test_whole_cores_are_counted_from_the_cpus_ids(held, most):
    """CPUs 0 and 1 are reserved, so their siblings 8 and 9 never count as whole cores."""
    machine = {
        "zones": {"0": "0-15"},
        "cores": [f"{n},{n + 8}" for n in range(8)],
        "sockets": ["0-15"],
        "reserved": "0-1",
    }
    options = KUBELET | {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
    topology = agent_nrt("n", [{"cpu": 14000}], {}, options)
    rig = Rig(NODE, edited(topology, machine=machine, pods={"static": {"app": {"cpu": held}}}))

    assert [rig.refusal(cpus("a", n)) is None for n in (most, most + 2)] == [True, False]


def test_each_prediction_is_set_beside_what_the_kubelet_did(rig):
    pods = [rig.bound(cpus(name, 2), phase="Pending") for name in "abc"]
    rig.service.predictions.check()
    rig.put(nrt(a=(0, 2), b=(1, 2)), on("n", pods[2], "Failed", reason=AFFINITY))
    for _ in range(2):
        rig.service.predictions.check()

    name, policy = "numafit_predictions_total", "single-numa-node"
    assert [rig.metric(name, result=each, policy=policy) for each in ("right", "wrong")] == [1, 2]
