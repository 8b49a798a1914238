"""Pods that wait for a volume, with and without the nominations of Kubernetes 1.35."""

import pytest

from tests.lab import ControlPlane, object_path, wait_for
from tests.lab.binaries import KUBE_VERSION

from .stage import cpus, manifest, staged

GATE = "NominatedNodeNameForExpectation"
SIZE = {"storage": "1Gi"}
USE = {"accessModes": ["ReadWriteOnce"], "storageClassName": "late"}


def with_claim(control, name):
    spec = USE | {"resources": {"requests": SIZE}}
    claim = control.create(manifest("v1", "PersistentVolumeClaim", name, spec=spec))
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    return claim, control.create(cpus(name, 6, volumes=volumes))


def provision(control, claim):
    """As a provisioner and the volume controller would."""
    name = claim["metadata"]["name"]
    source = {"csi": {"driver": "example.com", "volumeHandle": name}, "capacity": SIZE}
    volume = manifest("v1", "PersistentVolume", name, spec=USE | source)
    control.api.create("/api/v1/persistentvolumes", volume)
    marks = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    control.api.patch(object_path(claim), {"metadata": marks, "spec": {"volumeName": name}})
    control.api.patch(f"{object_path(claim)}/status", {"status": {"phase": "Bound"}})


@pytest.mark.parametrize("gates", [[], [GATE]], ids=["by the claim", "nominated"])
def test_the_zone_is_held_until_the_volume_is_there(binary, gates):
    if gates and KUBE_VERSION < "1.34":
        pytest.skip("it lacks the gate")
    binary("kube-scheduler")
    with ControlPlane(feature_gates=gates) as control, staged(control) as stage:
        late = {"provisioner": "example.com", "volumeBindingMode": "WaitForFirstConsumer"}
        classes = "/apis/storage.k8s.io/v1/storageclasses"
        control.api.create(classes, manifest("storage.k8s.io/v1", "StorageClass", "late", **late))
        stage.add("n", 8, 4)
        stage.settle()
        control.start_scheduler(stage.numafit.url)
        claim, pod = with_claim(control, "first")
        kind = "nominated" if gates else "volume"
        wait_for(lambda: any(stage.metric("holds", kind=e) for e in ("volume", kind)), "a hold")
        wait_for(lambda: stage.metric("holds", kind=kind), f"the hold to be {kind}")

        _, second = with_claim(control, "second")
        assert "HeldFor" in control.wait_unscheduled(second)["message"]
        provision(control, claim)
        assert control.wait_bound(pod) == "n"
        assert stage.metric("binds_total", result="refused") == 0
