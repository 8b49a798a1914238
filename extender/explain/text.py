"""Prints an explanation for people. Its length does not grow with the cluster."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from extender.explain import wording
from extender.explain.analysis import Explanation
from extender.explain.figures import figure, joined, quantities
from extender.explain.report import zones_used
from extender.explain.verdicts import DOUBTS, Verdict
from extender.objects.pods import Pod
from extender.output import counted, some
from extender.plan.checks import Check
from extender.terminal import BOLD, DIM, GREEN, RED, YELLOW, Style
from policies.explain.misses import asks_of, shortage
from policies.pods.spec import Role
from policies.reasons import NEVER_ADMITTED
from policies.refusal import Code

_MISSES_DRAWN = 3
_ZONES_DRAWN = 8
_RESOURCES_DRAWN = 3
_CONTAINERS_LISTED = 8
_GROUPS_LISTED = 12
_BAR = 8
_ROLES = {Role.INIT: "init container", Role.SIDECAR: "sidecar", Role.APP: "container"}


def render(explanation: Explanation, style: Style) -> str:
    parts = (_heading, _nodes, _next_replica, _nearest, _suggestions, _notes)
    blocks = ("\n".join(part(explanation, style)) for part in parts)
    return "\n\n".join(filter(None, blocks))


def _heading(explanation: Explanation, style: Style) -> Iterator[str]:
    subject, demand, wanted = explanation.subject, explanation.shape.demand, explanation.wanted
    fitting = sum(each.fits for each in explanation.verdicts)
    answer = f"fits on {f'{fitting:,}' if fitting else 'none'} of "
    answer += counted(len(explanation.verdicts), "node")
    if wanted > 1:
        least = "" if explanation.count_is_exact else "at least "
        answer += f"; {least}{explanation.replicas:,} of {wanted:,} replicas fit"
    colour = GREEN if explanation.fits else RED
    if explanation.replicas and (conditions := wording.conditions(explanation)):
        answer += f", leaving aside its {joined(conditions)}"
        colour = YELLOW if explanation.fits else RED
    name = style.paint(f"{subject.kind} {subject.namespace}/{subject.name}", BOLD)
    yield f"{name} {style.paint(answer, colour)}"
    if gang := explanation.gang:
        yield from style.wrap(f"but {gang.text} ({gang.code})", 2, RED)
    for obstacle in wording.obstacles(explanation):
        yield from style.wrap(f"but {obstacle}", 2, RED)
    if said := subject.pod.pending.refusal:
        yield from style.wrap(f"the scheduler says: {said}", 2)
    yield from style.wrap(f"{demand.qos}, requests {quantities(dict(demand.requests))}", 2)
    pinning = [each for each in demand.containers if any(amount for _, amount in each.pinned)]
    for each in pinning[:_CONTAINERS_LISTED]:
        pinned = quantities({name: amount for name, amount in each.pinned if amount})
        yield from style.wrap(f"{_ROLES[each.role]} {each.name}: {pinned} to align", 2)
    if len(pinning) > _CONTAINERS_LISTED:
        yield f"  and {counted(len(pinning) - _CONTAINERS_LISTED, 'more container')}"
    if demand.pod_level:
        yield "  it has pod-level resources, so the kubelet's version decides what else is aligned"
    elif not pinning:
        yield "  nothing is aligned, so NUMA zones do not matter"
    if subject.one_per_node:
        yield "  a DaemonSet puts one pod on each node that it selects"
    elif wanted == 1 and (own := subject.own_replicas) > 1:
        yield f"  this is for one replica; it has {own:,}, so try --replicas {own}"


def _nodes(explanation: Explanation, style: Style) -> Iterator[str]:
    return _groups(explanation.verdicts, explanation.subject.pod, style)


def _next_replica(explanation: Explanation, style: Style) -> Iterator[str]:
    placed = explanation.replicas
    if placed and explanation.misses and not explanation.subject.one_per_node:
        yield style.paint(f"With {placed:,} placed, replica {placed + 1:,} fits nowhere", BOLD)
        misses = sorted(explanation.misses, key=lambda each: each.name)
        yield from _groups(misses, explanation.subject.pod, style)


def _groups(verdicts: Sequence[Verdict], pod: Pod, style: Style) -> Iterator[str]:
    groups: dict[tuple[str, str, bool], list[Verdict]] = defaultdict(list)
    for each in verdicts:
        resource = each.refusal.resource if each.refusal and each.code not in DOUBTS else ""
        groups[each.code, resource, each.let_through].append(each)
    order = sorted(groups, key=lambda key: (bool(key[0]), -len(groups[key]), key))
    for code, resource, observed in order[:_GROUPS_LISTED]:
        members = groups[code, resource, observed]
        said, colour = "fits", GREEN
        if code:
            said = f"{wording.meaning(code)} ({', '.join(filter(None, (code, resource)))})"
            said += "; this doubt ends by itself" if code in DOUBTS else ""
            said += "; observe mode lets it through" if observed else ""
            colour = YELLOW if observed or code in DOUBTS else RED if isinstance(code, Code) else ""
        yield from style.wrap(f"{counted(len(members), 'node'):>11}  {said}", 0, colour, 13)
        if code is Check.TAINT:
            yield from style.wrap(some(_taints(members, pod)), 13, DIM, 0)
        yield from style.wrap(some([_with_zones(each) for each in members]), 13, DIM, 0)
    if rest := sum(len(groups[key]) for key in order[_GROUPS_LISTED:]):
        yield f"{counted(rest, 'node'):>11}  other reasons; -o json has them all"


def _taints(verdicts: Sequence[Verdict], pod: Pod) -> list[str]:
    taints = {taint for each in verdicts if each.site.node for taint in each.site.node.taints}
    return sorted(map(str, pod.rules.nodes.untolerated(taints)))


def _with_zones(verdict: Verdict) -> str:
    zones = zones_used(verdict)
    return f"{verdict.name} ({'+'.join(zones)})" if zones else verdict.name


def _nearest(explanation: Explanation, style: Style) -> Iterator[str]:
    waiting = [each for each in explanation.misses if each.only_waits]
    misses = [*waiting[:1], *(each for each in explanation.misses if each.refusal)]
    misses += (e for e in explanation.misses if e.code is Code.SMT_ALIGNMENT and not e.refusal)
    if misses:
        yield style.paint("Nearest misses", BOLD)
    for verdict in misses[:_MISSES_DRAWN]:
        settings = verdict.view.estimate and verdict.view.estimate.machine.settings
        policy = f" (policy {settings.policy}, scope {settings.scope})" if settings else ""
        yield f"  {style.paint(verdict.name, BOLD)}{style.paint(policy, DIM)}"
        yield from style.wrap(wording.reason(verdict, explanation), 4)
        yield from _drawing(verdict, explanation, style)


def _drawing(verdict: Verdict, explanation: Explanation, style: Style) -> Iterator[str]:
    """A line for each zone, with a bar for each resource: # is in use, and . is free."""
    refusal, estimate, demand = verdict.refusal, verdict.view.estimate, explanation.shape.demand
    if not (refusal and estimate and asks_of(demand, estimate)) or refusal.code in NEVER_ADMITTED:
        return
    layout = estimate.likely.layout
    ask, by_resource, _ = shortage(refusal, demand, estimate)
    rows = list(by_resource.items())[:_RESOURCES_DRAWN]
    if not rows:
        return
    # A zone alone can only be called short of what must be found in one.
    judged = ask.widths == {1} and refusal.code is not Code.NODE_TOTAL
    best = sorted(range(len(layout.ids)), key=lambda zone: -rows[0][1][zone])[:_ZONES_DRAWN]
    zones = sorted(best)
    columns = [[("", ""), *((layout.names[zone], "") for zone in zones)]]
    for resource, free in rows:
        column = [(f"{resource} free", DIM)]
        for zone in zones:
            total = layout.allocatable[layout.row[resource]][zone]
            amounts = (figure(resource, each) for each in (free[zone], total))
            short = free[zone] < ask.needs.get(resource, 0)
            cell = f"{_bar(free[zone], total)} {' of '.join(amounts)}"
            column.append((cell, (RED if short else GREEN) if judged else ""))
        columns.append(column)
    widths = [max(len(text) for text, _ in column) for column in columns[:-1]] + [0]
    for line in zip(*columns, strict=True):
        cells = zip(line, widths, strict=True)
        yield "    " + "  ".join(style.paint(text.ljust(w), colour) for (text, colour), w in cells)
    if len(layout.ids) > len(zones):
        yield f"    and {counted(len(layout.ids) - len(zones), 'fuller zone')}"


