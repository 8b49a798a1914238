"""All that differs between Kubernetes releases. No other file compares versions.

`docs/versions.md` says how sure each rule is, and `CONTRIBUTING.md` how to add a release.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

_VERSION = re.compile(r"v?([1-9])\.(\d{1,4})(?:\.(\d{1,4}))?(?:[-+].*)?", re.ASCII | re.I)


class Version(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def release(self) -> "Version":
        return self._replace(patch=0)


OLDEST, NEWEST = Version(1, 31), Version(1, 37)
ASSUMED = Version(1, 34)  # where nothing gives a version

_POD_LEVEL, _MANAGERS = "PodLevelResources", "PodLevelResourceManagers"
# Those of a kubelet's feature gates that can move a verdict.
GATES = (_POD_LEVEL, _MANAGERS, "AllAlpha", "AllBeta")


def parse_version(text: str) -> Version | None:
    """Reads `1.36`, `v1.34.3` and what vendors make of it, such as `v1.33.5-gke.1080000`."""
    match = _VERSION.fullmatch(text.strip())
    return Version(*map(int, match.groups("0"))) if match else None


class PodLevel(Enum):
    """What a kubelet does with a pod that has pod-level resources."""

    IGNORED = auto()  # it pins what the containers request, if the pod is Guaranteed
    REFUSED = auto()
    UNALIGNED = auto()  # it pins devices only
    MANAGED = auto()


class KubeletRules(NamedTuple):
    """The defaults are those of the `ASSUMED` version."""

    rechecks_memory_groups: bool = True  # when it allocates, and not only in its hints
    hints_device_zones_only: bool = False  # otherwise a device's hints range over all zones
    pod_level: PodLevel = PodLevel.UNALIGNED
    is_assumed: bool = True

    @property
    def pins_pod_level(self) -> bool:
        return self.pod_level in (PodLevel.IGNORED, PodLevel.MANAGED)


class ApiRules(NamedTuple):
    """How the API server defaults a pod, and how the scheduler sums it. Defaults as above."""

    keeps_pod_level: bool = True
    ignores_empty_pod_level: bool = False  # for the QoS class
    derives_pod_level: bool = False  # fills in requests without any limit, and limits too
    counts_pod_status: bool = False  # during a resize, beside the pod-level request
    sums_before_comparing: bool = False  # spec, allocated and applied, during a resize


def kubelet_rules(version: Version | None, gates: Mapping[str, bool]) -> KubeletRules:
    known = version or ASSUMED
    return KubeletRules(
        rechecks_memory_groups=known >= (1, 32),
        hints_device_zones_only=known >= (1, 35, 6),
        pod_level=_pod_level(version, gates),
        is_assumed=version is None,
    )


def _pod_level(version: Version | None, gates: Mapping[str, bool]) -> PodLevel:
    if version and version < (1, 34):
        return PodLevel.IGNORED
    if not gates.get(_POD_LEVEL, gates.get("AllBeta", True)):
        return PodLevel.REFUSED
    if version and version < (1, 36):
        return PodLevel.UNALIGNED
    stage = "AllBeta" if version and version >= (1, 37) else "AllAlpha"
    is_on = gates.get(_MANAGERS, bool(version) and gates.get(stage))
    return PodLevel.MANAGED if is_on else PodLevel.UNALIGNED


def api_rules(version: Version) -> ApiRules:
    return ApiRules(
        keeps_pod_level=version >= (1, 34),
        ignores_empty_pod_level=version >= (1, 37),
        derives_pod_level=version >= (1, 37),
        # In 1.35 a pod has that status only where the gate has been switched on.
        counts_pod_status=version >= (1, 35),
        sums_before_comparing=version >= (1, 37),
    )


ASSUMED_RULES = api_rules(ASSUMED)
