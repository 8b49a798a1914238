"""A pod's request and QoS class in each release, and which release is gone by."""

import logging

import pytest

from tests.commands import numafit, saved
from tests.lab import Numafit
from tests.lab.binaries import KUBE_VERSION
from tests.lab.objects import container, make_pod
from tests.rig import Rig, on

from .nodes import running

WHOLE = {"cpu": 2, "memory": "1Gi"}


@pytest.fixture
def size(tmp_path):
    def of(pod, version):
        path = saved(tmp_path / "pod.json", pod)
        (found,) = numafit("size", "-f", path, "--kube-version", version, "-o", "json").json
        return found

    return of


def status(name, allocated, applied=None):
    resources = {"resources": {"requests": {"cpu": applied}}} if applied else {}
    return {"name": name, "allocatedResources": {"cpu": allocated}, **resources}


def resizing(cpus, init=(), **fields):
    apps = [container(f"c{n}", {}, {"cpu": each}) for n, each in enumerate(cpus)]
    return on("n", make_pod("a", apps, init, uid="a"), qosClass="Burstable", **fields)


SWAPPING = resizing([3, 1], containerStatuses=[status("c0", 1, 1), status("c1", 3, 3)])
INFEASIBLE = [{"type": "PodResizePending", "reason": "Infeasible"}]
SHRINKING = resizing([1], resources={"requests": {"cpu": 6}}, allocatedResources={"cpu": 5})
SHRINKING["spec"]["resources"] = {"requests": {"cpu": 2}}


