"""Fifty pod shapes, and their pods as the API server stores them."""

import random
import uuid
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from tests.lab import Json, container, make_pod

GPU = "example.com/gpu"
NAMESPACE = "default"
LONG_AGO = "2024-01-01T00:00:00Z"


class Part(NamedTuple):
    """A container."""

    name: str
    millicores: int
    mebibytes: int
    gpus: int = 0


class Shape(NamedTuple):
    app: Part
    sidecars: tuple[Part, ...] = ()
    has_init: bool = False
    guaranteed: bool = True

    @property
    def parts(self) -> tuple[Part, ...]:
        """Those that keep running, in the order of admission."""
        return (*self.sidecars, self.app)

    def variant(self, number: int) -> "Shape":
        """A shape of its own for each number, by way of one more small sidecar."""
        extra = Part("extra", 1 + number % 997, 16 + number // 997)
        return self._replace(sidecars=(*self.sidecars, extra))


def _draw_shapes(count: int) -> list[Shape]:
    draw = random.Random(0)
    sidecars = (Part("proxy", 1000, 512), Part("logs", 250, 128))
    shapes: dict[Shape, None] = {}
    while len(shapes) < count:
        guaranteed = len(shapes) % 10 != 9
        cpus = draw.choice((2, 4, 6, 8, 8, 10, 10, 12))
        gpus = draw.choice((0, 0, 0, 0, 0, 0, 1, 2)) if guaranteed else 0
        app = Part("app", cpus * 1000, cpus * draw.choice((1, 2, 3, 4)) * 1024, gpus)
        shape = Shape(app, sidecars[: draw.choice((0, 0, 1, 2))], draw.random() < 0.2, guaranteed)
        shapes[shape] = None
    return list(shapes)


SHAPES = _draw_shapes(50)
# The small, unpinned pods that make up most of a cluster's count.
FILLERS = [Shape(Part("app", 10 * size, 32 * size), guaranteed=False) for size in range(1, 6)]
NEEDS_NOTHING = Shape(Part("app", 0, 0), guaranteed=False)


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def uid_of(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def pending_pod(shape: Shape, name: str, created: str = LONG_AGO) -> Json:
    spec, managed_fields = _template(shape)
    metadata = {
        "name": name,
        "namespace": NAMESPACE,
        "uid": uid_of(name),
        "resourceVersion": "1",
        "creationTimestamp": created,
        "labels": {"app": name.rpartition("-")[0]},
        "managedFields": managed_fields,
    }
    burstable = "Burstable" if shape.app.millicores else "BestEffort"
    status = {"phase": "Pending", "qosClass": "Guaranteed" if shape.guaranteed else burstable}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def bound_pod(shape: Shape, name: str, node: str, since: str = LONG_AGO) -> Json:
    pod = pending_pod(shape, name, since)
    pod["status"]["conditions"] = [_condition("PodScheduled", since)]
    return pod | {"spec": pod["spec"] | {"nodeName": node}}


def running_pod(shape: Shape, name: str, node: str, since: str = LONG_AGO) -> Json:
    def status_of(each: Json) -> Json:
        lasts = each["name"] != "setup"
        finished = {"terminated": {"exitCode": 0, "finishedAt": since}}
        state = {"running": {"startedAt": since}} if lasts else finished
        return {"name": each["name"], "image": each["image"], "ready": True, "state": state}

    pod = bound_pod(shape, name, node, since)
    conditions = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    pod["status"] |= {
        "phase": "Running",
        "startTime": since,
        "conditions": [_condition(kind, since) for kind in conditions],
        "initContainerStatuses": list(map(status_of, pod["spec"].get("initContainers", []))),
        "containerStatuses": list(map(status_of, pod["spec"]["containers"])),
    }
    return pod


def _condition(kind: str, since: str) -> Json:
    return {"type": kind, "status": "True", "lastProbeTime": None, "lastTransitionTime": since}


@lru_cache(maxsize=256)
def _template(shape: Shape) -> tuple[Json, list[Json]]:
    def build(part: Part, sidecar: bool = False) -> Json:
        amounts = {"cpu": f"{part.millicores}m", "memory": f"{part.mebibytes}Mi"}
        requests = (amounts if part.millicores else {}) | ({GPU: part.gpus} if part.gpus else {})
        limits = requests if shape.guaranteed else {}
        return container(part.name, limits, requests, sidecar=sidecar) | {
            "imagePullPolicy": "IfNotPresent",
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
        }

    inits = [build(Part("setup", 100, 64))] if shape.has_init else []
    inits += [build(each, sidecar=True) for each in shape.sidecars]
    defaults = {"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "priority": 0}
    spec = make_pod("", [build(shape.app)], inits, **defaults)["spec"]
    owner = {"manager": "kube-controller-manager", "operation": "Update", "time": LONG_AGO}
    return spec, [owner | {"fieldsType": "FieldsV1", "fieldsV1": _field_set({"spec": spec})}]


def _field_set(value: object) -> Json:
    """managedFields are about half of a real pod's JSON, so parsing them is part of the cost."""
    if isinstance(value, list):
        return {f'k:{{"name":"{each["name"]}"}}': _field_set(each) for each in value}
    if isinstance(value, dict):
        return {f"f:{key}": _field_set(each) for key, each in value.items()}
    return {}
