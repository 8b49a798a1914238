"""What a kubelet really holds, from its checkpoints. `trace.py` describes the format."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing

from benchmarks.burst.journal import Journal
from tests.lab import Json, LabError
from tests.lab.kubelet import Node
from tests.lab.kubelet.checkpoints import Checkpoints
from tests.lab.pods import plain_inits

_POLL = 0.25  # seconds


def holdings(state: Checkpoints, pods: Mapping[str, Json]) -> dict[str, dict[str, list[Json]]]:
    """By UID and container. `pods`, by UID, tell which containers are init containers."""
    ids: dict[tuple[str, str, str, int], set[str]] = defaultdict(set)
    for unit in state.units:
        ids[unit.uid, unit.container, unit.resource, unit.zone].add(unit.id)
    inits = {uid: plain_inits(pods[uid]) if uid in pods else set() for uid, *_ in ids}
    # Init containers also reuse each other's units; the first by name is said to keep them.
    counted = {(u.uid, u.resource, u.id) for u in state.units if u.container not in inits[u.uid]}
    held: dict[str, dict[str, list[Json]]] = defaultdict(dict)
    for (uid, name, resource, zone), each in sorted(ids.items()):
        holding = {"resource": resource, "zones": [zone], "amount": len(each), "ids": sorted(each)}
        if name in inits[uid]:
            kept = {(uid, resource, unit) for unit in each} - counted
            counted |= kept
            holding["kept"] = len(kept)
        held[uid].setdefault(name, []).append(holding)
    for block in sorted(state.blocks, key=lambda block: block.resource):
        holding = {"resource": block.resource, "zones": list(block.zones), "amount": block.size}
        held[block.uid].setdefault(block.container, []).append(holding)
    return held


def read_truth(node: Node, journal: Journal) -> Json:
    # In this order, a pod that arrives in between is active and holds nothing yet, as is true.
    state = node.checkpoints()
    listed = {pod.name for pod in node.pod_resources().pods}
    lives = journal.lives()
    active = {life.uid for life in lives if life.name in listed}  # a Job never reuses a name
    held = holdings(state, {life.uid: life.pod for life in lives})
    free, groups, zones = node.free_in(state, active), state.groups(active), node.machine.zones
    return {
        "node": node.name,
        "free": {name: [free[zone, name] for zone in range(zones)] for _, name in sorted(free)},
        "groups": [list(groups.get(zone, ())) for zone in range(zones)],
        "active": sorted(active),
        "pods": {uid: each for uid, each in held.items() if uid in active},
        "stale": {uid: each for uid, each in held.items() if uid not in active},
    }


class TruthReader:
    """Keeps a node's true state current, and calls `on_change` with each new one."""

    def __init__(self, node: Node, journal: Journal, on_change: Callable[[Json], None]) -> None:
        self._node = node
        self._journal = journal
        self._on_change = on_change
        self._latest = read_truth(node, journal)
        on_change(self._latest)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"truth-{node.name}")
        self._thread.start()

    def latest(self) -> Json:
        if not self._thread.is_alive():
            raise LabError(f"the state of {self._node.name} can no longer be read")
        return self._latest

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        with closing(self._node.checkpoint_writes()) as writes:
            while not self._stopped.is_set():
                writes.wait(_POLL)
                truth = read_truth(self._node, self._journal)
                if truth != self._latest:
                    self._latest = truth
                    self._on_change(truth)
