"""The part of a verdict that depends on the pod itself, and so has no place in a shape's table."""

from collections.abc import Collection

from extender.cache.cache import Cache
from extender.cache.node_info import NodeInfo
from extender.faults import Part
from extender.objects.pods import Pod
from policies.fit import Judge, NodeView
from policies.refusal import Code
from policies.zones.estimate import LONGEST_HOLD


def code_on(
    cache: Cache, judge: Judge, pod: Pod | None, info: NodeInfo, *, waited: float = 0
) -> Code | None:
    """The whole verdict on one node, for a pod or for its shape. A fault costs only that node."""
    if info.view is None or (pod and pod.uid in info.pods):
        return None  # unknown, or an earlier Binding of this very pod may have gone through
    try:
        code = judge.refuses(info.view, waited=waited)
        if code or not pod or pod.traits.exempt or not _nominees_above(info, pod):
            return code
        held = after_evictions(cache, pod, info, ())
        return Code.NOMINATED if held and judge.refuses(held, waited=LONGEST_HOLD) else None
    except Exception:
        cache.faults.add(Part.VERDICT, f"node {info.view.name}")
        return Code.UNREADABLE_TOPOLOGY


def after_evictions(
    cache: Cache, pod: Pod, info: NodeInfo, victims: Collection[str]
) -> NodeView | None:
    """A node once its victims are gone, and the nominees that `pod` must respect are in."""
    gone = [uid for uid, each in info.pods.items() if uid in victims or each.progress.terminating]
    coming: list[Pod] = []
    view = info.suppose(gone, coming, cache.now())
    for nominee in _nominees_above(info, pod):
        # Room is not held for a pod that could not use it.
        judge = Judge(cache.shape_of(nominee)._replace(exempt=True))
        if view and not judge.refuses(view, waited=LONGEST_HOLD):
            coming.append(nominee)
            view = info.suppose(gone, coming, cache.now())
    return view


def _nominees_above(info: NodeInfo, pod: Pod) -> list[Pod]:
    """As in the scheduler, a nominated pod holds room against pods of no higher priority.

    Among nominees of one priority the oldest goes first, or each would keep the others out.
    """

    def rank(each: Pod) -> tuple[int, float, str]:
        return -each.traits.priority, each.created, each.uid

    is_nominee = pod.uid in info.nominees
    return [
        each
        for each in sorted(info.nominees.values(), key=rank)
        if each.uid not in info.pods
        and (rank(each) < rank(pod) if is_nominee else each.traits.priority >= pod.traits.priority)
    ]
