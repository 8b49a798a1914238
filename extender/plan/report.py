"""A plan as JSON, and the notes that its text shares."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from extender.fields import Json
from extender.objects.pods import Pod
from extender.output import counted, some
from extender.plan.apply import Moved
from extender.plan.cluster import Unchecked
from extender.plan.drain import Drain
from extender.plan.movable import Move, runs_to_end
from extender.plan.moves import Moves
from extender.plan.nodes import NodesNeeded


def drain_json(plan: Drain) -> Json:
    return {
        "fits": plan.fits,
        "moves": moves_of(plan.moves),
        "stranded": _names(plan.stranded),
        "strandedAtWorst": plan.at_worst,
        "notRecreated": _names(pod for pod in plan.pods if not pod.controller),
        "blocked": _names(plan.blocked),
        "leftOut": _names(plan.left_out),
        "complete": plan.is_best,
        "notes": list(drain_notes(plan)),
    }


def nodes_json(plan: NodesNeeded) -> Json:
    return {
        "nodesNeeded": plan.needed,
        "onExistingNodes": plan.on_existing,
        "daemonSetRequests": dict(plan.new_node.requested),
        "complete": plan.is_best,
        "notes": list(nodes_notes(plan)),
    }


def moves_json(plan: Moves, pod: Pod) -> Json:
    return {
        "fits": plan.fits,
        "node": plan.node_of(pod),
        "obstacles": plan.obstacles,
        "moves": moves_of(plan.moves),
        "complete": plan.is_best,
        "notes": list(moves_notes(plan)),
    }


def moves_of(moves: Iterable[Move]) -> list[Json]:
    return [{"pod": pod.full_name, "from": pod.node, "to": to} for pod, to in moves]


def applied_json(moved: Iterable[Moved], surprise: str) -> Json:
    evicted = [
        {"pod": pod.full_name, "replacement": new and new.full_name, "to": new and new.node}
        for pod, new in moved
    ]
    return {"started": not surprise, "evicted": evicted, "stoppedBecause": surprise or None}


def drain_notes(plan: Drain) -> Iterator[str]:
    if plan.at_worst > len(plan.stranded):
        yield (
            "The scheduler places pods as they come, and goes back on no choice. In some orders "
            f"it would strand {counted(plan.at_worst, 'pod')}."
        )
    if bare := _names(pod for pod in plan.pods if not pod.controller):
        yield f"No controller would recreate {some(bare, 10)}."
    if ending := _names(pod for pod in plan.pods if pod.controller and runs_to_end(pod)):
        fate = "are recreated only if their owner retries"
        yield f"These run to completion, and {fate}: {some(ending, 10)}."
    if bypassing := _names(plan.bypassing):
        yield f"These seem to bypass numafit, so a kubelet may refuse them: {some(bypassing, 10)}."
    if blocked := _names(plan.blocked):
        yield f"The drain may wait for a PodDisruptionBudget to allow {some(blocked, 10)}."
    if plan.left_out:
        yield f"Left out, as static or of a DaemonSet: {counted(len(plan.left_out), 'pod')}."
    yield from _unchecked(plan.pods, plan.unchecked)
    if not plan.is_best:
        yield "The search was cut short, so a plan that strands fewer may exist."


def nodes_notes(plan: NodesNeeded) -> Iterator[str]:
    yield from _unchecked(plan.pods, plan.unchecked)
    if not plan.is_best:
        yield "The search was cut short, so fewer nodes may do."


def moves_notes(plan: Moves) -> Iterator[str]:
    if len(plan.pods) > 1:
        yield f"This is for all {len(plan.pods):,} pods that have to start together."
    yield from (f"But {obstacle}." for obstacle in plan.obstacles)
    if plan.fits and not (plan.moves or plan.obstacles) and (said := plan.pods[0].pending.refusal):
        yield f"The scheduler's last try found no room, so the cluster may have changed: {said}"
    if plan.lacking:
        yield f"No node lists {some(plan.lacking)}."
    for reason, count in plan.staying:
        yield f"A pod stays if {reason} ({counted(count, 'pod')})."
    yield from _unchecked(plan.pods, plan.unchecked)
    smaller = "a smaller plan" if plan.fits else "a plan"
    if plan.is_unsure:
        yield (
            f"A plain NRT does not tell which pod is in which zone, and no pod is moved on a "
            f"guess. With the agent, {smaller} may be found."
        )
    if not plan.is_best:
        yield f"The search was cut short, so {smaller} may exist."


def _unchecked(pods: Sequence[Pod], unchecked: Unchecked) -> Iterator[str]:
    for resource in unchecked.resources:
        yield (
            f"Pods were put on nodes that do not list {resource}, because a pod already has it "
            "on such a node. That holds only if the scheduler ignores it, or if DRA serves it."
        )
    if nodes := unchecked.nodes:
        yield f"No zone was checked on {some(nodes)}, for want of a usable NodeResourceTopology."
    by_rule: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in pods:
        for rule in pod.rules.unchecked:
            by_rule[rule][pod.full_name] += 1
    for rule, names in by_rule.items():
        yield f"Not checked: the {rule} of {some(sorted(names))}."


def _names(pods: Iterable[Pod]) -> list[str]:
    return sorted(pod.full_name for pod in pods)
