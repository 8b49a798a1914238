"""Reads who would make a pod anew."""

from functools import lru_cache
from typing import NamedTuple

from extender.fields import SWITCH_WORDS, Fields
from extender.objects.memo import by_content

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
# Files that are written by hand may leave `controller` out.
_CONTROLLERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job", "DaemonSet", "Node")


class Owner(NamedTuple):
    kind: str
    name: str


_shared = lru_cache(maxsize=8192)(Owner)


@by_content(lambda metadata: (metadata.raw.get("ownerReferences"), None))
def parse_controller(metadata: Fields) -> Owner | None:
    for each in sorted(metadata.children("ownerReferences"), key=lambda e: "controller" not in e):
        kind = each.text("kind")
        if SWITCH_WORDS.get(each.scalar("controller"), kind in _CONTROLLERS):
            return _shared(kind, each.scalar("name"))
    return None


def is_per_node(metadata: Fields) -> bool:
    """Whether this is a DaemonSet's pod, or a static one. Files may leave `apiVersion` out.

    Such pods are spared, so a false claim must not last. The kubelet deletes a mirror that it does
    not know, and the garbage collector a pod whose only owner is a DaemonSet that does not exist.
    """
    if MIRROR_ANNOTATION in metadata.child("annotations"):
        return True
    owners = list(metadata.children("ownerReferences"))
    return (
        len(owners) == 1
        and owners[0].text("kind") == "DaemonSet"
        and owners[0].text("apiVersion", "apps/v1") == "apps/v1"
    )
