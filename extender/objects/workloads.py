"""Finds the pods in manifests: Pod objects, and the templates of workloads."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from extender.errors import FieldError
from extender.fields import Fields, Json
from extender.files.documents import Document, OnError, read_objects, reporting
from extender.files.syntax import is_template
from extender.objects.pod_lint import find_slips
from extender.objects.pod_spec import parse_pod_spec
from extender.objects.runtime_class import RuntimeClass, parse_runtime_class

_TEMPLATE = ("spec", "template")
_POD_PATHS: dict[str, tuple[str, ...]] = {
    "Pod": (),
    "PodTemplate": ("template",),
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
    **dict.fromkeys(
        ("DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"),
        _TEMPLATE,
    ),
}


class Workload(NamedTuple):
    kind: str
    name: str
    namespace: str  # empty if the manifest names none
    replicas: int  # pods at one time; 1 for a DaemonSet, which has that many on each node
    document: Document
    pod: Fields  # as admission leaves it; parse it inside `document.located()`
    notices: tuple[str, ...]  # for standard error, each with its file and line


def read_workloads(
    paths: Iterable[str],
    runtime_classes: Mapping[str, RuntimeClass] | None = None,
    on_error: OnError = None,
) -> list[Workload]:
    return workloads_in(list(read_objects(paths, on_error)), runtime_classes, on_error)


def workloads_in(
    documents: Sequence[Document],
    runtime_classes: Mapping[str, RuntimeClass] | None = None,
    on_error: OnError = None,
) -> list[Workload]:
    """A RuntimeClass among `documents` wins over one of that name in `runtime_classes`."""
    classes = dict(runtime_classes or {})
    for document in documents:
        if document.kind == "RuntimeClass":
            with reporting(on_error), document.located():
                classes[document.name] = parse_runtime_class(document.fields)
    workloads = []
    for document in documents:
        with reporting(on_error), document.located():
            if (path := _pod_path(document)) is not None:
                workloads.append(_workload(document, path, classes))
    return workloads


def _pod_path(document: Document) -> tuple[str, ...] | None:
    raw, kind = document.fields.raw, document.kind
    # A custom resource may share a built-in kind's name, but its API group has a dot.
    custom = "." in document.fields.scalar("apiVersion")
    if kind in _POD_PATHS and not custom:
        return _POD_PATHS[kind]
    for path in (_TEMPLATE, _POD_PATHS["CronJob"], ()):
        if _has_containers(raw, path):
            if custom and kind:
                return path or None
            problem = f"{kind!r} is no kind of workload" if kind else "is missing"
            raise document.fields.error("kind", f"{problem}; write one of {', '.join(_POD_PATHS)}")
    return None


def _has_containers(value: object, path: tuple[str, ...]) -> bool:
    for key in (*path, "spec", "containers"):
        value = value.get(key) if isinstance(value, dict) else None
    return isinstance(value, list) and bool(value)


def _workload(
    document: Document, path: tuple[str, ...], classes: Mapping[str, RuntimeClass]
) -> Workload:
    controller = template = document.fields
    for key in path:
        controller, template = template, template.child(key)
    metadata, spec = document.fields.child("metadata"), template.child("spec")
    if is_template(name := metadata.scalar("name") or document.name):
        raise metadata.error("name", f"{name!r} is not a name")
    if not spec.items("containers"):
        raise spec.error("containers", "is missing; check its spelling and indentation")
    parse_pod_spec(template)  # so that a workload handed on has resources that can be read

    namespace = metadata.scalar("namespace")
    pod = dict(template.raw)
    if path:
        own = {"name": name, "ownerReferences": [_owner(document)]}
        own |= {"namespace": namespace} if namespace else {}
        pod = {"metadata": template.child("metadata").raw | own, "spec": spec.raw}
    slips = []
    if path or "uid" not in metadata:  # a stored pod has been through admission
        slips = list(find_slips(spec))
        class_name = spec.scalar("runtimeClassName")
        if class_name in classes:
            pod["spec"] = _admitted(spec, classes[class_name])
        elif class_name and "overhead" not in spec:
            slips.append(_unseen_class(spec, class_name))
    return Workload(
        document.kind,
        name,
        namespace,
        _replicas(controller) if path else 1,
        document,
        Fields(pod, template.path),
        tuple(f"{document.describe(slip.path)}: {slip}" for slip in slips),
    )


def _owner(document: Document) -> Json:
    return {"kind": document.kind, "name": document.name, "controller": True}


def _admitted(spec: Fields, runtime_class: RuntimeClass) -> Json:
    """The spec once the RuntimeClass admission plugin has seen it."""
    admitted = dict(spec.raw)
    if runtime_class.overhead and not spec.child("overhead").raw:
        admitted["overhead"] = {
            name: f"{math.ceil(value * 1000)}m" for name, value in runtime_class.overhead.items()
        }
    if runtime_class.node_selector:
        admitted["nodeSelector"] = {**runtime_class.node_selector, **spec.scalars("nodeSelector")}
    return admitted


def _unseen_class(spec: Fields, name: str) -> FieldError:
    return spec.error(
        "runtimeClassName",
        f"RuntimeClass {name!r} was not found, so its overhead is not counted; "
        "give its manifest with another -f",
    )


def _replicas(spec: Fields) -> int:
    counts = {key: spec.integer(key, 1) for key in ("replicas", "parallelism", "completions")}
    for key, count in counts.items():
        if not 0 <= count < 2**31:
            raise spec.error(key, f"got {count}; write a whole number from 0 to {2**31 - 1}")
    if "parallelism" not in spec:
        return counts["replicas"]
    at_once = counts["parallelism"]
    return min(at_once, counts["completions"]) if "completions" in spec else at_once
