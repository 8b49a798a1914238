"""Every node's `NodeInfo`, kept current by watches, assumed pods and the clock.

The lock guards only dictionaries. A change to a node is queued under it, applied to the node's
immutable `NodeInfo` outside it, and published under it again, unless another thread was first.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from extender.cache.changes import ChangeLog
from extender.cache.devices import DraDevices
from extender.cache.holds import Hold, Kind, hold_after
from extender.cache.lifecycles import listed_running
from extender.cache.node_info import NodeInfo
from extender.cache.topology import Topology
from extender.cache.versions import ClusterVersion
from extender.config.model import Config
from extender.faults import Faults, Part
from extender.fields import Fields
from extender.objects.gangs import GangName
from extender.objects.nodes import Node
from extender.objects.pods import Pod, parse_pod
from extender.objects.runtime_class import RuntimeClass
from extender.objects.topology import Nrt
from policies.budgets import DisruptionBudget
from policies.fit import NodeView, Shape
from policies.zones.lifecycle import NEVER, PodLifecycle

_Change = Callable[[NodeInfo], NodeInfo]
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_LATE = 10.0  # seconds from an exporter's read to its write, as a rule at most


class PodChange(NamedTuple):
    old: Pod | None
    new: Pod | None
    listed: bool  # whether a list brought it
    was_assumed: bool
    view: NodeView | None  # of its node, before this change


class _Assumed(NamedTuple):
    since: float
    is_bound: bool = False  # whether the API server has taken the Binding


class Cache:
    """Safe to use from any thread. All that it returns is immutable."""

    def __init__(
        self, config: Config, clock: Callable[[], float] = time.time, *, is_watched: bool = False
    ) -> None:
        self.config = config
        self.now = clock
        self.faults = Faults()
        self.devices = DraDevices()
        self.version = ClusterVersion(config)
        self._lock = threading.Lock()
        self._is_watched = is_watched  # False for one look at a cluster
        self._empty = NodeInfo.empty(config)
        self._nodes: dict[str, NodeInfo] = {}
        self._queued: dict[str, list[_Change]] = {}
        # By node: pods of the first list that have yet to be queued.
        self._listed = defaultdict[str, tuple[list[Pod], list[PodLifecycle]]](lambda: ([], []))
        self._pods: dict[str, Pod] = {}  # by UID, as the API server last showed them
        self._assumed: dict[str, dict[str, _Assumed]] = {}  # by UID and node, until the watch tells
        self._holds: dict[str, Hold] = {}  # by UID
        self._held: set[str] = set()  # nodes that have holds
        self._gangs: dict[GangName, dict[str, Pod]] = {}  # members by UID
        self._running: dict[GangName, tuple[int, int]] = {}  # members now, and at most
        self._pod_groups: dict[str, int] = {}  # `minMember`, by namespace/name
        # Without the CRD, or the right to list them, a pod-group label says nothing.
        self.lists_pod_groups: Callable[[], bool] = bool
        self._runtime_classes: dict[str, RuntimeClass] = {}
        self._budgets: dict[str, DisruptionBudget] = {}
        self._changes: ChangeLog[str] = ChangeLog()
        self._deadlines: dict[str, float] = {}  # when views change by themselves
        self._next_deadline = NEVER  # none is earlier
        self._observers: list[Callable[[PodChange], None]] = []
        self._loaded = False
        self._early_until = NEVER  # an NRT until then may predate the first list of pods

    # Reading. A single look-up in a dictionary needs no lock.

    def node(self, name: str) -> NodeInfo | None:
        return self._nodes.get(name)

    def view(self, name: str) -> NodeView | None:
        info = self._nodes.get(name)
        return info.view if info else None

    def nodes(self) -> dict[str, NodeInfo]:
        """It includes names that only an NRT or a pod has."""
        with self._lock:
            return self._nodes.copy()

    def pod(self, uid: str) -> Pod | None:
        return self._pods.get(uid)

    def pods(self) -> list[Pod]:
        with self._lock:
            return list(self._pods.values())

    def assumed_pods(self) -> list[str]:
        with self._lock:
            return list(self._assumed)

    def nodes_with_claims(self, uid: str) -> list[str]:
        """Those on which this pod's verdict can differ from that of its shape."""
        with self._lock:
            return [*self._held, *self._assumed.get(uid, ())]

    def hold_of(self, uid: str) -> Hold | None:
        hold = self._holds.get(uid)
        return hold if hold and hold.until > self.now() else None

    def holds(self) -> list[Hold]:
        with self._lock:
            return list(self._holds.values())

    def members(self, gang: GangName) -> dict[str, Pod]:
        with self._lock:
            return self._gangs.get(gang, {}).copy()

    def unreplaced(self, gang: GangName) -> int:
        """How many more members have run at once than now, since the gang last had none."""
        now, most = self._running.get(gang, (0, 0))
        return most - now

    def min_member(self, gang: GangName) -> int | None:
        return self._pod_groups.get(f"{gang.namespace}/{gang.name}")

    def sees_pod_groups(self) -> bool:
        return bool(self._pod_groups) or self.lists_pod_groups()

    def pod_groups(self) -> list[str]:
        with self._lock:
            return list(self._pod_groups)

    def runtime_classes(self) -> dict[str, RuntimeClass]:
        with self._lock:
            return self._runtime_classes.copy()

    def budgets(self) -> dict[str, DisruptionBudget]:
        with self._lock:
            return self._budgets.copy()

    def position(self) -> int:
        """A place in the log of changes to nodes."""
        with self._lock:
            return self._changes.end

    def changed_since(self, position: int | None) -> tuple[list[str] | None, int]:
        """The nodes that have changed, or None if any may have, and the position after them."""
        with self._lock:
            return None if position is None else self._changes.since(position), self._changes.end

    def read_pod(self, pod: Fields) -> Pod:
        """As this cluster counts it. Nothing is stored."""
        return parse_pod(pod, self.config, self.version.rules)

    def shape_of(self, pod: Pod) -> Shape:
        traits = pod.traits
        runtime_class = self._runtime_classes.get(traits.runtime_class)
        handler = runtime_class.handler if runtime_class else ""
        images = () if handler in self.config.image_locality.ignored_handlers else traits.images
        return Shape(
            traits.demand, traits.exempt, traits.skips_numa, handler, traits.probe_overhead, images
        )

    # What the watches bring.

    def observe(self, observer: Callable[[PodChange], None]) -> None:
        """It is called outside the lock, once the change is in the cache.

        It is not told of the running pods in the first list, unless they are in a gang.
        """
        self._observers.append(observer)

    def set_node(self, name: str, node: Node | None) -> None:
        if node != self.current(name).node:
            self._change(name, partial(NodeInfo.with_node, node=node, now=self.now()))

    def set_topology(self, name: str, nrt: Nrt | None, *, listed: bool = False) -> None:
        now, earlier, counted = self.now(), self.current(name), None
        topology = nrt and Topology(nrt, now, listed, self._is_watched, now < self._early_until)

        def change(info: NodeInfo) -> NodeInfo:
            info = info.with_topology(topology, now)
            if counted and info.node is earlier.node:
                return info._replace(zones=info.zones.with_count(counted, earlier.zones, now))
            return info

        # The search comes before the queue, so that the watch of pods need not wait for it.
        with suppress(Exception):  # `_apply` will meet it again
            counted = change(earlier).zones.count_ahead(now) if self._loaded else None
        self._change(name, change)

    def set_topology_unreadable(self, name: str) -> None:
        self._change(name, partial(NodeInfo.with_unreadable_topology, now=self.now()))

    def set_runtime_class(self, name: str, runtime_class: RuntimeClass | None) -> None:
        with self._lock:
            _store(self._runtime_classes, name, runtime_class)

    def set_budget(self, name: str, budget: DisruptionBudget | None) -> None:
        with self._lock:
            _store(self._budgets, name, budget)

    def set_pod_group(self, name: str, min_member: int | None) -> None:
        with self._lock:
            _store(self._pod_groups, name, min_member)

    def set_pod(self, uid: str, pod: Pod | None, *, listed: bool = False) -> None:
        if listed and pod and not self._loaded and self._note_listed(pod):
            return
        is_settled = pod is None or bool(pod.node)
        with self._lock:
            old = self._pods.get(uid)
            if pod and pod == old:
                return
            _store(self._pods, uid, pod)
            assumed = self._assumed.pop(uid, {}) if is_settled else {}
            change = PodChange(
                old, pod, listed, bool(assumed), self.view(pod.node) if pod else None
            )
            changes = list(_changes_to_nodes(uid, change, assumed, self.now()))
            for name, each in changes:
                self._queue(name, each)
            held = self._queue_hold(uid, hold_after(self._holds.get(uid), old, pod, self.now()))
            self._index_gang(uid, old, pod)
        for name in {*dict(changes), *held}:
            self._refresh(name)
        for observer in self._observers:
            try:
                observer(change)
            except Exception:
                self.faults.add(Part.OBSERVER, f"pod {uid}")

    def finish_loading(self) -> None:
        """Digests the first lists. Until now, events were only noted."""
        self._early_until = self.now() + _LATE
        with self._lock:
            self._loaded, names = True, [*(self._nodes | self._queued | self._listed)]
        for name in names:
            self._change(name, lambda info: info)

    def catch_up(self) -> None:
        """Applies what time alone has changed: a cap's expiry, the end of a doubt or a hold."""
        now = self.now()
        if now < self._next_deadline:
            return
        with self._lock:
            due = [name for name, deadline in self._deadlines.items() if deadline <= now]
            for name in due:
                del self._deadlines[name]
            self._next_deadline = min(self._deadlines.values(), default=NEVER)
        for name in due:
            self._change(name, lambda info: info)

    # Holding and binding.

    def set_holds(self, holds: Mapping[str, Hold | None]) -> None:
        """By UID. A pod has one hold at most, and None ends it."""
        with self._lock:
            names = {name for uid, hold in holds.items() for name in self._queue_hold(uid, hold)}
        for name in names:
            self._refresh(name)

    def hold_unless_held(self, hold: Hold) -> None:
        """It replaces only its like, or a waiting pod's. A watch may just have brought another."""
        uid = hold.pod.uid
        with self._lock:
            held = self.hold_of(uid)
            is_kept = held and held.kind not in (Kind.WAITING, hold.kind)
            names = [] if is_kept else self._queue_hold(uid, hold)
        for name in names:
            self._refresh(name)

    def note_running(self, gang: GangName, members: int) -> None:
        with self._lock:
            most = max(members, *self._running.get(gang, (0, 0)))
            _store(self._running, gang, (members, most) if members else None)

    def current(self, name: str) -> NodeInfo:
        """The node with every change that has been queued for it, to pass to `assume`."""
        if name in self._listed:
            self._change(name, lambda info: info)
        self._refresh(name)
        return self._nodes.get(name, self._empty)

    def assume(self, pod: Pod, name: str, judged_on: NodeInfo) -> bool:
        """Charges a pod to a node ahead of its Binding. False if the node has changed meanwhile."""
        with self._lock:
            is_behind = name in self._queued or name in self._listed
            if is_behind or self._nodes.get(name, self._empty) is not judged_on:
                return False
            if pod.uid not in judged_on.pods:
                self._queued[name] = [partial(NodeInfo.with_assumed, pod=pod, now=self.now())]
                self._assumed.setdefault(pod.uid, {})[name] = _Assumed(self.now())
            elif earlier := self._assumed.get(pod.uid, {}).get(name):
                self._assumed[pod.uid][name] = earlier._replace(since=self.now())
        self._refresh(name)
        return True

    def finish_binding(self, uid: str, name: str) -> None:
        """The Binding has been created, so the pod is on no other node, and stays on this one."""
        with self._lock:
            nodes = self._assumed.get(uid, {})
            if name not in nodes:
                return
            nodes[name] = _Assumed(self.now(), is_bound=True)
            others = nodes.keys() - {name}
        for other in others:
            self.forget(uid, other)

    def forget(self, uid: str, name: str) -> None:
        """The Binding has failed. A pod that the watch has since shown bound is left alone."""
        with self._lock:
            nodes = self._assumed.get(uid, {})
            if nodes.pop(name, None):
                change = partial(NodeInfo.without_assumed, uid=uid, now=self.now())
                self._queue(name, change)
            if not nodes:
                self._assumed.pop(uid, None)
        self._refresh(name)

    def assumed_before(self, moment: float, *, is_bound: bool) -> list[tuple[str, str]]:
        """The UID and node of pods whose Binding was, or was not, seen to be created."""
        with self._lock:
            return [
                (uid, name)
                for uid, nodes in self._assumed.items()
                for name, each in nodes.items()
                if each.since < moment and each.is_bound == is_bound
            ]

    def _queue_hold(self, uid: str, hold: Hold | None) -> list[str]:
        """Call it under the lock, and then refresh the nodes that it returns."""
        old = self._holds.get(uid)
        if hold and (hold.until <= self.now() or not self._pods.get(uid, hold.pod).is_pending):
            hold = None
        if hold is old:
            return []
        _store(self._holds, uid, hold)
        changes = {each.node: each if each is hold else None for each in (old, hold) if each}
        for name, each in changes.items():
            change = partial(NodeInfo.with_hold, uid=uid, hold=each)
            self._queue(name, change)
        return list(changes)

    def _index_gang(self, uid: str, old: Pod | None, pod: Pod | None) -> None:
        if old and old.gang:
            del self._gangs[old.gang][uid]
            _store(self._gangs, old.gang, self._gangs[old.gang] or None)
        if pod and pod.gang:
            self._gangs.setdefault(pod.gang, {})[uid] = pod

    def _note_listed(self, pod: Pod) -> bool:
        """Puts a running pod of the first list aside, so that its node is rebuilt once for all."""
        progress = pod.progress
        if not (pod.node and progress.admitted) or progress.finished or pod.traits.membership:
            return False
        try:
            life = listed_running(pod, self.now())
        except Exception:  # `_apply` will meet it again
            return False
        with self._lock:
            if self._loaded or pod.uid in self._pods or pod.uid in self._assumed:
                return False
            self._pods[pod.uid] = pod
            pods, lives = self._listed[pod.node]
            pods.append(pod)
            lives.append(life)
        return True

    def _queue(self, name: str, change: _Change) -> None:
        """Call it under the lock, and then refresh the node."""
        queue = self._queued.setdefault(name, [])
        if listed := self._listed.pop(name, None):
            queue.append(partial(NodeInfo.with_listed, pods=listed[0], lives=listed[1]))
        queue.append(change)

    def _change(self, name: str, change: _Change) -> None:
        with self._lock:
            self._queue(name, change)
        self._refresh(name)

    def _refresh(self, name: str) -> None:
        """Returns once the changes that were queued before the call have been published."""
        changes = self._queued.get(name, [])[:]
        awaited = changes[-1] if changes else None
        while awaited:
            with self._lock:
                before, changes = self._nodes.get(name, self._empty), self._queued.get(name, [])[:]
            if awaited not in changes:
                return
            after = self._apply(name, before, changes)
            with self._lock:
                # If another thread has published first, this change has left the queue.
                if changes[0] in self._queued.get(name, ()):
                    self._publish(name, after, len(changes))
                    return

    def _apply(self, name: str, info: NodeInfo, changes: Iterable[_Change]) -> NodeInfo:
        """A fault of numafit's own must cost one node at most, and not the whole cluster."""
        for change in changes:
            try:
                info = change(info)
            except Exception:
                self.faults.add(Part.NODE, f"node {name}")
                info = info.without_zones(self.now())
                with suppress(Exception):  # a pod must still be charged to the node's totals
                    info = change(info).without_zones(self.now())
        if not self._loaded:
            return info
        now = self.now()
        try:
            return info.advanced(now)
        except Exception:
            self.faults.add(Part.INFERENCE, f"node {name}")
        try:
            return info.at_face_value(now).advanced(now)
        except Exception:
            self.faults.add(Part.NODE, f"node {name}")
        with suppress(Exception):
            return info.without_zones(now).advanced(now)
        return info.with_last_view(now)

    def _publish(self, name: str, info: NodeInfo, applied: int) -> None:
        """Call it under the lock."""
        del self._queued[name][:applied]
        if not self._queued[name]:
            del self._queued[name]
        for uid, hold in self._nodes.get(name, self._empty).holds.items():
            if uid not in info.holds and self._holds.get(uid) is hold:  # its time is over
                del self._holds[uid]
        _store(self._nodes, name, None if info.is_empty else info)
        (self._held.add if info.holds else self._held.discard)(name)
        _store(self._deadlines, name, info.deadline if info.deadline < NEVER else None)
        self._next_deadline = min(self._next_deadline, info.deadline)
        if self._loaded:
            self._changes.add(name)


def _changes_to_nodes(
    uid: str, change: PodChange, assumed: Iterable[str], now: float
) -> Iterable[tuple[str, _Change]]:
    old, pod = change.old, change.new
    bound_to = pod.node if pod else ""
    # A pod that was deleted while it was assumed may have got there.
    leave = NodeInfo.without_assumed if pod else NodeInfo.without_pod
    for name in assumed:
        if name != bound_to:
            yield name, partial(leave, uid=uid, now=now)
    if old and old.node not in ("", bound_to):
        yield (
            old.node,
            partial(NodeInfo.without_pod, uid=uid, now=now, is_watched=not change.listed),
        )
    if pod and bound_to and not (old and old.node == bound_to and old.progress.finished):
        yield bound_to, partial(NodeInfo.with_bound, pod=pod, now=now, listed=change.listed)


def _store(table: dict[_Key, _Value], key: _Key, value: _Value | None) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value
