"""Kubernetes' own kinds."""

from extender.fields import Fields
from extender.objects.templates.template import Template, at, pods_at_once

TEMPLATE = ("spec", "template")
POD_PATHS: dict[str, tuple[str, ...]] = {
    "Pod": (),
    "PodTemplate": ("template",),
    "CronJob": ("spec", "jobTemplate", *TEMPLATE),
    **dict.fromkeys(
        ("DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"),
        TEMPLATE,
    ),
}
USUAL_TEMPLATES = (TEMPLATE, POD_PATHS["CronJob"])


def built_in(kind: str, manifest: Fields) -> Template:
    path = POD_PATHS[kind]
    replicas = pods_at_once(at(manifest, *path[:-1])) if path else 1
    return Template(at(manifest, *path), replicas, per_node=kind == "DaemonSet")
