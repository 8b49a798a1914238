"""Reads who would make a pod anew."""

from functools import lru_cache
from typing import NamedTuple

from extender.fields import SWITCH_WORDS, Fields

# A Node owns the mirrors of its static pods. The garbage collector deletes a pod that names one of
# these falsely, but leaves alone one whose owner is of a kind that it does not know.
_PER_NODE_OWNERS = {"DaemonSet": "apps/v1", "Node": "v1"}
# Files that are written by hand may leave `controller` out.
_CONTROLLERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job", *_PER_NODE_OWNERS)


class Owner(NamedTuple):
    kind: str
    name: str


_shared = lru_cache(maxsize=8192)(Owner)


def parse_controller(metadata: Fields) -> Owner | None:
    for each in metadata.children("ownerReferences"):
        kind = each.text("kind")
        if SWITCH_WORDS.get(each.scalar("controller"), kind in _CONTROLLERS):
            return _shared(kind, each.scalar("name"))
    return None


def is_per_node(metadata: Fields) -> bool:
    """Whether this is a DaemonSet's pod, or a static one. Files may leave `apiVersion` out."""
    return any(
        (version := _PER_NODE_OWNERS.get(each.text("kind")))
        and each.text("apiVersion", version) == version
        for each in metadata.children("ownerReferences")
    )
