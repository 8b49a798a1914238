"""Picks the reader for each object, and names the objects that are skipped."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from extender.errors import FieldError, FieldPath, InputError
from extender.fields import Fields, folded
from extender.files.documents import Document
from extender.objects.templates import argo, kruise, kubeflow, ray
from extender.objects.templates.built_in import POD_PATHS, USUAL_TEMPLATES, built_in
from extender.objects.templates.guess import (
    container_lists,
    guess,
    may_run_pods,
    unread_roles,
    usual_path,
    usual_template,
)
from extender.objects.templates.jobset import job_set
from extender.objects.templates.leader_worker_set import leader_worker_set
from extender.objects.templates.template import Lookup, NoTemplateError, Reader, Template, Unread
from extender.objects.templates.volcano import volcano_job
from extender.objects.workload_names import group_of, namespace_of
from extender.output import some

_TRAINING_JOBS = ("JAXJob", "MPIJob", "MXJob", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob")
_READERS: dict[str, dict[str, Reader]] = {
    "jobset.x-k8s.io": {"JobSet": job_set},
    "leaderworkerset.x-k8s.io": {"LeaderWorkerSet": leader_worker_set},
    "kubeflow.org": dict.fromkeys(_TRAINING_JOBS, kubeflow.training_job),
    "trainer.kubeflow.org": {
        "TrainJob": kubeflow.train_job,
        "TrainingRuntime": kubeflow.training_runtime,
        "ClusterTrainingRuntime": kubeflow.training_runtime,
    },
    "ray.io": {
        "RayCluster": ray.ray_cluster,
        "RayCronJob": ray.ray_cron_job,
        "RayJob": ray.ray_job,
        "RayService": ray.ray_service,
    },
    "argoproj.io": {"Rollout": argo.rollout, "Experiment": argo.experiment},
    "apps.kruise.io": {
        "AdvancedCronJob": kruise.advanced_cron_job,
        "BroadcastJob": kruise.broadcast_job,
        "CloneSet": kruise.clone_set,
        "DaemonSet": kruise.daemon_set,
        "StatefulSet": kruise.stateful_set,
        "UnitedDeployment": kruise.united_deployment,
    },
    "batch.volcano.sh": {"Job": volcano_job},
}
_USUAL_POD_SPECS = {(*path, "spec") for path in ((), *USUAL_TEMPLATES)}
_GROUPS = {kind: group for group, kinds in _READERS.items() for kind in kinds}
_MOST_NAMED = 20
# Those that the API server has built in. Other groups under k8s.io are custom resources'.
_OF_KUBERNETES = re.compile(
    r"(admissionregistration|apiextensions|apiregistration|authentication|(rbac\.)?authorization"
    r"|certificates|coordination|discovery|events|(flowcontrol|internal)\.apiserver|networking"
    r"|node|resource|scheduling|storage|storagemigration)\.k8s\.io"
)


def is_custom(manifest: Fields) -> bool:
    """A custom resource may share a built-in kind's name, but its API group has a dot."""
    return "." in manifest.scalar("apiVersion")


def is_custom_resource(document: Document) -> bool:
    """False, and no error, if its kind or apiVersion cannot be read."""
    is_readable = document.kind and isinstance(document.fields.raw.get("apiVersion"), str)
    return bool(is_readable) and is_custom(document.fields)


