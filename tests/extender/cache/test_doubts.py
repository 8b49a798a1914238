"""Each reason to distrust a node has a name and an end."""

import copy

import pytest

from tests.lab.objects import make_node, make_nrt, make_pod
from tests.rig import START, Rig, cpus, machine, on, stamp, with_init

GPU = "example.com/gpu"
POD = cpus("pod", 4)
ALIGNING = {"nodePools": [{"kubelet": {"topologyManagerPolicy": "single-numa-node"}}]}
UNPINNED = make_pod("shared", [{"name": "app", "resources": {"requests": {"cpu": "1"}}}])
NO_DEVICE = {"reason": "UnexpectedAdmissionError", "message": "Allocate failed due to rpc error"}
NO_CPUS = {"reason": "UnexpectedAdmissionError", "message": "not enough cpus available"}


def refused_by_kubelet(rig, name, reason="TopologyAffinityError"):
    pod = rig.bound(cpus(name, 4), phase="Pending")
    rig.put(on("n", pod, "Failed", reason=reason, startTime=stamp(rig.now)))


class TestKubeletRefusals:
    @pytest.fixture
    def rig(self):
        return Rig(*machine("n", 8, 8, pods=[]))

    @pytest.mark.parametrize(
        "reason", ["TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError"]
    )
    def test_only_that_shape_is_kept_off_and_its_booking_ends(self, rig, reason):
        refused_by_kubelet(rig, "a", reason)

        assert rig.refusal(POD) == "KubeletRefused"
        assert rig.refusal(cpus("other", 3)) is None
        assert rig.free() == {(8, 8)}
        assert rig.metric("numafit_kubelet_refusals_total", reason=reason, verdict="yes") == 1

    def test_another_failure_teaches_nothing(self, rig):
        refused_by_kubelet(rig, "a", "Evicted")

        assert rig.refusal(POD) is None

    def test_a_change_on_the_node_ends_it_but_a_mere_rewrite_does_not(self, rig):
        refused_by_kubelet(rig, "a")
        rig.wait(10)
        rig.put(machine("n", 8, 8, pods="a")[1])
        assert rig.refusal(POD) == "KubeletRefused"

        rig.put(machine("n", 7, 8, pods=[])[1])
        assert rig.refusal(POD) is None

    def test_each_further_refusal_doubles_the_wait(self, rig):
        for index, seconds in enumerate((300, 600, 1200)):
            refused_by_kubelet(rig, f"try-{index}")
            rig.wait(seconds - 1)
            assert rig.refusal(POD) == "KubeletRefused"
            rig.wait(2)
            assert rig.refusal(POD) is None

    @pytest.mark.parametrize(("age", "code"), [(10, "KubeletRefused"), (400, None)])
    def test_a_restart_remembers_recent_ones(self, age, code):
        failed = on("n", POD, "Failed", reason="SMTAlignmentError", startTime=stamp(START - age))

        assert Rig(*machine("n", 8, 8, pods=[]), failed).refusal(cpus("next", 4)) == code


class TestReboot:
    ZONES = ({"cpu": 8, GPU: 1},) * 2
    GPU_POD = make_pod("gpu", {GPU: 1})

    def node(self, boot, gpus=2):
        node = make_node("n", {"cpu": 16, "memory": "64Gi", GPU: gpus})
        node["status"]["nodeInfo"] = {"bootID": boot}
        return node

    @pytest.fixture
    def rig(self):
        rig = Rig(self.node("first"), make_nrt("n", self.ZONES))
        rig.put(self.node("second"))
        return rig

    def test_each_resource_is_trusted_once_it_is_reported_again(self, rig):
        assert [rig.refusal(each) for each in (POD, UNPINNED)] == ["NodeRebooted", None]

        rig.put(make_nrt("n", [{"cpu": 8}] * 2))
        assert [rig.refusal(each) for each in (POD, self.GPU_POD)] == [None, "NodeRebooted"]

        rig.put(make_nrt("n", self.ZONES))
        assert rig.refusal(self.GPU_POD) is None

    def test_it_ends_when_the_nrt_is_unchanged(self, rig):
        rig.wait(301)

        assert rig.refusal(POD) is None

    def test_a_device_without_a_zone_is_back_when_its_plugin_is(self):
        rig = Rig(self.node("first"))
        rig.put(self.node("second"))
        assert rig.refusal(self.GPU_POD) == "NodeRebooted"

        rig.put(self.node("second", gpus=0), self.node("second"))
        assert rig.refusal(self.GPU_POD) is None


