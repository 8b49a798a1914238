"""Verdicts that depend on a kubelet's version or feature gates."""

import copy

import pytest

from tests.commands import numafit, saved
from tests.lab.objects import container, make_pod
from tests.rig import Rig, on

from .nodes import GPU, MANAGERS, pod_level, running

AFFINITY, UNEXPECTED = "TopologyAffinityError", "UnexpectedAdmissionError"
EMPTY, UNSUPPORTED = "EmptyPodSharedPoolError", "PodLevelResourcesNotSupported"
STALLS = "KubeletWouldStall"
ZONE = {"cpu": 8, "memory": "16Gi"}


def limits(cpu, gib=1):
    return {"cpu": cpu, "memory": f"{gib}Gi"}


@pytest.mark.parametrize(
    ("version", "expected"),
    [("v1.34.3", None), ("v1.35.5", None), ("v1.35.6", AFFINITY), ("v1.36.0-gke.1", AFFINITY)],
)
def test_a_limit_of_zero_ties_a_container_to_the_devices_zones(version, expected):
    rig = Rig(*running(version, [{"cpu": (2, 8), GPU: 1}, {"cpu": 8}]))

    assert rig.refusal(make_pod("a", {**limits(4), GPU: 0})) == expected
    assert rig.refusal(make_pod("b", limits(4))) is None


def test_an_upgrade_changes_the_verdict_at_once():
    node, nrt = running("v1.34.3", [{"cpu": (2, 8), GPU: 1}, {"cpu": 8}])
    rig, pod = Rig(node, nrt), make_pod("a", {**limits(4), GPU: 0})
    assert rig.refusal(pod) is None

    node["status"]["nodeInfo"]["kubeletVersion"] = "v1.36.1"
    rig.put(node)
    assert rig.refusal(pod) == AFFINITY


@pytest.mark.parametrize(("version", "expected"), [("v1.31.4", None), ("v1.32.0", UNEXPECTED)])
def test_a_wide_mask_may_cover_a_zone_in_use_before_1_32(version, expected):
    rig = Rig(*running(version, [ZONE, ZONE], "restricted"))
    rig.bound(make_pod("small", limits(1), uid="small"))

    assert rig.refusal(make_pod("wide", limits(12, 20))) == expected


@pytest.mark.parametrize("version", [5, None, [], "soon"])
def test_a_version_that_cannot_be_read_counts_as_none(version):
    rig = Rig(*running(version, [ZONE, ZONE]))

    assert [rig.refusal(make_pod("a", limits(n))) for n in (8, 9)] == [None, AFFINITY]


BARE, OWN = container("shares", {}), container("own", limits(4, 2))
LOOSE = container("loose", {}, limits(10))


@pytest.mark.parametrize(
    ("pod", "before", "default", "by_container", "by_pod"),
    [
        (pod_level("a", limits(10, 4), [BARE]), UNSUPPORTED, None, None, AFFINITY),
        (pod_level("b", limits("9500m", 4), [BARE]), UNSUPPORTED, None, None, None),
        (pod_level("c", limits("9500m", 20), [BARE]), UNSUPPORTED, None, None, AFFINITY),
        (pod_level("d", limits(10, 4), [OWN]), None, None, None, AFFINITY),
        (pod_level("e", limits(10, 4), limits(9)), AFFINITY, None, AFFINITY, AFFINITY),
        (pod_level("f", limits(10, 4), [LOOSE]), AFFINITY, None, None, AFFINITY),
        (pod_level("g", limits(6, 4), [OWN, BARE]), UNSUPPORTED, None, None, None),
        (pod_level("h", limits(4, 4), [OWN, BARE]), UNSUPPORTED, None, None, EMPTY),
        (pod_level("i", limits(6, 2), [OWN, BARE]), UNSUPPORTED, None, None, EMPTY),
        (pod_level("j", limits(4, 2), [OWN], [BARE]), UNSUPPORTED, None, None, None),
        (pod_level("k", limits(4, 2), [OWN]), None, None, None, None),
    ],
    ids=lambda each: each["metadata"]["name"] if isinstance(each, dict) else "",
)
def test_pod_level_resources(pod, before, default, by_container, by_pod):
    def verdict(version, scope, config=None):
        return Rig(*running(version, [ZONE, ZONE], scope=scope), config=config).refusal(pod)

    assert verdict("v1.33.4", "container") == before
    assert verdict("v1.36.0", "pod") == verdict("v1.35.0", "pod", MANAGERS) == default
    assert verdict("v1.36.0", "container", MANAGERS) == by_container
    assert verdict("v1.36.0", "pod", MANAGERS) == by_pod


