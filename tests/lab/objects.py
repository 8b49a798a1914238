"""Builders of pods, fake Nodes and NodeResourceTopology objects, as plain JSON."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import xxhash

from policies.quantity import format_amount, parse_quantity, to_amount

from .api import Json
from .crd import NRT_GROUP

Amounts = Mapping[str, str | int]
# Resource -> allocatable (all of it available), or -> (available, allocatable).
Zone = Mapping[str, str | int | tuple[str | int, str | int]]

SCHEDULER_NAME = "numafit"
_V1ALPHA1_POLICIES = {
    "single-numa-node": "SingleNUMANode",
    "restricted": "Restricted",
    "best-effort": "BestEffort",
}


def _strings(amounts: Amounts) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items()}


def _metadata(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value}


def container(
    name: str, limits: Amounts, requests: Amounts | None = None, *, sidecar: bool = False
) -> Json:
    """Requests equal limits unless given."""
    both = {"limits": limits, "requests": limits if requests is None else requests}
    resources = {kind: _strings(amounts) for kind, amounts in both.items() if amounts}
    restart = {"restartPolicy": "Always"} if sidecar else {}
    return {"name": name, "image": "stub:1", "resources": resources, **restart}


def make_pod(
    name: str,
    containers: Sequence[Json] | Amounts,
    init: Sequence[Json] = (),
    *,
    namespace: str = "default",
    uid: str = "",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: object,
) -> Json:
    """Bare amounts stand for one container. `spec` takes further fields, such as `nodeName`."""
    apps = [container("app", containers)] if isinstance(containers, Mapping) else list(containers)
    inits = {"initContainers": list(init)} if init else {}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _metadata(
            name=name, namespace=namespace, uid=uid, labels=labels, annotations=annotations
        ),
        "spec": {"schedulerName": SCHEDULER_NAME, **inits, "containers": apps, **spec},
    }


def _amounts(zone: Zone) -> Iterable[tuple[str, str, str]]:
    for resource, amount in zone.items():
        available, allocatable = amount if isinstance(amount, tuple) else (amount, amount)
        yield resource, str(available), str(allocatable)


def make_node(
    name: str,
    allocatable: Amounts | Sequence[Zone],
    *,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
) -> Json:
    """A Ready node with room for 110 pods. Given zones, it offers their sum."""
    if not isinstance(allocatable, Mapping):
        totals: Counter[str] = Counter()
        for zone in allocatable:
            for resource, _, amount in _amounts(zone):
                totals[resource] += to_amount(resource, parse_quantity(amount))
        allocatable = {resource: format_amount(resource, n) for resource, n in totals.items()}
    amounts = {"pods": "110", **_strings(allocatable)}
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _metadata(name=name, labels=labels, annotations=annotations),
        "status": {
            "capacity": dict(amounts),
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def make_nrt(
    name: str,
    zones: Sequence[Zone],
    policy: str = "single-numa-node",
    scope: str = "container",
    *,
    pods: Iterable[tuple[str, str]] | None = None,
    distances: Sequence[Sequence[int]] | None = None,
    version: str = "v1alpha2",
) -> Json:
    """`pods`, as (namespace, name), gives it a fingerprint. Distances default to 10 and 20."""
    ids = range(len(zones))
    costs = distances or [[10 if a == b else 20 for b in ids] for a in ids]
    nrt: Json = {
        "apiVersion": f"{NRT_GROUP}/{version}",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name},
        "zones": [
            {
                "name": f"node-{index}",
                "type": "Node",
                "costs": [{"name": f"node-{to}", "value": costs[index][to]} for to in ids],
                "resources": [
                    {"name": resource, "capacity": total, "allocatable": total, "available": free}
                    for resource, free, total in _amounts(zone)
                ],
            }
            for index, zone in enumerate(zones)
        ],
    }
    if version == "v1alpha1":
        known = _V1ALPHA1_POLICIES.get(policy)
        return nrt | {"topologyPolicies": [f"{known}{scope.title()}Level" if known else "None"]}
    attributes = {"topologyManagerPolicy": policy, "topologyManagerScope": scope}
    if pods is not None:
        attributes["nodeTopologyPodsFingerprint"] = fingerprint(pods)
        attributes["nodeTopologyPodsFingerprintMethod"] = "all"
    return nrt | {"attributes": [{"name": key, "value": text} for key, text in attributes.items()]}


def make_list(objects: Iterable[Json]) -> Json:
    """What `kubectl get -o json` prints, and `--snapshot` reads."""
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}


def fingerprint(pods: Iterable[tuple[str, str]]) -> str:
    """The pod set fingerprint of (namespace, name) pairs. An oracle: numafit has its own."""
    hashes = sorted(
        xxhash.xxh64_intdigest(name.encode(), seed=xxhash.xxh64_intdigest(namespace.encode()))
        for namespace, name in pods
    )
    return "pfp0v001" + xxhash.xxh64_hexdigest(b"".join(h.to_bytes(8, "little") for h in hashes))
