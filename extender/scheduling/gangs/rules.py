"""The scheduler's rules among the members of a gang, as far as a plan has to know them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache as cache_results
from itertools import count, islice
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.objects.affinity import HostPort, Term
from extender.objects.gangs import GangName
from extender.objects.pods import Pod
from extender.scheduling.gangs.leaders import leads, meets, needs_leader
from policies.planning.apart import NODE, Apart, Mark, marks
from policies.planning.packing import largest_first

Choices = Mapping[Pod, Sequence[str]]  # each pod's nodes
Fit = Callable[[Choices], bool]

_TRIED_DOMAINS = 4  # for the largest of several sets of linked members
_MAX_SEARCHED, _MAX_STEPS = 8, 300  # such sets; and looks at one of them in one domain


class Together(NamedTuple):
    """Members that affinity links. Their nodes share a domain: one value of this label."""

    key: str
    uids: frozenset[str]


class Rules:
    """Required affinity and anti-affinity, and host ports. Spread shows only in a try."""

    def __init__(self, cache: Cache, pods: Collection[Pod]) -> None:
        self._cache = cache
        rules = {pod.rules for pod in pods}
        self._against = sorted({term for each in rules for term in each.anti_affinity}, key=repr)
        self._among = {
            term for each in rules for term in each.affinity if any(_is(term, e) for e in pods)
        }
        self._together = _linked(self._among, pods)
        self._last_set = {uid: n for n, each in enumerate(self._together) for uid in each.uids}
        self._is_leader, self._steps = leads(pods), dict[str, int]()
        self._can_be_met = cache_results(lambda terms: any(meets(terms, each) for each in pods))
        self._nodes_meeting = cache_results(self._find_nodes_meeting)
        self._labels: dict[str, Mapping[str, str]] = {}

    def apart(self, pod: Pod) -> tuple[Apart, ...]:
        own = pod.rules
        return (
            *(each for port in own.host_ports for each in apart_by(port)),
            *(Apart(term, term.key, True) for term in own.anti_affinity),
            *(Apart(term, term.key, False) for term in self._against if _is(term, pod)),
        )

    def together(self, pod: Pod) -> list[Together]:
        return [each for each in self._together if pod.uid in each.uids]

    def are_alike(self, pod: Pod, other: Pod) -> bool:
        return all(of(pod) == of(other) for of in (self.step, self.apart, self.together))

    def follows(self, pod: Pod) -> bool:
        """Whether the scheduler will not try the pod again until another member is bound."""
        terms = pod.rules.affinity
        return pod.pending.lacks_affinity and needs_leader(pod) and self._can_be_met(terms)

    def step(self, pod: Pod) -> int:
        """A kubelet gets the members of a lower step first, whatever their size."""
        if pod.uid not in self._steps:
            self._steps[pod.uid] = needs_leader(pod) if self._is_leader(pod) else 2
        return self._steps[pod.uid]

    def leaders_nodes(self, pod: Pod) -> frozenset[str]:
        """The nodes of the pod's leaders, if none of them is still to be placed."""
        terms = pod.rules.affinity
        is_led = needs_leader(pod) and not self._can_be_met(terms)
        return self._nodes_meeting(pod.gang, terms) if is_led and pod.gang else frozenset()

    def is_near(self, pod: Pod, name: str, nodes: Collection[str]) -> bool:
        return all(
            term.key in (labels := self.labels(name))
            and any(self.labels(each).get(term.key) == labels[term.key] for each in nodes)
            for term in pod.rules.affinity
        )

    def _find_nodes_meeting(self, gang: GangName, terms: tuple[Term, ...]) -> frozenset[str]:
        cache = self._cache
        found = (e for e in cache.members(gang).values() if meets(terms, e) and not e.is_leaving)
        holds = ((pod, cache.hold_of(pod.uid)) for pod in found)
        return frozenset(pod.node or (hold.node if hold else "") for pod, hold in holds) - {""}

    def marks(self, apart: Sequence[Apart], name: str) -> list[Mark]:
        return marks(apart, name, self.labels(name)) if apart else []

    def labels(self, name: str) -> Mapping[str, str]:
        if name not in self._labels:
            info = self._cache.node(name)
            self._labels[name] = dict(info.node.labels) if info and info.node else {}
        return self._labels[name]

    def by_domain(self, choices: Choices, *fits: Fit) -> Iterator[Choices]:
        """The choices that are left, for each domain that the largest linked set could share.

        Any other linked members get one domain. One that an earlier of `fits` is true of is better.
        """
        if not self._together:
            yield choices
            return
        largest, *others = self._together
        parts = self._in_each_domain(largest, choices)
        if others:
            # Sets within the largest are sought in its domain alone, so every one can be tried.
            most = None if all(each.uids <= largest.uids for each in others) else _TRIED_DOMAINS
            parts = islice(self._fitting(largest, choices, [], fits), most)
        is_found = not others
        for domain, part in parts:
            yield (left := self._with_others({**choices, **part}, domain, fits))
            is_found |= all(left.values())
        if not is_found and len(self._together) <= _MAX_SEARCHED:
            steps = count()
            yield from self._search(choices, 0, lambda e: next(steps) < _MAX_STEPS and fits[-1](e))

    def _search(self, left: Choices, index: int, fit: Fit) -> Iterator[Choices]:
        """Goes back on earlier choices: one set may have taken the only room for another."""
        if index == len(self._together):
            yield left
            return
        for _, part in self._fitting(
            self._together[index], left, self._settled(left, index), [fit]
        ):
            yield from self._search({**left, **part}, index + 1, fit)

    def _settled(self, pods: Iterable[Pod], index: int) -> list[Pod]:
        """Those whose sets all come before this one."""
        return [pod for pod in pods if self._last_set.get(pod.uid, index) < index]

    def _with_others(
        self, left: dict[Pod, Sequence[str]], domain: str, fits: Sequence[Fit]
    ) -> Choices:
        """Each set begins where the last has found room, so full domains are looked at once."""
        for index, together in enumerate(self._together[1:], 1):
            settled = self._settled(left, index)
            found = next(self._fitting(together, left, settled, fits, domain), None)
            if found is None:
                return left | {pod: () for pod in left if self._last_set.get(pod.uid, 0) >= index}
            domain, part = found
            left |= part
        return left

    def _fitting(
        self,
        together: Together,
        choices: Choices,
        settled: Sequence[Pod],
        fits: Sequence[Fit],
        first: str = "",
    ) -> Iterator[tuple[str, Choices]]:
        """The domains in which those members fit beside the `settled` ones."""
        for fit in fits:
            for domain, part in self._in_each_domain(together, choices, first):
                names = {name for each in part.values() for name in each}
                beside = {e: choices[e] for e in settled if not names.isdisjoint(choices[e])}
                if fit({**beside, **part}):
                    yield domain, part

    def _in_each_domain(
        self, together: Together, choices: Choices, first: str = ""
    ) -> Iterator[tuple[str, Choices]]:
        """For those members alone. Lists that were one object still are."""
        lists = {pod: id(names) for pod, names in choices.items() if pod.uid in together.uids}
        parts: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for key, names in {key: choices[pod] for pod, key in lists.items()}.items():
            for name in names:
                if (domain := self.labels(name).get(together.key)) is not None:
                    parts[domain][key].append(name)
        for domain in sorted(parts, key=lambda each: (each < first, each)):
            yield domain, {pod: parts[domain][key] for pod, key in lists.items()}


def apart_by(port: HostPort) -> Iterator[Apart]:
    """A port on one address collides with itself, and with the same port on every address."""
    yield from (Apart(port, NODE, side) for side in (True, False))
    if port.address:
        yield Apart(port._replace(address=""), NODE, True)


def _linked(terms: Collection[Term], pods: Collection[Pod]) -> list[Together]:
    """The largest first."""
    found: list[Together] = []
    for term in terms:
        uids = frozenset(e.uid for e in pods if term in e.rules.affinity or _is(term, e))
        joined = [each for each in found if each.key == term.key and each.uids & uids]
        found = [each for each in found if each not in joined]
        found.append(Together(term.key, uids.union(*(each.uids for each in joined))))
    sizes = {pod.uid: largest_first(pod.demand) for pod in pods}

    def order(each: Together) -> tuple[list[int], int, str, str]:
        total = [sum(part) for part in zip(*(sizes[uid] for uid in each.uids), strict=True)]
        return total, -len(each.uids), each.key, min(each.uids)

    return sorted(found, key=order)


def _is(term: Term, pod: Pod) -> bool:
    return term.matches(pod.traits.namespace, pod.labels)
