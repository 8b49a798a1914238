"""One try at binding a gang.

Room is held for every member. The scheduler chooses each one's node, by its own rules and scores,
and its bind call is kept waiting. The scheduler counts such a pod as placed, and goes on to the
next. When the last has come, all are let go.

If some cannot come before their leaders are bound, only those are let go. A further try binds
the rest.
"""

import threading
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from extender.cache.cache import Cache
from extender.cache.holds import Hold, Kind, Rank
from extender.cache.node_info import NodeInfo
from extender.faults import Part
from extender.objects.pods import Pod
from extender.scheduling.calls import Call
from extender.scheduling.gangs.leaders import leads
from extender.scheduling.gangs.offers import Offers
from extender.scheduling.gangs.plan import plan
from extender.scheduling.gangs.roll import BINDING, Wait
from extender.scheduling.gangs.rules import Rules
from extender.scheduling.holding import code_on, holds_before, in_admission_order, judges, room_on
from policies.planning.apart import Mark, collide
from policies.reasons import BRIEF_DOUBTS
from policies.refusal import Code

# In seconds. So much is kept for sending the Bindings, but no more than a share of the timeout.
_LEAST_TIME, _FOR_ONE, _SHARE = 0.5, 0.01, 0.4
_FOR_RETRIES = 60.0  # for which a member whose Binding has failed keeps its room
_OTHERS_FIRST = Wait(Code.GANG_BACKOFF, "members that others must be near are bound first")


@dataclass(eq=False)
class Arrival:
    """A member's bind call."""

    node: str
    call: Call
    decided: threading.Event = field(default_factory=threading.Event)
    error: str = ""
    after: "Arrival | None" = None  # the member before it on the node
    assumed: threading.Event = field(default_factory=threading.Event)


