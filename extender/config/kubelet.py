"""Reads the fields of a KubeletConfiguration that bear on admission."""

import logging
import reprlib

from extender.config.values import SURELY_A_TYPO, Warn, warn_of_typos, whole_number
from extender.config.wrappers import WRAPPERS
from extender.cpusets import parse_cpuset
from extender.errors import FieldError
from extender.fields import SWITCH_WORDS, Fields, Json
from policies.admission.settings import DeclaredSettings
from policies.topology import (
    CPU_OPTION_NAMES,
    CpuOptions,
    CpuTopology,
    Policy,
    Scope,
    TopologyOptions,
)
from policies.versions import GATES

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
_GATES = "featureGates"
_GATE_TYPO = 0.9  # real gates have names that are much alike
_TOPOLOGY_OPTIONS = ("prefer-closest-numa-nodes", "max-allowable-numa-nodes")
_CPU_OPTIONS = (
    *CPU_OPTION_NAMES,
    # These choose among the CPUs of a zone, or shape the shared pool: they move no verdict.
    "distribute-cpus-across-cores",
    "prefer-align-cpus-by-uncorecache",
    "strict-cpu-reservation",
)
_STATES = SWITCH_WORDS | {"1": True, "t": True, "T": True, "0": False, "f": False, "F": False}
_KUBELET_ZONE_LIMIT = 8  # unless max-allowable-numa-nodes raises it


def log_warning(warning: FieldError) -> None:
    _log.warning("%s", warning)


def parse_pasted(pasted: Fields, warn: Warn) -> DeclaredSettings:
    """What a user has put under a pool's `kubelet` key."""
    if "kubeletconfig" in pasted:  # a reply from /configz
        return _parse_found(pasted, pasted.child("kubeletconfig"), warn)
    unwrap = WRAPPERS.get(str(pasted.raw.get("kind")))
    if unwrap is None:
        return _parse_found(pasted, pasted, warn)
    # Releases that did not look inside started whatever stood there, and read the fields beside it.
    beside = parse_kubelet(pasted, warn=warn)
    try:
        inside = unwrap(pasted, warn)
        fields = inside.raw | {key: pasted.raw[key] for key in (*_KEYS, _GATES) if key in pasted}
        return _parse_found(pasted, Fields(fields, inside.path), warn)
    except FieldError as error:
        unread = f"until then nothing is read from this {pasted.raw['kind']}"
        warn(FieldError(error.path, f"{error.problem}; {unread}"))
        return beside


def _parse_found(pasted: Fields, kubelet: Fields, warn: Warn) -> DeclaredSettings:
    kind = pasted.raw.get("kind")
    if kind == "KubeletConfiguration":
        if "spec" in pasted:
            warn(pasted.error("spec", "is ignored; the fields of this kind stand beside `kind`"))
    elif pasted.raw and not any(key in kubelet for key in (*_KEYS, _GATES)):
        what = f"this {kind[:100]}" if isinstance(kind, str) else reprlib.repr(list(pasted.raw))
        problem = (
            f"nothing was read from {what}; give fields such as cpuManagerPolicy directly, or "
            f"inside a KubeletConfiguration, {', '.join(WRAPPERS)} or /configz reply"
        )
        warn(FieldError(pasted.path, problem))
    return parse_kubelet(kubelet, warn=warn)


def parse_kubelet(
    kubelet: Fields,
    threads_per_core: int = 1,
    zones_per_socket: int = 0,
    *,
    warn: Warn = log_warning,
) -> DeclaredSettings:
    """Other fields are passed over, so a whole KubeletConfiguration may be given."""
    topology = kubelet.child("topologyManagerPolicyOptions")
    cpu = kubelet.child("cpuManagerPolicyOptions")
    warn_of_typos(kubelet, (*_KEYS, _GATES), warn, SURELY_A_TYPO)
    warn_of_typos(topology, _TOPOLOGY_OPTIONS, warn)
    warn_of_typos(cpu, _CPU_OPTIONS, warn)
    max_zones = whole_number(topology, "max-allowable-numa-nodes", _KUBELET_ZONE_LIMIT, 2**31, 0)
    return DeclaredSettings(
        policy=kubelet.choice("topologyManagerPolicy", Policy),
        scope=kubelet.choice("topologyManagerScope", Scope),
        static_cpu=_is_static(kubelet, "cpuManagerPolicy", on="static", off="none"),
        static_memory=_is_static(kubelet, "memoryManagerPolicy", on="Static", off="None"),
        topology_options=TopologyOptions(
            prefer_closest=_option(topology, "prefer-closest-numa-nodes"),
            max_allowable_zones=max_zones or None,
        ),
        cpu_options=CpuOptions._make(_option(cpu, name) for name in CPU_OPTION_NAMES),
        cpus=CpuTopology(
            threads_per_core, zones_per_socket, parse_cpuset(kubelet, "reservedSystemCPUs")
        ),
        gates=tuple(_gates(kubelet, warn).items()),
    )


def admission_fields(configz: Fields) -> Json:
    """Those of a `/configz` reply that `parse_kubelet` reads. It raises if that would."""
    if "kubeletconfig" not in configz:
        raise configz.error("kubeletconfig", "is missing")
    kubelet = configz.child("kubeletconfig")
    gates = dict(parse_kubelet(kubelet).gates)
    values = {k: kubelet.scalars(k) if k.endswith("Options") else kubelet.scalar(k) for k in _KEYS}
    return {key: value for key, value in {**values, _GATES: gates}.items() if value}


def _gates(kubelet: Fields, warn: Warn) -> dict[str, bool]:
    """A mistake here only warns: releases that did not read the gates started in spite of it."""
    try:
        gates = kubelet.child(_GATES)
        warn_of_typos(gates, GATES, warn, _GATE_TYPO)
        return {name: _option(gates, name) for name in GATES if name in gates}
    except FieldError as error:
        warn(FieldError(error.path, f"{error.problem}; until then no feature gate is read"))
        return {}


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
