"""An exporter with the habits of node-feature-discovery's topology-updater on a busy node."""

import random
import threading
import time
from collections import Counter
from contextlib import closing

from tests.lab.api import Json
from tests.lab.control_plane import ControlPlane

from . import nrt
from .node import Node
from .rpc import Message

_FINGERPRINT = "nodeTopologyPodsFingerprint"
# The real one scans again at once for writes that it slept through. Waiting a moment for a new
# write makes more reads fall in mid-admission, which is the harder case.
_LINGER = 2.0
_POLL = 0.2


class NfdExporter:
    """Scans once a period, and as soon as the kubelet writes a checkpoint: in mid-admission.

    A scan then fetches the listed pods one by one, which takes `delay` seconds, and is dropped if
    one of them has been deleted. `scans` counts those "written" and "dropped", and of the written
    ones those that were "partial": they list a pod and not all that it holds.
    """

    def __init__(
        self, control: ControlPlane, node: Node, seed: int, period: float = 60, delay: float = 10
    ) -> None:
        self.scans: Counter[str] = Counter()
        self._control = control
        self._node = node
        self._period = period
        self._delay = delay
        self._random = random.Random(f"{seed} {node.name}")
        self._fingerprint: list[Json] = []
        self._writes = node.checkpoint_writes()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"nfd-{node.name}")
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        tick = time.monotonic() + self._random.uniform(0, self._period)
        with closing(self._writes):
            while not self._stopped.is_set():
                missed = self._writes.wait(0)
                self._sleep_until(min(tick, time.monotonic() + _LINGER) if missed else tick)
                listed = self._node.pod_resources()
                if time.monotonic() >= tick:
                    tick += self._period
                self._finish_scan(listed)

    def _sleep_until(self, deadline: float) -> None:
        """Or until a checkpoint is written."""
        while time.monotonic() < deadline and not self._stopped.is_set():
            if self._writes.wait(_POLL):
                return

    def _finish_scan(self, listed: Message) -> None:
        is_partial = False
        for each in listed.pods:
            if self._stopped.wait(self._delay / len(listed.pods)):
                return
            pod = self._control.api.find(f"/api/v1/namespaces/{each.namespace}/pods/{each.name}")
            if not pod:
                self.scans["dropped"] += 1
                return
            is_partial |= self._is_partial(pod, each)
        if not self._stopped.is_set():
            self._control.apply(self._build(listed))
            self.scans.update(written=1, partial=int(is_partial))

    def _is_partial(self, pod: Json, listed: Message) -> bool:
        # Memory is the last thing that a container is given.
        is_managed = self._node.config.memory_policy == "Static"
        pins_memory = is_managed and pod["status"].get("qosClass") == "Guaranteed"
        return pins_memory and not all(each.memory for each in listed.containers)

    def _build(self, listed: Message) -> Json:
        node = self._node
        built = nrt.build(
            node.name, node.machine, node.config, node.allocatable, listed, lowest_first=True
        )
        attributes = built["attributes"]
        if listed.pods:  # otherwise the last fingerprint stays
            self._fingerprint = [each for each in attributes if each["name"] == _FINGERPRINT]
        others = [each for each in attributes if not each["name"].startswith(_FINGERPRINT)]
        self._random.shuffle(built["zones"])
        for zone in built["zones"]:
            self._random.shuffle(zone["resources"])
        return built | {"attributes": others + self._fingerprint}