class Attempt:
    """Use it under the lock of the gangs. Only `code_on`, which `arrive` repeats, needs none."""

    def __init__(
        self, cache: Cache, pods: Sequence[Pod], offers: Offers, place: Rank, until: float
    ) -> None:
        self._cache, self._offers, self._rank, self.until = cache, offers, place, until
        self.members = {pod.uid: pod for pod in pods}
        self.arrivals: dict[str, Arrival] = {}  # by UID
        self.heard_at = cache.now()  # when the last of those came
        self._nodes: dict[str, str] = {}  # by UID
        self._known: set[str] = set()  # those nodes that the cache had when they were chosen
        self._marks: dict[str, list[Mark]] = {}  # by UID: on those nodes
        self._judged: dict[object, tuple[NodeInfo, Code | None]] = {}  # by node and kind
        self._rules = Rules(cache, pods)

    @property
    def missing(self) -> list[Pod]:
        """The members that are waited for."""
        absent = (pod for uid, pod in self.members.items() if uid not in self.arrivals)
        return [pod for pod in absent if not self.follows(pod.uid)]

    @property
    def is_complete(self) -> bool:
        absent = (uid for uid in reversed(self.members) if uid not in self.arrivals)
        return bool(self.arrivals) and all(map(self.follows, absent))

    @property
    def to_bind(self) -> set[str]:
        """The UIDs of the members to let go, once it is complete."""
        if len(self.arrivals) == len(self.members):
            return set(self.members)
        is_leader = leads(self.members.values())
        return {uid for uid in self.arrivals if is_leader(self.members[uid])}

    @property
    def time_to_bind(self) -> float:
        needed = _LEAST_TIME + _FOR_ONE * len(self.members)
        return min(needed, _SHARE * self._cache.config.http_timeout)

    def hold(self, nodes: Mapping[str, str]) -> None:
        """Moves these members' holds."""
        moved = {uid: node for uid, node in nodes.items() if self._nodes.get(uid) != node}
        self._nodes |= moved
        self._known.update(filter(self._cache.view, moved.values()))
        for uid, node in moved.items():
            self._marks[uid] = self._rules.marks(self._rules.apart(self.members[uid]), node)
        self._cache.set_holds(
            {
                uid: Hold(self.members[uid], node, Kind.GANG, self._rank, self.until)
                for uid, node in moved.items()
            }
        )

    def follows(self, uid: str) -> bool:
        """Such a member cannot come before another is bound."""
        return self._rules.follows(self._cache.pod(uid) or self.members[uid])

    def narrowed(self, pod: Pod, names: list[str]) -> list[str]:
        """The nodes on which this member leaves the others' places open to them.

        The scheduler would put the first member in any rack, be it too small for the rest, or on
        the only node of a member that it must be apart from.
        """
        rules = self._rules
        for key, _ in rules.together(pod):
            domain = rules.labels(self._nodes[pod.uid]).get(key)
            names = [name for name in names if rules.labels(name).get(key) == domain]
        if not (apart := rules.apart(pod)):
            return names
        taken = {mark for uid, each in self._marks.items() if uid != pod.uid for mark in each}
        return [
            name
            for name in names
            if not collide(rules.marks(apart, name), taken)
            or self._twin(pod, self._cache.current(name))
        ]

    def code_on(self, pod: Pod, info: NodeInfo) -> Code | None:
        """Whether a member can go to this node, and leave room for the others."""
        if info.view is None or pod.uid in info.holds or self._twin(pod, info):
            return None
        key = info.view.name, pod.demand, self._rules.step(pod)
        if key not in self._judged or self._judged[key][0] is not info:
            self._judged[key] = info, self._refusal(info, [pod])
        return self._judged[key][1]

    def arrive(self, pod: Pod, node: str, call: Call) -> Arrival | Code:
        info, moves = self._cache.current(node), {pod.uid: node}
        if earlier := self.arrivals.pop(pod.uid, None):
            _decide(earlier, "numafit: the scheduler has called again")
        twin = "" if pod.uid in info.holds else self._twin(pod, info)
        moves |= {twin: self._nodes[pod.uid]} if twin else {}
        if code := self._refusal(info, [pod], twin):
            return code
        self.hold(moves)
        self.heard_at = self._cache.now()
        arrival = self.arrivals[pod.uid] = Arrival(node, call)
        return arrival

    def plan_again(self) -> bool:
        """For the members that have yet to come. False if they no longer fit."""
        pods, fixed = list(self.members.values()), {u: e.node for u, e in self.arrivals.items()}
        nodes = plan(self._cache, pods, self._offers, self._rank, self.members, fixed)
        if len(nodes) == len(pods):
            self.hold(nodes)
        return len(nodes) == len(pods)

    def still_fits(self) -> bool:
        infos = {name: self._cache.current(name) for name in set(self._nodes.values())}
        is_one_gone = any(e.view is None and name in self._known for name, e in infos.items())
        return not (is_one_gone or any(self._refusal(info, []) for info in infos.values()))

    def is_ready(self) -> bool:
        """Whether there is time for the Bindings, and no doubt is worth a wait."""
        cache, needed = self._cache, self.time_to_bind
        left = min(each.call.left() for each in self.arrivals.values())
        waited = cache.now() - self.heard_at
        codes = (
            code_on(cache, judges(cache, [pod])[0], cache.current(self._nodes[uid]), waited=waited)
            for uid, pod in self.members.items()
        )
        return left > needed and (left < needed + 1 or BRIEF_DOUBTS.isdisjoint(codes))

    def commit(self) -> None:
        """Lets the calls go, each node's in the order in which the members were fitted."""
        now, holds, to_bind = self._cache.now(), {}, self.to_bind
        last: dict[str, Arrival | None] = defaultdict(lambda: None)
        for index, pod in enumerate(self._in_order(self.members.values())):
            node, place = self._nodes[pod.uid], self._rank
            if pod.uid in to_bind:
                arrival = self.arrivals[pod.uid]
                arrival.after, last[node] = last[node], arrival
                place = place._replace(minus_priority=BINDING, created=now, since=index)
            holds[pod.uid] = Hold(pod, node, Kind.GANG, place, now + _FOR_RETRIES)
        self._cache.set_holds(holds)
        for uid, arrival in self.arrivals.items():
            _decide(arrival, "" if uid in to_bind else _OTHERS_FIRST.sentence)

    def go_on_without(self, bound: Container[str]) -> None:
        """The others keep their room until each is bound alone. These may have taken some of it."""
        self.members = {uid: pod for uid, pod in self.members.items() if uid not in bound}
        if self.members:
            self.plan_again()

    def abort(self, message: str) -> None:
        self._cache.set_holds(dict.fromkeys(self.members))
        for arrival in self.arrivals.values():
            _decide(arrival, message)

    def _in_order(self, pods: Iterable[Pod]) -> list[Pod]:
        return sorted(pods, key=lambda pod: (self._rules.step(pod), in_admission_order(pod)))

    def _twin(self, pod: Pod, info: NodeInfo) -> str:
        """A like member that has yet to come, and could change places with this one."""
        for uid in info.holds:
            if uid in self.arrivals or not (other := self.members.get(uid)):
                continue
            is_alike = other.demand == pod.demand and self._rules.are_alike(pod, other)
            if is_alike and self._offers.allows(other, self._nodes[pod.uid]):
                return uid
        return ""

    def _refusal(self, info: NodeInfo, more: Sequence[Pod], without: str = "") -> Code | None:
        cache, members = self._cache, self.members
        pods = {uid: members[uid] for uid in info.holds if uid in members and uid != without}
        pods |= {pod.uid: pod for pod in more}
        holds = holds_before(info, self._rank, members)
        ordered = self._in_order(pods.values())
        try:
            room = room_on(cache, info, holds, in_either_order=True)
            after = room and room.with_pods(judges(cache, ordered))
        except Exception:
            cache.faults.add(Part.VERDICT, f"node {info.view and info.view.name}")
            return Code.UNREADABLE_TOPOLOGY
        return after if isinstance(after, Code) else None


def _decide(arrival: Arrival, error: str) -> None:
    arrival.error = error
    arrival.decided.set()
