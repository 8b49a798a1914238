"""Reads the fields of a KubeletConfiguration that bear on admission."""

import logging
import reprlib
from collections.abc import Callable, Collection, Iterator

from extender.config.values import nearest, whole_number
from extender.config.wrappers import WRAPPERS, unwrapped
from extender.cpusets import parse_cpuset
from extender.errors import FieldError
from extender.fields import SWITCH_WORDS, Fields, Json
from policies.admission.settings import DeclaredSettings
from policies.topology import Policy, Scope

_log = logging.getLogger(__name__)

# Takes a setting that has no effect.
Warn = Callable[[FieldError], None]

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


def log_warning(warning: FieldError) -> None:
    _log.warning("%s", warning)


def parse_pasted(pasted: Fields, warn: Warn) -> DeclaredSettings:
    """What a user has put under a pool's `kubelet` key."""
    kubelet = unwrapped(pasted)
    kind = pasted.raw.get("kind")
    if pasted.raw and kind != "KubeletConfiguration" and not any(key in kubelet for key in _KEYS):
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
    zones_per_socket: int = 1,
    *,
    warn: Warn = log_warning,
) -> DeclaredSettings:
    """Other fields are passed over, so a whole KubeletConfiguration may be given."""
    topology = kubelet.child("topologyManagerPolicyOptions")
    cpu = kubelet.child("cpuManagerPolicyOptions")
    for warning in (
        *_unknown(kubelet, _KEYS, _SURELY_A_TYPO),
        *_unknown(topology, _TOPOLOGY_OPTIONS),
        *_unknown(cpu, _CPU_OPTIONS),
    ):
        warn(warning)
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


def _unknown(section: Fields, known: Collection[str], likeness: float = 0) -> Iterator[FieldError]:
    """Only a warning, since a newer kubelet has fields and options of its own."""
    for key in section.raw:
        if key not in known and (meant := nearest(key, known, likeness)):
            yield section.error(key, f"is ignored; did you mean {meant!r}?")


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
