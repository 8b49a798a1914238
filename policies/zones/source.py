"""A source tells what a node's zones held at some point in its history: a baseline."""

from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple, Protocol

from policies.resources import Amounts
from policies.zones.lifecycle import NEVER, Event, PodLifecycle, Pods
from policies.zones.machine import MachineType, PerResource
from policies.zones.state import States


class Baseline(NamedTuple):
    states: States
    gap: PerResource = ()  # what the counted pods pin, less what the source shows in use
    adds_up: bool = True  # whether that is nothing, or only how exporters count wide memory
    in_admission: bool = False  # whether all of it could be the newest pod's
    identified: bool = True  # False if the source names other pods than the counted ones
    until: float = NEVER  # when it gives way to the next, at the same point in the history
    then: "Baseline | None" = None


class History(NamedTuple):
    """What has happened on a node since its last baseline."""

    baseline: Baseline | None  # without one, the events start from an empty node
    pods: Pods
    # They end with those that have no proof yet: of terminating pods, and of assumed ones.
    events: tuple[Event, ...]
    finished: Pods  # that still exist

    def while_(self, holds: Callable[[Event], bool]) -> "History":
        """Up to the first event for which this does not hold."""
        events = tuple(takewhile(holds, self.events))
        late = {event.uid for event in self.events[len(events) :] if not event.departs}
        return self._replace(
            pods={u: p for u, p in self.pods.items() if u not in late}, events=events
        )


class Counted(NamedTuple):
    events: frozenset[Event]  # those that the baseline shows
    baseline: Baseline


class Source(Protocol):
    """A plain NRT is one, and the agent's exact state is the other."""

    @property
    def machine(self) -> MachineType: ...

    @property
    def unhealthy(self) -> Amounts:
        """Devices that its figures show as free, and that are of no use."""

    @property
    def period(self) -> float:
        """A source that is left unchanged for this long has been found still true."""

    @property
    def is_prompt(self) -> bool:
        """Whether it tells within a moment which zones a pod has got."""

    def first_count(self, history: History, now: float) -> Counted:
        """The baseline that this source gives when it is new."""

    def recount(self, history: History, now: float) -> Counted | None:
        """A later one, if events that have come since turn out to be in it too."""

    def may_show(self, pod: PodLifecycle, baseline: Baseline, now: float) -> bool:
        """Whether this source may have told of the pod before the watch did."""
