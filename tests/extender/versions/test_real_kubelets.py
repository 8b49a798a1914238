"""A real kubelet's gates and version, from `discover` to the verdict.

`make test-versions` also runs this with kubelets that are older than the API server.
"""

import pytest

from tests.commands import numafit, saved
from tests.lab import ControlPlane, container, free_port, make_pod, run_numafit
from tests.lab.binaries import KUBE_VERSION, KUBELET_VERSION
from tests.lab.kubelet import KubeletConfig, Node

pytestmark = pytest.mark.skipif(KUBE_VERSION < "1.34", reason="it drops pod-level resources")

# A kubelet does not start with a gate that it does not know.
GATE_OFF = {"PodLevelResources": False} if KUBELET_VERSION >= "1.32" else {"AllAlpha": False}
WHOLE = {"limits": {"cpu": "12", "memory": "4Gi"}, "requests": {"cpu": "12", "memory": "4Gi"}}
PODS = [
    make_pod("fits", {"cpu": 4, "memory": "1Gi"}, resources=WHOLE),
    make_pod("wide", {"cpu": 10, "memory": "1Gi"}, resources=WHOLE),
    make_pod("loose", [container("app", {}, {"cpu": 10, "memory": "1Gi"})], resources=WHOLE),
    make_pod("bare", {}, resources=WHOLE),
    make_pod("no-memory", [container("app", {}, {"cpu": 2})], resources=WHOLE),
    make_pod("burstable", {"cpu": 10, "memory": "1Gi"}, resources={"limits": {"cpu": "12"}}),
]


@pytest.mark.usefixtures("kubelet_control")  # for its private network
def test_pod_level_resources_with_and_without_their_gate(tmp_path):
    with ControlPlane(apiserver_args=["--kubelet-preferred-address-types=InternalIP"]) as control:
        source = ("--kubeconfig", control.kubeconfig)
        for is_off in (False, True):
            gates = {"InPlacePodVerticalScaling": False} | (GATE_OFF if is_off else {})
            config = KubeletConfig(port=free_port(), extra={"featureGates": gates})
            with Node(control, "n", config=config) as node:
                node.publish_nrt()
                pools = tmp_path / "numafit.yaml"
                pools.write_text(run_numafit("discover", *source).stdout)
                assert ("featureGates" in pools.read_text()) == is_off
                assert "InPlace" not in pools.read_text()
                for pod in PODS:
                    path = saved(tmp_path / "pod.json", pod)
                    told = numafit("explain", "-f", path, *source, "--config", pools)
                    node.submit(pod)
                    assert node.verdict(pod).admitted == (told.status == 0), told.out
                    node.delete(pod)
                if is_off and KUBELET_VERSION >= "1.34":
                    told = numafit("doctor", *source, "-o", "json").out
                    assert "none, but the kubelet has PodLevelResources=false" in told
