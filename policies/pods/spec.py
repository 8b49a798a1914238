"""The parts of a pod spec that bear on resources."""

from collections.abc import Mapping
from enum import StrEnum
from fractions import Fraction
from types import MappingProxyType
from typing import NamedTuple

from policies.versions import ApiRules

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
    """What a status says that its container or pod has. A resize sets that apart from the spec."""

    applied: Quantities | None  # None without `resources`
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
    granted: Granted | None = None
    rules: ApiRules = ApiRules()
