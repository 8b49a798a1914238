"""Carries out moves, one at a time, on a cache that watches keep current."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from extender.cache.cache import Cache
from extender.errors import ClusterError, NumafitError
from extender.kube.client import KubeClient
from extender.objects.node_rules import CORDON
from extender.objects.pods import Pod
from extender.pace import Pace
from extender.plan.cluster import ClusterCopy
from extender.plan.movable import Move, why_it_stays
from extender.plan.moves import SEARCH_SECONDS, Moves, still_works
from extender.plan.obstacles import preemptions
from extender.scheduling.evictions import eviction_of

_POLL = 0.1
_RETRIES = 20.0  # seconds, in which the scheduler tries a refused pod at least once more

_Found = TypeVar("_Found")


class SurpriseError(NumafitError):
    """The cluster has not done what the plan expects."""


class Moved(NamedTuple):
    pod: Pod
    replacement: Pod | None = None  # once it is ready


class Mover:
    def __init__(
        self, client: KubeClient, cache: Cache, timeout: float, say: Callable[[str], None]
    ) -> None:
        self._client, self._cache, self._timeout, self._say = client, cache, timeout, say
        self.moved: list[Moved] = []

    def apply(self, plan: Moves) -> None:
        """Raises `SurpriseError` unless the pods end up admitted."""
        if plan.obstacles:
            raise SurpriseError(plan.obstacles[0])
        # A cordon keeps the replacements, and any other pod, out of the room that is being made.
        names = sorted({each.pod.node for each in plan.moves})
        names = [
            e for e in names if (i := self._cache.node(e)) and i.node and not i.node.is_cordoned
        ]
        for move in plan.moves:
            self._evict(move.pod, dry_run=True)
        with ExitStack() as stack:
            for name in names:
                stack.enter_context(self._cordoned(name))
            for index, move in enumerate(plan.moves):
                if not (waiting := [e for e in map(self._current, plan.pods) if not e.node]):
                    break
                self._check(waiting, plan.moves[index:], names)
                self._move(move.pod)
        for pod in plan.pods:
            started = self._until(f"{pod.full_name} to start", partial(self._started, pod))
            self._say(f"{pod.full_name} has started on {started.node}")
        self._check_replacements()

    @contextmanager
    def _cordoned(self, name: str) -> Iterator[None]:
        path = f"/api/v1/nodes/{quote(name, safe='')}"
        self._say(f"cordoning {name}; if this command is killed, run: kubectl uncordon {name}")
        try:
            self._client.patch(path, {"spec": {"unschedulable": True}})
            self._until(f"the cordon of {name}", lambda: self._is_cordoned(name))
            yield
        finally:
            self._client.patch(path, {"spec": {"unschedulable": None}})
            self._say(f"uncordoned {name}")

    def _is_cordoned(self, name: str) -> bool:
        info = self._cache.node(name)
        return bool(info and info.node and info.node.is_cordoned)

    def _check(
        self, waiting: Sequence[Pod], moves: Sequence[Move], cordoned: Sequence[str]
    ) -> None:
        self._check_replacements()
        if pod := next((each for each in waiting if each.progress.nominated_node), None):
            raise SurpriseError(f"{pod.full_name} is preempting on {pod.progress.nominated_node}")
        pace = Pace(seconds=SEARCH_SECONDS)
        moves = [each._replace(pod=self._current(each.pod)) for each in moves]
        for move in moves:
            if reason := why_it_stays(move.pod, ()):
                raise SurpriseError(f"{move.pod.full_name} may no longer be moved: {reason}")
        copy = ClusterCopy(self._cache, waiting, pace, must_be_sure=True)
        for name in copy.nodes.keys() & cordoned:
            taints = tuple(each for each in copy.nodes[name].taints if each != CORDON)
            copy.nodes[name] = copy.nodes[name]._replace(taints=taints)
        if obstacle := next(preemptions(copy, waiting, moves), ""):
            raise SurpriseError(obstacle)
        is_whole = all(each.pod.node in copy.nodes for each in moves)
        if not (is_whole and still_works(copy, waiting, moves, pace)):
            raise SurpriseError("the cluster has changed, and the rest of the plan no longer fits")

    def _check_replacements(self) -> None:
        for _, replacement in self.moved:
            if replacement:
                self._current(replacement)

    def _move(self, pod: Pod) -> None:
        known = {each.uid for each in self._siblings(pod)}
        self._evict(pod)
        self.moved.append(Moved(pod))
        self._say(f"evicted {pod.full_name} from {pod.node}")
        self._until(f"{pod.full_name} to end", lambda: self._has_ended(pod))
        patient_until = time.monotonic() + _RETRIES

        def replacement() -> Pod | None:
            for new in (each for each in self._siblings(pod) if each.uid not in known):
                _raise_if_failed(new, is_overdue=time.monotonic() > patient_until)
                if new.progress.is_ready:
                    return new
            return None

        new = self._until(f"a replacement of {pod.full_name} to be ready", replacement)
        self.moved[-1] = Moved(pod, new)
        self._say(f"its replacement {new.full_name} is ready on {new.node}")
        if new.node == pod.node:
            raise SurpriseError(f"{new.full_name} is back on {new.node}")

    def _evict(self, pod: Pod, *, dry_run: bool = False) -> None:
        try:
            self._client.post(f"{pod.path}/eviction", eviction_of(pod, dry_run=dry_run))
        except ClusterError as error:
            raise SurpriseError(f"cannot evict {pod.full_name}: {error}") from error

    def _siblings(self, pod: Pod) -> list[Pod]:
        family = pod.controller, pod.traits.namespace
        return [e for e in self._cache.pods() if (e.controller, e.traits.namespace) == family]

    def _has_ended(self, pod: Pod) -> bool:
        current = self._cache.pod(pod.uid)
        return current is None or current.progress.finished

    def _current(self, pod: Pod) -> Pod:
        current = self._cache.pod(pod.uid)
        if current is None or current.is_leaving:
            raise SurpriseError(f"{pod.full_name} has ended or has been deleted")
        return current

    def _started(self, pod: Pod) -> Pod | None:
        current = self._cache.pod(pod.uid) or self._current(pod)
        _raise_if_failed(current, is_overdue=False)
        return current if current.progress.admitted else None

    def _until(self, what: str, find: Callable[[], _Found | None]) -> _Found:
        give_up = time.monotonic() + self._timeout
        while not (found := find()):
            if time.monotonic() > give_up:
                raise SurpriseError(f"waited {self._timeout:g} s for {what}")
            time.sleep(_POLL)
        return found


def _raise_if_failed(pod: Pod, *, is_overdue: bool) -> None:
    if pod.progress.failed:
        cause = f" with {pod.progress.failure}" if pod.progress.failure else ""
        raise SurpriseError(f"{pod.full_name} has failed on {pod.node}{cause}")
    if is_overdue and pod.pending.refusal:
        raise SurpriseError(f"{pod.full_name} stays pending: {pod.pending.refusal}")
