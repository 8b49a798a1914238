"""The nodes that the scheduler last offered to each member of a gang."""

from collections.abc import Iterable, Sequence

from extender.cache.cache import Cache
from extender.objects.pods import Pod, Traits
from extender.scheduling.gangs.rules import Rules
from extender.scheduling.holding import matches_selector
from extender.scheduling.node_sets import NodeSets


class Offers:
    """A member that has not been tried is taken to be like the last of its kind that has."""

    def __init__(self, cache: Cache, sets: NodeSets) -> None:
        self._cache, self._sets = cache, sets
        self._own: dict[Traits, dict[str, int]] = {}  # by UID
        self._latest: dict[Traits, int] = {}
        self._with_victims: dict[str, int] = {}  # by UID: where it would fit after evictions
        self.rules = Rules(cache, ())  # of the members that were last planned
        # Nodes far from a bound leader give the same message as before, so only a try can tell.
        self.refusals_stand = False
        self.ever = 0  # every node that has been offered
        self.changes = 0

    def note(self, pod: Pod, names: Iterable[str], *, is_all: bool = True) -> None:
        alike = self._own.setdefault(pod.traits, {})
        own, before, nodes = alike.get(pod.uid), self._of(pod), self._sets.of(names)
        nodes |= 0 if is_all else before or 0
        if own and nodes & ~own:
            # Members that were offered the same will be offered the new nodes too.
            alike |= {uid: each | nodes for uid, each in alike.items() if each == own}
        self.changes += nodes != before
        alike[pod.uid] = self._latest[pod.traits] = nodes
        self.ever |= nodes

    def note_candidates(self, pod: Pod, names: Iterable[str]) -> None:
        self._with_victims[pod.uid] = self._sets.of(names)

    def note_declined(self, pod: Pod) -> None:
        """The scheduler has no node for it, and will call by itself once it has one."""
        self._own.setdefault(pod.traits, {})[pod.uid] = 0
        self.changes += 1

    def lacks_some(self, pods: Iterable[Pod]) -> bool:
        """Whether the scheduler has tried some kinds of member, and has yet to try others."""
        kinds = {pod.traits for pod in pods if not pod.pending.is_declined}
        return bool(self._latest) and not kinds <= self._latest.keys()

    def allows(self, pod: Pod, name: str) -> bool:
        is_offered = self._holds(self._of(pod), pod, name)
        return is_offered and (not pod.rules.affinity or self._may_run(pod, name))

    def nodes(self, pods: Sequence[Pod], *, to_evict: bool = False) -> list[Sequence[str]]:
        """For each pod. Equal lists are one object. Nobody is evicted for an untried member."""
        lists: dict[object, list[str]] = {}

        def of(pod: Pod) -> list[str]:
            nodes, own_rules = self._of(pod), pod.rules
            if to_evict and not self.rules.follows(pod):
                own = self._own.get(pod.traits, {}).get(pod.uid, 0)
                nodes = own | self._with_victims.get(pod.uid, 0)
            # No try proves the nodes of a member that may follow another, nor those to evict on.
            rules = own_rules.nodes if to_evict or own_rules.affinity else None
            near = own_rules.affinity if nodes is None and self.rules.leaders_nodes(pod) else ()
            if (key := (nodes, pod.traits.node_selector, rules, near)) not in lists:
                names = self._cache.nodes() if nodes is None else self._sets.names()
                offered = (name for name in names if self._holds(nodes, pod, name))
                lists[key] = sorted(e for e in offered if rules is None or self._may_run(pod, e))
            return lists[key]

        return list(map(of, pods))

    def _may_run(self, pod: Pod, name: str) -> bool:
        info = self._cache.node(name)
        if not (info and info.node and matches_selector(pod, info)):
            return False
        return pod.rules.nodes.allow(name, dict(info.node.labels), info.node.taints)

    def _of(self, pod: Pod) -> int | None:
        """None where nothing is known."""
        own = self._own.get(pod.traits, {}).get(pod.uid)
        if not own and self._lacked_leader(pod):
            return None
        guess = 0 if pod.pending.is_declined else self._latest.get(pod.traits)
        return guess if own is None else own

    def _lacked_leader(self, pod: Pod) -> bool:
        """Then the scheduler's last try says nothing of its nodes."""
        is_stale = not self.refusals_stand and self.rules.leaders_nodes(pod)
        return self.rules.follows(pod) or (pod.pending.lacks_affinity and bool(is_stale))

    def _holds(self, nodes: int | None, pod: Pod, name: str) -> bool:
        if nodes is not None:
            return self._sets.holds(nodes, name)
        info, leaders = self._cache.node(name), self.rules.leaders_nodes(pod)
        is_near = not leaders or self.rules.is_near(pod, name, leaders)
        return is_near and info is not None and matches_selector(pod, info)
