"""Reads what the cache needs to know of a node."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from extender.config.model import Config, NodePool
from extender.errors import FieldError, InputError
from extender.fields import Fields
from extender.objects.cap_annotation import CAP_ANNOTATION, STATE_ANNOTATION, Cap, parse_cap
from extender.objects.node_rules import (
    CORDON,
    NOT_READY,
    UNREACHABLE,
    Taint,
    is_avoided,
    parse_taints,
    readiness_taints,
)
from policies.budgets import Labels
from policies.resources import is_device
from policies.versions import Version, parse_version

_UNREADABLE = Taint("(taints that cannot be read)", "", "NoSchedule")


class Node(NamedTuple):
    name: str
    uid: str
    created: float | None
    pool: NodePool | None
    allocatable: Mapping[str, int]
    capacity: Mapping[str, int]  # of devices only; it includes the unhealthy ones
    boot_id: str = ""
    cap: Cap | None = None
    cap_error: str = ""  # why the annotation is ignored
    handlers: frozenset[str] | None = None  # None when the runtime does not report them
    images: Mapping[str, int] = {}  # sizes by name; read only when they count for the score
    labels: Labels = ()
    taints: tuple[Taint, ...] = ()  # a cordon and a lack of readiness among them
    version: Version | None = None  # its kubelet's
    is_avoided: bool = False  # by a PreferNoSchedule taint

    @property
    def is_cordoned(self) -> bool:
        return CORDON in self.taints

    @property
    def is_ready(self) -> bool:
        return not any(each.key in (NOT_READY.key, UNREACHABLE.key) for each in self.taints)

    def lists(self, resource: str) -> bool:
        """A removed plugin's resource stays behind as 0. It does not count: DRA may serve it."""
        amount = self.allocatable.get(resource)
        return amount is not None and bool(
            amount or self.capacity.get(resource) or not is_device(resource)
        )


def parse_node(node: Fields, config: Config) -> Node:
    metadata, status = node.child("metadata"), node.child("status")
    annotations = metadata.child("annotations")
    labels = metadata.scalars("labels")
    cap, cap_error = None, ""
    if CAP_ANNOTATION in annotations:
        try:
            cap = parse_cap(
                annotations.scalar(CAP_ANNOTATION), annotations.scalar(STATE_ANNOTATION)
            )
        except InputError as error:
            cap_error = str(error)
    taints: tuple[Taint, ...] = (_UNREADABLE,)
    avoided = False
    with suppress(FieldError):  # no verb's verdict depends on these
        taints = (*parse_taints(node.child("spec")), *readiness_taints(status))
        avoided = is_avoided(node.child("spec"))
    handlers = frozenset(each.text("name") for each in status.children("runtimeHandlers"))
    images = status.children("images") if config.image_locality.weight else ()
    # The API server fills allocatable in from capacity, so a file written by hand may lack it.
    amounts = status.amounts("allocatable" if "allocatable" in status else "capacity")
    return Node(
        sys.intern(metadata.scalar("name")),
        metadata.text("uid"),
        metadata.timestamp("creationTimestamp"),
        config.pool_for(labels),
        {sys.intern(resource): amount for resource, amount in amounts.items()},
        {sys.intern(name): n for name, n in status.amounts("capacity").items() if is_device(name)},
        status.child("nodeInfo").text("bootID"),
        cap,
        cap_error,
        handlers or None,
        {
            sys.intern(str(name)): image.integer("sizeBytes")
            for image in images
            for name in image.items("names")
        },
        tuple(map(_shared_label, labels.items())),
        tuple(dict.fromkeys(taints)),
        parse_version(str(status.child("nodeInfo").raw.get("kubeletVersion")))
        or config.kube_version,
        avoided,
    )


@lru_cache(maxsize=4096)
def _shared_label(label: tuple[str, str]) -> tuple[str, str]:
    """Most labels recur on every node of a pool."""
    return label
