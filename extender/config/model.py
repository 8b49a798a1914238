"""The configuration, as values. `docs/configuration.md` describes each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Final, Literal

from policies.admission.settings import DeclaredSettings
from policies.resources import Amounts
from policies.scoring import Scoring
from policies.versions import Version

AUTO: Final = "auto"
SHIPPED_HTTP_TIMEOUT = 30.0  # seconds, in the scheduler's configurations under deploy/


class Mode(StrEnum):
    ENFORCE = "enforce"
    OBSERVE = "observe"


class Numbering(StrEnum):
    """How the threads of a core are numbered."""

    APART = "apart"  # every core's first thread, and then every second: 0 and 32 share a core
    ADJACENT = "adjacent"  # 0 and 1 do


@dataclass(frozen=True)
class NodePool:
    name: str
    selector: Mapping[str, str] = field(default_factory=dict)
    kubelet: DeclaredSettings = field(default_factory=DeclaredSettings)
    mode: Mode | None = None
    zone_preemption: bool | None = None

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(labels.get(key) == value for key, value in self.selector.items())


@dataclass(frozen=True)
class ImageLocality:
    weight: int = 0  # percent of the score; 0 turns it off
    ignored_handlers: frozenset[str] = frozenset()  # those that pull inside their own sandbox


@dataclass(frozen=True)
class Config:
    node_pools: tuple[NodePool, ...] = ()
    mode: Mode = Mode.ENFORCE
    scoring: Scoring = field(default_factory=Scoring)
    image_locality: ImageLocality = field(default_factory=ImageLocality)
    shortlist: int | Literal["auto"] = 0  # the most nodes that filter returns; 0 for all that fit
    probe_overhead: Amounts = ()  # the cost of one exec probe a second
    exporter_period: float = 60  # seconds between an exporter's writes
    zone_preemption: bool = False
    http_timeout: float = 5  # seconds for which the scheduler waits for an answer
    kube_version: Version | None = field(default=None, compare=False)  # from --kube-version
    ignored: tuple[str, ...] = field(default=(), compare=False)  # a warning for each such setting

    @property
    def preempts_anywhere(self) -> bool:
        return self.zone_preemption or any(pool.zone_preemption for pool in self.node_pools)

    def preempts_in(self, pool: NodePool | None) -> bool:
        own = pool.zone_preemption if pool else None
        return self.zone_preemption if own is None else own

    @property
    def observes_anywhere(self) -> bool:
        return Mode.OBSERVE in (self.mode, *(pool.mode for pool in self.node_pools))

    def pool_for(self, labels: Mapping[str, str]) -> NodePool | None:
        return next((pool for pool in self.node_pools if pool.matches(labels)), None)
