"""Reads all of the kubelet's state as of one moment. No lock or counter spans its files."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from extender.agent.checkpoints import (
    Checkpoints,
    Containers,
    Held,
    parse_checkpoints,
    read_files,
)
from extender.agent.hardware import Hardware, read_hardware
from extender.agent.holdings import Holdings, Matcher
from extender.agent.pod_resources import Allocatable, DeviceZones, PodName, PodResources
from extender.agent.settings import Settings, SettingsReader
from extender.errors import InputError, NumafitError

# In seconds. Files that have not added up for so long are not between two writes.
_LONGEST_WRITE = 2.0
# A kubelet answers before it has its pods and devices back. It is given this long for them,
# but only the shorter time once it has most pods: those of the API server all come at once.
_LONGEST_START, _SHORTEST_START = 30.0, 3.0
_LONGEST_BACKOFF = 90.0  # of a kubelet's watch, once the API server is back
# The Node goes on offering a dead plugin's devices until the kubelet's next report.
_LONGEST_REPORT = 60.0


class NotYetError(NumafitError):
    """The kubelet is in the middle of something."""


class Snapshot(NamedTuple):
    hardware: Hardware
    settings: Settings
    allocatable: Allocatable
    listed: Mapping[PodName, Containers]
    holdings: Holdings | None
    problem: str = ""  # why there are no holdings
    lost: frozenset[tuple[int, str]] = frozenset()  # zones and resources that just had devices


class Snapshots:
    def __init__(
        self,
        kubelet_dir: Path,
        sys_dir: Path,
        kubelet: PodResources,
        settings: SettingsReader,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._kubelet_dir, self._sys_dir = kubelet_dir, sys_dir
        self._kubelet, self._settings, self._clock = kubelet, settings, clock
        self._hardware = read_hardware(sys_dir)
        self._matcher = Matcher()
        self._last: Snapshot | None = None
        self._running_since: float | None = None  # the kubelet's start, once that is over
        self._awaited: DeviceZones = {}
        self._unbalanced_since: float | None = None
        self._outage_until = 0.0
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
                if read_files(self._kubelet_dir) != files:
                    raise NotYetError("the kubelet is writing its checkpoints")
                checkpoints = self._whole(parse_checkpoints(files, allocatable.cpus))
            except InputError as error:
                problem = str(error)
        if self._kubelet.started() != started:
            raise NotYetError("the kubelet is starting")
        age = self._clock() - started
        if started != self._running_since:
            if self._is_starting(age, listed, allocatable, checkpoints):
                raise NotYetError("the kubelet is starting")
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

    def _whole(self, checkpoints: Checkpoints) -> Checkpoints:
        if checkpoints.is_whole:
            self._unbalanced_since = None
            return checkpoints
        self._unbalanced_since = self._unbalanced_since or self._clock()
        if self._clock() < self._unbalanced_since + _LONGEST_WRITE:
            raise NotYetError("the kubelet is writing its checkpoints")
        raise InputError("the kubelet's checkpoints do not add up")

    def _is_starting(
        self,
        age: float,
        listed: Mapping[PodName, Containers],
        allocatable: Allocatable,
        checkpoints: Checkpoints | None,
    ) -> bool:
        """Whether the answers lack what the files, or the answers before the restart, had."""
        if not (0 <= age < _LONGEST_START or self._clock() < self._outage_until):
            return False
        if self._last:
            expected, back = len(self._last.listed), len(self._last.listed.keys() & listed.keys())
        elif checkpoints and checkpoints.registered - _resources(allocatable.devices):
            return True
        else:
            expected = len(checkpoints.pods) if checkpoints else 1
            back = sum(any(held != Held() for held in each.values()) for each in listed.values())
        if expected and 2 * back <= expected:
            return True
        return age < _SHORTEST_START and (back < expected or not allocatable.cpus)


def _resources(devices: DeviceZones) -> set[str]:
    return {resource for resource, _ in devices}
