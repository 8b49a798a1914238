"""The ledger: every node's book, kept current by watches, bookings and the clock."""

import heapq
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from extender.config.model import Config
from extender.ledger.backlog import Backlog
from extender.ledger.changes import ChangeLog
from extender.ledger.node_book import KUBELET_REASONS, NodeBook
from extender.objects.nodes import Node
from extender.objects.pods import Pod
from extender.objects.runtime_class import RuntimeClass
from extender.objects.topology import Nrt
from policies.fit import NodeView, Shape
from policies.inference import infer
from policies.ledger.stays import NEVER
from policies.preemption import Budget

log = logging.getLogger(__name__)


class Cluster:
    """Hold `lock` to read anything but a single view, which never changes."""

    def __init__(self, config: Config, clock: Callable[[], float] = time.time) -> None:
        self.config = config
        self.lock = threading.RLock()
        self.books: dict[str, NodeBook] = {}
        self.views: dict[str, NodeView] = {}  # of the nodes that exist
        self.pods: dict[str, Pod] = {}  # by UID, as the API server last showed them
        self.bookings: dict[str, dict[str, float]] = {}  # UID, node: when. Until the watch tells.
        self.nominated: set[str] = set()  # nodes that have nominees
        self.capped: set[str] = set()  # nodes with a cap in force
        self.runtime_classes: dict[str, RuntimeClass] = {}
        self.budgets: dict[str, Budget] = {}
        self.image_counts: Counter[str] = Counter()  # on how many nodes each image is
        self.image_epoch = 0  # rises when any image's share of the nodes changes
        self.changes: ChangeLog[str] = ChangeLog()
        self.puzzles: set[str] = set()  # nodes that wait for inference
        self.loaded = False
        self.backlog = Backlog(clock)
        # Called under the lock with a pod's old and new state, and whether a list brought it.
        self.pod_observers: list[Callable[[Pod | None, Pod | None, bool], None]] = []
        self._clock = clock
        self._last_time = -NEVER
        self._deadlines: list[tuple[float, str]] = []

    def now(self) -> float:
        """Never the same twice, so that times also give the order of events."""
        self._last_time = max(self._clock(), math.nextafter(self._last_time, NEVER))
        return self._last_time

    def shape_of(self, pod: Pod) -> Shape:
        traits = pod.traits
        runtime_class = self.runtime_classes.get(traits.runtime_class)
        handler = runtime_class.handler if runtime_class else ""
        images = () if handler in self.config.image_locality.ignored_handlers else traits.images
        return Shape(
            traits.demand, traits.exempt, traits.skips_numa, handler, traits.probe_overhead, images
        )

    def set_node(self, name: str, node: Node | None) -> None:
        with self.lock:
            old = self.books[name].node if name in self.books else None
            if node == old:
                return
            before, after = (set(each.images) if each else set() for each in (old, node))
            if before != after or not (old and node):
                self.image_counts.update(after - before)
                for image in before - after:
                    self.image_counts[image] -= 1
                    if not self.image_counts[image]:
                        del self.image_counts[image]
                self.image_epoch += 1
            with self._editing(name) as book:
                book.set_node(node, self.now())

    def set_topology(self, name: str, nrt: Nrt | None, *, listed: bool = False) -> None:
        with self._editing(name) as book:
            book.set_topology(nrt, self.now(), listed=listed)

    def set_topology_unreadable(self, name: str) -> None:
        """The last good NRT stays in use."""
        with self._editing(name) as book:
            book.trust.topology_unreadable(self.now())

    def set_pod(self, uid: str, pod: Pod | None, *, listed: bool = False) -> None:
        with self.lock:
            self.backlog.heard(uid, settled=pod is None or bool(pod.node))
            old = self.pods.get(uid)
            if pod == old and pod is not None:
                return
            for observer in self.pod_observers:
                observer(old, pod, listed)
            if pod is None:
                self.pods.pop(uid, None)
            else:
                self.pods[uid] = pod
            self._renominate(old, pod)
            if pod is None or pod.node:
                self._end_bookings(uid, pod.node if pod else "")
            if old and old.node and (pod is None or pod.node != old.node):
                with self._editing(old.node) as book:
                    book.remove_pod(uid, self.now())
            if pod and pod.node:
                self._put_bound(old, pod, listed)

    def book(self, pod: Pod, node: str) -> float:
        """Charges a pod to a node ahead of its Binding, and returns the time of that."""
        with self._editing(node) as book:
            now = self.now()
            book.book(pod, now)
            self.bookings.setdefault(pod.uid, {})[node] = now
            return now

    def confirm(self, uid: str, node: str) -> None:
        """The Binding has been created."""
        with self.lock:
            if node in self.bookings.get(uid, ()):
                booked = self.bookings[uid][node]
                self._end_bookings(uid, node)
                self.bookings[uid] = {node: booked}
                self.books[node].confirm(uid, self.now())
                self.backlog.expect(uid)

    def release(self, uid: str, node: str) -> None:
        """The Binding has failed. A pod that the watch has since shown bound is left alone."""
        with self.lock:
            nodes = self.bookings.get(uid, {})
            if nodes.pop(node, None) is not None:
                with self._editing(node) as book:
                    book.cancel(uid)
            if not nodes:
                self.bookings.pop(uid, None)

    def catch_up(self) -> None:
        """Applies what time alone has changed: a cap's expiry, the end of a doubt."""
        with self.lock:
            while self._deadlines and self._deadlines[0][0] <= self._clock():
                deadline, name = heapq.heappop(self._deadlines)
                if name in self.books and self.books[name].deadline == deadline:
                    self._refresh(name)

    def finish_loading(self) -> None:
        """Digests the first lists. Until now, events were only noted."""
        self.loaded = True
        for name in list(self.books):
            with self.lock:
                if name in self.books:
                    self._refresh(name)
        while self.solve_puzzle():
            pass

    def solve_puzzle(self) -> bool:
        """Infers one node's hidden state, outside the lock. False if no node waits for that."""
        with self.lock:
            if not self.puzzles:
                return False
            name = self.puzzles.pop()
            puzzle = self.books[name].zones.puzzle if name in self.books else None
        if puzzle:
            explanations = infer(*puzzle)
            with self._editing(name) as book:
                book.zones.explain(puzzle, explanations)
        return True

    @contextmanager
    def _editing(self, name: str) -> Iterator[NodeBook]:
        with self.lock:
            book = self.books.get(name) or self.books.setdefault(name, NodeBook(self.config))
            yield book
            if self.loaded:
                self._refresh(name)

    def _refresh(self, name: str) -> None:
        book = self.books[name]
        earlier = book.deadline
        try:
            view = book.view(self.now())
        except Exception:
            # A fault of numafit's own must cost one node, and not the whole cluster.
            log.exception("cannot follow the zones of node %s; waiting for its next NRT", name)
            book.set_topology(None, self.now())
            book.trust.topology_unreadable(self.now())
            view = book.view(self.now())
        self.changes.add(name)
        if view:
            self.views[name] = view
        else:
            self.views.pop(name, None)
        _include(self.nominated, name, bool(book.nominees))
        _include(self.capped, name, bool(view and view.room_under_cap))
        if book.zones.puzzle:
            self.puzzles.add(name)
        if book.deadline not in (earlier, NEVER):
            heapq.heappush(self._deadlines, (book.deadline, name))
        if book.is_empty:
            del self.books[name]

    def _put_bound(self, old: Pod | None, pod: Pod, listed: bool) -> None:
        with self._editing(pod.node) as book:
            now = self.now()
            book.put_pod(pod, now, listed=listed)
            if pod.progress.failure in KUBELET_REASONS and not (old and old.progress.finished):
                when = min(pod.started or pod.created, now) if listed and not old else now
                book.trust.kubelet_refused(pod.demand, when)

    def _end_bookings(self, uid: str, bound_to: str) -> None:
        """Drops a pod's bookings on other nodes. One deleted while booked may have got there."""
        for node in self.bookings.pop(uid, {}).keys() - {bound_to}:
            with self._editing(node) as book:
                if bound_to:
                    book.cancel(uid)
                else:
                    book.remove_pod(uid, self.now())

    def _renominate(self, old: Pod | None, pod: Pod | None) -> None:
        if old and old.progress.nominated_node:
            with self._editing(old.progress.nominated_node) as book:
                book.nominees.pop(old.uid, None)
        if pod and pod.progress.nominated_node and not pod.progress.terminating:
            with self._editing(pod.progress.nominated_node) as book:
                book.nominees[pod.uid] = pod


def _include(names: set[str], name: str, wanted: bool) -> None:
    if wanted:
        names.add(name)
    else:
        names.discard(name)
