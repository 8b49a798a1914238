"""The scheduler's rules among the members of a gang, as far as a plan has to know them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from extender.cache.cache import Cache
from extender.objects.affinity import Term
from extender.objects.pods import Pod
from policies.planning.apart import NODE, Apart

Choices = Mapping[Pod, Sequence[str]]  # each pod's nodes


class Rules:
    """Required affinity and anti-affinity, and host ports. Spread shows only in a try."""

    def __init__(self, cache: Cache, pods: Collection[Pod]) -> None:
        self._cache = cache
        rules = {pod.pending.rules for pod in pods}
        self._against = sorted({term for each in rules for term in each.anti_affinity}, key=repr)
        self._among = {
            term for each in rules for term in each.affinity if any(_is(term, e) for e in pods)
        }
        self._keys = sorted({term.key for term in self._among})

    def apart(self, pod: Pod) -> tuple[Apart, ...]:
        own = pod.pending.rules
        return (
            *(Apart(port, NODE, side) for port in own.host_ports for side in (True, False)),
            *(Apart(term, term.key, True) for term in own.anti_affinity),
            *(Apart(term, term.key, False) for term in self._against if _is(term, pod)),
        )

    def stays_together(self, pod: Pod) -> bool:
        return any(term in pod.pending.rules.affinity or _is(term, pod) for term in self._among)

    def follows(self, pod: Pod) -> bool:
        """Whether the scheduler will not try the pod again until another member is bound."""
        terms = pod.pending.rules.affinity
        needs_others = not all(_is(term, pod) for term in terms)
        return pod.pending.lacks_affinity and needs_others and self._among.issuperset(terms)

    def domain(self, name: str) -> tuple[str | None, ...]:
        """What the nodes of members that stay together have in common, such as their rack."""
        labels = self.labels(name)
        return tuple(labels.get(key) for key in self._keys)

    def labels(self, name: str) -> Mapping[str, str]:
        info = self._cache.node(name)
        return dict(info.node.labels) if info and info.node else {}

    def by_domain(self, choices: Choices) -> Iterator[Choices]:
        """The choices that are left, for each place that those members could share."""
        if not self._keys:
            yield choices
            return
        together = {pod: id(names) for pod, names in choices.items() if self.stays_together(pod)}
        parts: dict[object, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for key, names in {key: choices[pod] for pod, key in together.items()}.items():
            for name in names:
                if None not in (domain := self.domain(name)):
                    parts[domain][key].append(name)
        for part in parts.values():
            yield {pod: part[together[pod]] if pod in together else e for pod, e in choices.items()}


def _is(term: Term, pod: Pod) -> bool:
    return term.matches(pod.traits.namespace, pod.labels)
