"""Asks one kubelet for all that its pool's entry needs."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from extender.config.kubelet import parse_kubelet
from extender.errors import ClusterError, FieldError
from extender.fields import Fields, Json
from extender.kube.node_proxy import NodeProxy

_POLICIES = (
    "topologyManagerPolicy",
    "topologyManagerScope",
    "cpuManagerPolicy",
    "memoryManagerPolicy",
)
_OPTIONS = ("topologyManagerPolicyOptions", "cpuManagerPolicyOptions")
_GAUGE = re.compile(r"^machine_cpu_(\w+)(?:\{.*\})? ([0-9]{1,6})(?: |$)", re.MULTILINE)
_MAX_THREADS = 8


class Machine(NamedTuple):
    name: str
    labels: Mapping[str, str]
    architecture: str
    zones: int  # 0 without an NRT


class Answer(NamedTuple):
    entry: Json  # a pool's keys, other than its name and selector
    unknown: tuple[str, ...] = ()  # keys that the kubelet's options need and that were not found


def ask(proxy: NodeProxy, machine: Machine, timeout: float) -> Answer:
    """Raises `ClusterError` if the kubelet gives no usable configuration."""
    try:
        reply = Fields(proxy.configz(machine.name, timeout))
        if "kubeletconfig" not in reply:
            raise reply.error("kubeletconfig", "is missing")
        config = reply.child("kubeletconfig")
        declared = parse_kubelet(config)
        kubelet: Json = {key: config.scalar(key) for key in _POLICIES if config.scalar(key)}
        kubelet |= {key: config.scalars(key) for key in _OPTIONS if config.scalars(key)}
    except FieldError as error:
        raise ClusterError(f"its /configz cannot be read: {error}") from error
    # It moves no verdict otherwise, and would only split pools.
    if declared.full_pcpus_only and declared.reserved_cpus:
        kubelet["reservedSystemCPUs"] = config.scalar("reservedSystemCPUs")
    hardware: Json = {}
    if declared.static_cpu:
        with suppress(ClusterError):  # reported below, where it matters
            hardware = cpu_shape(proxy.cadvisor_metrics(machine.name, timeout), machine)
    needed = {
        "threadsPerCore": declared.full_pcpus_only,
        "zonesPerSocket": declared.align_by_socket,
    }
    unknown = tuple(key for key in needed if needed[key] and key not in hardware)
    return Answer({**hardware, "kubelet": kubelet}, unknown)


def cpu_shape(metrics: str, machine: Machine) -> Json:
    """`threadsPerCore` and `zonesPerSocket`, as far as cAdvisor's machine gauges tell."""
    gauges = {name: int(value) for name, value in _GAUGE.findall(metrics)}
    threads, cores, sockets = (gauges.get(key, 0) for key in ("cores", "physical_cores", "sockets"))
    # On x86 cAdvisor counts the distinct core ids in /proc/cpuinfo, which each socket repeats.
    cores *= sockets if machine.architecture == "amd64" else 1
    shape = {}
    if cores and not threads % cores and 0 < threads // cores <= _MAX_THREADS:
        shape["threadsPerCore"] = threads // cores
    if sockets and machine.zones and not machine.zones % sockets:
        shape["zonesPerSocket"] = machine.zones // sockets
    return shape
