"""Checks that `numafit serve` runs, beside a scheduler that leads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from extender.doctor.findings import Check, Finding, unchecked
from extender.errors import FieldError
from extender.fields import Fields
from extender.kube.client import ApiError, KubeClient
from extender.kube.releases import INSTANCE_LABEL, SCHEDULER_LABELS, Release
from extender.output import counted

_STOCK_CONTAINER = "kube-scheduler"
_LONGEST_CAUSE = 300
_STALLED = "so the pods that name its scheduler stay pending"


class Replica(NamedTuple):
    namespace: str
    name: str
    instance: str  # the Helm release
    account: str
    is_static: bool
    trouble: str  # empty if it is ready

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Lease(NamedTuple):
    namespace: str
    name: str

    def is_held(self, client: KubeClient) -> bool | None:
        """None if there is no such Lease, or it may not be read."""
        namespace, name = (quote(each, safe="") for each in self)
        with suppress(ApiError, FieldError):
            lease = client.get(f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}")
            spec = Fields(lease).child("spec")
            ends = (spec.timestamp("renewTime") or 0) + spec.integer("leaseDurationSeconds")
            return bool(spec.text("holderIdentity")) and ends > client.server_time()
        return None


SHIPPED_LEASE = Lease("kube-system", "numafit")


def parse_replica(pod: Fields) -> Replica | None:
    """None unless this pod runs `numafit serve`, or is about to."""
    metadata, spec = pod.child("metadata"), pod.child("spec")
    labels = metadata.child("labels")
    containers = [*spec.children("initContainers"), *spec.children("containers")]
    if SCHEDULER_LABELS.items() <= labels.raw.items():
        serves = any(each.scalar("name") != _STOCK_CONTAINER for each in containers)
    else:
        serves = any(map(_serves, containers))
    if not serves or "deletionTimestamp" in metadata:
        return None
    return Replica(
        metadata.scalar("namespace") or "default",
        metadata.scalar("name"),
        labels.scalar(INSTANCE_LABEL),
        spec.scalar("serviceAccountName"),
        any(each.text("kind") == "Node" for each in metadata.children("ownerReferences")),
        " ".join(_trouble(pod.child("status")).split())[:_LONGEST_CAUSE],
    )


def _serves(container: Fields) -> bool:
    command = container.items("command")
    names = (container.scalar("name"), container.scalar("image"), *command[:1])
    return "serve" in (*command, *container.items("args")) and "numafit" in str(names)


def _trouble(status: Fields) -> str:
    conditions = {each.text("type"): each for each in status.children("conditions")}
    phase = status.text("phase") or "Pending"
    is_ready = "Ready" not in conditions or conditions["Ready"].scalar("status").title() == "True"
    if phase == "Running" and is_ready:
        return ""
    for each in (*status.children("initContainerStatuses"), *status.children("containerStatuses")):
        reason = each.child("state").child("waiting").text("reason")
        if reason not in ("", "PodInitializing"):
            said = each.child("lastState").child("terminated").text("message").strip()
            last_line = f": {said.splitlines()[-1]}" if said else ""
            return f"has container {each.scalar('name')} in {reason}{last_line}"
    if "PodScheduled" in conditions and (said := conditions["PodScheduled"].text("message")):
        return f"is not scheduled: {said}"
    return "is not ready" if phase == "Running" else f"is {phase}"


def check_replicas(
    replicas: Sequence[Replica], leases: dict[Release | None, bool | None], untried: Sequence[str]
) -> Iterator[Finding]:
    """`leases` tells for each release whether its Lease is held, and under None for any other.

    It is empty for a snapshot. `untried` are the pods that wait for numafit's scheduler.
    """
    groups = defaultdict(list)
    for each in replicas:
        groups[each.namespace, each.instance].append(each)
    for release, is_held in leases.items():
        if release and (own := groups.pop((release.namespace, release.instance), None)):
            yield from _of_pods(own, is_held)
        elif replicas and not release:
            continue
        elif is_held:
            yield unchecked(
                Check.SERVE,
                "a scheduler holds the Lease, but no pod of this cluster runs numafit for it",
                "none is needed if numafit runs outside the cluster; ask its /readyz",
            )
        elif not release:
            yield _none_found(untried)
        else:
            yield Finding(
                Check.SERVE,
                f"no numafit replica is running: the release of {release} has no pod, {_STALLED}",
                f"kubectl -n {release.namespace} describe deployment,replicaset tells whether it "
                "is scaled to zero, or why its pods cannot be created",
                untried,
            )
    for own in groups.values():
        yield from _of_pods(own, None)


def _of_pods(replicas: Sequence[Replica], is_held: bool | None) -> Iterator[Finding]:
    down = [each for each in replicas if each.trouble]
    is_up = len(down) < len(replicas)
    if down:
        first = down[0]
        state = f"no numafit replica is running, {_STALLED}"
        if is_up:
            state = (
                f"only {len(replicas) - len(down)} of {len(replicas)} numafit replicas can serve"
            )
        yield Finding(
            Check.SERVE,
            f"{state}: {first} {first.trouble}",
            f"read kubectl -n {first.namespace} describe pod {first.name}, and its logs. "
            "After an upgrade, helm rollback restores the pods that worked",
            [str(each) for each in down],
            is_problem=not is_up,
        )
    if is_up and is_held is False:
        yield Finding(
            Check.SERVE,
            f"no numafit replica holds the scheduler's Lease, {_STALLED}",
            "a failover takes up to 20 s, so look again. If it stays, read kube-scheduler's log",
            [str(each) for each in replicas],
        )


def _none_found(untried: Sequence[str]) -> Finding:
    fix = "install numafit (see docs/install.md), or check --context"
    if untried:
        return Finding(
            Check.SERVE,
            "no numafit replica is running in this cluster, "
            f"and no scheduler has tried {counted(len(untried), 'pod')} meant for it",
            fix,
            untried,
        )
    return unchecked(
        Check.SERVE,
        "no numafit replica is running in this cluster; one outside it cannot be seen",
        fix,
    )
