"""A small cluster with a little of everything that the zone map shows."""

import json

from tests.lab import container, make_node, make_nrt, make_pod
from tests.rig import START, Rig, on, stamp

GPU = "nvidia.com/gpu"
CONFIG = {
    "nodePools": [
        {"name": "gpu", "selector": {"pool": "gpu"}},
        {"name": "canary", "selector": {"pool": "canary"}, "mode": "observe"},
        {"name": "radio", "selector": {"pool": "radio"}},
    ]
}


def _amounts(cpus, gib, gpus=0):
    return {"cpu": cpus, "memory": f"{gib}Gi", **({GPU: gpus} if gpus else {})}


def _pod(name, *amounts):
    namespace, name = name.split("/")
    return make_pod(name, [container("app", _amounts(*amounts))], namespace=namespace, uid=name)


def _machine(name, *used, annotations=None):
    """Zones of 32 CPUs and 128 GiB, and of 4 GPUs if `used` has a third figure."""
    sizes = (32, 128, 4)
    zones, pods = [], []
    for index, amounts in enumerate(used):
        size = _amounts(*sizes[: len(amounts)])
        free = _amounts(*(whole - part for whole, part in zip(sizes, amounts, strict=False)))
        zones.append({resource: (free.get(resource, 0), size[resource]) for resource in size})
        if any(amounts):
            pods.append(on(name, _pod(f"apps/{name}-{index}", *amounts)))
    names = [("apps", pod["metadata"]["name"]) for pod in pods]
    labels = {"pool": name.partition("-")[0]}
    node = make_node(name, zones, labels=labels, annotations=annotations)
    return [node, make_nrt(name, zones, pods=names), *pods]


def cordoned(node):
    return node | {"spec": {"unschedulable": True}}


def unreachable(node):
    conditions = [{"type": "Ready", "status": "Unknown"}]
    return node | {"status": node["status"] | {"conditions": conditions}}


def busy_cluster():
    cap = json.dumps({"cpu": "61500m", "memory": "244Gi", "expires": stamp(START + 1500)})
    leaving = _machine("radio-1", (14, 40), (22, 64))
    rig = Rig(
        *_machine("gpu-1", (12, 48, 1), (20, 96, 3)),
        *_machine("gpu-2", (32, 64, 2), (10, 32, 1)),
        *_machine("gpu-3", (18, 80, 2), (16, 56, 2), annotations={"numafit.dev/allocatable": cap}),
        *leaving,
        *_machine("radio-2", (20, 24), (18, 72)),
        *_machine("canary-1", (20, 48), (21, 32)),
        config=CONFIG,
    )
    rig.service.why_not_ready = list  # a rig starts no watches
    rig.wait(100)
    rig.remove(leaving[2])
    rig.bound(_pod("ml/embedder-0", 12, 40, 2), "gpu-1")
    rig.wait(9)
    observed = _pod("ran/du-canary", 16, 16)
    rig.bound(observed, "canary-1", phase="Pending")
    rig.put(on("canary-1", observed, "Failed", reason="TopologyAffinityError"))
    rig.wait(6)
    rig.filter(_pod("ml/trainer-0", 16, 32, 3), ["gpu-1", "gpu-3"])
    rig.wait(14)
    rig.filter(_pod("ran/du-7", 16, 32), ["radio-2"])
    rig.wait(3)
    return rig
