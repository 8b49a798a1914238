"""Reads the fields of a KubeletConfiguration that bear on admission."""

import logging
import reprlib
from collections.abc import Collection

from extender.config.values import nearest, whole_number
from extender.cpusets import parse_cpuset
from extender.fields import SWITCH_WORDS, Fields, Json
from policies.admission.settings import DeclaredSettings
from policies.topology import Policy, Scope

_log = logging.getLogger(__name__)

_KEYS = (
    "topologyManagerPolicy",
    "topologyManagerScope",
    "topologyManagerPolicyOptions",
    "cpuManagerPolicy",
    "cpuManagerPolicyOptions",
    "memoryManagerPolicy",
    "reservedSystemCPUs",
)
_TOPOLOGY_OPTIONS = ("prefer-closest-numa-nodes", "max-allowable-numa-nodes")
_CPU_OPTIONS = (
    "full-pcpus-only",
    "distribute-cpus-across-numa",
    "align-by-socket",
    # These choose among the CPUs of a zone, or shape the shared pool: they move no verdict.
    "distribute-cpus-across-cores",
    "prefer-align-cpus-by-uncorecache",
    "strict-cpu-reservation",
)
_STATES = SWITCH_WORDS | {"1": True, "t": True, "T": True, "0": False, "f": False, "F": False}
_KUBELET_ZONE_LIMIT = 8  # unless max-allowable-numa-nodes raises it
_SURELY_A_TYPO = 0.88  # no real KubeletConfiguration field is this much like one of _KEYS


def parse_kubelet(
    kubelet: Fields, threads_per_core: int = 1, zones_per_socket: int = 1
) -> DeclaredSettings:
    """Other fields are passed over, so a whole file or a `/configz` reply may be given."""
    if "kubeletconfig" in kubelet:
        kubelet = kubelet.child("kubeletconfig")
    topology = kubelet.child("topologyManagerPolicyOptions")
    cpu = kubelet.child("cpuManagerPolicyOptions")
    _warn_of_unknown(kubelet, _KEYS, _SURELY_A_TYPO)
    _warn_of_unknown(topology, _TOPOLOGY_OPTIONS)
    _warn_of_unknown(cpu, _CPU_OPTIONS)
    max_zones = whole_number(topology, "max-allowable-numa-nodes", _KUBELET_ZONE_LIMIT, 2**31, 0)
    return DeclaredSettings(
        policy=kubelet.choice("topologyManagerPolicy", Policy),
        scope=kubelet.choice("topologyManagerScope", Scope),
        static_cpu=_is_static(kubelet, "cpuManagerPolicy", on="static", off="none"),
        static_memory=_is_static(kubelet, "memoryManagerPolicy", on="Static", off="None"),
        prefer_closest=_option(topology, "prefer-closest-numa-nodes"),
        max_allowable_zones=max_zones or None,
        full_pcpus_only=_option(cpu, "full-pcpus-only"),
        distribute_cpus_across_numa=_option(cpu, "distribute-cpus-across-numa"),
        align_by_socket=_option(cpu, "align-by-socket"),
        threads_per_core=threads_per_core,
        zones_per_socket=zones_per_socket,
        reserved_cpus=parse_cpuset(kubelet, "reservedSystemCPUs"),
    )


def admission_fields(configz: Fields) -> Json:
    """Those of a `/configz` reply that `parse_kubelet` reads. It raises if that would."""
    if "kubeletconfig" not in configz:
        raise configz.error("kubeletconfig", "is missing")
    kubelet = configz.child("kubeletconfig")
    parse_kubelet(kubelet)
    values = {k: kubelet.scalars(k) if k.endswith("Options") else kubelet.scalar(k) for k in _KEYS}
    return {key: value for key, value in values.items() if value}


def _warn_of_unknown(section: Fields, known: Collection[str], likeness: float = 0) -> None:
    """Only a warning, since a newer kubelet has fields and options of its own."""
    for key in section.raw:
        if key not in known and (meant := nearest(key, known, likeness)):
            _log.warning("%s", section.error(key, f"is ignored; did you mean {meant!r}?"))


def _is_static(kubelet: Fields, key: str, *, on: str, off: str) -> bool | None:
    policy = kubelet.scalar(key)
    if policy not in ("", on, off):
        raise kubelet.error(key, f"got {reprlib.repr(policy)}; write {on} or {off}")
    return policy == on if policy else None


def _option(options: Fields, key: str) -> bool:
    word = options.scalar(key, "false")
    if word not in _STATES:
        raise options.error(key, f'got {reprlib.repr(word)}; write "true" or "false"')
    return _STATES[word]
