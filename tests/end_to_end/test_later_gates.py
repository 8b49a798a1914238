"""What later releases have on by default, and 1.34 has behind a feature gate."""

import pytest

from tests.lab import ControlPlane, make_pod
from tests.lab.binaries import KUBE_VERSION
from tests.lab.control_plane import LATER_GATES

from .stage import PLACEMENT, cpus, manifest, staged

pytestmark = pytest.mark.skipif(KUBE_VERSION < "1.34", reason="it lacks these gates")

GPU, DRIVER, DRA = "example.com/gpu", "gpu.example.com", "resource.k8s.io/v1"
ZONE = "topology.kubernetes.io/zone"


@pytest.fixture(scope="module")
def later(binary):
    binary("kube-scheduler")
    with ControlPlane(feature_gates=LATER_GATES) as control, staged(control) as stage:
        stage.schedule()
        yield stage


def test_a_gpu_that_dra_serves_is_placed_with_its_cpus(later):
    control = later.control
    spec = {"extendedResourceName": GPU}
    control.api.create(f"/apis/{DRA}/deviceclasses", manifest(DRA, "DeviceClass", "gpu", spec=spec))
    for name, free in (("split", (5, 5)), ("whole", (0, 6))):
        later.add(name, *free)
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": [{"name": "gpu-0"}]}
        offer = manifest(DRA, "ResourceSlice", name, spec=spec)
        control.api.create(f"/apis/{DRA}/resourceslices", offer)

    pod = later.submit(make_pod("dra", {"cpu": 6, "memory": "1Gi", GPU: 1}))
    assert control.wait_bound(pod) == "whole"
    assert "extendedResourceClaimStatus" in control.get(pod)["status"]


def test_the_binding_copies_topology_labels_and_a_hostname_may_be_overridden(later):
    later.add("zoned", 8, 8, labels={ZONE: "a"})
    pod = later.submit(
        cpus("named", 2, nodeSelector={ZONE: "a"}, hostnameOverride="db.example.com")
    )

    assert later.control.wait_bound(pod) == "zoned"
    stored = later.control.get(pod)
    assert stored["spec"]["hostnameOverride"] == "db.example.com"
    assert stored["metadata"]["labels"][ZONE] == "a"
    assert PLACEMENT in stored["metadata"]["annotations"]
