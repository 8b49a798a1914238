"""The advice as a table with KubeletConfiguration snippets, or as JSON."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from extender.fields import Json
from extender.output import aligned
from extender.recommender.advisor import Advice
from extender.recommender.nodes import RESOURCES, Node
from policies.quantity import format_amount
from policies.reservation import Tuning
from policies.resources import CPU

PoolOf = Callable[[Node], str]

_GIB = 2**30
_HEADINGS = ("NODE", "POOL", "RESOURCE", "STATIC", "MEASURED", "RECOMMENDED", "STATUS")


def as_json(advice: Sequence[Advice], pool_of: PoolOf) -> list[Json]:
    """A resource that has a problem is left out of `measured`, `recommended` and `allocatable`."""
    return [
        {
            "name": each.node.name,
            "pool": pool_of(each.node),
            "static": {resource: each.node.static(resource) for resource in RESOURCES},
            "measured": {name: round(estimate.use) for name, estimate in each.measured.items()},
            "recommended": {name: estimate.reserved for name, estimate in each.measured.items()},
            "allocatable": {resource: each.cap(resource) for resource in each.measured},
            "problems": dict(each.problems),
            "rough": sorted(each.rough),
        }
        for each in advice
    ]


def as_text(
    advice: Sequence[Advice], pool_of: PoolOf, tunings: Mapping[str, Tuning]
) -> Iterator[str]:
    rows = [_HEADINGS] + [
        (each.node.name, pool_of(each.node), resource, *_cells(each, resource, tunings[resource]))
        for each in advice
        for resource in RESOURCES
    ]
    yield from aligned(rows)
    pools = defaultdict(list)
    for each in advice:
        pools[pool_of(each.node)].append(each)
    for pool, members in sorted(pools.items()):
        yield from _snippet(pool, members)


def _cells(advice: Advice, resource: str, tuning: Tuning) -> tuple[str, str, str, str]:
    static = advice.node.static(resource)
    if problem := advice.problems.get(resource):
        return _brief(resource, static), "-", "-", f"unknown: {problem}"
    estimate, capacity = advice.estimates[resource], advice.node.capacity[resource]
    gap = static - estimate.reserved
    if gap < 0:
        status = f"under by {_brief(resource, -gap)}"
    elif gap > tuning.dead_band.on(capacity):
        status = f"over by {_brief(resource, gap)}"
    else:
        status = "right"
    if estimate.reserved == tuning.ceiling.on(capacity):
        status += f"; held down by --{resource}-ceiling"
    if resource in advice.rough:
        status += "; rough: pods' use is in doubt"
    return (
        _brief(resource, static),
        _brief(resource, estimate.use),
        _brief(resource, estimate.reserved),
        status,
    )


def _snippet(pool: str, members: Sequence[Advice]) -> Iterator[str]:
    """One static figure has to cover the pool's hungriest node."""
    highest: dict[str, int] = {}
    for each in members:
        for resource, estimate in each.measured.items():
            highest[resource] = max(highest.get(resource, 0), estimate.reserved)
    if not highest:
        return
    complete = sum(not each.problems and not each.rough for each in members)
    yield ""
    yield "---"
    yield f"# Pool {json.dumps(pool)}: {complete} of {len(members)} nodes fully measured."
    yield "# The highest recommendation in the pool. Take off what you keep in kubeReserved."
    yield "apiVersion: kubelet.config.k8s.io/v1beta1"
    yield "kind: KubeletConfiguration"
    yield "systemReserved:"
    for resource, amount in sorted(highest.items()):
        yield f'  {resource}: "{format_amount(resource, amount)}"'


def _brief(resource: str, amount: float) -> str:
    if resource == CPU:
        return f"{amount:.0f}m"
    return f"{amount / _GIB:.2f}Gi" if amount >= _GIB else f"{amount / 2**20:.0f}Mi"
