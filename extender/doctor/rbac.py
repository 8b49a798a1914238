"""Asks the API server whether an identity has the rights that `numafit serve` needs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from extender.config.model import Config
from extender.doctor.findings import Check, Finding
from extender.fields import Fields, Json
from extender.kube.client import KubeClient

_REVIEWS = "/apis/authorization.k8s.io/v1"
_FOLLOW = ("list", "watch")


class Need(NamedTuple):
    group: str
    resource: str
    verbs: tuple[str, ...]
    purpose: str
    is_vital: bool = True


class ServiceAccount(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"ServiceAccount {self.namespace}/{self.name}"


NEEDS = (
    Need("", "nodes", _FOLLOW, "to become ready"),
    Need("", "pods", ("get", *_FOLLOW), "to know what runs where"),
    Need("topology.node.k8s.io", "noderesourcetopologies", _FOLLOW, "to know the zones"),
    Need("node.k8s.io", "runtimeclasses", _FOLLOW, "to know a pod's runtime handler"),
    Need("policy", "poddisruptionbudgets", _FOLLOW, "to choose victims that may be evicted"),
    Need("", "pods/binding", ("create",), "to bind pods"),
    Need("", "pods/status", ("patch",), "to have a refused pod tried again"),
    Need("", "events", ("create",), "to report a kubelet's refusal"),
    Need("scheduling.x-k8s.io", "podgroups", _FOLLOW, "to know the size of their gangs", False),
    Need("", "persistentvolumeclaims", _FOLLOW, "to hold room while a volume is made", False),
    Need("resource.k8s.io", "resourceclaims", _FOLLOW, "to know a pod's DRA devices", False),
    Need("resource.k8s.io", "resourceslices", _FOLLOW, "to know the zones of DRA devices", False),
)
_TO_EVICT = Need("", "pods/eviction", ("create",), "for zonePreemption")


def check_rbac(
    client: KubeClient, account: ServiceAccount | None, config: Config
) -> Iterator[Finding]:
    """Without an account it is about the caller. A review stores nothing."""
    denied = defaultdict(list)
    for need in (*NEEDS, _TO_EVICT) if config.preempts_anywhere else NEEDS:
        for verb in need.verbs:
            if not _allowed(client, account, need, verb):
                denied[need].append(verb)
    hint = "" if account else "; if serve runs as another user, name it with --service-account"
    for need, verbs in denied.items():
        resource = ".".join(filter(None, (need.resource, need.group)))
        yield Finding(
            Check.RBAC,
            f"RBAC does not let {account or 'this user'} {' or '.join(verbs)} {resource}, "
            f"which numafit serve needs {need.purpose}",
            f'add to a ClusterRole bound to it: {{apiGroups: ["{need.group}"], '
            f"resources: [{need.resource}], verbs: [{', '.join(verbs)}]}}{hint}",
            is_problem=need.is_vital,
        )


def _allowed(client: KubeClient, account: ServiceAccount | None, need: Need, verb: str) -> bool:
    resource, _, subresource = need.resource.partition("/")
    attributes = {"group": need.group, "resource": resource, "subresource": subresource}
    spec: Json = {"resourceAttributes": {**attributes, "verb": verb}}
    kind = "SelfSubjectAccessReview"
    if account:
        kind = "SubjectAccessReview"
        spec["user"] = f"system:serviceaccount:{account.namespace}:{account.name}"
        spec["groups"] = [
            "system:authenticated",
            "system:serviceaccounts",
            f"system:serviceaccounts:{account.namespace}",
        ]
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec}
    return (
        Fields(client.post(f"{_REVIEWS}/{kind.lower()}s", review)).child("status").flag("allowed")
    )
