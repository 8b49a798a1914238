"""Picks the reader for each object, and names the objects that are skipped."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from extender.errors import FieldError, FieldPath, InputError
from extender.fields import Fields, folded
from extender.files.documents import Document
from extender.objects.templates import argo, kruise, kubeflow, ray
from extender.objects.templates.built_in import POD_PATHS, TEMPLATE, built_in
from extender.objects.templates.guess import container_lists, guess, may_run_pods, unread_roles
from extender.objects.templates.jobset import job_set
from extender.objects.templates.leader_worker_set import leader_worker_set
from extender.objects.templates.template import Lookup, NoTemplateError, Reader, Template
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
_USUAL_TEMPLATES = (TEMPLATE, POD_PATHS["CronJob"])
_USUAL_POD_SPECS = {(*path, "spec") for path in ((), *_USUAL_TEMPLATES)}
_GROUPS = {kind: group for group, kinds in _READERS.items() for kind in kinds}
_MOST_NAMED = 20


def is_custom(manifest: Fields) -> bool:
    """A custom resource may share a built-in kind's name, but its API group has a dot."""
    return "." in manifest.scalar("apiVersion")


def is_custom_resource(document: Document) -> bool:
    """False, and no error, if its kind or apiVersion cannot be read."""
    version = document.fields.raw.get("apiVersion")
    return bool(document.kind) and isinstance(version, str) and "." in version


def has_usual_template(manifest: Fields) -> bool:
    """Whether it has containers where a Deployment or a CronJob has them."""
    return any(path[:-1] in _USUAL_TEMPLATES for path in container_lists(manifest))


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
        for known in _READERS.get(group_of(manifest), ()):
            if known != kind and folded(known) == folded(kind):
                raise manifest.error("kind", f"got {kind!r}; write {known}")
        lookup = self._lookup(document)
        try:
            found = _read_whole(manifest, lookup)
        except NoTemplateError as error:
            self.skip(document, error)
            return []
        if found is not None:
            read = {(*each.pod.path, "spec") for each in found}
            for path in container_lists(manifest):
                if path not in read:
                    self.skip(document, _stray(kind, path))
        else:
            try:
                found = self._search(document, lookup)
            except FieldError as error:
                self.skip(document, error)
                return []
        if not found:
            self._note_empty(document)
        return list(_told_apart(found))

    def skip(self, document: Document, why: FieldError) -> None:
        self._on_skip(f"{document.describe(why.path)}: skipped: {why}")

    def skip_unreadable(self, error: InputError) -> None:
        self._on_skip(f"skipped: {error}")

    def without_pods(self) -> str:
        """A sentence on the custom resources that show no sign of pods. Empty if there was none."""
        names = some(self._without_pods, _MOST_NAMED)
        return names and f"skipped, as they hold no pod template: {names}"

    def _search(self, document: Document, lookup: Lookup) -> list[Template]:
        found = list(guess(document.fields, lambda inner: _read_whole(inner, lookup)))
        if document.kind.endswith("Policy"):  # whose containers elsewhere are patterns
            found = [each for each in found if each.pod.path in _USUAL_TEMPLATES]
        for path in unread_roles(document.fields, found) if found else ():
            self.skip(document, FieldError(path, "may run pods, but has no pod template"))
        return found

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
        manifest, group = document.fields, group_of(document.fields)
        is_kubernetes = group.endswith(".k8s.io") and group != "sparkoperator.k8s.io"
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


def _read_whole(manifest: Fields, lookup: Lookup) -> list[Template] | None:
    kind = manifest.raw.get("kind")
    if not (isinstance(kind, str) and "spec" in manifest):
        return None
    if not is_custom(manifest):
        return [built_in(kind, manifest)] if kind in POD_PATHS else None
    reader = _reader(manifest)
    return list(reader(manifest, lookup)) if reader else None


def _told_apart(templates: list[Template]) -> Iterator[Template]:
    roles = Counter(each.role for each in templates)
    for number, each in enumerate(templates, 1):
        yield each if roles[each.role] == 1 else each._replace(role=f"{each.role}#{number}")
