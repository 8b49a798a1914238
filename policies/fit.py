"""Whether a pod goes to a node. Filter, scores, bind, preempt and explain all ask here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from policies.admission import Admitter
from policies.admission.pod_level import pod_level_refusal
from policies.admission.stalls import stall
from policies.doubts import Doubt
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.refusal import Code, Refusal
from policies.resources import PODS, Amounts, is_device
from policies.scoring import Scoring, score
from policies.topology import Zones
from policies.zones.estimate import HOLD, LONGEST_HOLD, Odds, ZoneEstimate, may_displace, weigh
from policies.zones.machine import MachineType, admitter_for

_NOTHING_PINNED = Placement()


class Shape(NamedTuple):
    """All that a verdict or a score knows of a pod. Replicas share one."""

    demand: Demand
    exempt: bool = False  # from doubts and the cap: such pods are what repairs a node
    skips_numa: bool = False
    handler: str = ""
    probe_overhead: Amounts = ()
    images: tuple[str, ...] = ()  # those that count for image locality

    @property
    def needs_nothing(self) -> bool:
        return not (self.demand.requests or self.handler or self.probe_overhead or self.images)


@dataclass(frozen=True, slots=True)
class NodeView:
    """A node at one moment."""

    name: str
    allocatable: Mapping[str, int]  # with the cap applied
    requested: Mapping[str, int]
    room: Mapping[str, int]  # left of `status.allocatable`, without devices that it has none of
    room_under_cap: Mapping[str, int]  # for the resources that a cap names
    estimate: ZoneEstimate | None = None  # None without a usable NRT
    doubts: tuple[Doubt, ...] = ()
    handlers: frozenset[str] | None = None  # None when the node does not report them
    enforced: bool = True
    images: Mapping[str, int] = field(default_factory=dict)  # sizes by name


class Judge:
    """Judges one shape on many nodes."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._requests = shape.demand.requests
        self._pins_anything = shape.demand.pins_anything or shape.demand.pod_level is not None
        self._checks_numa = self._pins_anything and not shape.skips_numa
        charged = dict(self._requests)
        for resource, amount in (*shape.probe_overhead, (PODS, 1)):
            charged[resource] = charged.get(resource, 0) + amount
        self._charged_to_cap = {} if shape.exempt else charged
        self._admitters: dict[MachineType, Admitter] = {}
        self._never: dict[MachineType, Refusal] = {}  # whatever the state of the zones
        self._last_weighed: tuple[ZoneEstimate, Odds] | None = None

    def refuses(self, node: NodeView, *, waited: float = 0) -> Code | None:
        """The hot path: `verdict` without the figures.

        `waited` is for how long doubts have held the pod off this node.
        """
        room = node.room
        for resource, amount in self._requests:
            if room.get(resource, 0) < amount and self._is_charged(resource, node):
                return Code.NODE_TOTAL
        is_special = node.room_under_cap or node.doubts or self.shape.handler
        if is_special and (refusal := self._held_back(node)):
            return refusal.code
        estimate = node.estimate
        if estimate is None or not self._pins_anything:
            return None
        admitter = self._admitter(estimate.machine)
        if self._never and estimate.machine in self._never:
            return self._never[estimate.machine].code
        if estimate.certain:
            return None if self.shape.skips_numa else admitter.refuses(estimate.likely)
        return self._refuses_in_doubt(
            estimate, admitter, waited if estimate.holds else LONGEST_HOLD
        )

    def verdict(self, node: NodeView, *, waited: float = 0) -> Placement | Refusal:
        code = self.refuses(node, waited=waited)
        if code is Code.NODE_TOTAL:
            return next(
                Refusal(code, resource, amount, (max(0, node.room.get(resource, 0)),))
                for resource, amount in self._requests
                if node.room.get(resource, 0) < amount and self._is_charged(resource, node)
            )
        likely = self._held_back(node) or self.likely(node)
        return Refusal(code) if code and getattr(likely, "code", None) != code else likely

    def likely(self, node: NodeView) -> Placement | Refusal:
        """What the kubelet would most likely do."""
        estimate = node.estimate
        if estimate is None or not self._checks_numa:
            return _NOTHING_PINNED
        admitter = self._admitter(estimate.machine)
        zones = estimate.likely if estimate.certain else self._weigh(estimate).met
        return self._never.get(estimate.machine) or admitter.admit(zones)

    def chance(self, node: NodeView) -> float:
        """That the kubelet admits a pod that is not refused."""
        estimate = node.estimate
        if estimate is None or estimate.certain or not self._checks_numa:
            return 1.0
        return self._weigh(estimate).chance

    def deciding(self, estimate: ZoneEstimate) -> Zones:
        """The likeliest state of the zones that gives the likeliest verdict."""
        if estimate.certain:
            return estimate.likely
        return self._weigh(estimate).zones

    def score(self, node: NodeView, scoring: Scoring) -> int:
        demand, estimate = self.shape.demand, node.estimate
        if estimate is None:
            return score(scoring, demand, None, None, None, node.allocatable, node.requested)
        zones, share, placement = estimate.likely, 1.0, _NOTHING_PINNED
        if self._checks_numa:
            met = zones
            if not estimate.certain:
                odds = self._weigh(estimate)
                zones, met = odds.zones, odds.met
                share = odds.chance / 2 if odds.doubt else odds.chance
            # An init container's memory decides the pod's zones, but not how full they will be.
            verdict = self._admitter(estimate.machine).admit(met)
            if isinstance(verdict, Refusal):
                return 0
            placement = verdict
        settings = estimate.machine.settings
        sure = score(scoring, demand, placement, zones, settings, node.allocatable, node.requested)
        return int(sure * share)

    def unlisted(self, node: NodeView) -> list[str]:
        """The extended resources that the pod asks for, and the node does not list."""
        return [name for name, _ in self._requests if not self._is_charged(name, node)]

    def _is_charged(self, resource: str, node: NodeView) -> bool:
        """The kubelet skips an extended resource that it does not list, so that is not charged."""
        return resource in node.room or not is_device(resource)

    def _refuses_in_doubt(
        self, estimate: ZoneEstimate, admitter: Admitter, waited: float
    ) -> Code | None:
        shape, code = self.shape, None
        if not shape.skips_numa:
            odds = self._weigh(estimate)
            if not shape.exempt:
                return odds.after(waited)
            code = odds.code
        # No annotation or owner lets a pod take the zone of one that was bound before it.
        if not code and waited < HOLD and may_displace(estimate, shape.demand, admitter):
            return Code.ADMISSION_ORDER
        return code

    def _weigh(self, estimate: ZoneEstimate) -> Odds:
        """The last is remembered, since a node's verdict and its score both need it."""
        last = self._last_weighed
        if last is None or last[0] is not estimate:
            odds = weigh(estimate, self.shape.demand, self._admitter(estimate.machine))
            last = self._last_weighed = estimate, odds
        return last[1]

    def _held_back(self, node: NodeView) -> Refusal | None:
        shape = self.shape
        if shape.handler and node.handlers is not None and shape.handler not in node.handlers:
            return Refusal(Code.RUNTIME_HANDLER)
        for resource, left in node.room_under_cap.items():
            if (needed := self._charged_to_cap.get(resource, 0)) > max(left, 0):
                return Refusal(Code.ALLOCATABLE_CAP, resource, needed, (max(left, 0),))
        if not (shape.exempt or shape.skips_numa):
            for each in node.doubts:
                if each.concerns(shape.demand):
                    return Refusal(each.code)
        return None

    def _admitter(self, machine: MachineType) -> Admitter:
        try:
            return self._admitters[machine]
        except KeyError:
            demand, layout, settings = self.shape.demand, machine.layout, machine.settings
            if self._checks_numa and (
                refusal := pod_level_refusal(demand, settings) or stall(demand, layout, settings)
            ):
                self._never[machine] = refusal
            admitter = self._admitters[machine] = admitter_for(machine, demand)
            return admitter
