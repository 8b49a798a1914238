import json
from fractions import Fraction

import pytest

from extender.errors import InputError
from extender.objects.runtime_class import RuntimeClass
from extender.objects.workloads import read_workloads

SPEC = {"containers": [{"name": "app"}]}
TEMPLATE = {"template": {"metadata": {"labels": {"app": "web"}}, "spec": SPEC}}
KATA = RuntimeClass("kata", "kata-qemu", {"cpu": Fraction(1, 4)}, {"sandbox": "yes"})


def manifest(kind, spec, **more):
    return {"kind": kind, "metadata": {"name": "web", "namespace": "shop"}, "spec": spec, **more}


@pytest.fixture
def read(tmp_path):
    def read(*objects, **options):
        (tmp_path / "in.json").write_text("\n".join(map(json.dumps, objects)))
        return read_workloads([str(tmp_path / "in.json")], **options)

    return read


@pytest.mark.parametrize(
    ("workload", "replicas"),
    [
        (manifest("Pod", SPEC), 1),
        (manifest("PodTemplate", None, **TEMPLATE), 1),
        (manifest("Deployment", TEMPLATE), 1),
        (manifest("StatefulSet", TEMPLATE | {"replicas": 0}), 0),
        (manifest("ReplicaSet", TEMPLATE | {"replicas": "3"}), 3),
        (manifest("ReplicationController", TEMPLATE | {"replicas": 3.0}), 3),
        (manifest("DaemonSet", TEMPLATE), 1),
        (manifest("Job", TEMPLATE | {"parallelism": 5, "completions": 2}), 2),
        (manifest("CronJob", {"jobTemplate": {"spec": TEMPLATE | {"parallelism": 4}}}), 4),
        (manifest("Rollout", TEMPLATE | {"replicas": 2}, apiVersion="argoproj.io/v1alpha1"), 2),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else None,
)
def test_every_kind_gives_a_pod(read, workload, replicas):
    (found,) = read(workload)
    assert found[:4] == (workload["kind"], "web", "shop", replicas)
    assert found.pod.raw["spec"] == SPEC
    assert found.pod.child("metadata").text("namespace") == "shop"


def test_a_template_s_pod_keeps_its_labels_and_knows_its_owner(read):
    metadata = read(manifest("DaemonSet", TEMPLATE))[0].pod.child("metadata")
    assert metadata.scalars("labels") == {"app": "web"}
    assert metadata.items("ownerReferences")[0]["kind"] == "DaemonSet"


def test_other_kinds_are_skipped(read):
    foreign_job = manifest("Job", {"tasks": []}, apiVersion="batch.volcano.sh/v1alpha1")
    assert read(manifest("Service", {"ports": []}), foreign_job, {"replicaCount": 3}) == []


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        (manifest("pod", SPEC), "kind: 'pod' is no kind of workload"),
        ({"spec": TEMPLATE}, "kind: is missing"),
        (manifest("Deployment", SPEC), "spec.template.spec.containers: is missing"),
        (manifest("Deployment", TEMPLATE | {"replicas": -1}), "spec.replicas: got -1"),
        (manifest("Pod", SPEC, metadata={"name": "web-{{ .Values.env }}"}), "unrendered template"),
    ],
)
def test_a_workload_is_never_skipped_silently(read, workload, message):
    with pytest.raises(InputError, match=message):
        read(workload)


def test_a_runtime_class_adds_its_overhead_and_selector(read):
    pod = manifest("Pod", SPEC | {"runtimeClassName": "kata", "nodeSelector": {"a": "b"}})
    (found,) = read(pod, runtime_classes={"kata": KATA})
    assert found.pod.child("spec").amounts("overhead") == {"cpu": 250}
    assert found.pod.child("spec").scalars("nodeSelector") == {"a": "b", "sandbox": "yes"}
    assert found.notices == ()

    later = {"kind": "RuntimeClass", "metadata": {"name": "kata"}}
    later["overhead"] = {"podFixed": {"memory": "1Ki"}}
    (found,) = read(pod, later, runtime_classes={"kata": KATA})
    assert found.pod.child("spec").amounts("overhead") == {"memory": 1024}


def test_a_stored_pod_is_left_as_admitted(read):
    pod = manifest("Pod", SPEC | {"runtimeClassName": "kata"}, metadata={"uid": "u-1"})
    assert read(pod)[0].notices == ()
    assert read(pod, runtime_classes={"kata": KATA})[0].pod.raw == pod


@pytest.mark.parametrize(
    ("spec", "notice"),
    [
        ({"runtimeClassName": "kata"}, "RuntimeClass 'kata' was not found"),
        ({"initcontainers": []}, "write initContainers"),
        ({"initContainers": [{"restartPolicy": "always"}]}, "write Always"),
        ({"containers": [{"limits": {"cpu": 1}}]}, "containers[0].limits: is not counted"),
        ({"resources": {"request": {"cpu": 1}}}, "resources.request: is not counted"),
        ({"resources": {"limits": {"gpu": 1}}}, "refuses this name"),
        ({"resources": {"limits": {"memory": "512m"}}}, "write 512Mi"),
        ({"resources": {"limits": {"cpu": 1}, "requests": {"cpu": 2}}}, "above its limit"),
    ],
)
def test_what_would_give_a_wrong_size_gets_a_notice(read, spec, notice):
    (only,) = read(manifest("Pod", SPEC | spec))[0].notices
    assert "in.json:1: Pod web: spec." in only
    assert notice in only
