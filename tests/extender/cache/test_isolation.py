"""What one pod, one node, one observer or one clock gets wrong costs no other."""

import itertools
import json

import pytest

from extender.cache.node_info import NodeInfo
from policies.fit import Judge
from tests.lab.objects import container, make_node, make_nrt, make_pod
from tests.rig import START, Rig, cpus, machine, on, stamp

POD = cpus("pod", 4)
DAEMON_SET = {"apiVersion": "apps/v1", "kind": "DaemonSet"}
AFFINITY = "TopologyAffinityError"


def fail(*_, **__):
    raise ZeroDivisionError


def faults(rig):
    parts = ("node", "inference", "observer", "verdict")
    return {part for part in parts if rig.metric("numafit_faults_total", part=part)}


class TestFaults:
    @pytest.fixture
    def rig(self):
        return Rig(*machine("n", 8, 8), *machine("other", 8, 8))

    @pytest.mark.parametrize("place", ["tracker.Replay", "tracker.estimate_of"])
    def test_in_one_nodes_zones(self, rig, monkeypatch, place):
        with monkeypatch.context() as patch:
            patch.setattr(f"policies.zones.{place}", fail)
            rig.put(on("n", cpus("a", 1)))

        assert [rig.refusal(POD, name) for name in ("n", "other")] == ["UnreadableTopology", None]
        assert "node" in faults(rig)
        rig.put(machine("n", 7, 8, pods="a")[1])
        assert (rig.free(), rig.refusal(POD)) == ({(7, 8)}, None)

    @pytest.mark.parametrize("end", ["time", "relist"])
    def test_the_zones_are_checked_again_when_that_doubt_ends(self, rig, monkeypatch, end):
        with monkeypatch.context() as patch:
            patch.setattr("policies.zones.tracker.estimate_of", fail)
            rig.put(on("n", cpus("a", 1)))
        if end == "time":
            rig.wait(301)
        else:
            rig.service.feeds.topologies.replace([machine("n", 8, 8)[1]])

        assert [rig.refusal(cpus("b", size)) for size in (8, 12)] == [None, AFFINITY]

    def test_one_that_lasts_keeps_the_node_closed(self, rig, monkeypatch):
        monkeypatch.setattr("policies.zones.tracker.estimate_of", fail)
        rig.put(on("n", cpus("a", 1)))
        rig.wait(301)

        assert rig.refusal(POD) == "UnreadableTopology"

    def test_in_one_nodes_view(self, rig, monkeypatch):
        for node in ("n", "other"):
            rig.bound(cpus(f"on-{node}", 1), node, phase="Pending")
        view = NodeInfo._view
        monkeypatch.setattr(
            NodeInfo,
            "_view",
            lambda info, node, *rest: fail() if node.name == "n" else view(info, node, *rest),
        )
        rig.wait(4)

        assert [rig.refusal(POD, name) for name in ("n", "other")] == ["UnreadableTopology", None]
        assert rig.cache.view("other").estimate.certain

        monkeypatch.undo()
        rig.wait(301)
        assert rig.refusal(POD) is None

    def test_in_the_inference_at_start_up(self, monkeypatch, caplog):
        monkeypatch.setattr("policies.zones.nrt_sample.infer", fail)
        rig = Rig(*machine("n", 2, 3, pods="a"), on("n", cpus("a", 6)))

        assert [rig.refusal(cpus("b", size)) for size in (3, 4)] == [None, AFFINITY]
        assert faults(rig) == {"inference"}
        assert caplog.text.count("a fault in the inference of node n") == 1

    def test_in_an_observer(self, rig):
        seen = []
        rig.cache.observe(fail)
        rig.cache.observe(lambda change: seen.append(rig.cache.nodes()["n"].pods.keys()))
        rig.put(on("n", cpus("a", 6)))

        assert (rig.free(), seen, faults(rig)) == ({(2, 8)}, [{"a"}], {"observer"})

    def test_in_one_nodes_verdict(self, rig, monkeypatch):
        rig.bound(cpus("a", 1), phase="Pending")
        monkeypatch.setattr("policies.fit.weigh", fail)

        assert rig.filter(POD, ["n", "other"])["NodeNames"] == ["other"]
        assert rig.refusal(POD) == "UnreadableTopology"
        assert rig.scores(POD, ["n", "other"])["n"] == 0
        assert rig.bind(POD).endswith("(UnreadableTopology)")
        assert faults(rig) == {"verdict"}

    def test_in_one_candidate_for_preemption(self, rig, monkeypatch):
        for node in ("n", "other"):
            rig.bound(cpus(f"victim-{node}", 1), node)
        refuses = Judge.refuses
        monkeypatch.setattr(
            Judge,
            "refuses",
            lambda judge, view: fail() if view.name == "n" else refuses(judge, view),
        )
        offered = {node: {"Pods": [{"UID": f"victim-{node}"}]} for node in ("n", "other")}

        reply = rig.http.post("/preempt", json={"Pod": POD, "NodeNameToMetaVictims": offered}).json

        assert reply["NodeNameToMetaVictims"].keys() == {"other"}
        assert faults(rig) == {"verdict"}

    def test_in_a_pods_arrival_leaves_it_charged_to_the_node(self, rig, monkeypatch):
        monkeypatch.setattr("policies.zones.nrt_sample.NrtSample.may_show", fail)
        rig.put(on("n", cpus("a", 6)))

        assert (rig.cache.view("n").requested["cpu"], faults(rig)) == (6000, {"node"})