@pytest.mark.parametrize(
    ("version", "policy", "scope", "admitted"),
    [
        ("v1.33.4", "single-numa-node", "container", (False, True, False)),
        ("v1.33.4", "single-numa-node", "pod", (False, True, True)),
        ("v1.33.4", "restricted", "container", (True, True, False)),
        ("v1.31.4", "restricted", "container", (True, True, True)),
        ("v1.33.4", "best-effort", "pod", (True, True, True)),
        ("v1.33.4", "none", "container", (False, False, False)),
    ],
)
def test_a_container_without_memory_needs_an_affinity_before_1_34(version, policy, scope, admitted):
    rig = Rig(*running(version, [ZONE, ZONE], policy, scope))
    containers = [BARE], [container("cpus", {}, {"cpu": 2})], [OWN, BARE]
    verdicts = [rig.refusal(pod_level("a", limits(6, 4), each)) for each in containers]

    assert verdicts == [None if each else UNSUPPORTED for each in admitted]


@pytest.mark.parametrize(
    ("version", "expected"), [("v1.33.4", "UnreadableTopology"), ("v1.34.3", None)]
)
def test_a_doubt_holds_a_pod_only_where_the_kubelet_would_pin_it(version, expected):
    node, nrt = running(version, [ZONE, ZONE])
    rig = Rig(node, nrt | {"zones": "lost"})

    assert rig.refusal(pod_level("a", limits(4, 2), [OWN])) == expected


def test_an_init_container_shares_only_what_earlier_sidecars_leave():
    rig = Rig(*running("v1.37.0", [ZONE, ZONE], "best-effort", "pod"), config=MANAGERS)
    sidecar = container("sidecar", limits(4), sidecar=True)

    assert rig.refusal(pod_level("a", limits(4, 4), [], [sidecar, BARE])) == EMPTY
    assert rig.refusal(pod_level("b", limits(4, 4), [], [BARE, sidecar])) is None


def test_policy_none_has_no_pod_scope():
    rig = Rig(*running("v1.36.0", [ZONE, ZONE], "none", "pod"), config=MANAGERS)

    assert rig.refusal(pod_level("a", limits(4, 4), [OWN, BARE])) is None


def test_the_pods_block_is_aligned_with_its_containers_devices():
    zones = [{**ZONE, "cpu": (4, 8), GPU: 1}, ZONE]
    rig = Rig(*running("v1.36.0", zones, scope="pod"), config=MANAGERS)

    assert rig.refusal(pod_level("a", limits(4), {GPU: 1})) is None
    assert rig.refusal(pod_level("b", limits(5), {GPU: 1})) == AFFINITY


@pytest.mark.parametrize("shown", [8, 2], ids=["by no exporter", "by the exporter"])
def test_a_block_stays_charged_until_its_pod_has_gone(shown):
    node, nrt = running("v1.36.0", [{"cpu": 8}, {"cpu": (1, 8)}], scope="pod", pods=[])
    rig, probe = Rig(node, nrt, config=MANAGERS), make_pod("probe", limits(4))
    stored = rig.bound(pod_level("a", limits(6), [BARE]))
    assert rig.refusal(probe) == AFFINITY

    zones, pods = [{"cpu": (shown, 8)}, {"cpu": (1, 8)}], [("default", "a")]
    later = running("v1.36.0", zones, scope="pod", pods=pods)[1]
    rig.wait(30)
    rig.put(later)
    assert rig.refusal(probe) == AFFINITY
    assert rig.cache.pod("a").record.placement.zones == (0,)

    rig.remove(stored)
    rig.wait(10)
    assert rig.refusal(probe) is None


def test_a_pod_that_pins_nothing_here_takes_nothing_from_the_zones():
    rig = Rig(*running("v1.36.0", [ZONE, ZONE], scope="pod"))
    rig.bound(pod_level("a", limits(6), [OWN]))

    assert rig.free() == {(8, 8)}


def test_the_new_reason_ends_a_loop_where_the_gate_was_not_declared():
    rig = Rig(*running("v1.36.0", [ZONE, ZONE], "best-effort", "pod"))
    pod = pod_level("a", limits(4, 4), [OWN, BARE])
    again = copy.deepcopy(pod)
    again["metadata"] |= {"name": "b", "uid": "b"}
    rig.bound(pod, phase="Pending")
    rig.put(on("n", pod, "Failed", reason=EMPTY, qosClass="Guaranteed"))

    assert rig.refusal(again) == "KubeletRefused"
    assert rig.metric("numafit_kubelet_refusals_total", reason=EMPTY, verdict="yes") == 1


