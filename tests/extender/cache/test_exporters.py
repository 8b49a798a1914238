"""NRTs that cannot be taken at their word. `tests/data/clusters/README.md` has their origin."""

import json
from pathlib import Path

import pytest

from tests.commands import numafit, saved
from tests.lab.objects import container, make_node, make_nrt, make_pod
from tests.rig import Rig, cpus, machine, on, stamp

DATA = Path(__file__).parents[2] / "data"
GPU, NIC = "example.com/gpu", "example.com/nic"
AFFINITY = "TopologyAffinityError"


def explained(case, *flags):
    folder = DATA / "clusters" / case
    words = ("-f", folder / "pod.yaml", "--snapshot", folder / "cluster.yaml", "-o", "json")
    return numafit("explain", *words, *flags).json[0]


def findings(snapshot):
    found = numafit("doctor", "--snapshot", snapshot, "-o", "json", "--ignore", "limits").json
    return [f"{each['level']}: {each['message']}" for each in found]


def sample(name):
    """A rig with the node, and its name. The kubelet's refusals there are long past."""
    objects = json.loads((DATA / f"exporters/{name}.json").read_text())["items"]
    return Rig(*objects), next(e["metadata"]["name"] for e in objects if e["kind"] == "Node")


@pytest.mark.parametrize(
    ("case", "code", "finding"),
    [
        ("nrt-undercounts-pods", AFFINITY, "problem: the NRT of 1 node shows less in use"),
        ("negative-available", "", None),
        ("koordlet-nrt", "", "written by koordlet, whose figures are not the kubelet's"),
        ("nri-plugins-nrt", "", "written by an NRI resource policy"),
        ("devices-partly-without-numa", "", None),
        ("unhealthy-devices-restricted", AFFINITY, None),
        ("device-in-several-zones", "", "each is attached to several zones"),
        ("scheduler-ignored-resource", "", None),
    ],
)
def test_the_verdict_is_the_kubelets_and_doctor_names_the_cause(case, code, finding):
    assert explained(case)["nodes"][0]["code"] == code

    found = findings(DATA / "clusters" / case / "cluster.yaml")
    assert any(finding in each for each in found) if finding else "problem" not in str(found)


def test_a_device_on_two_zones_serves_one_replica():
    assert explained("device-in-several-zones", "--replicas", 4)["replicasThatFit"] == 3


def test_explain_says_what_an_unlisted_resource_depends_on():
    (note,) = explained("scheduler-ignored-resource")["notes"]

    assert "example.com/gpumem is not listed on 1 node" in note
    assert "ignoredResources" in note


@pytest.mark.parametrize(
    ("name", "resource", "free"),
    [
        ("nfd-full", "cpu", (6, 16)),  # an init container has kept two
        ("rte-full", "cpu", (6, 16)),
        ("rte-old", "cpu", (8, 16)),  # its figures still count a finished Job
        ("nfd-wide", "cpu", (13, 0)),
        ("rte-wide", "cpu", (13, 0)),
        ("nfd-read-in-mid-admission", "cpu", (2, 3)),
        ("nfd-no-pods-stale-fingerprint", "cpu", (7, 8)),
        ("nfd-mixed-dev", NIC, (1, 1)),
        ("rte-mixed-dev", NIC, (1, 1)),
        ("nfd-two-zone-device-all-held", NIC, (0, 0)),
    ],
)
def test_what_is_free_under_the_real_exporters(name, resource, free):
    rig, node = sample(name)

    assert rig.likely(node, resource) == free
    assert rig.metric("numafit_booked_pods") == 0


def test_both_exporters_wide_memory_gives_one_state():
    (ours, node), (theirs, _) = sample("nfd-wide"), sample("rte-wide")

    assert ours.cache.view(node).estimate.likely == theirs.cache.view(node).estimate.likely
    assert ours.cache.view(node).estimate.likely.memory_groups == (0b11, 0b11)


@pytest.mark.parametrize(
    "name", ["nfd-full", "rte-full", "rte-old", "nfd-wide", "rte-wide", "rte-mixed-dev"]
)
def test_doctor_finds_no_fault_in_a_sound_nrts_pods(name):
    found = str(findings(DATA / f"exporters/{name}.json"))

    assert "fingerprint" not in found
    assert "less in use" not in found


