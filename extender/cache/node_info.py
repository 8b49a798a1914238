"""Everything that is known of one node, and the view of it that pods are judged on."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from extender.cache.holds import Hold
from extender.cache.lifecycles import KUBELET_REASONS, new_lifecycle, seen
from extender.cache.topology import Mismatch, Topology, declared_settings
from extender.cache.trust import DOUBT_PERIODS, Trust, offered_by
from extender.config.model import Config, Mode
from extender.objects.nodes import Node
from extender.objects.pods import Pod
from extender.objects.topology import Nrt
from policies.doubts import Doubt
from policies.fit import NodeView
from policies.refusal import Code
from policies.resources import PODS, is_device
from policies.zones.estimate import ZoneEstimate
from policies.zones.exact_state import ExactState
from policies.zones.lifecycle import NEVER, PodLifecycle
from policies.zones.nrt_sample import NrtSample
from policies.zones.tracker import ZoneTracker

_Value = TypeVar("_Value")


class NodeInfo(NamedTuple):
    """Each change gives a new value, whose `view` is behind until it is `advanced`."""

    config: Config
    trust: Trust
    node: Node | None = None
    topology: Topology | None = None
    sample: NrtSample | None = None  # None without a usable NRT
    pods: Mapping[str, Pod] = {}  # bound or assumed, and not finished
    requested: Mapping[str, int] = {}
    holds: Mapping[str, Hold] = {}  # by UID
    zones: ZoneTracker = ZoneTracker()
    mismatch: Mismatch = Mismatch()
    view: NodeView | None = None  # None without a Node
    deadline: float = NEVER  # when the view changes by itself

    @classmethod
    def empty(cls, config: Config) -> "NodeInfo":
        return cls(config, Trust(DOUBT_PERIODS * config.exporter_period))

    @property
    def nrt(self) -> Nrt | None:
        return self.topology.nrt if self.topology else None

    @property
    def exact(self) -> ExactState | None:
        """The agent's state, while the zones are followed from it."""
        return self.zones.source if isinstance(self.zones.source, ExactState) else None

    @property
    def is_empty(self) -> bool:
        return not (self.node or self.topology or self.pods or self.holds or self.zones.finished)

    def with_node(self, node: Node | None, now: float) -> "NodeInfo":
        old, info = self.node, self._replace(node=node)
        if old and (node is None or node.uid != old.uid):
            topology = self.topology and self.topology._replace(outlived_its_node=True)
            info = info._replace(topology=topology, trust=Trust(self.trust.limit))
        elif old and node:
            info = info._replace(trust=self.trust.node_changed(old, node, self.nrt, now))
            if _bears_on_zones(old) == _bears_on_zones(node):
                return info
        return info._sampled()

    def with_topology(self, topology: Topology | None, now: float) -> "NodeInfo":
        old, nrt = self.nrt, topology.nrt if topology else None
        listed = topology and topology.listed
        if listed and nrt == old:
            return self._readable()
        trust = self.trust.topology_written(nrt, now)
        if (old or not listed) and (old and old.report.zones) != (nrt and nrt.report.zones):
            trust = trust.something_changed()
        return self._replace(topology=topology, trust=trust)._sampled()

    def with_unreadable_topology(self, now: float) -> "NodeInfo":
        """The last good NRT stays in use."""
        return self._replace(trust=self.trust.topology_unreadable(now))

    def with_hold(self, uid: str, hold: Hold | None) -> "NodeInfo":
        return self._replace(holds=_with(self.holds, uid, hold))

    def with_assumed(self, pod: Pod, now: float) -> "NodeInfo":
        life = new_lifecycle(pod, now)._replace(assumed=True)
        return self._charging(pod.uid, pod)._replace(zones=self.zones.with_pod(life, now))

    def with_bound(self, pod: Pod, now: float, *, listed: bool) -> "NodeInfo":
        zones, trust = self.zones, self.trust
        life = seen(zones.pods.get(pod.uid), pod, now, listed=listed)
        if not pod.progress.finished:
            return self._charging(pod.uid, pod)._replace(zones=zones.with_pod(life, now))
        is_known = pod.uid in self.pods
        if pod.progress.failure not in KUBELET_REASONS:
            trust = trust.something_changed() if is_known and pod.demand.pins_anything else trust
        elif not pod.traits.skips_numa:  # a pod that asked not to be checked bans no other
            bound = pod.scheduled or pod.started or pod.created
            trust = trust.kubelet_refused(
                pod.demand, min(bound, now) if listed and not is_known else now
            )
        # One that was never seen running has left no trace that could be followed.
        zones = (zones.with_pod(life, now) if is_known else zones).with_finished(pod.uid, life)
        return self._charging(pod.uid, None)._replace(zones=zones, trust=trust)

    def with_listed(self, pods: Sequence[Pod], lives: Sequence[PodLifecycle]) -> "NodeInfo":
        """`with_bound` for each of the first list's running pods, at once."""
        requested = dict(self.requested)
        for pod in pods:
            for resource, amount in (*pod.traits.demand.requests, (PODS, 1)):
                requested[resource] = requested.get(resource, 0) + amount
        return self._replace(
            pods={**self.pods, **{pod.uid: pod for pod in pods}},
            requested=requested,
            zones=self.zones.with_listed(lives),
        )

    def without_pod(self, uid: str, now: float, *, is_watched: bool = False) -> "NodeInfo":
        """The pod has been deleted. Only the watch tells when."""
        pod, trust = self.pods.get(uid), self.trust
        if pod and pod.demand.pins_anything:
            trust = trust.something_changed()
        zones = self.zones.with_departure(uid, now, is_watched=is_watched).with_finished(uid, None)
        return self._charging(uid, None)._replace(zones=zones, trust=trust)

    def without_assumed(self, uid: str, now: float) -> "NodeInfo":
        """The pod never got here."""
        return self._charging(uid, None)._replace(zones=self.zones.without_assumed(uid, now))

    def at_face_value(self, now: float) -> "NodeInfo":
        """Starts over from the pods, and infers nothing until the next NRT."""
        zones = ZoneTracker(finished=self.zones.finished)
        for pod in self.pods.values():
            life = seen(None, pod, now, listed=True) if pod.node else new_lifecycle(pod, now)
            zones = zones.with_pod(life, now)
        sample = self.sample and self.sample._replace(infers=False)
        return self._replace(sample=sample, zones=zones.with_source(sample, same_machine=False))

    def without_zones(self, now: float) -> "NodeInfo":
        """Keeps pods that pin something away, until the next NRT or the end of that doubt."""
        trust = self.trust._replace(unreadable_until=now + self.trust.limit)
        return self._replace(sample=None, trust=trust).at_face_value(now)

    def with_last_view(self, now: float) -> "NodeInfo":
        """When no other can be made. It is out of date, so it takes no pod that pins anything."""
        if view := self.view:
            doubt = Doubt(Code.UNREADABLE_TOPOLOGY, NEVER, frozenset(view.room))
            view = replace(view, doubts=(doubt,))
        return self._replace(view=view, deadline=now + self.trust.limit)

    def advanced(self, now: float) -> "NodeInfo":
        """With a current view. This is the one change that may search."""
        if self.topology and not self.sample and now >= self.trust.unreadable_until:
            return self._readable().advanced(now)
        zones, estimate = self.zones.advance(now)
        mismatch = self.mismatch.after(zones.baseline, now)
        info, deadline = self._replace(zones=zones, mismatch=mismatch), NEVER
        if self.holds:
            info = info._replace(holds={k: e for k, e in self.holds.items() if e.until > now})
            deadline = min((each.until for each in info.holds.values()), default=NEVER)
        if self.node is None:
            return info._replace(view=None, deadline=deadline)
        view, cap = self._view(self.node, estimate, now), self.node.cap
        deadline = min(
            deadline,
            zones.deadline(estimate, now),
            cap.expires if cap and cap.expires and cap.in_force(now) else NEVER,
            *(doubt.until for doubt in view.doubts),
        )
        return info._replace(view=view, deadline=deadline)

    def unlisted_in_use(self) -> set[str]:
        """Resources that pods have here though the node lists none: ignored, or served by DRA."""
        if (node := self.node) is None:
            return set()
        unlisted = {name for name, n in self.requested.items() if n and not node.lists(name)}
        # Pods also outlast their devices, which are 0 for a while after the kubelet's restart.
        claimed = (
            {name for pod in self.pods.values() for name in pod.through_dra} if unlisted else ()
        )
        return {name for name in unlisted if name not in node.allocatable or name in claimed}

    def after_departures(self, gone: Collection[str], now: float) -> "NodeInfo":
        """For a what-if: the node once these pods have left."""
        if not gone:
            return self
        info = self
        for uid in gone:
            info = info.without_pod(uid, now, is_watched=True)
        # Nothing has really changed, so no ban ends, and no doubt is worth a longer wait.
        zones = info.zones._replace(changed_at=self.zones.changed_at)
        return info._replace(trust=self.trust, zones=zones).advanced(now)

    def _view(self, node: Node, estimate: ZoneEstimate | None, now: float) -> NodeView:
        allocatable, requested = node.allocatable, self.requested
        # Devices that the zones still show are 0 only until their plugin has registered again.
        nrt = self.nrt if self.sample else None
        listed = (k for k in allocatable if node.lists(k) or k in offered_by(nrt))
        room = {name: allocatable[name] - requested.get(name, 0) for name in listed}
        under_cap = {}
        if node.cap and node.cap.in_force(now):
            caps = {
                name: min(most, allocatable.get(name, 0))
                for name, most in node.cap.amounts
                if name in room or not is_device(name)
            }
            probes = _unmeasured_probes(self.pods.values(), node.cap.measured)
            under_cap = {n: most - requested.get(n, 0) - probes[n] for n, most in caps.items()}
            allocatable = {**allocatable, **caps}
        mode = (node.pool and node.pool.mode) or self.config.mode
        doubts = self.trust.doubts(node, has_topology=estimate is not None, now=now)
        if doubts and declared_settings(node, self.nrt).rules.pins_pod_level:
            doubts = tuple(each._replace(of_pod_level=True) for each in doubts)
        return NodeView(
            node.name,
            allocatable,
            requested,
            room,
            under_cap,
            estimate,
            doubts,
            node.handlers,
            enforced=mode is Mode.ENFORCE,
            images=node.images,
        )

    def _charging(self, uid: str, pod: Pod | None) -> "NodeInfo":
        """Replaces what a pod adds to the node's totals."""
        old, requested = self.pods.get(uid), self.requested
        if (old and old.demand.requests) != (pod and pod.demand.requests):
            requested = dict(requested)
            for each, sign in ((old, -1), (pod, 1)):
                for resource, amount in (*each.demand.requests, (PODS, 1)) if each else ():
                    requested[resource] = requested.get(resource, 0) + sign * amount
        return self._replace(pods=_with(self.pods, uid, pod), requested=requested)

    def _readable(self) -> "NodeInfo":
        """Goes on from the last good NRT, which a fault may have put aside."""
        info = self._replace(trust=self.trust._replace(unreadable_until=NEVER))
        return info if self.sample else info._sampled()

    def _sampled(self) -> "NodeInfo":
        old, sample, exact = self.sample, None, None
        if self.node and self.topology:
            sample = self.topology.sample(self.node, self.config.exporter_period)
            exact = sample and self.topology.exact_state(sample)
        hardware = (each and (each.zones.layout, each.machine.settings) for each in (old, sample))
        zones = self.zones.with_source(
            exact or sample, same_machine=next(hardware) == next(hardware)
        )
        return self._replace(sample=sample, zones=zones)


def _bears_on_zones(node: Node) -> object:
    devices = {name: n for name, n in node.allocatable.items() if is_device(name)}
    return node.pool, node.version, node.capacity, devices


def _with(by_uid: Mapping[str, _Value], uid: str, value: _Value | None) -> Mapping[str, _Value]:
    return {**by_uid, uid: value} if value else {k: e for k, e in by_uid.items() if k != uid}


def _unmeasured_probes(pods: Iterable[Pod], measured: float | None) -> Counter[str]:
    """The probe overhead that the measurement behind a cap does not include yet."""
    total: Counter[str] = Counter()
    for pod in pods:
        # `started` is by the kubelet's clock, so it is the second choice.
        if pod.traits.probe_overhead and (
            measured is None or not pod.started or (pod.scheduled or pod.started) > measured
        ):
            total.update(dict(pod.traits.probe_overhead))
    return total