class TestPods:
    @pytest.mark.parametrize("count", [256, 2000])
    def test_a_bound_pod_past_the_container_limit_is_charged_and_freed(self, count):
        rig = Rig(*machine("n", 8, 2))
        small = [container(f"c{i}", {"cpu": "1m", "memory": "8Mi"}) for i in range(count)]
        big = container("big", {"cpu": 6, "memory": "1Gi"})
        many = on("n", make_pod("many", [big, *small], uid="many"))
        rig.wait(10)
        rig.put(many)
        assert rig.refusal(POD) == AFFINITY

        rig.remove(many)
        assert rig.refusal(POD) is None

    @pytest.mark.parametrize(
        "metadata",
        [
            {"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "DaemonSet"}]},
            {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet"}]},
            {"annotations": {"numafit.dev/skip": "true"}},
        ],
        ids=["made-up-kind", "daemonset", "skip"],
    )
    def test_no_pod_takes_the_zone_of_one_bound_before_it(self, metadata):
        rig = Rig(*machine("n", 6, 4))
        booked, other = rig.bound(cpus("booked", 6), phase="Pending"), cpus("other", 4)
        other["metadata"] |= metadata
        assert rig.refusal(other) == "WaitingForKubelet"

        rig.put(on("n", booked))
        assert rig.refusal(other) is None

    @pytest.mark.parametrize("fault", [{"name": {}}, {"controller": []}])
    def test_one_whose_controller_cannot_be_read_is_still_counted(self, fault):
        pod = on("n", cpus("a", 6))
        pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "r"} | fault]
        rig = Rig(*machine("n", 8, 0, pods=[]), pod)

        assert rig.refusal(POD) == AFFINITY

    def test_no_owner_takes_the_room_that_is_held_for_a_higher_priority(self):
        nominee, pod = cpus("nominee", 8, priority=1000), cpus("a", 4)
        nominee["status"] = {"phase": "Pending", "nominatedNodeName": "n"}
        pod["metadata"]["ownerReferences"] = [DAEMON_SET]
        rig = Rig(*machine("n", 8, 0), nominee)

        assert rig.refusal(pod) == "HeldForNominatedPod"
        assert rig.refusal(cpus("critical", 4, priority=2_000_000_000)) is None

    @pytest.mark.parametrize(
        ("owners", "code"),
        [
            ([DAEMON_SET], None),
            ([{"apiVersion": "x/v1", "kind": "DaemonSet"}], "AllocatableCapped"),
            ([{"apiVersion": "v1", "kind": "Node"}], "AllocatableCapped"),
            ([{"apiVersion": "v1", "kind": "ConfigMap"}, DAEMON_SET], "AllocatableCapped"),
        ],
        ids=["daemonset", "made-up-kind", "node-but-no-mirror", "kept-by-another-owner"],
    )
    def test_only_a_real_daemonset_is_exempt_from_the_cap(self, owners, code):
        rig = Rig(*machine("n", 8, 8, annotations={"numafit.dev/allocatable": '{"cpu": "2"}'}))
        pod = cpus("a", 4)
        pod["metadata"]["ownerReferences"] = owners

        assert rig.refusal(pod) == code

    def test_the_refusal_of_an_unchecked_pod_bans_no_other(self):
        rig = Rig(*machine("n", 8, 8))
        skipped = rig.bound(cpus("a", 4, annotations={"numafit.dev/skip": "true"}), phase="Pending")
        rig.put(on("n", skipped, "Failed", reason=AFFINITY))

        assert rig.refusal(POD) is None

    @pytest.mark.parametrize(
        "change",
        [
            {"lasting": []},
            {"lasting": [{"container": "app", "resource": "cpu", "zone": 9, "amount": 6000}]},
            {"bookedAtMs": 1},
            {"bookedAtMs": 10**15},
        ],
        ids=["nothing", "no-such-zone", "long-ago", "far-ahead"],
    )
    def test_an_edited_placement_annotation_hides_nothing(self, change):
        objects = machine("n", 8, 2, pods=[])
        pod = Rig(*objects).bound(cpus("a", 6))
        annotations = pod["metadata"]["annotations"]
        edited = json.loads(annotations["numafit.dev/placement"]) | change
        annotations["numafit.dev/placement"] = json.dumps(edited)

        assert Rig(*objects, pod).free() == {(2, 2)}

    def test_an_edited_placement_annotation_groups_no_zones(self):
        zones = [{"cpu": 8, "memory": "16Gi"}] * 2
        objects = make_node("n", zones), make_nrt("n", zones, pods=[])
        pod = Rig(*objects).bound(cpus("a", 1))
        annotations = pod["metadata"]["annotations"]
        edited = json.loads(annotations["numafit.dev/placement"])
        edited["lasting"].append({"container": "app", "resource": "memory", "zone": 1, "amount": 0})
        annotations["numafit.dev/placement"] = json.dumps(edited)

        assert Rig(*objects, pod).refusal(POD) is None

    @pytest.mark.parametrize("names", [["first", "n"], ["first", "n", "first"]], ids=str)
    def test_a_pod_of_many_containers_gets_no_more_than_its_time(self, monkeypatch, names):
        rig = Rig(*machine("first", 1, 1), *machine("n", 1, 1))
        many = make_pod(
            "many", [container(f"c{i}", {"cpu": 2, "memory": "1Mi"}) for i in range(17)], uid="many"
        )
        monkeypatch.setattr("extender.scheduling.tables._LONGEST_CALL", -1)
        monkeypatch.setattr("extender.scheduling.tables._FOR_EACH_NODE", -1)

        assert rig.filter(many, names)["NodeNames"] == ["n"]
        assert rig.bind(many) != ""
        assert rig.refusal(POD) == AFFINITY

    def test_nor_for_held_nodes(self, monkeypatch):
        rig = Rig(*machine("first", 8, 0), *machine("n", 8, 0))
        for node in ("first", "n"):
            nominee = cpus(f"for-{node}", 8, priority=1000)
            rig.put(nominee | {"status": {"phase": "Pending", "nominatedNodeName": node}})
        assert not rig.filter(POD, ["first", "n"])["NodeNames"]
        monkeypatch.setattr("time.thread_time", itertools.count().__next__)

        assert rig.filter(POD, ["first", "n"])["NodeNames"] == ["n"]
        assert rig.bind(POD).endswith("(HeldForNominatedPod)")

    def test_nor_for_preemption(self, monkeypatch):
        rig, offered = Rig(*machine("first", 8, 8), *machine("n", 8, 8)), {}
        for node in ("first", "n"):
            rig.bound(cpus(f"victim-{node}", 1), node)
            offered[node] = {"Pods": [{"UID": f"victim-{node}"}]}
        monkeypatch.setattr("time.thread_time", itertools.count(step=2).__next__)

        reply = rig.http.post("/preempt", json={"Pod": POD, "NodeNameToMetaVictims": offered}).json

        assert reply["NodeNameToMetaVictims"].keys() == {"first"}


