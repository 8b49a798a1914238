"""Chooses whom to evict, so that one pod or a whole gang surely fits."""

import time
from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.holds import Rank
from extender.cache.node_info import NodeInfo
from extender.faults import Part
from extender.objects.pods import Pod
from extender.scheduling.gangs.rules import Rules
from extender.scheduling.holding import (
    holds_before,
    in_admission_order,
    judges,
    leaving,
    room_without,
)
from policies.planning.apart import Mark, collide
from policies.planning.packing import largest_first
from policies.planning.room import Room
from policies.planning.victims import Victim, cost, fewest_victims
from policies.reasons import ZONE_SHORTAGES
from policies.refusal import Code

_SEARCH_TIME = 0.5  # seconds of CPU, after which the best node so far is taken
_WHOLE_NODE = (Code.NODE_TOTAL, Code.ALLOCATABLE_CAP)


class Site:
    """One node, with the pods that are to go there and the victims so far."""

    def __init__(
        self,
        cache: Cache,
        info: NodeInfo,
        place: Rank,
        own: Container[str],
        step: Callable[[Pod], int] = lambda _: 0,
    ) -> None:
        self._cache, self.info, self._step = cache, info, step
        self.holds = holds_before(info, place, own)
        self.pods: list[Pod] = []
        self.victims: list[str] = []  # UIDs

    def outcome(self, pod: Pod, more: Sequence[Victim] = ()) -> Room | Code:
        room, pods = self._room(more), sorted([*self.pods, pod], key=self._step)
        return room.with_pods(judges(self._cache, pods)) if room else Code.NODE_TOTAL

    def surely_fits(self, pod: Pod, more: Sequence[Victim] = ()) -> bool:
        """No pod is evicted on a guess."""
        return isinstance(room := self.outcome(pod, more), Room) and room.is_sure

    def may_fit(self, pod: Pod) -> bool:
        *before, last = judges(self._cache, sorted([*self.pods, pod], key=self._step))
        after = (room := self._room(())) and room.with_pods(before)
        return isinstance(after, Room) and after.may_fit(last)

    def candidates(self, preemptor: Pod, priority: int, code: Code | None) -> list[Pod]:
        """The pods that may be evicted, and whose eviction bears on this refusal."""
        gone = {*self.victims, *leaving(self.info, self._cache.now())}
        needed = preemptor.rules.affinity  # without such a pod it could not go there
        frees_totals = code in (*_WHOLE_NODE, Code.HELD)
        return [
            pod
            for uid, pod in self.info.pods.items()
            if pod.traits.priority < priority
            and pod.node  # one that is only assumed may never get there
            and (frees_totals or pod.demand.pins_anything)
            and not (uid in gone or pod.traits.exempt or pod.progress.terminating)
            and not any(term.matches(pod.traits.namespace, pod.labels) for term in needed)
        ]

    def as_victims(self, pods: Sequence[Pod]) -> list[Victim]:
        budgets = self._cache.budgets().values()
        return [
            Victim(
                pod.uid,
                pod.traits.priority,
                pod.started or pod.created,
                tuple(each for each in budgets if each.covers(pod.traits.namespace, pod.labels)),
                (pod.demand, self.info.zones.places_of(pod.uid)),
                largest_first(pod.demand),
            )
            for pod in pods
        ]

    def fewest(
        self, pod: Pod, among: Sequence[Pod], chosen: Sequence[Victim]
    ) -> list[Victim] | None:
        return fewest_victims(self.as_victims(among), lambda e: self.surely_fits(pod, e), chosen)

    def _room(self, more: Sequence[Victim]) -> Room | None:
        gone = [*self.victims, *(each.uid for each in more)]
        return room_without(self._cache, self.info, self.holds, gone)


def is_alone(pod: Pod) -> bool:
    return not (pod.gang or pod.traits.group)


class Plan(NamedTuple):
    nodes: dict[Pod, str]
    victims: dict[str, list[Pod]]  # by node

    @property
    def cost(self) -> tuple[bool, int]:
        """Whether it takes part of a gang, and then how many it takes."""
        victims = [pod for each in self.victims.values() for pod in each]
        return not all(map(is_alone, victims)), len(victims)