@pytest.mark.parametrize(
    ("pod", "cpus"),
    [
        pytest.param(SWAPPING, (6, 6, 4), id="one grows as another shrinks"),
        pytest.param(SHRINKING, (2, 6, 6), id="the pod-level request shrinks"),
        pytest.param(
            resizing([1], containerStatuses=[status("c0", 3)]), (1, 1, 3), id="not started yet"
        ),
        pytest.param(
            resizing(
                [1], [container("i", {}, {"cpu": 2})], initContainerStatuses=[status("i", 4, 4)]
            ),
            (2, 2, 4),
            id="an init container shrinks",
        ),
        pytest.param(
            resizing([9], containerStatuses=[status("c0", 2, 1)], conditions=INFEASIBLE),
            (2, 2, 2),
            id="infeasible",
        ),
        pytest.param(
            resizing([1], resources={"requests": {"cpu": 3}}, allocatedResources={"cpu": 1}),
            (1, 1, 3),
            id="the kubelet's own sums",
        ),
    ],
)
def test_the_request_during_a_resize(size, pod, cpus):
    found = [size(pod, version) for version in ("1.34", "1.36", "1.37")]

    assert tuple(each["requests"]["cpu"] // 1000 for each in found) == cpus


def test_size_says_when_a_resize_sets_the_figure(size):
    assert "during a resize" in size(SWAPPING, "1.36")["setBy"]["cpu"]
    assert "during a resize" not in size(SWAPPING, "1.37")["setBy"]["cpu"]
    assert "during a resize" in size(SHRINKING, "1.36")["setBy"]["cpu"]


POD_LEVEL = [
    ({}, [("Guaranteed", 2), ("BestEffort", 2), ("Guaranteed", 2)]),
    ({"requests": {"cpu": "4"}}, [("Guaranteed", 2), ("Burstable", 4), ("Guaranteed", 4)]),
    ({"limits": {"cpu": "4"}}, [("Guaranteed", 2), ("Burstable", 2), ("Burstable", 2)]),
    ({"limits": {"cpu": "2"}}, [("Guaranteed", 2), ("Burstable", 2), ("Guaranteed", 2)]),
]


@pytest.mark.parametrize(("resources", "expected"), POD_LEVEL)
def test_pod_level_resources_in_a_manifest(size, resources, expected):
    pod = make_pod("a", WHOLE, resources=resources)
    found = [size(pod, version) for version in ("1.33", "1.36", "1.37")]

    assert [(each["qos"], each["requests"]["cpu"] // 1000) for each in found] == expected


def test_no_limit_is_derived_unless_every_container_has_one(size):
    containers = [container("a", WHOLE), container("b", {}, {"cpu": 1})]
    pod = make_pod("a", containers, resources={"requests": {"cpu": "4", "memory": "2Gi"}})

    assert size(pod, "1.37")["qos"] == "Burstable"


def test_a_stored_pod_keeps_pod_level_resources_that_a_gate_let_in(size):
    assert size(SHRINKING, "1.32")["requests"]["cpu"] == 2000


def test_the_real_api_server_agrees_and_its_version_is_gone_by(control, size, tmp_path):
    control.create(*running("v1.37.0", [{"cpu": 8}, {"cpu": 8}]))
    for index, (resources, _) in enumerate(POD_LEVEL):
        pod = make_pod(f"p{index}", WHOLE, resources=resources, nodeSelector={"no": "node"})
        assert control.create(pod)["status"]["qosClass"] == size(pod, KUBE_VERSION)["qos"]

    # By the node's own version, this would be Guaranteed and too wide for a zone.
    manifest = make_pod("a", {"cpu": 10, "memory": "1Gi"}, resources={})
    path, source = saved(tmp_path / "a.json", manifest), ("--kubeconfig", control.kubeconfig)
    expected = int(size(manifest, KUBE_VERSION)["qos"] == "Guaranteed")
    assert numafit("explain", "-f", path, *source).status == expected
    assert numafit("explain", "-f", path, *source, "--kube-version=1.37").status == 1
    with Numafit("serve", *source) as served:
        assert len(served.filter(manifest, ["n"]).get("FailedNodes", ())) == expected


@pytest.mark.parametrize(
    ("kubelets", "flags", "status"),
    [
        (("v1.36.2", "v1.35.0"), (), 1),
        (("v1.35.0", "v1.37.1"), (), 0),
        (("v1.36.2", "v1.35.0"), ("--kube-version", "1.37"), 0),
    ],
)
def test_a_snapshot_goes_by_its_newest_kubelet_wherever_that_stands(
    tmp_path, kubelets, flags, status
):
    own, _ = running(kubelets[0], [{"cpu": 8}])
    other, _ = running(kubelets[1], [{"cpu": 1}], name="small")
    cluster = saved(tmp_path / "cluster.json", [own, SWAPPING, other])
    pod = saved(tmp_path / "pod.json", make_pod("b", {"cpu": 4}))

    assert numafit("explain", "-f", pod, "--snapshot", cluster, *flags).status == status


def test_a_newer_version_gets_one_warning_and_a_note(tmp_path, caplog):
    versions = {"a": "v1.38.0", "b": "v1.38.2", "c": "v1.37.3", "d": "v1.29.1"}
    objects = [e for name, v in versions.items() for e in running(v, [{"cpu": 8}], name=name)]
    with caplog.at_level(logging.WARNING):
        rig = Rig(*objects)
        rig.put(*objects)
    assert caplog.messages == [
        "Kubernetes 1.38 is newer than this numafit knows; it is taken for 1.37"
    ]

    told = numafit("doctor", "--snapshot", saved(tmp_path / "c.json", objects), "-o", "json")
    notes = [(e["level"], e["objects"]) for e in told.json if e["check"] == "versions"]
    assert (told.status, notes) == (0, [("note", ["d"]), ("note", ["a", "b"])])


def test_a_notice_says_that_pod_level_resources_are_dropped(tmp_path):
    pod = saved(tmp_path / "a.json", make_pod("a", {}, resources={"requests": {"cpu": "64"}}))
    cluster = saved(tmp_path / "c.json", [*running("v1.33.4", [{"cpu": 8}])])
    notice = "a: spec.resources is left out, as an API server of Kubernetes 1.33 drops it"

    assert notice in numafit("size", "-f", pod, "--kube-version=1.33").err
    assert notice in numafit("explain", "-f", pod, "--snapshot", cluster).err
    kept = numafit("explain", "-f", pod, "--snapshot", cluster, "--kube-version=1.34")
    assert (kept.status, "left out" in kept.err) == (1, False)


def test_a_pools_version_that_is_not_known_is_noted(tmp_path):
    config = saved(tmp_path / "config.json", {"nodePools": [{"kubeletVersion": "1.3"}]})
    cluster = saved(tmp_path / "c.json", [*running("v1.34.3", [{"cpu": 8}])])

    assert "takes 1.3 for that" in numafit("doctor", "--snapshot", cluster, "--config", config).out


def test_a_version_that_is_none_is_named(tmp_path):
    told = numafit("size", "-f", tmp_path, "--kube-version", "latest")
    assert (told.status, "such as 1.36" in told.err) == (2, True)

    config = saved(tmp_path / "config.json", {"nodePools": [{"kubeletVersion": "new"}]})
    told = numafit("size", "-f", tmp_path, "--config", config)
    assert (told.status, "nodePools[0].kubeletVersion" in told.err) == (2, True)
