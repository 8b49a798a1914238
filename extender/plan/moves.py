"""The fewest pods to move, so that others fit and each of them fits elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.holds import Tier, rank
from extender.faults import Part
from extender.objects.pods import Pod
from extender.pace import Pace
from extender.plan.bounds import TOO_MANY, is_too_large, least_for_totals, least_for_zones
from extender.plan.cluster import ClusterCopy, PodKind
from extender.plan.movable import Budgets, Move, Stays, why_it_stays
from extender.plan.placing import best_placing, by_score, in_placing_order
from extender.plan.replay import refusing_nodes
from extender.scheduling.victims import is_alone
from policies.planning.victims import sets_of

SEARCH_SECONDS = 6.0
_CHEAPER_SECONDS = 1.0  # for other pods, once no fewer can do
_NODE_SECONDS = 1.0  # for one node, while others wait
_FEW_TRIES = 16  # sets, after which it pays to see whether any will do
_MAX_REORDERED = 4

_Cost = tuple[float, ...]


class Moves(NamedTuple):
    pods: Sequence[Pod]  # that room is made for
    nodes: Sequence[str] = ()  # theirs. Empty if there is no plan
    moves: Sequence[Move] = ()  # in the order in which to make them
    is_best: bool = True  # False if a smaller plan may exist, or any plan
    staying: Sequence[tuple[Stays, int]] = ()  # pods that could not be moved, by the reason
    is_unsure: bool = False  # whether a plan was passed over because the zones are not known
    rival: Pod | None = None  # a waiting pod that would get the room first
    unchecked: Sequence[str] = ()  # nodes

    @property
    def fits(self) -> bool:
        return bool(self.nodes)

    def node_of(self, pod: Pod) -> str | None:
        return next(
            (node for e, node in zip(self.pods, self.nodes, strict=False) if e == pod), None
        )


def plan_moves(cache: Cache, pods: Sequence[Pod], pace: Pace) -> Moves:
    """For several pods, room is made for one after another."""
    copy = ClusterCopy(cache, pods, pace, must_be_sure=True)
    pods = in_placing_order(copy, pods)
    kinds, search = list(map(copy.kind_of, pods)), _Search(copy, pace)
    nodes = best_placing(copy, kinds, pace.within(_NODE_SECONDS)).nodes
    with copy.trial():
        copy.add_all(kinds, nodes)
        refusing = refusing_nodes(copy)
    nodes = [None if each in refusing else each for each in nodes]
    copy.add_all(kinds, nodes)
    rival = None
    for index in [index for index, node in enumerate(nodes) if node is None]:
        if (found := search.room_for(kinds[index])) is None:
            is_best = search.is_best and not search.moves
            return Moves(pods, (), (), is_best, search.staying(), search.is_unsure)
        nodes[index], moves = found
        copy.remove([each.pod for each in moves], found[0])
        rival = rival or _rival(copy, pods[index], pods, found[0])
        search.keep(kinds[index], *found)
    is_best = search.is_best and (len(pods) == 1 or len(search.moves) < 2)
    return Moves(
        pods,
        [*filter(None, nodes)],
        search.moves,
        is_best,
        (),
        search.is_unsure,
        rival,
        copy.unchecked(),
    )


def still_works(copy: ClusterCopy, pods: Sequence[Pod], moves: Sequence[Move], pace: Pace) -> bool:
    """Whether the rest of a plan holds in a cluster that has changed."""
    for move in moves:
        copy.remove([move.pod], move.pod.node)
    for each, closed in ((pods, ()), ([e.pod for e in moves], {e.pod.node for e in moves})):
        kinds = list(map(copy.kind_of, each))
        copy.closed.update(closed)
        placing = best_placing(copy, kinds, pace, all_or_none=True)
        if placing.stranded:
            return False
        copy.add_all(kinds, placing.nodes)
    return True


def _rival(copy: ClusterCopy, pod: Pod, own: Sequence[Pod], name: str) -> Pod | None:
    """Room that frees up goes to the waiting pod of the highest priority, and then the oldest."""
    place = rank(pod._replace(created=pod.created or copy.now), Tier.WAITING)
    waiting = (e for e in copy.cache.pods() if e.is_pending and e.pending.refusal and is_alone(e))
    uids = {each.uid for each in own}
    earlier = (e for e in waiting if e.uid not in uids and rank(e, Tier.WAITING) < place)
    for other in sorted(earlier, key=lambda each: rank(each, Tier.WAITING)):
        kind = copy.kind_of(other)
        if (
            not other.rules.unchecked
            and copy.takes(kind, name)
            and [*copy.nodes_for(kind)] == [name]
        ):
            with copy.trial():
                copy.add(kind, name)
                if not copy.takes(copy.kind_of(pod), name):
                    return other
    return None


class _Search:
    def __init__(self, copy: ClusterCopy, pace: Pace) -> None:
        self._copy, self._pace, self._budgets = copy, pace, Budgets(copy.cache)
        self._staying: dict[str, Stays] = {}  # by UID
        self._largest = Counter[str]()
        for node in copy.nodes.values():
            self._largest |= Counter(node.allocatable)
        self.moves: list[Move] = []
        self.is_best, self.is_unsure = True, False

    def staying(self) -> list[tuple[Stays, int]]:
        return Counter(self._staying.values()).most_common()

    def keep(self, kind: PodKind, name: str, moves: Sequence[Move]) -> None:
        self._copy.add(kind, name)
        for move in moves:
            self._copy.add(self._copy.kind_of(move.pod), move.to)
        self.moves += moves

    def room_for(self, kind: PodKind) -> tuple[str, list[Move]] | None:
        if self.moves and (name := next(self._copy.nodes_for(kind), None)):
            return name, []
        best: tuple[_Cost, str, list[Move]] | None = None
        hopeful, cheaper = sorted(self._hopeful(kind)), None
        for number, (least, name, pods) in enumerate(hopeful, 1):
            if best and least >= best[0]:
                break
            if best and least[0] == len(best[2]):
                cheaper = cheaper or self._pace.within(_CHEAPER_SECONDS)
            if not (cheaper or self._pace)():
                self.is_best &= cheaper is not None
                break
            pace = cheaper or self._pace
            pace = pace.within(_NODE_SECONDS) if number < len(hopeful) else pace
            try:
                moves = self._on(name, kind, pods, int(least[0]), best and best[0], pace)
            except Exception:
                self._copy.cache.faults.add(Part.VERDICT, f"node {name}")
                moves, self.is_best = None, False
            if moves:
                best = self._cost([each.pod for each in moves]), name, moves
        return best and best[1:]

    def _hopeful(self, kind: PodKind) -> Iterator[tuple[_Cost, str, list[Pod]]]:
        """Each node on which moves may help: the least that they cost, and the pods to try."""
        copy, shape = self._copy, kind.judge.shape
        moved, receiving = {e.pod.uid for e in self.moves}, {e.to for e in self.moves}
        for name, info in copy.infos.items():
            if not self._pace():
                self.is_best = False
                return
            if name in receiving or not copy.may_run(kind, name):
                continue
            if is_too_large(shape, view := copy.view(name)):
                continue
            pods = [
                e for e in copy.residents(name) if e.node and not (e.is_leaving or e.uid in moved)
            ]
            if not (view.room_under_cap or least_for_totals(shape, view, pods)):
                is_kept_apart = not copy.suits_neighbours(kind, name)
                pods = [pod for pod in pods if pod.demand.pins_anything or is_kept_apart]
            pods = [pod for pod in pods if not self._stays(pod, why_it_stays(pod))]
            least = max(
                least_for_totals(shape, view, pods), least_for_zones(shape, info, view, pods), 1
            )
            if pods and least < TOO_MANY:
                cheapest = min(self._cost([pod]) for pod in pods)
                yield (least, *cheapest[1 : None if least == 1 else 2]), name, pods

    def _on(
        self,
        name: str,
        kind: PodKind,
        pods: Sequence[Pod],
        least: int,
        to_beat: _Cost | None,
        pace: Pace,
    ) -> list[Move] | None:
        """The cheapest moves off one node."""
        copy, alike, tries = self._copy, defaultdict[object, list[Pod]](list), 0
        for pod in sorted(pods, key=lambda each: self._cost([each])):
            if not self._stays(pod, self._why_not_now(pod, name)):
                frees = copy.infos[name].zones.places_of(pod.uid)
                alike[
                    copy.kind_of(pod), frees, self._budgets.of(pod), self._cost([pod])[:-1]
                ].append(pod)
        pods = [pod for each in alike.values() for pod in each]
        for size in range(least, min(len(pods), int(to_beat[0]) if to_beat else TOO_MANY) + 1):
            sets, are_all = sets_of(list(alike.values()), size)
            for chosen in sorted(filter(self._is_affordable, sets), key=self._cost):
                if to_beat and self._cost(chosen) >= to_beat:
                    break
                if not pace():
                    break
                if not self._may_do(name, kind, chosen):
                    continue
                if (tries := tries + 1) == _FEW_TRIES and self._is_hopeless(name, kind, pods):
                    return None
                if moves := self._moves(name, kind, chosen, pace):
                    return moves
            if pace.ran_out or not are_all:
                self.is_best &= to_beat is not None and size == to_beat[0]
                return None if to_beat else self._by_reprieve(name, kind, pods)
        return None

    def _by_reprieve(self, name: str, kind: PodKind, pods: list[Pod]) -> list[Move] | None:
        """Where there are too many sets: one from which no pod can be spared."""
        for pod in sorted(
            pods, key=lambda e: (not self._budgets.of(e), -e.traits.priority, self._size(e))
        ):
            if not self._pace():
                return None
            rest = [each for each in pods if each is not pod]
            if self._may_do(name, kind, rest) and self._makes_room(name, kind, rest):
                pods = rest
        return self._moves(name, kind, pods, self._pace) if self._is_affordable(pods) else None

    def _may_do(self, name: str, kind: PodKind, pods: Sequence[Pod]) -> bool:
        shape, info, view = kind.judge.shape, self._copy.infos[name], self._copy.view(name)
        is_enough = least_for_totals(shape, view, pods) < TOO_MANY
        return is_enough and least_for_zones(shape, info, view, pods) < TOO_MANY

    def _is_hopeless(self, name: str, kind: PodKind, pods: Sequence[Pod]) -> bool:
        return not (kind.ties.needs or self._makes_room(name, kind, pods))

    def _makes_room(self, name: str, kind: PodKind, pods: Sequence[Pod]) -> bool:
        with self._copy.trial():
            self._copy.remove(pods, name)
            return self._copy.takes(kind, name)

    def _moves(
        self, name: str, kind: PodKind, pods: Sequence[Pod], pace: Pace
    ) -> list[Move] | None:
        copy = self._copy
        with copy.trial():
            copy.remove(pods, name)
            if not copy.takes(kind, name):
                view = copy.view(name)
                is_open = view.estimate is not None and not view.estimate.certain
                self.is_unsure |= is_open and 0 < kind.judge.chance(view) < 1
                return None
            copy.add(kind, name)
            copy.closed |= {name, *(each.pod.node for each in self.moves)}
            pods = in_placing_order(copy, pods)
            # A kubelet takes the lowest zone with room, so the order can decide.
            orders = permutations(pods) if len(pods) <= _MAX_REORDERED else [pods]
            for kinds, order in {tuple(map(copy.kind_of, each)): each for each in orders}.items():
                placing = best_placing(copy, kinds, pace, all_or_none=True)
                self.is_best &= placing.is_best
                if not placing.stranded:
                    scored = by_score(copy, kinds, pace)
                    nodes = scored if scored and None not in scored else placing.nodes
                    with copy.trial():
                        copy.add_all(kinds, nodes)
                        if not refusing_nodes(copy):
                            return list(map(Move, order, filter(None, nodes)))
        return None

    def _why_not_now(self, pod: Pod, name: str) -> Stays | None:
        if not self._is_affordable([pod]):
            return Stays.BUDGET
        kind = self._copy.kind_of(pod)
        # Where it has ties, its own departure or another's may be what lets it in.
        others = (each for each in self._copy.nodes_for(kind) if each != name)
        return None if any(kind.ties) or next(others, None) else Stays.NO_ROOM

    def _stays(self, pod: Pod, reason: Stays | None) -> bool:
        if reason and (reason is not Stays.SYSTEM or pod.demand.pins_anything):
            self._staying[pod.uid] = reason
        return reason is not None

    def _is_affordable(self, pods: Sequence[Pod]) -> bool:
        return self._budgets.allow([*pods, *(each.pod for each in self.moves)])

    def _cost(self, pods: Sequence[Pod]) -> _Cost:
        """A Job's pod loses its work, and counts against the Job's `backoffLimit`."""
        priorities = [pod.traits.priority for pod in pods]
        jobs = sum(pod.controller is not None and pod.controller.kind == "Job" for pod in pods)
        size, youth = sum(map(self._size, pods)), sum(pod.started or pod.created for pod in pods)
        return len(pods), max(priorities), sum(priorities), jobs, size, -youth

    def _size(self, pod: Pod) -> float:
        """Its shares of the largest node's resources, summed."""
        return sum(n / (self._largest[resource] or n) for resource, n in pod.demand.requests)
