"""Searches the nodes, the most promising first, for the cheapest pods to move off one of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from extender.faults import Part
from extender.objects.pods import Pod
from extender.pace import Pace
from extender.plan.bounds import TOO_MANY, is_too_large, least_for_totals, least_for_zones
from extender.plan.cluster import ClusterCopy, PodKind
from extender.plan.movable import Budgets, Move, Stays, numafits_schedulers, why_it_stays
from extender.plan.placing import best_placing, by_score, in_placing_order
from extender.plan.replay import refusing_nodes
from extender.plan.turns import turns
from policies.planning.victims import sets_of

_CHEAPER_SECONDS = 1.0  # for other pods, once no fewer can do
_NODE_SECONDS = 1.0  # for one node, while others wait
_FEW_TRIES = 16  # sets, after which it pays to see whether any will do


class Cost(NamedTuple):
    pods: int
    highest_priority: float
    priorities: float = float("-inf")
    size: float = 0
    age: float = 0


class Found(NamedTuple):
    node: str
    moves: Sequence[Move] = ()


class _Candidate(NamedTuple):
    least: Cost  # that moves off this node can have
    node: str
    pods: list[Pod]  # that may be moved, and that bear on the refusal


class MoveSearch:
    def __init__(self, copy: ClusterCopy, pace: Pace) -> None:
        self._copy, self._pace, self._budgets = copy, pace, Budgets(copy.cache)
        self._schedulers = numafits_schedulers(copy.cache)
        self._staying: dict[str, Stays] = {}  # by UID
        self._largest = Counter[str]()
        for node in copy.nodes.values():
            self._largest |= Counter(node.allocatable)
        self._unsearched = TOO_MANY  # the fewest moves that a part which was left out may hold
        self.moves: list[Move] = []  # that have been kept

    @property
    def is_best(self) -> bool:
        return self._unsearched >= (len(self.moves) or TOO_MANY)

    def staying(self) -> list[tuple[Stays, int]]:
        return Counter(self._staying.values()).most_common()

    def keep(self, kind: PodKind, found: Found) -> None:
        """Call it once the pods have been removed from the copy."""
        self._copy.add(kind, found.node)
        for move in found.moves:
            self._copy.add(self._copy.kind_of(move.pod), move.to)
        self.moves += found.moves

    def room_for(self, kind: PodKind) -> Found | None:
        if self.moves and (name := next(self._copy.nodes_for(kind), None)):
            return Found(name)
        best, cost, pace = None, Cost(TOO_MANY, 0), self._pace
        candidates = sorted(self._candidates(kind))
        for candidate in candidates:
            if candidate.least >= cost:
                break
            if candidate.least.pods == cost.pods and pace is self._pace:
                pace = pace.within(_CHEAPER_SECONDS)
            if not pace():
                self._leave_out(candidate.least.pods)
                break
            try:
                own = pace if candidate is candidates[-1] else pace.within(_NODE_SECONDS)
                if moves := self._cheapest(kind, candidate, cost, own):
                    best, cost = Found(candidate.node, moves), self._cost([e.pod for e in moves])
            except Exception:
                self._copy.cache.faults.add(Part.VERDICT, f"node {candidate.node}")
                self._leave_out(candidate.least.pods)
        return best

    def _leave_out(self, moves: int) -> None:
        self._unsearched = min(self._unsearched, moves)

    def _candidates(self, kind: PodKind) -> Iterator[_Candidate]:
        copy, shape = self._copy, kind.judge.shape
        moved, receiving = {e.pod.uid for e in self.moves}, {e.to for e in self.moves}
        for name in copy.nodes:
            if not self._pace():
                self._leave_out(1)
                return
            view = copy.view(name)
            if name in receiving or not copy.may_run(kind, name) or is_too_large(shape, view):
                continue
            pods = [e for e in copy.residents(name) if e.node and not e.is_leaving]
            is_of_whole_node = view.room_under_cap or least_for_totals(shape, view, pods)
            if not is_of_whole_node and copy.suits_neighbours(kind, name):
                pods = [pod for pod in pods if pod.demand.pins_anything]
            pods = [e for e in pods if e.uid not in moved and not self._is_unmovable(e)]
            if pods and (least := max(self._least(kind, name, pods), 1)) < TOO_MANY:
                cheapest = min(self._cost([pod]) for pod in pods)
                yield _Candidate(
                    cheapest if least == 1 else Cost(least, cheapest.highest_priority), name, pods
                )

    def _cheapest(
        self, kind: PodKind, candidate: _Candidate, to_beat: Cost, pace: Pace
    ) -> list[Move]:
        """Empty if no moves off this node are cheaper."""
        name, tries = candidate.node, 0
        groups = self._alike(name, [e for e in candidate.pods if self._can_go(e, name)])
        pods = [pod for each in groups for pod in each]
        for size in range(candidate.least.pods, min(len(pods), to_beat.pods) + 1):
            sets, are_all = sets_of(groups, size)
            for chosen in sorted(sets, key=self._cost):
                if self._cost(chosen) >= to_beat or not pace():
                    break
                if self._least(kind, name, chosen) == TOO_MANY or not self._is_affordable(chosen):
                    continue
                is_due = (tries := tries + 1) == _FEW_TRIES and not kind.ties.needs
                if is_due and not self._makes_room(kind, name, pods):
                    return []
                if moves := self._moves(kind, name, chosen, pace):
                    return moves
            if pace.ran_out or not are_all:
                self._leave_out(size)
                return self._by_reprieve(kind, name, pods) if to_beat.pods == TOO_MANY else []
        return []

    def _alike(self, name: str, pods: Sequence[Pod]) -> list[list[Pod]]:
        """In groups of which any pod does as well as another, the youngest first."""
        copy, groups = self._copy, defaultdict[object, list[Pod]](list)
        for pod in sorted(pods, key=lambda each: self._cost([each])):
            frees = copy.infos[name].zones.places_of(pod.uid)
            groups[copy.kind_of(pod), frees, self._budgets.of(pod), pod.traits.priority].append(pod)
        return list(groups.values())

    def _by_reprieve(self, kind: PodKind, name: str, pods: list[Pod]) -> list[Move]:
        """Where there are too many sets: one from which no pod can be spared."""

        def spared_first(pod: Pod) -> tuple[bool, int, float]:
            return not self._budgets.of(pod), -pod.traits.priority, self._cost([pod]).size

        for pod in sorted(pods, key=spared_first):
            if not self._pace():
                return []
            rest = [each for each in pods if each is not pod]
            if self._least(kind, name, rest) < TOO_MANY and self._makes_room(kind, name, rest):
                pods = rest
        return self._moves(kind, name, pods, self._pace) if self._is_affordable(pods) else []

    def _moves(self, kind: PodKind, name: str, pods: Sequence[Pod], pace: Pace) -> list[Move]:
        """Empty unless they make room, all fit elsewhere, and the replay agrees."""
        copy = self._copy
        with copy.trial():
            copy.remove(pods, name)
            if not copy.takes(kind, name):
                return []
            copy.add(kind, name)
            copy.closed |= {name, *(each.pod.node for each in self.moves)}
            turn = turns(copy, map(copy.kind_of, pods))
            pods = in_placing_order(copy, pods, turn)
            kinds = list(map(copy.kind_of, pods))
            placing = best_placing(copy, kinds, pace, all_or_none=True)
            if placing.stranded:
                self._leave_out(TOO_MANY if placing.is_best else len(pods))
                return []
            scored = by_score(copy, kinds, pace)
            nodes = scored if scored and None not in scored else placing.nodes
            copy.add_all(kinds, nodes, any_order=True)
            moves = self._in_turn(list(map(Move, pods, filter(None, nodes))))
            moves.sort(key=lambda each: turn[copy.kind_of(each.pod)])
            return [] if refusing_nodes(copy) else moves

    def _in_turn(self, moves: list[Move]) -> list[Move]:
        """In the order in which the copy's nodes have taken them."""
        copy, ordered = self._copy, []
        for name in dict.fromkeys(each.to for each in moves):
            change = copy.changes[name]
            for kind in change.added[change.fixed :]:
                ordered.append(
                    next(e for e in moves if e.to == name and copy.kind_of(e.pod) is kind)
                )
                moves.remove(ordered[-1])
        return ordered

    def _least(self, kind: PodKind, name: str, pods: Sequence[Pod]) -> int:
        shape, info, view = kind.judge.shape, self._copy.infos[name], self._copy.view(name)
        least = least_for_totals(shape, view, pods)
        return least if least == TOO_MANY else max(least, least_for_zones(shape, info, view, pods))

    def _makes_room(self, kind: PodKind, name: str, pods: Sequence[Pod]) -> bool:
        with self._copy.trial():
            self._copy.remove(pods, name)
            return self._copy.takes(kind, name)

    def _is_unmovable(self, pod: Pod) -> bool:
        reason = why_it_stays(pod, self._schedulers)
        if reason and (reason is not Stays.SYSTEM or pod.demand.pins_anything):
            self._staying[pod.uid] = reason
        return reason is not None

    def _can_go(self, pod: Pod, name: str) -> bool:
        if not self._is_affordable([pod]):
            return False
        kind = self._copy.kind_of(pod)
        # Where it has ties, its own departure or another's may be what lets it in.
        if any(kind.ties) or any(each != name for each in self._copy.nodes_for(kind)):
            return True
        self._staying[pod.uid] = Stays.NO_ROOM
        return False

    def _is_affordable(self, pods: Sequence[Pod]) -> bool:
        if self._budgets.allow([*pods, *(each.pod for each in self.moves)]):
            return True
        self._staying |= {pod.uid: Stays.BUDGET for pod in pods if self._budgets.of(pod)}
        return False

    def _cost(self, pods: Sequence[Pod]) -> Cost:
        """A pod's size is its shares of the largest node's resources, summed."""
        priorities = [pod.traits.priority for pod in pods]
        size = sum(n / (self._largest[name] or n) for e in pods for name, n in e.demand.requests)
        age = -sum(pod.started or pod.created for pod in pods)
        return Cost(len(pods), max(priorities), sum(priorities), size, age)
