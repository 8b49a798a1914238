"""Stands in for the kubelets and exporters of synthetic nodes, on a real API server."""

import copy
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.synthetic.machines import Machine
from benchmarks.synthetic.shapes import Shape, now, running_pod
from tests.lab import ControlPlane, Json, object_path


def as_typed(obj: Json) -> Json:
    """Without the metadata that the API server sets itself."""
    kept = ("name", "namespace", "labels")
    return obj | {"metadata": {k: v for k, v in obj["metadata"].items() if k in kept}}


class Kubelets:
    """Reports each bound pod as running, and then writes its node's NRT."""

    def __init__(self, control: ControlPlane, machines: Iterable[Machine]) -> None:
        self._control = control
        self._pristine = {each.name: each for each in machines}
        self._changed: dict[str, Machine] = {}
        # One thread for each node's events keeps them in order.
        self._threads = [ThreadPoolExecutor(1) for _ in range(4)]

    def start(self, shape: Shape, name: str, node: str) -> None:
        self._threads[hash(node) % len(self._threads)].submit(self._start, shape, name, node)

    def reset(self) -> None:
        """Waits for what is under way, and writes the first NRTs again."""
        for each in self._threads:
            each.shutdown()
        for node in self._changed:
            self._publish(self._pristine[node])

    def _start(self, shape: Shape, name: str, node: str) -> None:
        if node not in self._changed:
            self._changed[node] = copy.deepcopy(self._pristine[node])
        self._changed[node].admit(name, shape)
        pod = running_pod(shape, name, node, now())
        self._control.api.patch(f"{object_path(pod)}/status", {"status": pod["status"]})
        self._publish(self._changed[node])

    def _publish(self, machine: Machine) -> None:
        nrt = as_typed(machine.nrt())
        self._control.api.patch(object_path(nrt), nrt)
