"""The synthetic cluster's pods with all that deployed pods have, so that no two are equal.

They have owners, environments, volumes, probes, addresses and numafit's own annotation. Of the
pods of a node, two are a DaemonSet's, and a tenth of the rest are a StatefulSet's.
"""

from xxhash import xxh3_128_hexdigest, xxh32_intdigest

from benchmarks.synthetic.machines import Machine, Resident, _named, _need
from benchmarks.synthetic.shapes import LONG_AGO, _field_set, running_pod, uid_of
from extender.objects.placement_annotation import PLACEMENT_ANNOTATION, Record, format_record
from policies.placement import Grant, Placement
from tests.lab import Json

_NODES_OF_A_WORKLOAD = 20
_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
    | {"tolerationSeconds": 300}
    for key in ("not-ready", "unreachable")
]
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
]


def deployed_pod(machine: Machine, resident: Resident, node_number: int) -> Json:
    pod = running_pod(resident.shape, resident.name, machine.name)
    metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]
    number, digest = xxh32_intdigest(name := resident.name.encode()), xxh3_128_hexdigest(name)
    address = f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"
    workload = (
        f"{xxh32_intdigest(repr(resident.shape).encode()):x}-{node_number // _NODES_OF_A_WORKLOAD}"
    )
    kind, labels = "ReplicaSet", {"app": workload, "pod-template-hash": uid_of(workload)[:8]}
    token = f"kube-api-access-{digest[:5]}"
    volumes = [
        {"name": "config", "configMap": {"name": workload, "defaultMode": 420}},
        {"name": token, "projected": {"sources": _TOKEN_SOURCES, "defaultMode": 420}},
    ]
    if any(resident is each for each in machine.residents[-2:]):
        kind, on_node = "DaemonSet", {"key": "metadata.name", "operator": "In"}
        terms = {"nodeSelectorTerms": [{"matchFields": [on_node | {"values": [machine.name]}]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        spec["affinity"] = {"nodeAffinity": required}
    elif number % 10 == 0:
        kind, labels["statefulset.kubernetes.io/pod-name"] = "StatefulSet", resident.name
        volumes.append({"name": "data", "persistentVolumeClaim": {"claimName": resident.name}})
    mounts = [{"name": each["name"], "mountPath": f"/var/{each['name']}"} for each in volumes]
    env = {"SERVICE": workload, "INSTANCE": resident.name, "LOG_LEVEL": "info", "SEED": digest}
    own = {"env": [{"name": k, "value": e} for k, e in env.items()], "volumeMounts": mounts}
    serving = {
        "ports": [{"name": "http", "containerPort": 8000 + node_number // 500, "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}, "periodSeconds": 10},
    }
    for key, of_status, more in (
        ("initContainers", "initContainerStatuses", own),
        ("containers", "containerStatuses", own | serving),
    ):
        spec[key] = [each | more for each in spec.get(key, ())]
        for each, state in zip(spec[key], status[of_status], strict=True):
            state["containerID"] = f"containerd://{digest}{digest}"
            state["resources"] = resources = each.get("resources", {})
            state["allocatedResources"] = resources.get("requests")
    spec |= {"volumes": volumes, "tolerations": _TOLERATIONS, "serviceAccountName": workload}
    status |= {"podIP": address, "podIPs": [{"ip": address}]}
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": workload, "uid": uid_of(workload)}
    annotations = {"cni.example.com/address": address, "cni.example.com/sandbox": digest}
    if resident.pinned:
        record = Record(_placement(machine, resident), booked=0, sure=True)
        annotations[PLACEMENT_ANNOTATION] = format_record(metadata["uid"], machine.name, record)
    writer = metadata["managedFields"][0]
    metadata |= {
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
        "managedFields": [
            writer | {"fieldsV1": _field_set({"spec": {"containers": spec["containers"]}})},
            {"manager": "kubelet", "operation": "Update", "time": LONG_AGO},
        ],
    }
    return pod


def _placement(machine: Machine, resident: Resident) -> Placement:
    parts = resident.shape.parts
    zones = [zone for zone, _ in resident.pinned] * (len(parts) if machine.scope == "pod" else 1)
    grants = (
        Grant(part.name, resource, zone, amount)
        for part, zone in zip(parts, zones, strict=False)
        for resource, amount in _named(_need(part)).items()
    )
    return Placement(tuple(grants))