def test_explain_names_the_container_that_gets_nothing(tmp_path):
    cluster = saved(tmp_path / "c.json", [*running("v1.36.0", [ZONE, ZONE], scope="pod")])
    config = saved(tmp_path / "config.json", MANAGERS)

    def explain(pod, *flags):
        path = saved(tmp_path / "pod.json", pod)
        return numafit("explain", "-f", path, "--snapshot", cluster, "--config", config, *flags)

    starved = pod_level("a", limits(4, 4), [OWN, BARE])
    assert "leaves none for container shares" in " ".join(explain(starved).out.split())
    assert explain(starved, "-o", "json").json[0]["nodes"][0]["code"] == EMPTY
    large = " ".join(explain(pod_level("b", limits(10, 4), [BARE])).out.split())
    assert "the pod needs 10 CPUs in one zone" in large
    assert "Lower cpu of spec.resources from 10 to 8" in large
    assert "nothing is aligned" not in large


def many(count, rest=None):
    return [{"cpu": 8, GPU: 2, **(rest or {})}] * 2 + [rest or {}] * (count - 2)


@pytest.mark.parametrize(
    ("version", "zones", "policy", "with_gpu", "without"),
    [
        ("v1.34.3", many(34), "single-numa-node", STALLS, None),
        ("v1.34.3", many(25), "best-effort", STALLS, None),
        ("v1.34.3", many(24), "restricted", None, None),
        ("v1.34.3", many(34), "none", None, None),
        ("v1.36.0", many(34), "restricted", None, None),
        ("v1.36.0", many(34, {GPU: 1}), "single-numa-node", STALLS, None),
        ("v1.36.0", many(34, {"memory": "8Gi"}), "none", STALLS, STALLS),
        ("v1.36.0", many(22, {"cpu": 8}), "single-numa-node", STALLS, STALLS),
        ("v1.34.3", many(14, {"cpu": 8, GPU: 2}), "restricted", STALLS, None),
        ("v1.34.3", many(14, {"cpu": 8, GPU: 2}), "single-numa-node", None, None),
        ("v1.34.3", many(13, {"cpu": 8, GPU: 2}), "restricted", None, None),
        ("", many(34), "single-numa-node", None, None),
    ],
)
def test_a_kubelet_that_lists_every_set_of_many_zones(version, zones, policy, with_gpu, without):
    rig = Rig(*running(version, zones, policy))

    assert rig.refusal(make_pod("a", {**limits(4), GPU: 1})) == with_gpu
    assert rig.refusal(make_pod("b", limits(4))) == without
    assert rig.refusal(make_pod("c", {})) is None


def test_the_costs_of_containers_add_up():
    rig = Rig(*running("v1.34.3", many(24)))

    assert rig.refusal(make_pod("a", [container(f"c{n}", {GPU: 1}) for n in range(4)])) == STALLS


@pytest.mark.parametrize(
    ("zones", "level", "pod"),
    [
        ([ZONE] * 16, "problem", "cpu with memory"),
        ([{**ZONE, GPU: 1, "example.com/nic": 2}] * 8, "note", "with example.com/nic"),
        ([{**ZONE, GPU: 1}] * 8, "", ""),
    ],
)
def test_doctor_tells_of_hints_that_take_too_long_to_merge(tmp_path, zones, level, pod):
    cluster = saved(tmp_path / "cluster.json", [*running("v1.34.3", zones, "restricted")])
    findings = numafit("doctor", "--snapshot", cluster, "-o", "json").json
    found = [each for each in findings if each["check"] == "versions"]

    assert [(e["level"], pod in e["message"]) for e in found] == [(level, True)] * bool(level)


def test_no_eviction_helps_a_kubelet_that_stalls_but_a_vendors_fix_does():
    objects, pod = running("v1.34.3", many(34)), make_pod("a", {GPU: 1}, uid="a")
    assert list(Rig(*objects).filter(pod, ["n"])["FailedAndUnresolvableNodes"]) == ["n"]
    assert STALLS in Rig(*objects).bind(pod)

    fixed = {"nodePools": [{"kubeletVersion": "1.36"}]}
    assert Rig(*objects, config=fixed).refusal(pod) is None
    pod["metadata"]["annotations"] = {"numafit.dev/skip": "true"}
    assert Rig(*objects).refusal(pod) is None


def test_explain_and_doctor_tell_of_a_kubelet_that_stalls(tmp_path):
    cluster = saved(tmp_path / "cluster.json", [*running("v1.34.3", many(34))])
    pod = saved(tmp_path / "pod.json", make_pod("a", {**limits(4), GPU: 1}))

    told = numafit("explain", "-f", pod, "--snapshot", cluster, "-o", "json")
    (node,) = told.json[0]["nodes"]
    assert (told.status, node["code"]) == (1, STALLS)
    assert f"every set of its 34 zones for {GPU}" in node["reason"]
    assert STALLS in numafit("explain", "-f", pod, "--snapshot", cluster).out
    findings = numafit("doctor", "--snapshot", cluster, "-o", "json").json
    (finding,) = (each for each in findings if each["check"] == "versions")
    assert (finding["level"], finding["objects"]) == ("problem", ["n"])
    assert GPU in finding["message"]
