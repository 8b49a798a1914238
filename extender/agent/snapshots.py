"""Reads all of the kubelet's state as of one moment. No lock or counter spans its files."""

import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from extender.agent.checkpoints import (
    Checkpoints,
    Containers,
    Files,
    Held,
    parse_checkpoints,
    read_files,
)
from extender.agent.drift import Drift
from extender.agent.hardware import Hardware, read_hardware
from extender.agent.holdings import Holdings, Matcher
from extender.agent.pod_resources import Allocatable, DeviceZones, PodName, PodResources
from extender.agent.settings import Settings, SettingsReader
from extender.errors import InputError, NumafitError

# A kubelet answers before it has its pods and devices back. It is given so many seconds for them,
# but only the shorter time since a pod last came back: those of the API server all come at once.
_LONGEST_START, _SHORTEST_START = 30.0, 3.0
_LONGEST_BACKOFF = 90.0  # of a kubelet's watch, once the API server is back
# The Node goes on offering a dead plugin's devices until the kubelet's next report.
_LONGEST_REPORT = 60.0


class NotYetError(NumafitError):
    """The kubelet is in the middle of something."""


class StartingError(NotYetError):
    def __init__(self) -> None:
        super().__init__("the kubelet is starting, and does not have its pods back")


class Snapshot(NamedTuple):
    hardware: Hardware
    settings: Settings
    allocatable: Allocatable
    listed: Mapping[PodName, Containers]
    holdings: Holdings | None
    problem: str = ""  # why there are no holdings
    lost: frozenset[tuple[int, str]] = frozenset()  # zones and resources that just had devices
    is_kubelet_down: bool = False  # the rest is then as it last was


class Snapshots:
    def __init__(
        self,
        node: str,
        kubelet_dir: Path,
        sys_dir: Path,
        kubelet: PodResources,
        settings: SettingsReader,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._node, self._kubelet_dir, self._sys_dir = node, kubelet_dir, sys_dir
        self._kubelet, self._settings, self._clock = kubelet, settings, clock
        self._hardware = read_hardware(sys_dir)
        self._matcher = Matcher()
        self._last: Snapshot | None = None
        self._running_since: float | None = None  # the kubelet's start, once that is over
        self._awaited: DeviceZones = {}
        self._drift = Drift()
        self._outage_until = 0.0
        self._progress, self._progress_at = (0.0, False, 0), 0.0  # of the kubelet's start
        self._lost_at: dict[tuple[int, str], float] = {}

    def is_behind(self) -> bool:
        """A departure writes no file, and nor does a kubelet that begins to answer."""
        last = self._last
        return last is None or self._settings.is_due or self._kubelet.names() != last.listed.keys()

    def note_outage(self) -> None:
        """Without the API server, a kubelet that restarts cannot get its pods back."""
        self._outage_until = self._clock() + _LONGEST_BACKOFF

    def take(self) -> Snapshot:
        started, checkpoints, problem = self._kubelet.started(), None, ""
        try:
            files = read_files(self._kubelet_dir)
        except InputError as error:
            files, problem = None, str(error)
        listed, allocatable = self._kubelet.pods(), self._kubelet.allocatable()
        if files:
            try:
                checkpoints = self._whole(files, allocatable)
            except InputError as error:
                problem = str(error)
        if self._kubelet.started() != started:
            raise StartingError
        age = self._clock() - started
        if started != self._running_since:
            if self._is_starting(started, listed, allocatable, checkpoints):
                raise StartingError
            self._running_since, self._hardware = started, read_hardware(self._sys_dir)
            self._awaited = self._last.allocatable.devices if self._last else {}
        # Device plugins register again one by one, and until then their devices stay as they were.
        back = _resources(allocatable.devices)
        awaited = self._awaited.items() if age < _LONGEST_START else ()
        self._awaited = {device: zones for device, zones in awaited if device[0] not in back}
        allocatable = allocatable._replace(devices={**self._awaited, **allocatable.devices})
        holdings = self._matcher.match(checkpoints, listed.values()) if checkpoints else None
        settings = self._settings.read(started)
        lost = self._lost(allocatable.devices)
        self._last = Snapshot(
            self._hardware, settings, allocatable, listed, holdings, problem, lost
        )
        return self._last

    def _lost(self, devices: DeviceZones) -> frozenset[tuple[int, str]]:
        now, before = self._clock(), self._last.allocatable.devices if self._last else {}
        left = _resources(devices)
        self._lost_at |= {
            (zone, name): now
            for (name, _), zones in before.items()
            if name not in left
            for zone in zones
        }
        self._lost_at = {key: at for key, at in self._lost_at.items() if now < at + _LONGEST_REPORT}
        return frozenset(key for key in self._lost_at if key[1] not in left)

    def _whole(self, files: Files, allocatable: Allocatable) -> Checkpoints:
        if read_files(self._kubelet_dir) == files:
            checkpoints = parse_checkpoints(files, allocatable.cpus)
            if self._drift.is_settled(checkpoints, self._clock()):
                return checkpoints
        raise NotYetError("the kubelet is writing its checkpoints")

    def _is_starting(
        self,
        started: float,
        listed: Mapping[PodName, Containers],
        allocatable: Allocatable,
        checkpoints: Checkpoints | None,
    ) -> bool:
        """Whether the answers lack what the files, or the answers before the restart, had."""
        age = (now := self._clock()) - started
        is_young, pods = 0 <= age < _LONGEST_START, self._of_api_server(listed)
        if not (is_young or now < self._outage_until):
            return False
        if self._last:
            lacking = len(self._of_api_server(self._last.listed) - pods)
        elif checkpoints is None:
            lacking = 1
        elif is_young and checkpoints.registered - _resources(allocatable.devices):
            return True
        else:
            holding = sum(any(held != Held() for held in e.values()) for e in listed.values())
            lacking = len(checkpoints.pods) - holding
        progress = started, bool(pods), -lacking
        if started != self._progress[0] or progress > self._progress:
            self._progress, self._progress_at = progress, now
        if lacking > 0 and (not pods or now < self._progress_at + _SHORTEST_START):
            return True
        return age < _SHORTEST_START and not allocatable.cpus

    def _of_api_server(self, pods: Iterable[PodName]) -> set[PodName]:
        """Static pods, whose names end in the node's, come back without it."""
        return {pod for pod in pods if not pod[1].endswith(f"-{self._node}")}


def _resources(devices: DeviceZones) -> set[str]:
    return {resource for resource, _ in devices}