class TestNewAndDeletedNodes:
    def new_node(self):
        node, nrt = machine("n", 8, 8)
        node["metadata"] |= {"creationTimestamp": stamp(START), "uid": "second"}
        return node, nrt

    def test_a_new_node_in_an_aligning_pool_waits_for_its_nrt(self):
        node, nrt = self.new_node()
        rig = Rig(node, config=ALIGNING)
        assert [rig.refusal(each) for each in (POD, UNPINNED)] == ["AwaitingTopology", None]

        rig.put(nrt)
        assert rig.refusal(POD) is None

    def test_but_not_for_ever_and_not_in_other_pools(self):
        rig = Rig(self.new_node()[0], config=ALIGNING)
        rig.wait(301)

        assert rig.refusal(POD) is None
        assert Rig(self.new_node()[0]).refusal(POD) is None

    def test_an_nrt_left_behind_is_ignored_until_it_is_written_again(self):
        old, full = machine("n", 1, 1)
        rig = Rig(old, full)
        rig.remove(old)
        assert rig.refusal(POD) is None

        rig.put(self.new_node()[0])
        assert rig.refusal(POD) is None

        rig.put(full)
        assert rig.refusal(POD) == "TopologyAffinityError"

    @pytest.mark.parametrize(
        "metadata",
        [
            {"ownerReferences": [{"kind": "Node", "uid": "first"}]},
            {"managedFields": [{"time": stamp(START - 3600)}]},
        ],
        ids=["by-its-owner", "by-its-age"],
    )
    def test_it_is_also_recognised_at_start(self, metadata):
        _, full = machine("n", 1, 1)
        full["metadata"] |= metadata

        assert Rig(self.new_node()[0], full).refusal(POD) is None


class TestMalformedObjects:
    def test_a_malformed_nrt_is_logged_once_and_costs_only_its_node(self, caplog):
        node, nrt = machine("n", 8, 8)
        broken = copy.deepcopy(nrt)
        broken["zones"][0]["resources"][0]["available"] = "lots"
        rig = Rig(node, broken, *machine("other", 8, 8))
        rig.put(broken)

        assert caplog.text.count("'lots' is not a quantity") == 1
        assert rig.filter(POD, ["n", "other"])["NodeNames"] == ["other"]
        assert [rig.refusal(each) for each in (POD, UNPINNED)] == ["UnreadableTopology", None]
        rig.put(nrt)
        assert rig.refusal(POD) is None

    def test_a_malformed_update_leaves_a_pods_last_good_state(self):
        rig = Rig(*machine("n", 8, 8, pods=[]))
        pod = rig.bound(cpus("a", 6))
        pod["spec"]["containers"] = "none"
        rig.put(pod)

        assert rig.free() == {(2, 8)}

    def test_a_relist_drops_what_was_deleted_in_the_gap(self):
        rig = Rig(*machine("n", 8, 8, pods=[]))
        _, kept = rig.bound(cpus("a", 6)), rig.bound(cpus("b", 5))
        assert rig.bind(cpus("in-flight", 1)) == ""
        rig.service.feeds.pods.replace([kept, cpus("in-flight", 1)])

        assert rig.likely() == (7, 3)


def test_a_refusal_shows_that_an_init_containers_cpus_were_not_reused():
    """No NRT would ever show them, so other shapes would go on being refused there."""
    rig = Rig(*machine("n", 8, 0, pods=[]))
    etl = rig.bound(with_init("etl", 2, 4))
    rig.wait(10)
    refused = rig.bound(cpus("refused", 4), phase="Pending")
    rig.put(on("n", refused, "Failed", reason="TopologyAffinityError"))
    rig.put(machine("n", 4, 0, pods=["etl"])[1])
    rig.wait(10)
    assert [rig.refusal(cpus("other", size)) for size in (2, 3)] == [None, "TopologyAffinityError"]

    rig.remove(etl)
    assert rig.free() == {(8, 0)}


