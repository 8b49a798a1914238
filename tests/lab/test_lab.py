import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import (
    NRT_PATH,
    ApiError,
    BinaryUnavailableError,
    container,
    find_binary,
    fingerprint,
    make_node,
    make_nrt,
    make_pod,
    nrt_path,
    wait_for,
)
from tests.lab.kubelet import GI, DevicePool, KubeletConfig, Machine, Node

ZONES = [{"cpu": (2, 4), "memory": "8Gi"}] * 2
ROOT = Path(__file__).parents[2]


def test_a_real_kubelet_refuses_and_places_pods(kubelet_control):
    machine = Machine(zones=2, cores_per_zone=8)  # CPU 0 is reserved, so 7 and 8 are free
    gpus = [DevicePool("example.com/gpu", [1, 0])]
    with Node(kubelet_control, "worker", machine, KubeletConfig(), gpus) as node:
        split = make_pod("split", {"cpu": 8, "memory": "1Gi", "example.com/gpu": 1})
        node.submit(split)
        assert node.verdict(split).reason == "TopologyAffinityError"
        node.delete(split)

        whole = make_pod("whole", [container("app", {"cpu": 8, "memory": "1Gi"})])
        node.submit(whole)
        assert node.verdict(whole).placement == {"app": {"cpu": {1: 8}, "memory": {1: GI}}}
        assert node.publish_nrt()["zones"][1]["resources"][0]["available"] == "0"


def test_the_stock_scheduler_sees_only_node_totals(control):
    control.create(make_node("worker", ZONES), make_nrt("worker", ZONES))
    control.start_scheduler()
    assert control.wait_bound(control.create(make_pod("a", {"cpu": 6}))) == "worker"
    refused = control.wait_unscheduled(control.create(make_pod("b", {"cpu": 3})))
    assert "Insufficient cpu" in refused["message"]


def test_reset_restores_an_empty_cluster(control):
    control.install_nrt_crd(["v1alpha1"])
    control.create(make_nrt("worker", ZONES, version="v1alpha1"), make_node("worker", ZONES))
    control.kubectl("create", "namespace", "extra")
    control.kubectl("create", "serviceaccount", "nobody")
    control.create(make_pod("a", {"cpu": 1}, namespace="extra", nodeName="worker"))
    account = f"--kubeconfig={control.kubeconfig_for_service_account('nobody')}"
    assert "default:nobody" in control.kubectl(account, "get", "pods", check=False).stderr

    control.reset()

    assert control.api.find("/api/v1/namespaces/extra") is None
    for path in ("/api/v1/pods", "/api/v1/nodes", NRT_PATH):
        assert control.api.get(path)["items"] == []
    with pytest.raises(ApiError, match="404"):
        control.api.get(nrt_path("v1alpha1"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's parent-death signal")
def test_a_daemon_dies_with_its_parent_and_needs_no_grpc(tmp_path):
    script = (
        "import os, pathlib, sys; from tests.lab import Daemon, wait_for\n"
        "assert 'grpc' not in sys.modules\n"
        "daemon = Daemon(['/bin/sh', '-c', 'echo up; exec sleep 600'], pathlib.Path(sys.argv[1]))\n"
        "wait_for(daemon.log_text, 'output'); print(daemon.pid, flush=True); os._exit(0)"
    )
    pid = int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "log"], cwd=ROOT))

    def gone():
        try:
            return "zombie" in Path(f"/proc/{pid}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    assert wait_for(gone, "the daemon to die")


def test_a_missing_binary_is_a_clear_error_and_can_be_supplied(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("KUBE_BIN_DIR", str(tmp_path))
    (tmp_path / "numafit-lab/etcd").mkdir(parents=True)
    (tmp_path / "numafit-lab/etcd/.complete").touch()
    with pytest.raises(BinaryUnavailableError, match="conda-forge has no etcd for"):
        find_binary("etcd")
    (tmp_path / "etcd").touch(mode=0o755)
    assert find_binary("etcd") == tmp_path / "etcd"


def test_the_fingerprint_matches_the_upstream_vector():
    pods = [("ns1", "n1"), ("ns1", "n2"), ("ns2", "n1"), ("ns3", "n1"), ("ns3", "n2")]
    assert fingerprint(pods) == "pfp0v001b92008c14168b3a6"
