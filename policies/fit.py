"""Whether a pod goes to a node. Filter, scores, bind, preempt and explain all ask here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from policies.admission import Admitter
from policies.doubts import Doubt
from policies.ledger.models import Model
from policies.ledger.outlook import Outlook, doubt, is_plainly_safe
from policies.ledger.worlds import admitter_for
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.refusal import Code, Refusal
from policies.resources import PODS, Amounts
from policies.scoring import Scoring, score

UNPROVEN = Code.ADMISSION_ORDER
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
    room: Mapping[str, int]  # left of `status.allocatable`
    room_under_cap: Mapping[str, int]  # for the resources that a cap names
    outlook: Outlook | None = None  # None without a usable NRT
    doubts: tuple[Doubt, ...] = ()
    handlers: frozenset[str] | None = None  # None when the node does not report them
    enforced: bool = True


class Judge:
    """Judges one shape on many nodes."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._requests = shape.demand.requests
        self._checks_numa = shape.demand.pins_anything and not shape.skips_numa
        charged = dict(self._requests)
        for resource, amount in (*shape.probe_overhead, (PODS, 1)):
            charged[resource] = charged.get(resource, 0) + amount
        self._charged_to_cap = {} if shape.exempt else charged
        self._admitters: dict[Model, Admitter | None] = {}

    def refuses(self, node: NodeView, *, search: bool = True) -> Code | None:
        """The hot path: `verdict` without the figures.

        Without `search`, a node that only playing out every order could clear gets `UNPROVEN`.
        """
        room = node.room
        for resource, amount in self._requests:
            if room.get(resource, 0) < amount:
                return Code.NODE_TOTAL
        is_special = node.room_under_cap or node.doubts or self.shape.handler
        if is_special and (refusal := self._held_back(node)):
            return refusal.code
        outlook = node.outlook
        if outlook is None or (admitter := self._admitter(outlook.model)) is None:
            return None
        code = admitter.refuses(outlook.likely)
        if code or outlook.certain or self.shape.exempt:
            return code
        if is_plainly_safe(outlook, self.shape.demand, admitter):
            return None
        return doubt(outlook, self.shape.demand) if search else UNPROVEN

    def verdict(self, node: NodeView) -> Placement | Refusal:
        code = self.refuses(node)
        if code is Code.NODE_TOTAL:
            return next(
                Refusal(code, resource, amount, (max(0, node.room.get(resource, 0)),))
                for resource, amount in self._requests
                if node.room.get(resource, 0) < amount
            )
        likely = self._held_back(node) or self.likely(node)
        return Refusal(code) if code and isinstance(likely, Placement) else likely

    def likely(self, node: NodeView) -> Placement | Refusal:
        """What the kubelet would do in the likeliest state of its zones."""
        outlook = node.outlook
        if outlook is None or (admitter := self._admitter(outlook.model)) is None:
            return _NOTHING_PINNED
        return admitter.admit(outlook.likely)

    def score(self, node: NodeView, scoring: Scoring) -> int:
        demand, outlook = self.shape.demand, node.outlook
        if outlook is None:
            return score(scoring, demand, None, None, None, node.allocatable, node.requested)
        placement = self.likely(node)
        if isinstance(placement, Refusal):
            return 0
        settings = outlook.model.settings
        return score(
            scoring, demand, placement, outlook.likely, settings, node.allocatable, node.requested
        )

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

    def _admitter(self, model: Model) -> Admitter | None:
        """None where the pod takes nothing from the zones."""
        try:
            return self._admitters[model]
        except KeyError:
            demand = self.shape.demand
            admitter = admitter_for(model, demand) if self._checks_numa else None
            self._admitters[model] = admitter
            return admitter
