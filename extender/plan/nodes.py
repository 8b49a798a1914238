"""How many more nodes like this one do these pods need?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.node_info import NodeInfo
from extender.errors import NumafitError
from extender.objects.nodes import Node
from extender.objects.pods import Pod
from extender.pace import Pace
from extender.plan.checks import failed_check
from extender.plan.cluster import ClusterCopy, PodKind, Unchecked
from extender.plan.placing import MAX_SEARCHED, best_placing, fill, in_placing_order
from extender.plan.replay import refusing_nodes, with_started
from extender.plan.turns import turns
from policies.topology import vacant
from policies.zones.tracker import ZoneTracker

MOST_PODS = 50_000
_SEARCH_SECONDS = 3.0
_HOSTNAME = "kubernetes.io/hostname"
# Taints that tell of what has happened to one node, and not of its pool.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
)


class NodesNeeded(NamedTuple):
    new_node: NodeInfo  # with what DaemonSets take
    pods: Sequence[Pod]
    needed: int | None  # None if no number would do
    on_existing: int = 0  # pods
    is_best: bool = True
    unfit: Pod | None = None  # one that a new node does not take
    unchecked: Unchecked = Unchecked()

    @property
    def fits(self) -> bool:
        return self.needed is not None


def plan_nodes(
    cache: Cache, like: NodeInfo, wanted: Sequence[tuple[Pod, int]], pace: Pace
) -> NodesNeeded:
    """`wanted` has each pod with its replicas. A DaemonSet's goes to every node that takes it."""
    daemons = [pod for pod, _ in wanted if pod.traits.is_per_node]
    counts = Counter(e for pod, n in wanted if not pod.traits.is_per_node for e in [pod] * n)
    copy = ClusterCopy(cache, [*daemons, *counts], pace)
    _roll_out(copy, daemons)
    pool = _Pool(copy, new_node(like, daemons, copy.now))
    fits_new = {kind: pool.takes(kind) for kind in map(copy.kind_of, counts)}
    turn = turns(copy, fits_new)  # by now the copy has a new node, on which a chain can start
    # Those that only the existing nodes take must have the first choice of them.
    pods = sorted(in_placing_order(copy, counts, turn), key=lambda e: fits_new[copy.kind_of(e)])
    pods.sort(key=lambda pod: (turn[copy.kind_of(pod)], bool(pod.rules.affinity)))
    kinds = [kind for pod in pods for kind in [copy.kind_of(pod)] * counts[pod]]
    search, is_best = pace.within(_SEARCH_SECONDS), True
    while True:
        nodes, unfit, is_fewest = _fewest(copy, pool, kinds, search)
        if unfit:
            return NodesNeeded(pool.template, pods, None, 0, is_best and is_fewest, unfit.pod)
        with copy.trial():
            copy.add_all(kinds, nodes, any_order=True)
            refusing, unchecked = refusing_nodes(copy) - copy.closed, copy.unchecked()
        if not refusing:
            new = [name for name in nodes if name in copy.new]
            figures = len(set(new)), len(nodes) - len(new)
            return NodesNeeded(
                pool.template, pods, *figures, is_best and is_fewest, None, unchecked
            )
        if refusing & copy.new:
            raise NumafitError(
                "a new node refused its pods in the replay, which is a bug in numafit"
            )
        copy.closed |= refusing
        is_best = False


def new_node(like: NodeInfo, daemons: Sequence[Pod], now: float) -> NodeInfo:
    """An empty node of that kind, with its DaemonSets' pods and its static ones."""
    assert like.node
    taints = tuple(e for e in like.node.taints if not e.key.startswith(_PASSING_TAINTS))
    node = _renamed(like.node._replace(taints=taints, created=None), "(new node)")
    sample = like.sample and like.sample._replace(
        zones=vacant(like.sample.zones.layout), matches=None, unhealthy=(), received=now
    )
    zones = ZoneTracker().with_source(sample, same_machine=False)
    info = NodeInfo.empty(like.config)
    info = info._replace(node=node, sample=sample, zones=zones).advanced(now)
    running = [pod for pod in like.pods.values() if pod.traits.is_per_node and not pod.is_leaving]
    replaced = _namesakes(running, daemons)
    kept = [pod for pod in running if pod not in replaced]
    for index, pod in enumerate(
        [*sorted(kept, key=lambda e: e.created), *(e for e in daemons if not failed_check(e, node))]
    ):
        info = with_started(info, pod._replace(uid=f"daemon/{index}"), now)
    return info


