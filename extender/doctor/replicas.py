"""Checks that `numafit serve` runs, beside a scheduler that leads."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

from extender.address import DEFAULT_BIND, Address, parse_address
from extender.doctor.findings import Check, Finding, unchecked
from extender.errors import FieldError
from extender.fields import Fields
from extender.kube.client import ApiError, KubeClient
from extender.kube.releases import INSTANCE_LABEL, SCHEDULER_LABELS, Release
from extender.output import counted

_STOCK_CONTAINER = "kube-scheduler"
_LONGEST_CAUSE = 300
_STALLED = "so the pods that name its scheduler stay pending"
_STUCK = re.compile(r"has container \S+ in (\w*(BackOff|Err|Invalid)|a crash loop)")
_SLOWEST_START = 600.0  # seconds; a Deployment's default deadline
_STEADY_RUN = 600.0  # seconds after which the kubelet forgets a container's crashes
_LOOP = 3  # restarts
_BIND = re.compile(r"--bind[= ]+(\S+)")
_ELECTS = re.compile(r"--leader-elect(?:=(\w+)|(?![\w-]))")
_LEASE_FLAG = re.compile(r"--leader-elect-resource-(namespace|name)[= ]+([\w.-]+)")


class Replica(NamedTuple):
    namespace: str
    name: str
    instance: str  # the Helm release
    account: str
    is_static: bool
    trouble: str  # empty if it is ready
    bind: Address | None  # None if its arguments do not tell
    scheduler_flags: str
    since: float | None  # when it became ready, or ceased to be
    deployment: str  # empty if it has none

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def belongs_to(self, release: Release) -> bool:
        return (self.namespace, self.instance) == (release.namespace, release.instance)


class Leadership(Enum):
    HELD = auto()
    VACANT = auto()  # the Lease has run out, or was never created
    UNREADABLE = auto()
    NO_ELECTION = auto()
    NOT_ASKED = auto()  # it is not known by which Lease the scheduler elects a leader


class Lease(NamedTuple):
    namespace: str
    name: str
    is_used: bool = True

    def under(self, flags: str) -> "Lease":
        """kube-scheduler's flags win over its file."""
        given, switches = dict(_LEASE_FLAG.findall(flags)), _ELECTS.findall(flags)
        return Lease(
            given.get("namespace", self.namespace),
            given.get("name", self.name),
            switches[-1].lower() not in ("false", "f", "0") if switches else self.is_used,
        )

    def leadership(self, client: KubeClient) -> Leadership:
        if not self.is_used:
            return Leadership.NO_ELECTION
        namespace, name = quote(self.namespace, safe=""), quote(self.name, safe="")
        try:
            lease = client.get(f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}")
            spec = Fields(lease).child("spec")
            ends = (spec.timestamp("renewTime") or 0) + spec.integer("leaseDurationSeconds")
            is_held = spec.text("holderIdentity") and ends > client.server_time()
        except (ApiError, FieldError) as error:
            is_absent = isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND
            return Leadership.VACANT if is_absent else Leadership.UNREADABLE
        return Leadership.HELD if is_held else Leadership.VACANT


SHIPPED_LEASE = Lease("kube-system", "numafit")


def leadership_among(replicas: Sequence[Replica], lease: Lease, client: KubeClient) -> Leadership:
    """`lease` is the file's. Flags differ during a rollout, and one leader is enough."""
    leases = {lease.under(each.scheduler_flags) for each in replicas if not each.trouble}
    states = {each.leadership(client) for each in leases or [lease]}
    order = (Leadership.HELD, Leadership.NO_ELECTION, Leadership.UNREADABLE, Leadership.VACANT)
    return min(states, key=order.index)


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
        next((_bind(each) for each in containers if "serve" in _words(each)), None),
        " ".join(word for each in containers if _schedules(each) for word in _words(each)),
        _since(pod),
        _deployment(metadata),
    )


def _since(pod: Fields) -> float | None:
    conditions = pod.child("status").children("conditions")
    times = {each.text("type"): each.timestamp("lastTransitionTime") for each in conditions}
    created = pod.child("metadata").timestamp("creationTimestamp")
    return times.get("Ready") or times.get("PodScheduled") or created


def _deployment(metadata: Fields) -> str:
    """A Deployment names its ReplicaSets after itself and their template's hash."""
    suffix = f"-{metadata.child('labels').scalar('pod-template-hash')}"
    for each in metadata.children("ownerReferences"):
        if each.text("kind") == "ReplicaSet" and each.scalar("name").endswith(suffix):
            return each.scalar("name").removesuffix(suffix)
    return ""


def _words(container: Fields) -> list[str]:
    return [str(each) for each in (*container.items("command"), *container.items("args"))]


def _bind(container: Fields) -> Address | None:
    *_, text = str(DEFAULT_BIND), *_BIND.findall(" ".join(_words(container)))
    try:
        return parse_address(text)
    except ValueError:
        return None


