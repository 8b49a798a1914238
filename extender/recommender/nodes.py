"""What the recommender needs to know of a Node."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from extender.errors import FieldError, InputError
from extender.fields import Fields
from extender.files.documents import read_objects, reporting
from extender.kube.client import KubeClient
from extender.objects.cap_annotation import CAP_ANNOTATION, STATE_ANNOTATION
from policies.resources import CPU, MEMORY, is_hugepages

RESOURCES = (CPU, MEMORY)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Node:
    name: str
    labels: Mapping[str, str]
    capacity: Mapping[str, int]  # memory is without hugepages
    allocatable: Mapping[str, int]
    hugepages: int = 0
    cap_text: str = ""
    state_text: str = ""

    def static(self, resource: str) -> int:
        """kubeReserved, systemReserved and the eviction threshold: a Node shows only their sum."""
        return max(0, self.capacity[resource] - self.allocatable[resource])


def parse_node(fields: Fields) -> Node:
    metadata, status = fields.child("metadata"), fields.child("status")
    annotations = metadata.child("annotations")
    capacity, allocatable = status.amounts("capacity"), status.amounts("allocatable")
    for part, amounts in (("capacity", capacity), ("allocatable", allocatable)):
        for resource in RESOURCES:
            if resource not in amounts:
                raise status.child(part).error(resource, "is missing")
    hugepages = sum(amount for name, amount in capacity.items() if is_hugepages(name))
    return Node(
        name=metadata.required_text("name"),
        labels=metadata.scalars("labels"),
        capacity={CPU: capacity[CPU], MEMORY: max(0, capacity[MEMORY] - hugepages)},
        allocatable={resource: allocatable[resource] for resource in RESOURCES},
        hugepages=hugepages,
        cap_text=annotations.text(CAP_ANNOTATION),
        state_text=annotations.text(STATE_ANNOTATION),
    )


def nodes_in_cluster(client: KubeClient, selector: str = "") -> Iterator[Node]:
    for raw in client.list("/api/v1/nodes", {"labelSelector": selector} if selector else None):
        try:
            yield parse_node(Fields(raw))
        except FieldError as error:
            log.warning("skipped node %s: %s", raw["metadata"]["name"], error)


def nodes_in_snapshot(paths: Iterable[str]) -> list[Node]:
    def skip(error: InputError) -> None:
        log.warning("skipped %s", error)

    nodes = {}
    for document in read_objects(paths):
        if document.kind == "Node":
            with reporting(skip), document.located():
                nodes[document.name] = parse_node(document.fields)
    return list(nodes.values())