def _bar(free: int, total: int) -> str:
    dots = min(_BAR, max(free > 0, free * _BAR // total)) if total else 0
    return f"[{'#' * (_BAR - dots) + '.' * dots if total else ' ' * _BAR}]"


def _suggestions(explanation: Explanation, style: Style) -> Iterator[str]:
    if not (explanation.misses or explanation.suggestions):
        return
    yield style.paint("What would help", BOLD)
    lines = []
    if waiting := [each.name for each in explanation.misses if each.only_waits]:
        lines.append(f"wait, as only a doubt keeps it from {some(waiting)}")
    outcome = "it fits" if explanation.wanted == 1 else f"all {explanation.wanted:,} fit"
    outcome = "its gang fits" if explanation.gang else outcome
    conditions = wording.conditions(explanation)
    aside = f", leaving aside its {joined(conditions)}" if conditions else ""
    # What leaves the pod as it is comes first.
    for each in sorted(explanation.suggestions, key=lambda e: not (e.moves or e.new_nodes)):
        where = "" if each.new_nodes else f", on {some(each.nodes)}"
        checked = "" if each.setting else f". Checked: {outcome} then{where}{aside}"
        lines.append(wording.advice(each) + checked)
    for index, line in enumerate(
        lines or ["no move, new node or change to the pod was found that helps"]
    ):
        sentence = f"Or {line}" if index else line[0].upper() + line[1:]
        yield from style.wrap(f"{sentence}.", 2)


def _notes(explanation: Explanation, style: Style) -> Iterator[str]:
    for note in wording.notes(explanation):
        yield from style.wrap(note)
    checks = [
        f"{name} (which this pod uses)" if used else name
        for name, used in explanation.subject.unapplied_checks().items()
    ]
    yield from style.wrap(f"Not applied: the scheduler's checks of {', '.join(checks)}.", 0, DIM)
