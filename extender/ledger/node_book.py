"""Everything that is known of one node, and the view of it that pods are judged on."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from extender.config.model import Config, Mode
from extender.ledger.stays import booked_stay, seen_stay, updated_stay
from extender.ledger.trust import Trust
from extender.ledger.zone_book import Patience, ZoneBook
from extender.objects.fingerprint import fingerprint, pod_token
from extender.objects.nodes import Node
from extender.objects.pods import Pod
from extender.objects.topology import Nrt
from policies.admission.settings import DeclaredSettings, resolve_settings
from policies.fit import NodeView
from policies.ledger.counting import Reading
from policies.ledger.models import model_of
from policies.ledger.outlook import Outlook
from policies.ledger.stays import NEVER
from policies.refusal import Code
from policies.resources import PODS

# An exporter writes what it has read within this many seconds.
WRITE_DELAY = 5.0
DOUBT_PERIODS = 5
KUBELET_REASONS = (Code.TOPOLOGY_AFFINITY, Code.SMT_ALIGNMENT, Code.UNEXPECTED_ADMISSION)


class NodeBook:
    __slots__ = (
        "_config",
        "_left_behind",
        "_looked",
        "_requested",
        "deadline",
        "node",
        "nominees",
        "nrt",
        "pods",
        "trust",
        "zones",
    )

    def __init__(self, config: Config) -> None:
        period = config.exporter_period
        self._config = config
        self.node: Node | None = None
        self.nrt: Nrt | None = None
        self.pods: dict[str, Pod] = {}  # bound or booked, and not finished
        self.nominees: dict[str, Pod] = {}
        self.zones = ZoneBook(Patience(period + WRITE_DELAY, DOUBT_PERIODS * period))
        self.trust = Trust(DOUBT_PERIODS * period)
        self.deadline = NEVER  # when the view changes by itself
        self._requested: Counter[str] = Counter()
        self._looked = (0.0, 0.0)  # between which times the exporter read the NRT's figures
        self._left_behind = False

    @property
    def is_empty(self) -> bool:
        return not (self.node or self.nrt or self.pods or self.nominees or self.zones.finished)

    def set_node(self, node: Node | None, now: float) -> None:
        old, self.node = self.node, node
        if old and (node is None or node.uid != old.uid):
            self._left_behind = self.nrt is not None
            self.trust = Trust(DOUBT_PERIODS * self._config.exporter_period)
        elif old and node:
            self.trust.node_changed(old, node, self.nrt, now)
        if not (old and node and (old.uid, old.pool) == (node.uid, node.pool)):
            self._read_topology()

    def set_topology(self, nrt: Nrt | None, now: float, *, listed: bool = False) -> None:
        """A listed NRT may be of any age; one from a watch has just been written."""
        old, self.nrt = self.nrt, nrt
        self.trust.topology_readable()
        if nrt and listed and nrt == old:
            return
        if nrt:
            self.trust.topology_written(nrt)
            if not listed:
                self._looked = now - WRITE_DELAY, now
            elif nrt.written is None:
                self._looked = now - self._config.exporter_period - WRITE_DELAY, now
            else:
                self._looked = nrt.written - WRITE_DELAY, min(nrt.written + 1, now)
        if (old or not listed) and (old and old.report.zones) != (nrt and nrt.report.zones):
            self.trust.something_changed()
        self._left_behind = False
        self._read_topology()

    def book(self, pod: Pod, now: float) -> None:
        self._charge(pod.uid, pod)
        self.zones.put(booked_stay(pod, now), now)

    def confirm(self, uid: str, now: float) -> None:
        """The API server has taken the Binding."""
        if (stay := self.zones.stays.get(uid)) and stay.bound == NEVER:
            self.zones.put(stay._replace(bound=now), now)

    def cancel(self, uid: str) -> None:
        """The pod never got anything here."""
        self._charge(uid, None)
        self.zones.cancel(uid)

    def put_pod(self, pod: Pod, now: float, *, listed: bool) -> None:
        if pod.progress.finished:
            self._finish(pod, now)
            return
        known = pod.uid in self.pods
        self._charge(pod.uid, pod)
        if stay := self.zones.stays.get(pod.uid):
            self.zones.put(updated_stay(stay, pod, now), now)
        elif not known:  # else an NRT has already shown this terminating pod gone
            self.zones.put(seen_stay(pod, now, listed=listed), now)

    def remove_pod(self, uid: str, now: float) -> None:
        self.zones.finished.pop(uid, None)
        if (pod := self.pods.get(uid)) and pod.demand.pins_anything:
            self.trust.something_changed()
        self._charge(uid, None)
        if (stay := self.zones.stays.get(uid)) and stay.gone == NEVER:
            self.zones.put(stay._replace(leaving=min(stay.leaving, now), gone=now), now)

    def view(self, now: float) -> NodeView | None:
        outlook = self.zones.outlook(now)
        if self.node is None:
            self.deadline = NEVER
            return None
        view = self._view(self.node, self.pods.values(), self._requested, outlook, now)
        cap = self.node.cap
        self.deadline = min(
            self.zones.deadline(outlook, now),
            cap.expires if cap and cap.expires and cap.in_force(now) else NEVER,
            *(doubt.until for doubt in view.doubts),
        )
        return view

    def suppose(self, gone: Collection[str], coming: Sequence[Pod], now: float) -> NodeView | None:
        """The view once these pods have left and those are booked. Changes nothing."""
        if self.node is None:
            return None
        pods = [*(pod for uid, pod in self.pods.items() if uid not in gone), *coming]
        requested: Counter[str] = Counter()
        for pod in pods:
            requested.update(dict((*pod.demand.requests, (PODS, 1))))
        outlook = self.zones.suppose(gone, [booked_stay(pod, now) for pod in coming], now)
        return self._view(self.node, pods, requested, outlook, now)

    def _view(
        self,
        node: Node,
        pods: Iterable[Pod],
        requested: Counter[str],
        outlook: Outlook | None,
        now: float,
    ) -> NodeView:
        allocatable = node.allocatable
        room = {name: amount - requested[name] for name, amount in allocatable.items()}
        under_cap = {}
        if node.cap and node.cap.in_force(now):
            caps = {name: min(most, allocatable.get(name, 0)) for name, most in node.cap.amounts}
            probes = _unmeasured_probes(pods, node.cap.measured)
            under_cap = {name: most - requested[name] - probes[name] for name, most in caps.items()}
            allocatable = {**allocatable, **caps}
        mode = (node.pool and node.pool.mode) or self._config.mode
        doubts = self.trust.doubts(node, has_topology=outlook is not None, now=now)
        return NodeView(
            node.name,
            allocatable,
            dict(requested),
            room,
            under_cap,
            outlook,
            doubts,
            node.handlers,
            enforced=mode is Mode.ENFORCE,
        )

    def _charge(self, uid: str, pod: Pod | None) -> None:
        """Replaces what a pod adds to the node's totals."""
        old = self.pods.pop(uid, None)
        if pod:
            self.pods[uid] = pod
        for each, sign in ((old, -1), (pod, 1)):
            for resource, amount in (*each.demand.requests, (PODS, 1)) if each else ():
                self._requested[resource] += sign * amount

    def _finish(self, pod: Pod, now: float) -> None:
        stay = self.zones.stays.get(pod.uid)
        refused = pod.progress.failure in KUBELET_REASONS or pod.progress.failure.startswith(
            "OutOf"
        )
        # After a reboot the kubelet can refuse a pod that was running, and that did hold zones.
        if refused and stay and stay.admitted == NEVER:
            self.cancel(pod.uid)
        else:
            self.remove_pod(pod.uid, now)
        self.zones.finished[pod.uid] = pod_token(pod.traits.namespace, pod.name)

    def _read_topology(self) -> None:
        node, nrt = self.node, self.nrt
        if node is None or nrt is None or self._is_of_another_node(nrt, node):
            self.zones.read(None, None)
            return
        report = nrt.report
        layout = report.zones.layout
        declared = node.pool.kubelet if node.pool else DeclaredSettings()
        settings = resolve_settings(declared, layout, report.policy, report.scope)

        def matches(tokens: list[int]) -> bool:
            return fingerprint(tokens) == report.fingerprint

        reading = Reading(
            report.zones,
            *self._looked,
            matches if report.fingerprint else None,
            report.exclusive_only,
        )
        self.zones.read(reading, model_of(layout, settings))

    def _is_of_another_node(self, nrt: Nrt, node: Node) -> bool:
        """Whether a deleted node of the same name has left this NRT behind."""
        if nrt.owner_uid and node.uid:
            return nrt.owner_uid != node.uid
        older = self._looked[1] + 2 * self._config.exporter_period < (node.created or 0)
        return self._left_behind or older


def _unmeasured_probes(pods: Iterable[Pod], measured: float | None) -> Counter[str]:
    """The probe overhead that the measurement behind a cap does not include yet."""
    total: Counter[str] = Counter()
    for pod in pods:
        if pod.traits.probe_overhead and (
            measured is None or pod.started is None or pod.started > measured
        ):
            total.update(dict(pod.traits.probe_overhead))
    return total
