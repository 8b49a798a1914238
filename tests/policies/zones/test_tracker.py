from typing import NamedTuple

from policies.admission import admit
from policies.zones.lifecycle import Event, PodLifecycle
from policies.zones.machine import machine_type
from policies.zones.source import Baseline, Counted
from policies.zones.state import ZoneState
from policies.zones.tracker import ZoneTracker
from tests.policies.admission.cases import app, free, kubelet, pod, zones

EMPTY, FOUR = zones(cpu=[8, 8]), pod(app(cpu=4))


class Exact(NamedTuple):
    """A source that knows each pod's placement by its UID."""

    holdings: dict
    machine: object = machine_type(EMPTY.layout, kubelet())
    unhealthy: tuple = ()
    period: float = 60
    is_prompt: bool = True

    def first_count(self, _history, _now):
        state = ZoneState(EMPTY)
        for uid, placement in self.holdings.items():
            state = state.with_pod(uid, placement)
        return Counted(frozenset(map(Event, self.holdings)), Baseline({state: 1.0}))


Exact.recount = Exact.may_show = lambda *_: None


def test_with_an_exact_source_a_departure_frees_a_known_zone():
    tracker = ZoneTracker()
    for uid in "abc":
        life = PodLifecycle(uid, 0, FOUR, 0, 0, 0, listed=True, bound=0, admitted=0)
        tracker = tracker.with_pod(life, 0)
    low, high = (admit(FOUR, zones(cpu=(each, [8, 8])), kubelet()) for each in ([8, 8], [0, 8]))
    source = Exact({"a": high, "b": low})
    tracker, estimate = tracker.with_source(source, same_machine=False).advance(1)
    assert free(estimate.likely, "cpu") == [0, 4]  # it lacks c, which is predicted

    _, estimate = tracker.with_departure("a", 2).advance(2)
    assert (estimate.certain, free(estimate.likely, "cpu")) == (True, [0, 8])
