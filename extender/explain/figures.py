"""A refusal in words and figures: what the pod needs, and what each zone has."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, islice

from extender.output import byte_unit, counted
from policies.admission.pod_level import WHOLE_POD
from policies.explain.misses import Shortage, asks_of, shortage
from policies.fit import NodeView, Shape
from policies.pods.demand import Demand
from policies.quantity import format_amount
from policies.reasons import MEANING, NEVER_ADMITTED
from policies.refusal import Code, Refusal
from policies.resources import CPU, ONE_CPU, PODS, is_device, is_memory
from policies.topology import PerZone, Scope
from policies.zones.estimate import ZoneEstimate

_LEAST_ROUNDED = 2**20
_LONGEST_EXACT = len("9999Mi")
_ZONES_NAMED = 8
_CHOICES_TRIED = 256


def figure(resource: str, amount: int, above: Iterable[int] = ()) -> str:
    """Exact where that is short. Otherwise rounded down, so that it never seems enough.

    It is rounded up where it would else read the same as a smaller amount in `above`.
    """
    exact = format_amount(resource, amount)
    is_long = len(exact) > _LONGEST_EXACT and amount >= _LEAST_ROUNDED
    if is_long and resource != CPU and not is_device(resource):
        suffix, unit = byte_unit(amount)
        hundredths = amount * 100 // unit
        hundredths += any(hundredths * unit <= 100 * e < 100 * amount for e in above)
        return f"~{hundredths / 100:g}{suffix}"
    return exact


def quantity(resource: str, amount: int, above: Iterable[int] = ()) -> str:
    """Such as `8 CPUs`, `4Gi of memory` or `2 example.com/gpu`."""
    if resource == CPU:
        return f"{figure(CPU, amount)} CPU{'s' if amount > ONE_CPU else ''}"
    if resource == PODS:
        return counted(amount, "pod slot")
    return f"{figure(resource, amount, above)} {'' if is_device(resource) else 'of '}{resource}"


def quantities(amounts: Mapping[str, int]) -> str:
    return joined(quantity(*each) for each in amounts.items())


def in_figures(refusal: Refusal, view: NodeView, shape: Shape) -> str:
    code, resource, needed, free, container = refusal
    estimate = view.estimate
    if code is Code.RUNTIME_HANDLER:
        return f"the node's runtime has no handler {shape.handler}"
    if code is Code.TOO_MANY_ZONES:
        return f"the pod would span several of {needed} zones; up to {free[0]} can be checked"
    if code in NEVER_ADMITTED and estimate:
        return _why_never(refusal, estimate)
    if not resource:
        return MEANING[code]
    who = "the pod" if container in ("", WHOLE_POD) else f"container {container}"
    needs = f"{who} needs {quantity(resource, needed, free)}"
    if code is Code.NODE_TOTAL and resource not in view.room:
        return f"{needs}; the node has none"
    if code in (Code.NODE_TOTAL, Code.ALLOCATABLE_CAP) or estimate is None:
        where = "under its allocatable cap" if code is Code.ALLOCATABLE_CAP else "in all"
        return f"{needs}; the node has {figure(resource, free[0])} left {where}"
    if code is Code.SMT_ALIGNMENT:
        threads = estimate.machine.settings.cpus.threads_per_core
        if needed % (threads * ONE_CPU):
            return f"{needs}, but full-pcpus-only gives only whole cores of {threads} threads"
        return f"{needs} in whole cores; the free cores have {figure(CPU, free[0])}"
    return f"{who} needs {_in_zones(refusal, estimate, shape.demand)}"


def _why_never(refusal: Refusal, estimate: ZoneEstimate) -> str:
    code, resource, needed, _, container = refusal
    if code is Code.KUBELET_STALLS:
        return (
            f"the kubelet would try every set of its {len(estimate.likely.layout.ids)} zones for "
            f"{resource or 'all that the pod pins'}, which takes minutes or never ends"
        )
    if code is Code.EMPTY_SHARED_POOL:
        return (
            f"other containers take all of the pod's {quantity(resource, needed)} for themselves, "
            f"which leaves none for container {container}"
        )
    if container:
        return (
            f"container {container} requests no memory, and the memory manager of a kubelet "
            "before 1.34 finds no zones for it"
        )
    return "the kubelet has the PodLevelResources feature gate off"


def _in_zones(refusal: Refusal, estimate: ZoneEstimate, demand: Demand) -> str:
    code, resource, needed, free, _ = refusal
    layout, before, *_ = estimate.likely
    short = shortage(refusal, demand, estimate)
    ask, rows, cause = short.ask, short.free, ""
    width = max(ask.widths, default=0)
    if code is Code.UNEXPECTED_ADMISSION:  # one manager has failed by itself
        width = width if is_memory(resource) else 0
        rows = {name: row for name, row in rows.items() if name == resource or is_memory(name)}
    if sum(sorted(free)[-width:]) < needed:
        others = {name: row for name, row in rows.items() if name != resource}
        if width == 1 and (lacks := _what_each_lacks(layout.names, others, ask.needs)):
            cause = f"; besides, {lacks}"
        rows = {resource: free}
    elif len(ask.widths) > 1:
        counts = joined(map(str, sorted(ask.widths)))
        return (
            f"{quantities(ask.needs)}, which take different numbers of zones ({counts}); "
            "the restricted policy admits only one number for all"
        )
    elif _has_room(rows, ask.needs, width):
        cause = f"; but {_why_room_is_no_use(short, width, estimate, demand)}"
    else:
        rows = {name: row for name, row in rows.items() if min(row) < ask.needs[name]}
        if width == 1 and len(rows) > 1:
            cause = f"; so {_what_each_lacks(layout.names, rows, ask.needs)}"
    span = {0: "", 1: " in one zone"}.get(width, f" in {width} zones")
    wanted = joined(quantity(name, ask.needs.get(name, needed), row) for name, row in rows.items())
    has = [
        f"{name} has {' + '.join(figure(each, row[zone]) for each, row in rows.items())}"
        for zone, name in enumerate(layout.names[:_ZONES_NAMED])
    ]
    more = ", ..." if len(layout.names) > _ZONES_NAMED else ""
    moved = any(row != before[layout.row[name]] for name, row in rows.items())
    after = " after the earlier containers" if moved else ""
    return f"{wanted}{span}; {', '.join(has)}{more}{after}{cause}"


def _what_each_lacks(
    zones: Sequence[str], rows: Mapping[str, PerZone], needs: Mapping[str, int]
) -> str:
    gaps = {
        zone: {name: needs[name] - row[at] for name, row in rows.items() if row[at] < needs[name]}
        for at, zone in enumerate(zones[:_ZONES_NAMED])
    }
    return ", ".join(f"{zone} lacks {quantities(gap)}" for zone, gap in gaps.items() if gap)


def _has_room(rows: Mapping[str, PerZone], needs: Mapping[str, int], width: int) -> bool:
    """Whether, by the figures alone, so many zones have all of it. 0 stands for all zones."""
    count = len(next(iter(rows.values())))
    choices = islice(combinations(range(count), width or count), _CHOICES_TRIED)
    return any(
        all(sum(row[zone] for zone in zones) >= needs.get(name, 0) for name, row in rows.items())
        for zones in choices
    )


def _why_room_is_no_use(short: Shortage, width: int, estimate: ZoneEstimate, demand: Demand) -> str:
    """The rules that can be at work here, as a refusal does not say which one was."""
    causes = []
    groups, container = short.memory_groups, short.ask.container
    is_shared = any(mask.bit_count() > 1 for mask in groups)
    if any(map(is_memory, short.free)) and (is_shared or (any(groups) and width != 1)):
        causes.append("a zone with memory in use cannot join another set of zones")
    if container and estimate.machine.settings.scope is Scope.POD:
        causes.append("it must keep to the zones that were chosen for the whole pod")
    elif container and container != asks_of(demand, estimate)[0].container:
        causes.append("what the earlier containers hold or leave behind ties it to other zones")
    return ", or ".join(causes) or "the kubelet does not choose those zones"


def joined(parts: Iterable[str]) -> str:
    *others, last = [*parts] or ["nothing"]
    return f"{', '.join(others)} and {last}" if others else last