def _roll_out(copy: ClusterCopy, daemons: Sequence[Pod]) -> None:
    """Where the new pod has no room, the running one stays, and keeps what it has."""
    for name in list(copy.infos) if daemons else ():
        waiting = list(daemons)
        # One that shrinks can make room for another, whichever is given first.
        while done := next((e for e in waiting if _replaces(copy, e, name)), None):
            waiting.remove(done)


def _replaces(copy: ClusterCopy, daemon: Pod, name: str) -> bool:
    kind, running = copy.kind_of(daemon), _namesakes(copy.residents(name), [daemon])
    with copy.trial():
        copy.remove(running, name)
        fits = copy.takes(kind, name)
        if not fits and copy.may_run(kind, name):
            return False
    copy.remove(running, name)
    if fits:
        copy.add(kind, name)
    return True


def _namesakes(pods: Sequence[Pod], daemons: Sequence[Pod]) -> list[Pod]:
    """A DaemonSet that is given is meant to replace the running one of its name."""
    given = {(pod.traits.namespace, pod.controller) for pod in daemons}
    return [e for e in pods if e.traits.is_per_node and (e.traits.namespace, e.controller) in given]


def _renamed(node: Node, name: str) -> Node:
    labels = tuple((key, name if key == _HOSTNAME else value) for key, value in node.labels)
    return node._replace(name=name, labels=labels)


class _Pool:
    """The new nodes. Each is closed until it is needed."""

    def __init__(self, copy: ClusterCopy, template: NodeInfo) -> None:
        self._copy, self.template = copy, template
        self._names: list[str] = []

    def name(self, index: int) -> str:
        if index == len(self._names):
            copy, (node, view) = self._copy, (self.template.node, self.template.view)
            assert node
            assert view
            self._names.append(name := f"(new node {index + 1})")
            copy.add_node(
                self.template._replace(node=_renamed(node, name), view=replace(view, name=name))
            )
            copy.new.add(name)
        return self._names[index]

    def takes(self, kind: PodKind) -> bool:
        return self._copy.takes(kind, self.name(0))

    def further(self, kind: PodKind) -> Iterator[str]:
        """Unused ones, for as long as they take such a pod."""
        while self._copy.takes(kind, name := self.name(len(self._names))):
            yield name

    def beyond(self, count: int) -> list[str]:
        return self._names[count:]


def _fewest(
    copy: ClusterCopy, pool: _Pool, kinds: Sequence[PodKind], pace: Pace
) -> tuple[list[str | None], PodKind | None, bool]:
    """Each pod's node, or a kind that is left out; and whether fewer nodes cannot do."""
    nodes, unfit = list[str | None](), None
    with copy.trial():
        for kind, run in groupby(kinds):
            wanted = len(list(run))
            names = (name for each in (copy.nodes_for(kind), pool.further(kind)) for name in each)
            nodes += (found := fill(copy, kind, wanted, names))
            unfit = unfit or (kind if len(found) < wanted else None)
    if len(set(kinds)) == 1:
        return nodes, unfit, True
    if unfit and unfit.ties.needs:  # its partners may have to spread out, to leave it room
        for index in range(min(len(kinds), MAX_SEARCHED)):
            pool.name(index)
    while (count := len(copy.new if unfit else copy.new.intersection(nodes))) > 0:
        with copy.trial():
            copy.closed.update(pool.beyond(count if unfit else count - 1))
            placing = best_placing(copy, kinds, pace, all_or_none=True)
        if placing.stranded:
            return nodes, unfit, placing.is_best
        nodes, unfit = placing.nodes, None
    return nodes, unfit, True