@pytest.mark.parametrize(("exporter", "code"), [("nfd", "ZonesUncertain"), ("rte", AFFINITY)])
def test_unhealthy_gpus_are_no_room(exporter, code):
    rig, node = sample(f"{exporter}-unhealthy-gpus-zone1-full")
    rig.wait(600)

    assert rig.refusal(make_pod("a", {"cpu": 2, "memory": "1Gi", GPU: 1}), node) == code
    assert rig.refusal(make_pod("b", {GPU: 1}), node) is None


@pytest.mark.parametrize("listed", [(3, 3), (3, 0, 3, 0), (4, 2)], ids=str)
def test_unhealthy_gpus_still_set_the_preferred_width(listed):
    node = make_node("n", {"cpu": 8, GPU: 6})
    node["status"]["capacity"][GPU] = "8"
    rig = Rig(node, make_nrt("n", [{GPU: each} for each in listed], "restricted"))

    refused = [count for count in range(1, 7) if rig.refusal(make_pod("a", {GPU: count}))]

    assert refused == ([] if 4 in listed else [4])


@pytest.mark.parametrize(
    ("policy", "admitted"), [("none", 6), ("best-effort", 6), ("restricted", 2)]
)
def test_devices_with_no_zone_are_used_where_the_kubelet_uses_them(policy, admitted):
    rig = Rig(make_node("n", {GPU: 6}), make_nrt("n", [{GPU: 2}, {GPU: 0}], policy))

    errors = [rig.bind(make_pod(f"p{i}", {GPU: 1}, uid=f"p{i}")) for i in range(8)]

    assert errors.count("") == admitted


@pytest.mark.parametrize(("said", "code"), [('{"policy":"static"}', AFFINITY), ("{}", None)])
def test_koordlet_is_believed_only_in_what_it_says_of_the_kubelet(said, code):
    node, nrt = machine("n", 8, 8)
    nrt["metadata"]["annotations"] = {"kubelet.koordinator.sh/cpu-manager-policy": said}

    assert Rig(node, nrt).refusal(cpus("wide", 10)) == code


@pytest.mark.parametrize("skips", [None, {"numafit.dev/skip": "true"}])
@pytest.mark.parametrize("listed", [{}, {GPU: "0"}], ids=["never-had", "plugin-removed"])
def test_a_resource_that_the_node_does_not_list_refuses_nothing(skips, listed):
    cap = {"numafit.dev/allocatable": json.dumps({GPU: "1"})}
    node, nrt = machine("n", 8, 2, pods=["low"], annotations=cap)
    for amounts in ("capacity", "allocatable"):
        node["status"][amounts] |= listed
    rig = Rig(node, nrt, on("n", cpus("low", 6)))
    pod = make_pod("a", {"cpu": 4, "memory": "1Gi", GPU: 1}, uid="a", annotations=skips, priority=9)
    offer = {"n": {"Pods": [{"UID": "low"}], "NumPDBViolations": 0}}

    reply = rig.http.post("/preempt", json={"Pod": pod, "NodeNameToMetaVictims": offer}).json

    assert list(reply["NodeNameToMetaVictims"]) == ["n"]
    assert (rig.refusal(pod), rig.bind(pod)) == (None, "")


def test_a_resource_that_the_node_lists_with_none_left_still_refuses():
    node = make_node("n", {"cpu": 8, GPU: 0})
    node["status"]["capacity"] = {"cpu": "8", GPU: "2"}  # both are unhealthy
    rig = Rig(node)

    assert rig.refusal(make_pod("a", {GPU: 1})) == "InsufficientAllocatable"