class TestInitCpusOfPodsWhoseZonesWereInferred:
    def inferred(self, init, app, shown):
        """The NRT has the zones the other way round. Only one of the pods can have kept more."""
        rig = Rig(*machine("n", 8, 8, pods=[], policy="best-effort"))
        pods = [rig.bound(with_init(name, init, app)) for name in "ab"]
        rig.bound(cpus("c", 6))
        rig.wait(10)
        rig.put(machine("n", *shown, pods="abc", policy="best-effort")[1])
        return rig, pods

    def refuse(self, rig, pod):
        rig.put(on("n", pod, "Pending"))
        rig.put(on("n", pod, "Failed", **NO_CPUS))
        rig.wait(10)

    @pytest.mark.parametrize(("init", "app", "shown"), [(2, 4, (2, 0)), (4, 2, (2, 4))])
    def test_are_charged_from_a_refusal_until_the_pods_leave(self, init, app, shown):
        rig, pods = self.inferred(init, app, shown)
        self.refuse(rig, cpus("refused", 2))
        assert rig.refusal(cpus("other", 1)) == "UnexpectedAdmissionError"

        rig.remove(*pods)
        assert {sum(each) for each in rig.free()} == {10}

    @pytest.mark.parametrize("replica", ["has left", "was refused", "comes later"])
    def test_are_not_suspected_for_a_young_replica_that_is_not_there(self, replica):
        rig, pods = self.inferred(4, 2, (2, 4))
        rig.wait(30)
        rig.remove(pods[0])
        rig.wait(100)
        young, refused = with_init("young", 4, 2), cpus("refused", 6)
        if replica == "comes later":
            rig.put(on("n", refused, "Pending"))
        rig.put(on("n", young, "Pending"))
        if replica == "was refused":
            rig.put(on("n", refused, "Pending"), on("n", young, "Failed", **NO_DEVICE))
        elif replica == "has left":
            rig.remove(young)
            rig.wait(5)
        self.refuse(rig, refused)
        rig.remove(young)

        assert {sum(each) for each in rig.free()} == {6}


def test_a_pod_is_suspected_if_its_binding_came_first_though_its_call_did_not():
    rig = Rig(*machine("n", 8, 0, pods=[]))
    refused, etl = cpus("refused", 4), with_init("etl", 2, 4)
    assert [rig.bind(refused), rig.bind(etl)] == ["", ""]

    rig.put(on("n", etl, startTime=stamp(rig.now)), on("n", refused, "Pending"))
    rig.put(on("n", refused, "Failed", reason="TopologyAffinityError"))

    assert rig.likely() == (2, 0)


def test_a_pod_is_suspected_if_it_may_have_overtaken_the_refused_one():
    rig = Rig(*machine("n", 5, 3, pods=[], policy="best-effort"))
    refused, etl = cpus("refused", 4), with_init("etl", 2, 4)
    rig.put(on("n", refused, "Pending"), on("n", etl, "Pending"))
    rig.wait(3)

    rig.put(on("n", etl, startTime=stamp(rig.now)), on("n", refused, "Failed", **NO_CPUS))

    assert rig.likely() == (0, 2)


@pytest.mark.parametrize("was_refused", [False, True], ids=["shared", "refused"])
@pytest.mark.parametrize("raced", ["first", "second"])
def test_the_likelier_suspect_is_a_pod_whose_admission_met_a_departure(raced, was_refused):
    """The other admission meets the end of a pod that held nothing."""
    rig, pods = Rig(*machine("n", 8, 0, pods=[])), {}
    leaver, shared = rig.bound(cpus("leaver", 2)), rig.bound(make_pod("shared", {}, uid="shared"))
    for name in ("first", "second"):
        rig.wait(10)
        pod = with_init(name, 2, 2)
        ending = on("n", leaver if name == raced else shared, "Succeeded")
        if was_refused and name != raced:
            ending = on("n", rig.bound(cpus("failing", 1), phase="Pending"), "Failed", **NO_DEVICE)
        pods[name] = rig.bound(pod, phase="Pending")
        rig.put(ending)
        rig.put(on("n", pods[name], startTime=stamp(rig.now)))
    rig.wait(10)
    refused = rig.bound(cpus("refused", 4), phase="Pending")
    rig.put(on("n", refused, "Failed", reason="TopologyAffinityError"))
    rig.wait(10)
    rig.remove(pods[raced])

    assert rig.likely() == (6, 0)
    assert rig.cache.view("n").estimate.possibilities[0].chance > 0.8


@pytest.mark.parametrize(
    ("age", "failure"),
    [
        (10, NO_DEVICE),
        (3600, {"reason": "TopologyAffinityError"}),
    ],
    ids=["a-device-plugin-failed", "the-pod-is-old"],
)
def test_other_refusals_cost_no_cpus(age, failure):
    rig = Rig(*machine("n", 8, 0, pods=[]))
    rig.bound(with_init("etl", 2, 4))
    rig.wait(age)
    rig.put(on("n", rig.bound(cpus("refused", 4), phase="Pending"), "Failed", **failure))

    assert rig.free() == {(4, 0)}
