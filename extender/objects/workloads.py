"""Finds the pods in manifests: Pod objects, and the templates of workloads."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from extender.errors import FieldError
from extender.fields import Fields, Json
from extender.files.documents import Document, OnError, read_objects, reporting
from extender.files.syntax import is_template
from extender.objects.pod_lint import find_slips
from extender.objects.pod_spec import parse_pod_spec
from extender.objects.runtime_class import RuntimeClass, parse_runtime_class
from extender.objects.templates.find import Finder, is_custom, is_custom_resource
from extender.objects.templates.guess import usual_path
from extender.objects.templates.template import Template

log = logging.getLogger(__name__)

OnSkip = Callable[[str], None]


class Workload(NamedTuple):
    kind: str
    name: str  # `name/role` where an object can have several templates
    namespace: str  # empty if the manifest names none
    replicas: int  # pods at one time; 1 for a DaemonSet, which has that many on each node
    document: Document  # where `pod` is written
    pod: Fields  # as admission leaves it; parse it inside `document.located()`
    notices: tuple[str, ...]  # for standard error, each with its file and line
    per_node: bool = False  # like a DaemonSet


def _warn(text: str) -> None:
    log.warning("%s", text)


def read_workloads(
    paths: Iterable[str],
    runtime_classes: Mapping[str, RuntimeClass] | None = None,
    on_error: OnError = None,
    on_skip: OnSkip = _warn,
) -> list[Workload]:
    return workloads_in(list(read_objects(paths, on_error)), runtime_classes, on_error, on_skip)


def workloads_in(
    documents: Sequence[Document],
    runtime_classes: Mapping[str, RuntimeClass] | None = None,
    on_error: OnError = None,
    on_skip: OnSkip = _warn,
) -> list[Workload]:
    """A RuntimeClass among `documents` wins over one of that name in `runtime_classes`.

    `on_skip` gets the sentences that name the custom resources from which no pod was read.
    """
    classes = dict(runtime_classes or {})
    for document in documents:
        if document.kind == "RuntimeClass":
            with reporting(on_error), document.located():
                classes[document.name] = parse_runtime_class(document.fields)
    workloads = []
    finder = Finder(documents, on_skip)
    for document in documents:
        on_fault = finder.skip_unreadable if _may_be_skipped(document) else on_error
        with reporting(on_fault), document.located():
            for template in finder.templates(document):
                with reporting(on_fault), (template.source or document).located():
                    try:
                        workloads.append(_workload(document, template, classes))
                    except FieldError as error:
                        if not template.is_guess:
                            raise
                        finder.skip(document, error)
    if sentence := finder.without_pods():
        on_skip(sentence)
    return workloads


def _may_be_skipped(document: Document) -> bool:
    """A custom resource may be a patch or hold placeholders, which must not fail a pipeline."""
    return is_custom_resource(document) and not usual_path(document.fields)


def _workload(
    document: Document, template: Template, classes: Mapping[str, RuntimeClass]
) -> Workload:
    with document.located():
        metadata = document.fields.child("metadata")
        if is_template(name := metadata.scalar("name") or document.name):
            raise metadata.error("name", f"{name!r} is not a name")
        namespace = metadata.scalar("namespace")
    name += f"/{template.role}" if template.role else ""
    source, spec = template.source or document, template.pod.child("spec")
    if not spec.items("containers"):
        raise spec.error("containers", "is missing; check its spelling and indentation")
    parse_pod_spec(template.pod)  # so that a workload handed on has resources that can be read

    is_pod = template.pod.raw is document.fields.raw
    pod = dict(template.pod.raw)
    if not is_pod:
        own = {"name": name, "ownerReferences": [_owner(document)]}
        own |= {"namespace": namespace} if namespace else {}
        pod = {"metadata": template.pod.child("metadata").raw | own, "spec": spec.raw}
    slips = []
    if not is_pod or "uid" not in metadata:  # a stored pod has been through admission
        slips = [] if template.is_derived else list(find_slips(spec))
        class_name = spec.scalar("runtimeClassName")
        if class_name in classes:
            pod["spec"] = _admitted(spec, classes[class_name])
        elif class_name and "overhead" not in spec:
            slips.append(_unseen_class(spec, class_name))
    notices = [f"{source.describe(each.path)}: {each}" for each in slips]
    notices += [f"{document.describe(each.path)}: {each}" for each in template.notes]
    return Workload(
        document.kind,
        name,
        namespace,
        template.replicas,
        source,
        Fields(pod, template.pod.path),
        tuple(notices),
        template.per_node,
    )


def _owner(document: Document) -> Json:
    owner = {"kind": document.kind, "name": document.name, "controller": True}
    if is_custom(document.fields):  # so that it is not taken for a built-in kind of that name
        owner["apiVersion"] = document.fields.scalar("apiVersion")
    return owner


def _admitted(spec: Fields, runtime_class: RuntimeClass) -> Json:
    """The spec once the RuntimeClass admission plugin has seen it."""
    admitted = dict(spec.raw)
    if runtime_class.overhead and not spec.child("overhead").raw:
        admitted["overhead"] = {
            name: f"{math.ceil(value * 1000)}m" for name, value in runtime_class.overhead.items()
        }
    if runtime_class.node_selector:
        admitted["nodeSelector"] = {**runtime_class.node_selector, **spec.scalars("nodeSelector")}
    if runtime_class.tolerations:
        admitted["tolerations"] = [*spec.items("tolerations"), *runtime_class.tolerations]
    return admitted


def _unseen_class(spec: Fields, name: str) -> FieldError:
    return spec.error(
        "runtimeClassName",
        f"RuntimeClass {name!r} was not found, so its overhead is not counted; "
        "give its manifest with another -f",
    )