def _names(container: Fields) -> str:
    command = container.items("command")
    return str((container.scalar("name"), container.scalar("image"), *command[:1]))


def _serves(container: Fields) -> bool:
    return "serve" in _words(container) and "numafit" in _names(container)


def _schedules(container: Fields) -> bool:
    return "scheduler" in _names(container)


def _trouble(status: Fields) -> str:
    conditions = {each.text("type"): each for each in status.children("conditions")}
    phase = status.text("phase") or "Pending"
    is_ready = "Ready" not in conditions or conditions["Ready"].scalar("status").title() == "True"
    if phase == "Running" and is_ready:
        return ""
    for each in (*status.children("initContainerStatuses"), *status.children("containerStatuses")):
        reason = each.child("state").child("waiting").text("reason")
        ended = each.child("lastState").child("terminated")
        if _is_between_crashes(each):
            reason, ended = "a crash loop", each.child("state").child("terminated")
        if reason not in ("", "PodInitializing"):
            said = ended.text("message").strip()
            last_line = f": {said.splitlines()[-1]}" if said else ""
            return f"has container {each.scalar('name')} in {reason}{last_line}"
    if "PodScheduled" in conditions and (said := conditions["PodScheduled"].text("message")):
        return f"is not scheduled: {said}"
    return "is not ready" if phase == "Running" else f"is {phase}"


def _is_between_crashes(container: Fields) -> bool:
    """The kubelet shows the exit for a while before it shows CrashLoopBackOff."""
    ended = container.child("state").child("terminated")
    if not ended.raw or container.flag("ready"):  # as an init container is, once it is done
        return False
    finished = ended.timestamp("finishedAt") or 0
    lasted = finished - (ended.timestamp("startedAt") or finished)
    return container.integer("restartCount") >= _LOOP and lasted < _STEADY_RUN


def check_replicas(
    replicas: Sequence[Replica],
    releases: Mapping[Release, Leadership],
    of_others: Leadership,
    untried: Sequence[str],
    now: float,
) -> Iterator[Finding]:
    """`of_others` is for replicas of no release. `untried` are the pods that wait for numafit."""
    for release, leadership in releases.items():
        if own := [each for each in replicas if each.belongs_to(release)]:
            yield from _of_pods(own, leadership, now)
        else:
            yield without_replicas(release, leadership, untried)
    others = defaultdict(list)
    for each in replicas:
        if not any(map(each.belongs_to, releases)):
            others[each.namespace, each.instance].append(each)
    for own in others.values():
        yield from _of_pods(own, of_others, now)


def _of_pods(replicas: Sequence[Replica], leadership: Leadership, now: float) -> Iterator[Finding]:
    down = [each for each in replicas if each.trouble]
    up = len(replicas) - len(down)
    if down:
        stuck = [each for each in down if _STUCK.match(each.trouble)]
        stuck += (each for each in down if each.since and each.since < now - _SLOWEST_START)
        first, is_problem = (stuck or down)[0], bool(stuck) or not up
        state = f"no numafit replica is running, {_STALLED}"
        if up:
            state = f"only {up} of {len(replicas)} numafit replicas can serve"
        yield Finding(
            Check.SERVE,
            f"{state}: {first} {first.trouble}",
            f"read kubectl -n {first.namespace} describe pod {first.name}, and its logs. "
            "After an upgrade, helm rollback restores the pods that worked",
            [str(each) for each in down],
            is_problem=is_problem,
            is_gap=not is_problem,  # whether it will start is not known yet
        )
    if up and leadership is Leadership.VACANT:
        yield Finding(
            Check.SERVE,
            f"no numafit replica holds the scheduler's Lease, {_STALLED}",
            "a failover takes up to 20 s, so look again. If it stays, read kube-scheduler's log",
            [str(each) for each in replicas],
        )
    elif up > 1 and leadership is Leadership.NO_ELECTION:
        yield Finding(
            Check.SERVE,
            f"{up} numafit replicas run with no leader election, so they can book the same zones",
            "turn leader election on, or run one replica",
            [str(each) for each in replicas],
        )
    elif up and leadership is Leadership.UNREADABLE:
        yield unchecked(
            Check.SERVE,
            "the scheduler's Lease cannot be read, so it is not known whether a replica leads",
            "run doctor as a user who may get leases.coordination.k8s.io",
        )


def without_replicas(
    release: Release | None, leadership: Leadership, untried: Sequence[str]
) -> Finding:
    """For a release that has no pod, or for a cluster that has neither."""
    if leadership is Leadership.HELD:
        return unchecked(
            Check.SERVE,
            "a scheduler holds the Lease, but no pod of this cluster runs numafit for it",
            "none is needed if numafit runs outside the cluster; ask its /readyz",
        )
    if release:
        return Finding(
            Check.SERVE,
            f"no numafit replica is running: the release of {release} has no pod, {_STALLED}",
            f"kubectl -n {release.namespace} describe deployment,replicaset tells whether it "
            "is scaled to zero, or why its pods cannot be created",
            untried,
        )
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