class Finder:
    """Reads the objects of one input, which may refer to one another."""

    def __init__(self, documents: Sequence[Document], on_skip: Callable[[str], None]) -> None:
        """`on_skip` is told of each object, or part of one, that may have pods and is not read."""
        self._on_skip = on_skip
        self._without_pods: list[str] = []
        self._namesakes: dict[tuple[str, str], list[Document]] = {}
        for each in documents:
            self._namesakes.setdefault((each.kind, each.name), []).append(each)

    def templates(self, document: Document) -> list[Template]:
        """Call it inside `document.located()`. No two of them have the same role."""
        manifest, kind = document.fields, document.kind
        if not (kind and is_custom(manifest)):
            return [built_in(kind, manifest)] if kind in POD_PATHS else self._other(document)
        if kind == "CustomResourceDefinition":
            return []
        usual = usual_path(manifest)
        try:
            parts = _read_known(manifest, self._lookup(document))
        except FieldError as error:
            if usual:  # the pods' sizes can still be read, though not their names
                template = usual_template(manifest, usual)
                return [template._replace(notes=(error,), why_unnamed=str(error))]
            if not isinstance(error, NoTemplateError):
                raise
            self.skip(document, error)
            return []
        is_known = parts is not None
        if parts is None:
            parts = self._search(document)
        if usual and not (is_known and usual in map(_path, parts)):
            parts = [usual_template(manifest, usual), *(e for e in parts if _path(e) != usual)]
        self._name_the_rest(document, parts, is_known=is_known)
        return list(_told_apart([each for each in parts if isinstance(each, Template)], usual))

    def skip(self, document: Document, why: FieldError) -> None:
        self._on_skip(f"{document.describe(why.path)}: skipped: {why}")

    def skip_unreadable(self, error: InputError) -> None:
        self._on_skip(f"skipped: {error}")

    def without_pods(self) -> str:
        """A sentence on the custom resources that show no sign of pods. Empty if there was none."""
        names = some(self._without_pods, _MOST_NAMED)
        return names and f"skipped, as they hold no pod template: {names}"

    def _search(self, document: Document) -> list[Template | Unread]:
        if document.kind.endswith("Policy"):  # whose containers are patterns, but in a usual place
            return []
        lookup = self._lookup(document)
        return list(guess(document.fields, lambda inner: _read_whole(inner, lookup)))

    def _name_the_rest(
        self, document: Document, parts: Sequence[Template | Unread], *, is_known: bool
    ) -> None:
        unread = [each for each in parts if isinstance(each, Unread)]
        for each in unread:
            self.skip(document, each.why)
        if is_known:
            read = {(*_path(each), "spec") for each in parts}
            for path in container_lists(document.fields):
                if path not in read and not any(path[: len(e.path)] == e.path for e in unread):
                    self.skip(document, _stray(document.kind, path))
        elif parts:
            for path in unread_roles(document.fields, [*map(_path, parts)]):
                self.skip(document, FieldError(path, "may run pods, but has no pod template"))
        if not parts:
            self._note_empty(document)

    def _other(self, document: Document) -> list[Template]:
        """For what is neither a built-in workload nor a custom resource, and so has no pods."""
        manifest, kind = document.fields, document.kind
        for path in container_lists(manifest):
            if group := _GROUPS.get(kind):
                raise manifest.error("apiVersion", f"names no API group; a {kind}'s is {group}")
            if path in _USUAL_POD_SPECS or (not kind and "apiVersion" in manifest):
                problem = f"{kind!r} is no kind of workload" if kind else "is missing"
                kinds = _READERS.get(group_of(manifest), POD_PATHS)
                raise manifest.error("kind", f"{problem}; write one of {', '.join(kinds)}")
            if kind:
                self.skip(document, _stray(kind, path))
        return []

    def _note_empty(self, document: Document) -> None:
        manifest = document.fields
        is_kubernetes = _OF_KUBERNETES.fullmatch(group_of(manifest))
        if _reader(manifest) or (not is_kubernetes and may_run_pods(manifest)):
            self.skip(document, FieldError((), "it may run containers, but has no pod template"))
        elif not is_kubernetes:
            self._without_pods.append(f"{document.kind} {document.name}".strip())

    def _lookup(self, document: Document) -> Lookup:
        def lookup(kind: str, name: str) -> Document | None:
            own = namespace_of(document.fields)
            for each in reversed(self._namesakes.get((kind, name), ())):
                theirs = each.fields.raw["metadata"].get("namespace") if name else None
                if name and (not own or not theirs or str(theirs) == own):
                    return each
            return None

        return lookup


def _stray(kind: str, path: FieldPath) -> FieldError:
    return FieldError(path, f"has containers, but is not where a {kind} has a pod template")


def _reader(manifest: Fields) -> Reader | None:
    return _READERS.get(group_of(manifest), {}).get(manifest.text("kind"))


def _path(part: Template | Unread) -> FieldPath:
    return part.pod.path if isinstance(part, Template) else part.path


def _read_known(manifest: Fields, lookup: Lookup) -> list[Template | Unread] | None:
    kind = manifest.text("kind")
    for known in _READERS.get(group_of(manifest), ()):
        if known != kind and folded(known) == folded(kind):
            raise manifest.error("kind", f"got {kind!r}; write {known}")
    return _read_whole(manifest, lookup)


def _read_whole(manifest: Fields, lookup: Lookup) -> list[Template | Unread] | None:
    kind = manifest.raw.get("kind")
    if not (isinstance(kind, str) and "spec" in manifest):
        return None
    if not is_custom(manifest):
        return [built_in(kind, manifest)] if kind in POD_PATHS else None
    reader = _reader(manifest)
    return list(reader(manifest, lookup)) if reader else None


def _told_apart(templates: list[Template], usual: FieldPath | None) -> Iterator[Template]:
    roles = Counter(each.role for each in templates)
    for number, each in enumerate(templates, 1):
        is_plain = roles[each.role] == 1 or each.pod.path == usual
        yield each if is_plain else each._replace(role=f"{each.role}#{number}")
