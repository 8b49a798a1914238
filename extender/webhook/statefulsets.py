"""Looks up the StatefulSet behind a Scale, which holds nothing but a count."""

from collections.abc import Callable, Iterable
from urllib.parse import quote

from extender.errors import ClusterError
from extender.fields import Fields
from extender.files.documents import read_objects
from extender.kube.client import KubeClient
from extender.objects.workload_names import built_in_kind, group_of, namespace_of, parse_naming
from policies.hostnames.names import Kind, Naming

# Takes a namespace and a name. Raises a NumafitError that says why it has no answer.
FindStatefulSet = Callable[[str, str], Naming]

# Well inside the webhook's own timeout, so that the user gets our warning.
_TIMEOUT = 1.5


def from_cluster(client: KubeClient) -> FindStatefulSet:
    def find(namespace: str, name: str) -> Naming:
        path = f"namespaces/{quote(namespace, safe='')}/statefulsets/{quote(name, safe='')}"
        stored = client.get(f"/apis/apps/v1/{path}", timeout=_TIMEOUT)
        return parse_naming(Kind.STATEFUL_SET, Fields(stored), namespace)

    return find


def from_snapshot(paths: Iterable[str]) -> FindStatefulSet:
    known = {}
    for document in read_objects(paths):
        with document.located():
            if built_in_kind(group_of(document.fields), document.kind) is Kind.STATEFUL_SET:
                namespace = namespace_of(document.fields) or "default"
                naming = parse_naming(Kind.STATEFUL_SET, document.fields, namespace)
                known[namespace, document.name] = naming

    def find(namespace: str, name: str) -> Naming:
        if (namespace, name) not in known:
            raise ClusterError("it is not in the snapshot")
        return known[namespace, name]

    return find


def from_nowhere(namespace: str, name: str) -> Naming:
    raise ClusterError("the webhook has no access to the cluster")
