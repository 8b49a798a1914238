"""Kubeflow: the training operator's jobs, the MPI operator's, and the trainer's TrainJob."""

from collections.abc import Iterator

from extender.errors import FieldError
from extender.fields import Fields, Json
from extender.objects.pod_lint import slips_in_resources
from extender.objects.templates.jobset import replicated_job
from extender.objects.templates.template import (
    Lookup,
    NoTemplateError,
    Template,
    Unread,
    at,
    each_apart,
    named_like,
)
from extender.objects.workload_names import count, name_text
from policies.hostnames.names import Kind, Operator, literal

_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"  # the trainer's container, and under MPI the workers' replicated job
_AMOUNTS = ("requests", "limits")


def training_job(manifest: Fields, _: Lookup) -> Iterator[Template | Unread]:
    """Pods are named `<name>-<role>-<index>`."""
    spec, is_mpi = manifest.child("spec"), manifest.raw["kind"] == "MPIJob"
    # The MPI operator sets hostname and subdomain. The training operator's MPIJob does not.
    sets_names = is_mpi and manifest.scalar("apiVersion").endswith("/v2beta1")

    def read(entry: Fields) -> Template:
        role = str(entry.path[-1])
        is_launcher = is_mpi and role.lower() == "launcher"
        pods = count(entry, "replicas", 0 if is_mpi and not is_launcher else 1)
        index = "" if is_launcher else f"-{max(pods - 1, 0)}"
        operator = Operator(
            literal(f"-{role.lower()}{index}"),
            subdomain_suffix="" if sets_names else None,
            sets_hostname=sets_names,
        )
        naming = named_like(Kind.POD, pods, operator)
        return Template(entry.child("template"), pods, role, (naming,))

    for roles in (spec.child(key) for key in spec.raw if key.endswith("ReplicaSpecs")):
        yield from each_apart(map(roles.child, roles.raw), read)


def training_runtime(manifest: Fields, _: Lookup) -> Iterator[Template]:
    note = manifest.error("spec", "only a TrainJob that refers to it has pods, so 0 are counted")
    for each in _in_runtime(manifest, Fields({})):
        yield each._replace(replicas=0, namings=(), notes=(note,))


def train_job(manifest: Fields, lookup: Lookup) -> Iterator[Template]:
    """It becomes a JobSet of its own name, made from its runtime."""
    spec = manifest.child("spec")
    trainer, reference = spec.child("trainer"), spec.child("runtimeRef")
    resources = trainer.child("resourcesPerNode")
    for key in _AMOUNTS:
        resources.quantities(key)  # so that a mistake is reported where it is written
    nodes = count(trainer, "numNodes", 1)
    notes = [
        spec.error(key, "is not applied")
        for key in ("runtimePatches", "podTemplateOverrides", "podSpecOverrides")
        if key in spec
    ]
    notes += slips_in_resources(resources)
    kind, name = reference.text("kind", "ClusterTrainingRuntime"), reference.scalar("name")
    if runtime := lookup(kind, name):
        with runtime.located():
            templates = list(_in_runtime(runtime.fields, trainer))
        for each in templates:
            yield each._replace(notes=tuple(notes), source=runtime, is_derived=True)
        return
    absent = f"{kind} {name!r} is not in the input"
    if not resources.raw:
        raise NoTemplateError(reference.path, f"{absent}; give its manifest with another -f")
    only = "so only spec.trainer is counted; give its manifest with another -f"
    notes.append(FieldError(reference.path, f"{absent}, {only}"))
    pod = {"spec": {"containers": [{"name": _NODE, "resources": resources.raw}]}}
    template = Template(Fields(pod, resources.path), nodes, _NODE, notes=tuple(notes))
    yield template._replace(is_derived=True, why_unnamed=notes[-1].problem)


def _in_runtime(runtime: Fields, trainer: Fields) -> Iterator[Template]:
    policy, spec = at(runtime, "spec", "mlPolicy"), at(runtime, "spec", "template", "spec")
    launcher_trains = policy.child("mpi").flag("runLauncherAsNode")
    nodes = count(trainer, "numNodes", 1) if "numNodes" in trainer else None
    for replicated in spec.children("replicatedJobs"):
        is_trainer = at(replicated, "template", "metadata", "labels").text(_STEP_LABEL) == "trainer"
        is_mpi_worker = "mpi" in policy and name_text(replicated, "name") == _NODE
        pods = count(policy, "numNodes", 1) if is_trainer else None
        if nodes is not None and (is_mpi_worker if "mpi" in policy else is_trainer):
            pods = max(nodes - 1, 1) if launcher_trains else nodes
        template = replicated_job(spec, replicated, pods)
        if is_trainer or (is_mpi_worker and launcher_trains):
            pod = _with_resources(template.pod, trainer.child("resourcesPerNode"))
            template = template._replace(pod=pod)
        yield template


def _with_resources(pod: Fields, resources: Fields) -> Fields:
    """Each amount replaces the runtime's for that resource."""

    def merged(container: Fields) -> Json:
        if container.scalar("name") != _NODE:
            return container.raw
        own = container.child("resources")
        amounts = {key: own.child(key).raw | resources.child(key).raw for key in _AMOUNTS}
        return container.raw | {"resources": own.raw | amounts}

    spec = pod.child("spec")
    containers = [merged(each) for each in spec.children("containers")]
    return Fields(pod.raw | {"spec": spec.raw | {"containers": containers}}, pod.path)
