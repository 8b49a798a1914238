"""Reads which gang a pod belongs to: by numafit's marks, scheduler-plugins' or Kueue's."""

import reprlib
from enum import StrEnum
from typing import NamedTuple

from extender.fields import Fields, Json

GANG, GANG_SIZE = "numafit.dev/gang", "numafit.dev/gang-size"
MAX_GANG = 4096
_POD_GROUP_LABELS = ("scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io")
_KUEUE_NAME, _KUEUE_SIZE = "kueue.x-k8s.io/pod-group-name", "kueue.x-k8s.io/pod-group-total-count"
# The pods of such a group, as of a StatefulSet, may be created only as earlier ones run.
_KUEUE_ONE_BY_ONE = "kueue.x-k8s.io/pod-group-fast-admission"
_KEYS = frozenset({GANG, GANG_SIZE, *_POD_GROUP_LABELS, _KUEUE_NAME})
_MARKS = (*_KEYS, _KUEUE_SIZE, _KUEUE_ONE_BY_ONE)
_LONGEST_NAME = 253


class Source(StrEnum):
    NUMAFIT = "numafit"
    POD_GROUP = "PodGroup"
    KUEUE = "Kueue"


class GangName(NamedTuple):
    namespace: str
    name: str
    source: Source


class Membership(NamedTuple):
    gang: GangName
    size: int = 0  # 0 where a PodGroup has it, or there is a problem
    problem: str = ""
    owner: str = ""  # the UID of the pod's controller
    scheduler: str = ""


def gang_content(annotations: Json, labels: Json, owners: object) -> object:
    """All of a pod's metadata that `parse_membership` reads; None if it has no mark."""
    if _KEYS.isdisjoint(annotations) and _KEYS.isdisjoint(labels):
        return None
    marks = [{k: each[k] for k in _MARKS if k in each} for each in (annotations, labels)]
    return marks, owners


def parse_membership(metadata: Fields, spec: Fields, namespace: str) -> Membership | None:
    annotations, labels = metadata.child("annotations"), metadata.child("labels")
    if _KEYS.isdisjoint(annotations.raw) and _KEYS.isdisjoint(labels.raw):
        return None
    owners = (each for each in metadata.children("ownerReferences") if each.raw.get("controller"))
    owner = next((each.text("uid") for each in owners), "")

    def member(name: str, source: Source, size: int = 0, problem: str = "") -> Membership:
        gang = GangName(namespace, name[:_LONGEST_NAME], source)
        return Membership(gang, size, problem, owner, spec.scalar("schedulerName"))

    if name := annotations.scalar(GANG).strip():
        return member(name, Source.NUMAFIT, *_size(annotations, GANG_SIZE))
    if GANG in labels:
        return member("", Source.NUMAFIT, 0, f"{GANG} must be an annotation, and not a label")
    if GANG_SIZE in annotations:
        return member("", Source.NUMAFIT, 0, f"the annotation {GANG} is missing")
    if name := next(filter(None, map(labels.scalar, _POD_GROUP_LABELS)), ""):
        return member(name, Source.POD_GROUP)
    if (name := labels.scalar(_KUEUE_NAME)) and annotations.scalar(_KUEUE_ONE_BY_ONE) != "true":
        return member(name, Source.KUEUE, *_size(annotations, _KUEUE_SIZE))
    return None


def scheduling_group(spec: Fields) -> str:
    """The pod's group in the Kubernetes gang API, which the scheduler itself keeps together."""
    old = spec.child("workloadRef")
    parts = (old.scalar(key) for key in ("name", "podGroup", "podGroupReplicaKey"))
    return spec.child("schedulingGroup").scalar("podGroupName") or "/".join(filter(None, parts))


def parse_min_member(pod_group: Fields) -> int:
    return max(pod_group.child("spec").integer("minMember"), 1)


def _size(annotations: Fields, key: str) -> tuple[int, str]:
    text = annotations.scalar(key).strip()
    if text.isascii() and text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_GANG:
        return int(text), ""
    got = f"is {reprlib.repr(text)}" if key in annotations else "is missing"
    return 0, f"the annotation {key} {got}; write a whole number from 1 to {MAX_GANG}"