@pytest.mark.parametrize("skew", [-600, -130, 0, 130, 600])
class TestClocks:
    def test_a_new_nodes_nrt_is_used(self, skew):
        rig = Rig(now=START + skew)
        node, nrt = machine("n", 8, 8, pods=[])
        node["metadata"]["creationTimestamp"] = stamp(START)
        nrt["metadata"]["managedFields"] = [{"time": stamp(START + 5)}]
        rig.put(node, nrt)

        assert rig.refusal(cpus("wide", 10)) == AFFINITY

    def test_measured_probes_are_not_charged_again(self, skew):
        times = {"expires": stamp(START + 3600), "measured": stamp(START - 60)}
        annotations = {
            "numafit.dev/allocatable": json.dumps({"memory": "3Gi", "expires": times["expires"]}),
            "numafit.dev/reservation": json.dumps({"version": 1, **times}),
        }
        node = make_node("n", {"cpu": 16, "memory": "64Gi"}, annotations=annotations)
        pod = make_pod("a", {"memory": "1Gi"}, uid="a")
        pod["spec"]["containers"][0]["livenessProbe"] = {"exec": {}, "periodSeconds": 1}
        scheduled = {"type": "PodScheduled", "lastTransitionTime": stamp(START - 120)}
        resident = on("n", pod, startTime=stamp(START - 120 + skew), conditions=[scheduled])
        rig = Rig(node, resident, config={"probeOverhead": {"memory": "600Mi"}})

        assert rig.refusal({**pod, "metadata": {"name": "b"}}) is None

    @pytest.mark.parametrize(("shown", "written"), [((8, 8), -20), ((2, 8), 20)])
    def test_a_restart_counts_each_pod_once(self, skew, shown, written):
        node, nrt = machine("n", *shown)
        nrt["metadata"]["managedFields"] = [{"time": stamp(START + written)}]
        pod = Rig(*machine("n", 8, 8)).bound(cpus("a", 6))
        pod["status"]["startTime"] = stamp(START - skew)  # the kubelet's clock is off too

        assert Rig(node, nrt, pod, now=START + 30 + skew).free() == {(2, 8)}


