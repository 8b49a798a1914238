"""KubeRay: a RayCluster, and the kinds that make one."""

from collections.abc import Iterator

from extender.fields import Fields
from extender.objects.templates.template import (
    Lookup,
    NoTemplateError,
    Template,
    Unread,
    at,
    each_apart,
    named_like,
)
from extender.objects.workload_names import INT32_MAX, count, name_text
from policies.hostnames.names import MINUTE, NOTHING, RANDOM, Kind, Name, Operator, literal

_LONGEST_CLUSTER_NAME = 53  # the operator sets a longer one aside, with an event
_LONGEST_FROM_CRON_JOB = 51  # 36 for the RayCronJob itself
_KEPT_IN_POD_NAMES = 50
_GENERATED = literal("-").then(RANDOM)


def ray_cluster(manifest: Fields, _: Lookup) -> Iterator[Template | Unread]:
    return _cluster(manifest.child("spec"), NOTHING)


def ray_service(manifest: Fields, _: Lookup) -> Iterator[Template | Unread]:
    return _cluster(at(manifest, "spec", "rayClusterConfig"), _GENERATED)


def ray_job(manifest: Fields, _: Lookup) -> Iterator[Template | Unread]:
    return _job(manifest.child("spec"), NOTHING, _LONGEST_CLUSTER_NAME)


def ray_cron_job(manifest: Fields, _: Lookup) -> Iterator[Template | Unread]:
    return _job(at(manifest, "spec", "jobTemplate"), MINUTE, _LONGEST_FROM_CRON_JOB)


def _job(spec: Fields, suffix: Name, limit: int) -> Iterator[Template | Unread]:
    if not spec.child("clusterSelector").raw:
        yield from _cluster(spec.child("rayClusterSpec"), suffix.then(_GENERATED), limit)
    elif "submitterPodTemplate" not in spec:
        raise NoTemplateError((*spec.path, "clusterSelector"), "it runs on an existing RayCluster")
    if "submitterPodTemplate" in spec:
        pods = int(spec.text("submissionMode", "K8sJobMode") == "K8sJobMode")
        naming = named_like(Kind.JOB, pods, Operator(suffix))
        yield Template(spec.child("submitterPodTemplate"), pods, "submitter", (naming,))


def _cluster(
    spec: Fields, suffix: Name, limit: int = _LONGEST_CLUSTER_NAME
) -> Iterator[Template | Unread]:
    """`suffix` makes the cluster's name of the object's."""

    def operator(group: str, node_type: str) -> Operator:
        return Operator(suffix.then(group), cut=(_KEPT_IN_POD_NAMES, f"-{node_type}"))

    head = operator("", "head")._replace(name_limit=limit)
    key = "enableInTreeAutoscaling"
    sidecar = spec.error(key, "the container that this adds to the head is not counted")
    yield Template(
        at(spec, "headGroupSpec", "template"),
        1,
        "head",
        (named_like(Kind.REPLICA_SET, 1, head),),
        notes=(sidecar,) if spec.flag(key) else (),
    )

    def workers(group: Fields) -> Template:
        role, most = name_text(group, "groupName"), count(group, "maxReplicas", INT32_MAX)
        wanted, least = count(group, "replicas", 0), count(group, "minReplicas", 0)
        replicas = least if wanted < least else min(wanted, most)
        pods = 0 if group.flag("suspend") else replicas * count(group, "numOfHosts", 1)
        # An autoscaler gives a group pods with no new manifest to check.
        may_have = pods or int(spec.flag(key) and most > 0)
        naming = named_like(Kind.REPLICA_SET, may_have, operator(f"-{role}", "worker"))
        return Template(group.child("template"), pods, role, (naming,))

    yield from each_apart(spec.children("workerGroupSpecs"), workers)
