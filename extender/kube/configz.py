"""Asks kubelets for all that their pools' entries need."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

from extender.config.kubelet import admission_fields, parse_kubelet
from extender.config.model import Numbering
from extender.errors import ClusterError, FieldError
from extender.fields import Fields, Json
from extender.kube.client import ApiError
from extender.kube.node_proxy import NodeProxy

_GAUGE = re.compile(r"^machine_cpu_(\w+)(?:\{.*\})? ([0-9]{1,6})(?: |$)", re.MULTILINE)
_MAX_THREADS = 8
_AT_ONCE = 16


class Machine(NamedTuple):
    name: str
    labels: Mapping[str, str]
    architecture: str
    zones: int  # 0 without an NRT


class Answer(NamedTuple):
    entry: Json  # a pool's keys, other than its name and selector
    unknown: tuple[str, ...] = ()  # keys that the kubelet's options need and that were not found


def ask_all(
    ask_one: Callable[[Machine], Answer], machines: Sequence[Machine]
) -> Iterator[tuple[Machine, Answer | ClusterError]]:
    """In their order. It raises if the caller lacks the right, as every node would say the same."""
    threads = ThreadPoolExecutor(_AT_ONCE)
    try:
        asked = [threads.submit(ask_one, machine) for machine in machines]
        for machine, future in zip(machines, asked, strict=True):
            try:
                yield machine, future.result()
            except ClusterError as error:
                forbidden = isinstance(error, ApiError) and error.status == HTTPStatus.FORBIDDEN
                if forbidden and "nodes/proxy" in str(error):
                    raise
                yield machine, error
    finally:
        threads.shutdown(cancel_futures=True)


def ask(proxy: NodeProxy, machine: Machine, timeout: float, *, briefly: bool = False) -> Answer:
    """Raises `ClusterError` if the kubelet gives no usable configuration.

    With `briefly`, cAdvisor's long reply is fetched only if a CPU option needs the hardware.
    """
    try:
        kubelet = admission_fields(Fields(proxy.configz(machine.name, timeout)))
    except FieldError as error:
        raise ClusterError(f"its /configz cannot be read: {error}") from error
    declared = parse_kubelet(Fields(kubelet))
    if (
        not declared.cpu_options.full_pcpus_only
    ):  # it moves no verdict then, and would only split pools
        kubelet.pop("reservedSystemCPUs", None)
    needed = {
        "threadsPerCore": declared.cpu_options.full_pcpus_only,
        "zonesPerSocket": declared.cpu_options.align_by_socket,
    }
    hardware: Json = {}
    if declared.static_cpu and (any(needed.values()) or not briefly):
        with suppress(ClusterError):  # reported below, where it matters
            hardware = cpu_shape(proxy.cadvisor_metrics(machine.name, timeout), machine)
    threads = hardware.get("threadsPerCore", 1)
    if declared.cpu_options.full_pcpus_only and threads > 1:
        hardware["threadNumbering"] = thread_numbering(declared.cpus.reserved_cpus, threads).value
    unknown = tuple(key for key in needed if needed[key] and key not in hardware)
    return Answer({**hardware, "kubelet": kubelet}, unknown)


def thread_numbering(reserved: frozenset[int], threads: int) -> Numbering:
    """No route of the kubelet tells. But whoever asks for whole cores reserves whole ones too."""
    cores = {cpu // threads for cpu in reserved}
    is_whole = reserved and len(cores) * threads == len(reserved)
    return Numbering.ADJACENT if is_whole else Numbering.APART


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