@pytest.mark.parametrize(
    "lingering", [[("memory", 0, 1), ("memory", 1, 1)], [("cpu", 1, 1000)]], ids=["memory", "cpu"]
)
def test_an_annotation_cannot_make_an_init_container_hold_another_zone(lingering):
    def grants(name, *amounts):
        keys = "container", "resource", "zone", "amount"
        return [dict(zip(keys, (name, *each), strict=True)) for each in amounts]

    record = {"version": 1, "uid": "a", "node": "n", "bookedAtMs": 1, "sure": True, "aligned": True}
    record["lasting"] = grants("app", ("cpu", 0, 1000), ("memory", 0, 1 << 30))
    record["lingering"] = grants("i", *lingering)
    small, zones = {"cpu": 1, "memory": "1Gi"}, [{"cpu": 8, "memory": "16Gi"}] * 2
    annotations = {"numafit.dev/placement": json.dumps(record)}
    pod = make_pod("a", small, [container("i", small)], uid="a", annotations=annotations)

    rig = Rig(make_node("n", zones), make_nrt("n", zones, pods=[]), on("n", pod))

    assert rig.refusal(cpus("whole-zone", 8)) is None


def test_a_shape_that_is_slow_to_judge_is_left_in_the_middle_and_taken_up_again(monkeypatch):
    names = [f"n{index}" for index in range(20)]
    rig = Rig(*(each for name in names for each in machine(name, 3, 3)))
    monkeypatch.setattr("time.thread_time", itertools.count().__next__)  # each look takes a second

    replies = [rig.filter(POD, names) for _ in range(20)]
    assert (len(replies[0]["NodeNames"]), len(replies[-1]["FailedNodes"])) == (12, 20)

    monkeypatch.setattr("time.thread_time", itertools.count(step=0.004).__next__)
    rig.put(POD, *(machine(name, 2, 3)[1] for name in names), machine("n7", 8, 8)[1])
    assert rig.nudges(30) == ["pod"]


def test_nodes_that_are_deleted_in_the_middle_of_that_work_do_not_end_it(monkeypatch):
    machines = {f"n{index}": machine(f"n{index}", 3, 3) for index in range(20)}
    rig = Rig(*itertools.chain(*machines.values()))
    assert rig.filter(POD, list(machines))["NodeNames"] == []

    monkeypatch.setattr("time.thread_time", itertools.count(step=0.004).__next__)
    rig.put(POD, *(machine(name, 2, 3)[1] for name in machines))
    rig.step()
    del machines["n7"]
    rig.remove(*itertools.chain(*machines.values()))
    rig.put(machine("n7", 8, 8)[1])

    assert (rig.nudges(30), sum(rig.cache.faults.counts().values())) == (["pod"], 0)
