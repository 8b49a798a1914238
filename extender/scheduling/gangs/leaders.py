"""A leader is a member that others must be near, such as a launcher.

The scheduler tries those others only once it is bound, so it is bound ahead of them.
"""

from collections.abc import Callable, Iterable

from extender.objects.affinity import Term
from extender.objects.pods import Pod


def meets(terms: Iterable[Term], pod: Pod) -> bool:
    """The scheduler counts only pods that match all of another's terms."""
    return all(term.matches(pod.traits.namespace, pod.labels) for term in terms)


def needs_leader(pod: Pod) -> bool:
    """A pod that meets its own terms can be the first."""
    return not meets(pod.rules.affinity, pod)


def leads(members: Iterable[Pod]) -> Callable[[Pod], bool]:
    """Whether a pod is a leader to one of these."""
    needs = {pod.rules.affinity for pod in members if needs_leader(pod)}
    return lambda pod: any(meets(terms, pod) for terms in needs)
