"""The kinds of object that numafit reads, and how to list them."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import chain

from extender.errors import ClusterError
from extender.fields import Json
from extender.kube.client import TIMEOUT, ApiError, KubeClient

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resource:
    name: str
    # API roots, in order of preference. The next is tried when one is not served.
    roots: tuple[str, ...]
    # HTTP statuses that mean "go on with an empty list", each with any warning to give.
    absent_on: Mapping[int, str] = field(default_factory=dict, compare=False)
    selector: str = ""  # of fields

    @property
    def params(self) -> dict[str, str]:
        return {"fieldSelector": self.selector} if self.selector else {}

    @property
    def paths(self) -> list[str]:
        return [f"{root}/{self.name}" for root in self.roots]


NODES = Resource("nodes", ("/api/v1",))
PODS = Resource("pods", ("/api/v1",))
TOPOLOGIES = Resource(
    "noderesourcetopologies",
    ("/apis/topology.node.k8s.io/v1alpha2", "/apis/topology.node.k8s.io/v1alpha1"),
    {
        HTTPStatus.NOT_FOUND: "the NodeResourceTopology CRD is not installed, so no node gets a"
        " NUMA check; the chart installs it with agent.enabled, and so do other exporters"
    },
)
RUNTIME_CLASSES = Resource(
    "runtimeclasses",
    ("/apis/node.k8s.io/v1",),
    {
        HTTPStatus.FORBIDDEN: "not allowed to list runtimeclasses.node.k8s.io, so a manifest's"
        " RuntimeClass adds no overhead; grant list and watch on them"
    },
)
DISRUPTION_BUDGETS = Resource(
    "poddisruptionbudgets",
    ("/apis/policy/v1",),
    {
        HTTPStatus.FORBIDDEN: "not allowed to list poddisruptionbudgets.policy, so numafit adds no"
        " victims to a preemption, and evicts none; grant list and watch on them"
    },
)
POD_GROUPS = Resource(
    "podgroups",
    ("/apis/scheduling.x-k8s.io/v1alpha1",),
    {
        HTTPStatus.NOT_FOUND: "",
        HTTPStatus.FORBIDDEN: "not allowed to list podgroups.scheduling.x-k8s.io, so pods with a"
        " pod-group label are placed one by one; grant list and watch on them",
    },
)
VOLUME_CLAIMS = Resource(
    "persistentvolumeclaims",
    ("/api/v1",),
    {
        HTTPStatus.NOT_FOUND: "",
        HTTPStatus.FORBIDDEN: "not allowed to list persistentvolumeclaims, so before Kubernetes"
        " 1.35 no room is held for a pod that waits for a volume; grant list and watch on them",
    },
)
RESOURCE_CLAIMS, RESOURCE_SLICES = (
    Resource(
        name,
        tuple(f"/apis/resource.k8s.io/{version}" for version in ("v1", "v1beta2", "v1beta1")),
        {
            HTTPStatus.NOT_FOUND: "",
            HTTPStatus.FORBIDDEN: f"not allowed to list {name}.resource.k8s.io, so the zones of"
            " DRA devices are not known; grant list and watch on them",
        },
    )
    for name in ("resourceclaims", "resourceslices")
)


class AbsentError(ClusterError):
    """An optional resource cannot be listed. The message is the warning to give."""

    def warn(self) -> None:
        if str(self):
            log.warning("%s", self)


def open_list(
    client: KubeClient, resource: Resource, timeout: float = TIMEOUT, *, for_watch: bool = False
) -> tuple[str, Iterator[Json]]:
    """The path that serves the resource, and its pages. Only the first is fetched yet."""
    untried, fetch = resource.paths, client.consistent_pages if for_watch else client.pages
    while True:
        path = untried.pop(0)
        pages = fetch(path, resource.params, timeout)
        try:
            return path, chain([next(pages)], pages)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND and untried:
                continue
            if error.status in resource.absent_on:
                raise AbsentError(resource.absent_on[error.status]) from error
            raise


def list_or_raise(client: KubeClient, resource: Resource) -> Iterator[Json]:
    """Every object, once."""
    _, pages = open_list(client, resource)
    return (item for page in pages for item in page["items"])


def list_all(client: KubeClient, resource: Resource) -> Iterator[Json]:
    """An absent optional resource gives a warning and no objects."""
    try:
        yield from list_or_raise(client, resource)
    except AbsentError as absence:
        absence.warn()
