"""The kubelet's pod-resources API: which pods it runs, by name, and what it can hand out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import grpc

from extender.agent import podresources_pb2 as api
from extender.agent.checkpoints import Block, Containers, Held
from extender.errors import ClusterError

SOCKET = "pod-resources/kubelet.sock"
_TIMEOUT = 5.0
_OPTIONS = {
    "grpc.default_authority": "localhost",
    "grpc.use_local_subchannel_pool": 1,  # a new channel inherits no failure
    "grpc.max_receive_message_length": 16 << 20,
}

PodName = tuple[str, str]  # namespace and name
DeviceZones = Mapping[tuple[str, str], frozenset[int]]  # by resource and id


class KubeletDownError(ClusterError):
    pass


class Allocatable(NamedTuple):
    """Empty for a manager that is off. Unhealthy devices are left out."""

    cpus: frozenset[int]
    memory: Mapping[tuple[int, str], int]  # by zone and type
    devices: DeviceZones


class PodResources:
    def __init__(self, kubelet_dir: Path) -> None:
        self._socket = (kubelet_dir / SOCKET).absolute()
        self._channel = self._connect()

    def started(self) -> float:
        """When the kubelet opened its socket, by this node's clock."""
        try:
            return self._socket.stat().st_mtime
        except OSError as error:
            raise KubeletDownError(
                f"cannot reach the kubelet: {self._socket}: {error.strerror}"
            ) from error

    def names(self) -> frozenset[PodName]:
        """Much cheaper than `pods`."""
        pods = api.Pods.FromString(self._call("List")).pods
        return frozenset([(pod.namespace, pod.name) for pod in pods])

    def pods(self) -> dict[PodName, Containers]:
        """Of each, the app containers and sidecars that have been served so far."""
        return {
            (pod.namespace, pod.name): {each.name: _held(each) for each in pod.containers}
            for pod in api.Pods.FromString(self._call("List")).pods
        }

    def allocatable(self) -> Allocatable:
        reply = api.Allocatable.FromString(self._call("GetAllocatableResources"))
        memory = {
            (z.id, each.resource): each.size for each in reply.memory for z in each.topology.zones
        }
        return Allocatable(frozenset(reply.cpus), memory, _device_zones(reply.devices))

    def _connect(self) -> grpc.Channel:
        return grpc.insecure_channel(f"unix:{self._socket}", list(_OPTIONS.items()))

    def _call(self, method: str) -> bytes:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = self._channel.unary_unary(f"/v1.PodResourcesLister/{method}")
        try:
            return call(b"", timeout=_TIMEOUT)
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:  # such as its rate limit
                raise ClusterError(f"the kubelet has refused a call: {error.details()}") from error
            # In some releases of gRPC, a channel that has failed never connects again.
            self._channel.close()
            self._channel = self._connect()
            raise KubeletDownError(
                f"the kubelet does not answer at {self._socket}: {error.code().name}"
            ) from error


def _held(container: api.Container) -> Held:
    blocks = (
        Block(each.resource, tuple(sorted(zone.id for zone in each.topology.zones)), each.size)
        for each in container.memory
    )
    return Held(
        frozenset(container.cpus), frozenset(_device_zones(container.devices)), frozenset(blocks)
    )


def _device_zones(devices: Iterable[api.Devices]) -> DeviceZones:
    """A device that is attached to several zones is listed once for each."""
    zones: dict[tuple[str, str], frozenset[int]] = defaultdict(frozenset)
    for each in devices:
        for device in each.ids:
            zones[each.resource, device] |= {zone.id for zone in each.topology.zones}
    return dict(zones)
