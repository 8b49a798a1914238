"""Recorded hostname cases, and builders of manifests and admission reviews."""

import json
from pathlib import Path

CASES = [
    json.loads(line)
    for line in (Path(__file__).parent / "data/hostname-cases.jsonl").read_text().splitlines()
]
# `.peers.default.svc.cluster.local` has 32 characters, which leaves 32 for the hostname.
FQDN = {"setHostnameAsFQDN": True, "subdomain": "peers"}
_GROUPS = {"Pod": "", "ReplicationController": "", "Job": "batch/", "CronJob": "batch/"}


def workload(kind, name, pod=FQDN, **spec):
    """A manifest that the API server accepts. `spec` goes to the spec that counts the pods."""
    pod = {"containers": [{"name": "app", "image": "stub:1"}], **pod}
    labels = {"app": name[:63].rstrip("-.")}
    if kind == "Pod":
        spec = pod
    elif kind in ("Job", "CronJob"):
        spec["template"] = {"spec": pod | {"restartPolicy": "Never"}}
    else:
        spec["template"] = {"metadata": {"labels": labels}, "spec": pod}
        spec["selector"] = labels if kind == "ReplicationController" else {"matchLabels": labels}
    if kind == "StatefulSet":
        spec.setdefault("serviceName", "peers")
    if kind == "CronJob":
        spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": spec}}
    version = f"{_GROUPS.get(kind, 'apps/')}v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def review(manifest, old=None, **request):
    group, _, version = manifest["apiVersion"].rpartition("/")
    defaults = {
        "uid": "705ab4f5",
        "kind": {"group": group, "version": version, "kind": manifest["kind"]},
        "namespace": "default",
        "name": manifest["metadata"].get("name", ""),
        "operation": "UPDATE" if old else "CREATE",
        "object": manifest,
        "oldObject": old,
    }
    envelope = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    return envelope | {"request": defaults | request}


def scale_review(name, present, wanted, resource="statefulsets"):
    def scale(replicas):
        spec = {"replicas": replicas} if replicas else {}  # as the API server leaves 0 out
        metadata = {"name": name}
        return {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": spec}

    target = {"group": "apps", "version": "v1", "resource": resource}
    return review(scale(wanted), scale(present), resource=target, subResource="scale")