class TestMismatches:
    def mismatched(self, rig):
        kinds = ("figures", "fingerprint")
        return [kind for kind in kinds if rig.metric("numafit_mismatched_nodes", kind=kind)]

    @pytest.mark.parametrize(
        ("free", "pods", "kind"), [((8, 8), "ab", "figures"), ((3, 3), "abx", "fingerprint")]
    )
    def test_one_that_lasts_is_counted_until_it_ends(self, free, pods, kind):
        rig = Rig(*machine("n", 8, 8, pods=[]))
        for name in "ab":
            rig.bound(cpus(name, 5))
        for _ in range(3):
            assert self.mismatched(rig) == []
            rig.put(machine("n", *free, pods=pods)[1])
            assert rig.free() == {(3, 3)}
            rig.wait(50)
        assert self.mismatched(rig) == [kind]

        rig.put(machine("n", 3, 3, pods="ab")[1])
        assert self.mismatched(rig) == []

    def test_so_is_a_pod_that_nrts_with_no_fingerprint_go_on_overlooking(self):
        rig = Rig(*machine("n", 8, 8))
        rig.bound(cpus("a", 5))
        rig.wait(130)
        assert self.mismatched(rig) == []

        rig.put(machine("n", 8, 8)[1])
        assert (self.mismatched(rig), rig.free()) == (["figures"], {(3, 8)})

    def test_an_exporter_that_always_reads_in_mid_admission_is_none(self):
        rig = Rig(*machine("n", 8, 8, pods=[]))
        for count in range(1, 6):
            rig.bound(cpus(f"p{count}", 1))
            rig.put(machine("n", 9 - count, 8, pods=[f"p{i + 1}" for i in range(count)])[1])
            rig.wait(60)

        assert self.mismatched(rig) == []
        assert rig.free() == {(3, 8)}


@pytest.mark.parametrize("delay", [0.1, 8.5, 600])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_pod_in_the_fingerprint_and_partly_in_the_figures_stays_charged(delay, restarts):
    node, empty = machine("n", 7, 8, pods=[])
    rig, halves = Rig(node, empty), [container(c, {"cpu": 5, "memory": "1Gi"}) for c in "xy"]
    pod = rig.bound(make_pod("a", halves, uid="a"))
    rig.wait(delay)
    late = machine("n", 2, 8, pods=["a"])[1]
    rig.put(late)
    rig = Rig(node, late, pod, now=rig.now) if restarts else rig

    assert rig.refusal(cpus("b", 4)) == AFFINITY
    assert rig.refusal(cpus("c", 2)) is None


def test_figures_read_between_two_containers_still_settle_an_earlier_race():
    rig = Rig(*machine("n", 8, 8, pods=[]))
    first, _ = rig.bound(cpus("a", 6)), rig.bound(cpus("b", 4))
    rig.wait(15)
    third = rig.bound(cpus("c", 3), phase="Pending")
    rig.wait(0.1)
    rig.put(on("n", first, "Succeeded"), on("n", third, startTime=stamp(rig.now)))
    rig.wait(5)
    both = [container(name, {"cpu": n, "memory": "1Gi"}) for name, n in (("x", 2), ("y", 4))]
    rig.bound(make_pod("d", both, uid="d"))
    assert rig.free() == {(3, 0), (2, 1)}

    rig.put(machine("n", 6, 1, pods="bcd")[1])  # without `y`
    assert rig.free() == {(2, 1)}


def test_a_finished_pod_does_not_pass_for_what_was_read_in_mid_admission():
    rig = Rig(*machine("n", 8, 8, pods=[]))
    job, _ = rig.bound(cpus("job", 5)), rig.bound(cpus("new", 5))
    rig.put(machine("n", 3, 8, pods=["job", "new"])[1])
    rig.wait(3)
    rig.put(on("n", job, "Succeeded"))

    assert rig.free() == {(8, 3)}


@pytest.mark.parametrize(("numbering", "code"), [("adjacent", ""), ("apart", "SMTAlignmentError")])
def test_a_pool_says_which_threads_share_a_core(tmp_path, numbering, code):
    kubelet = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}, "reservedSystemCPUs": "0-1"}
    pool = {"threadsPerCore": 2, "threadNumbering": numbering, "kubelet": kubelet}
    config = saved(tmp_path / "config.json", {"nodePools": [pool]})

    assert explained("adjacent-smt-siblings", "--config", config)["nodes"][0]["code"] == code


def test_so_does_one_whose_plugin_has_yet_to_register_again():
    zones = [{"cpu": 8, "memory": "16Gi", GPU: 1}] * 2
    rig, pod = Rig(make_node("n", zones), make_nrt("n", zones)), make_pod("a", {GPU: 1}, uid="a")
    assert rig.refusal(pod) is None

    rig.put(make_node("n", {"cpu": 16, "memory": "32Gi", GPU: 0}))
    assert rig.bind(pod).endswith("(InsufficientAllocatable)")