class VictimSearch:
    """For one pod, or for the members of a gang one after another."""

    def __init__(
        self,
        cache: Cache,
        wanted: Mapping[Pod, Sequence[str]],
        place: Rank,
        info_of: Callable[[str], NodeInfo | None],
        may_evict: Callable[[NodeInfo, Pod], bool],
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        self._cache, self._wanted, self._rank = cache, wanted, place
        self._info_of, self._may_evict, self._pause = info_of, may_evict, pause
        self._rules = Rules(cache, wanted)
        self._own = {pod.uid for pod in wanted}
        self._priority = min(pod.traits.priority for pod in wanted)
        self._sites: dict[str, Site | None] = {}
        self._chosen: list[Victim] = []
        # By node, for pods like the last: whether one fits, and else the victims that it takes.
        self._codes: dict[str, Code | None] = {}
        self._found: dict[tuple[str, bool], list[Victim] | None] = {}

    def plan(self) -> Plan | None:
        nodes, last, taken = {}, None, set[Mark]()
        for pod in sorted(self._wanted, key=in_admission_order):
            if (kind := (pod.traits, pod.rules, self._rules.step(pod))) != last:
                self._codes, self._found, last = {}, {}, kind
            names, apart = [e for e in self._wanted[pod] if self._site(e)], self._rules.apart(pod)
            left = {e: self._rules.marks(apart, e) for e in names} if apart else {}
            names = [name for name in names if not (apart and collide(left[name], taken))]
            free = next((name for name in names if not self._code(pod, name)), None)
            # Part of a gang is taken only where nothing else would do.
            best = (
                (free, [])
                if free
                else self._best(pod, names, False) or self._best(pod, names, True)
            )
            if best is None:
                return None
            nodes[pod] = self._place(pod, *best)
            taken.update(left.get(nodes[pod], ()))
        sites = {name: site for name, site in self._sites.items() if site and site.victims}
        return Plan(nodes, {k: [e.info.pods[uid] for uid in e.victims] for k, e in sites.items()})

    def _place(self, pod: Pod, name: str, victims: list[Victim]) -> str:
        site = self._sites[name]
        assert site
        site.pods.append(pod)
        site.victims += [each.uid for each in victims]
        self._chosen += victims
        del self._codes[name]
        spends = any(each.budgets for each in victims)
        self._found = {k: e for k, e in self._found.items() if k[0] != name and not (spends and e)}
        return name

    def _site(self, name: str) -> Site | None:
        if name not in self._sites:
            info = self._info_of(name)
            step = self._rules.step
            self._sites[name] = info and Site(self._cache, info, self._rank, self._own, step)
        return self._sites[name]

    def _code(self, pod: Pod, name: str) -> Code | None:
        if name not in self._codes and (site := self._site(name)):
            self._pause()
            self._codes[name] = Code.UNREADABLE_TOPOLOGY
            try:
                outcome = site.outcome(pod)
                code = outcome if isinstance(outcome, Code) else None
                is_doubt = code in ZONE_SHORTAGES and site.may_fit(pod)
                self._codes[name] = Code.ZONES_UNCERTAIN if is_doubt else code
            except Exception:
                self._cache.faults.add(Part.VERDICT, f"node {name}")
        return self._codes[name]

    def _best(
        self, pod: Pod, names: Sequence[str], takes_members: bool
    ) -> tuple[str, list[Victim]] | None:
        found = {e: victims for e in names if (victims := self._found.get((e, takes_members)))}
        open_names = (e for e in names if (e, takes_members) not in self._found)
        among = {name: self._candidates(pod, name, takes_members) for name in open_names}
        self._found |= {(name, takes_members): None for name, pods in among.items() if not pods}
        lowest = {k: min(e.traits.priority for e in pods) for k, pods in among.items() if pods}
        give_up = time.thread_time() + _SEARCH_TIME / len(self._wanted)
        least = min(map(cost, found.values()), default=None)
        for name in sorted(lowest, key=lowest.__getitem__):
            if least and (least[:2] <= (1, lowest[name]) or time.thread_time() > give_up):
                break
            self._pause()
            if victims := self._search(pod, name, among[name], takes_members):
                found[name], least = victims, min(cost(victims), least or cost(victims))
        return min(found.items(), key=lambda each: cost(each[1]), default=None)

    def _candidates(self, pod: Pod, name: str, takes_members: bool) -> list[Pod]:
        site, code = self._sites[name], self._code(pod, name)
        # The scheduler sees to a shortage of totals, but it knows of no hold and of no gang.
        is_ours = code is Code.NODE_TOTAL and site and (site.holds or len(self._wanted) > 1)
        if site is None or not (code in (*ZONE_SHORTAGES, Code.HELD) or is_ours):
            return []
        pods = [
            e for e in site.candidates(pod, self._priority, code) if self._may_evict(site.info, e)
        ]
        alone = list(filter(is_alone, pods))
        return (pods if len(alone) < len(pods) else []) if takes_members else alone

    def _search(
        self, pod: Pod, name: str, among: Sequence[Pod], takes_members: bool
    ) -> list[Victim] | None:
        site, victims = self._sites[name], None
        try:
            victims = site.fewest(pod, among, self._chosen) if site else None
        except Exception:
            self._cache.faults.add(Part.VERDICT, f"node {name}")
        self._found[name, takes_members] = victims
        return victims
