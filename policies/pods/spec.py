"""The parts of a pod spec that bear on resources."""

from collections.abc import Mapping
from enum import StrEnum
from fractions import Fraction
from types import MappingProxyType
from typing import NamedTuple

Quantities = Mapping[str, Fraction]


class Role(StrEnum):
    INIT = "init"
    SIDECAR = "sidecar"
    APP = "app"


class Qos(StrEnum):
    GUARANTEED = "Guaranteed"
    BURSTABLE = "Burstable"
    BEST_EFFORT = "BestEffort"


class Requirements(NamedTuple):
    requests: Quantities
    limits: Quantities


class Granted(NamedTuple):
    """What a container's status says that it has, which a resize can set apart from its spec."""

    applied: Quantities
    allocated: Quantities


class ContainerSpec(NamedTuple):
    name: str
    role: Role
    requests: Quantities
    limits: Quantities
    granted: Granted | None = None


class PodSpec(NamedTuple):
    containers: tuple[ContainerSpec, ...]  # in the kubelet's order: initContainers first
    pod_level: Requirements | None = None
    overhead: Quantities = MappingProxyType({})
    qos: Qos | None = None  # from the status of a stored pod
    resize_infeasible: bool = False
