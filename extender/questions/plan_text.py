"""Plans in words, for people. It is not in `plan`, which may not import `explain`."""

from collections.abc import Iterable, Iterator, Sequence

from extender.explain.figures import in_figures, quantities
from extender.explain.wording import meaning
from extender.objects.pods import Pod
from extender.output import counted, some
from extender.plan import report
from extender.plan.checks import failed_check
from extender.plan.drain import Drain
from extender.plan.movable import Move
from extender.plan.moves import Moves
from extender.plan.nodes import NodesNeeded
from extender.terminal import BOLD, GREEN, RED, YELLOW, Style, table
from policies.fit import Judge, Shape
from policies.refusal import Refusal
from policies.resources import PODS

_MOST_ROWS = 50


def drain_text(plan: Drain, style: Style) -> Iterator[str]:
    total, stranded = len(plan.pods), len(plan.stranded)
    answer = f"{total - stranded:,} of {counted(total, 'pod')} would fit elsewhere"
    if plan.at_worst > stranded:
        answer += f", in the best order, and {total - plan.at_worst:,} in the worst that was tried"
    colour = RED if stranded else YELLOW if plan.at_worst else GREEN
    yield _heading(f"Draining {some(plan.nodes)}:", answer, colour, style)
    yield from _moves(plan.moves, style)
    if stranded:
        rows = [(pod.full_name, pod.node, _requests(pod)) for pod in plan.stranded]
        yield from _rows(("STRANDED", "FROM", "REQUESTS"), rows, style)
    yield from _notes(report.drain_notes(plan), style)


def nodes_text(plan: NodesNeeded, like: str, total: int, style: Style) -> Iterator[str]:
    pods = f"For {counted(total, 'pod')}:"
    if plan.unfit:
        yield _heading(pods, f"no number of nodes like {like} would do", RED, style)
        yield from style.wrap(f"{plan.unfit.full_name}: {_why_unfit(plan, plan.unfit)}", 2)
    elif plan.needed:
        yield _heading(pods, f"add {counted(plan.needed, 'node')} like {like}", YELLOW, style)
        yield f"  {plan.on_existing:,} fit the nodes that exist, and the rest the new ones"
    else:
        yield _heading(pods, "no node is needed, as they fit those that exist", GREEN, style)
    if (taken := dict(plan.new_node.requested)) and plan.needed != 0:
        daemons = counted(taken.pop(PODS), "DaemonSet or static pod")
        yield from style.wrap(f"each new node gives {quantities(taken)} to {daemons}", 2)
    yield from _notes(report.nodes_notes(plan), style)


def moves_text(plan: Moves, pod: Pod, style: Style) -> Iterator[str]:
    answer = "fits nowhere, and no moves were found that make room"
    if plan.fits:
        when = f"after {counted(len(plan.moves), 'move')}" if plan.moves else "with no move"
        where = f"on {plan.node_of(pod)} {when}"
        answer = (
            f"has room {where}, but there is an obstacle" if plan.obstacles else f"fits {where}"
        )
    colour = RED if not plan.fits else YELLOW if plan.obstacles else GREEN
    yield _heading(pod.full_name, answer, colour, style)
    yield from _moves(plan.moves, style)
    yield from _notes(report.moves_notes(plan), style)


def _why_unfit(plan: NodesNeeded, pod: Pod) -> str:
    node, view = plan.new_node.node, plan.new_node.view
    assert node
    assert view
    judge = Judge(Shape(pod.demand))
    if check := failed_check(pod, node):
        return meaning(check)
    if lacking := judge.unlisted(view):
        return f"the node has no {some(lacking)}"
    if isinstance(verdict := judge.verdict(view), Refusal):
        return f"even on a new node, {in_figures(verdict, view, judge.shape)}"
    return "its pod affinity, anti-affinity, host ports or RuntimeClass keep it off a further node"


def _heading(subject: str, answer: str, colour: str, style: Style) -> str:
    return f"{style.paint(subject, BOLD)} {style.paint(answer, colour)}"


def _moves(moves: Sequence[Move], style: Style) -> Iterator[str]:
    rows = [(pod.full_name, pod.node, to, _requests(pod)) for pod, to in moves]
    return _rows(("POD", "FROM", "TO", "REQUESTS"), rows, style)


def _rows(header: Sequence[str], rows: Sequence[Sequence[str]], style: Style) -> Iterator[str]:
    if rows:
        yield ""
        yield from table(header, rows[:_MOST_ROWS], style)
    if len(rows) > _MOST_ROWS:
        yield f"and {len(rows) - _MOST_ROWS:,} more; -o json has them all"


def _requests(pod: Pod) -> str:
    return quantities(dict(pod.demand.requests))


def _notes(notes: Iterable[str], style: Style) -> list[str]:
    lines = [line for note in notes for line in style.wrap(note)]
    return ["", *lines] if lines else []
