"""What an NRT's figures make of a misaligned pod's CPUs and devices. Zones have 8 CPUs."""

import pytest

from policies.placement import Grant, Placement
from policies.zones.lifecycle import PodLifecycle
from policies.zones.machine import machine_type
from policies.zones.nrt_sample import NrtSample
from policies.zones.picks import has_other_cpus, repicked
from policies.zones.source import Baseline, History
from policies.zones.state import ZoneState
from tests.policies.admission.cases import GI, NIC, amounts, app, kubelet, pod, zones


def grants(cpus):
    return tuple(
        Grant("app", "cpu", zone, count * 1000) for zone, count in enumerate(cpus) if count
    )


def corrections(used, kept=(), **pods):
    """Each pod's CPUs by zone, in each state that shows `used`. The first pod is the newest."""
    size = [8] * len(used)
    state = ZoneState(zones(cpu=size)).with_pod("init", Placement(lingering=grants(kept)))
    for uid, cpus in pods.items():
        state = state.with_pod(uid, Placement(grants(cpus), aligned=False))
    reported = zones(cpu=([8 - each for each in used], size))
    return [
        {uid: each.lasting for uid, (each,) in found.slots if uid in pods}
        for found in repicked(state, list(pods), reported)
    ]


@pytest.mark.parametrize(
    ("predicted", "used"),
    [
        ((6, 1, 0), (1, 1, 5)),
        ((6, 0, 0), (0, 2, 4)),
        ((2, 3, 0), (0, 0, 5)),
        ((0, 3, 3), (2, 3, 1)),
        ((4, 0, 0, 0, 0), (0, 1, 1, 1, 1)),
    ],
)
def test_a_corrected_placement_equals_one_that_was_predicted_right(predicted, used):
    found = corrections(used, a=predicted)

    assert found
    assert all(each == {"a": grants(used)} for each in found)


def test_no_more_than_four_moves_are_made():
    assert corrections((0, 1, 1, 1, 1, 1), a=(5, 0, 0, 0, 0, 0)) == []


def test_a_move_takes_only_what_the_pod_has_and_the_zone_lacks():
    found = corrections((0, 0, 4), a=(1, 0, 0), b=(3, 0, 0))
    assert {(each["a"], each["b"]) for each in found} == {(grants((0, 0, 1)), grants((0, 0, 3)))}

    # A move of more than that would have to be undone, and the moves would run out.
    assert corrections((0, 1, 1, 1, 1), a=(4, 0, 0, 0, 0))
    assert corrections((1, 1, 1, 1, 4), a=(2, 2, 2, 2, 0))


def test_the_two_newest_pods_are_suspected():
    found = corrections((5, 1), **dict.fromkeys("abc", (2, 0)))

    moved = [[uid for uid in each if 1 in amounts(each[uid])["app.cpu"]] for each in found]
    assert moved == [["a"], ["b"]]


def test_cpus_that_init_containers_keep_are_not_missed_in_the_figures():
    assert corrections((2, 0), kept=(0, 2), a=(0, 2)) == [{"a": grants((2, 0))}]
    assert corrections((2, 2), kept=(2, 0), a=(0, 4)) == [{"a": grants((2, 2))}]


def test_a_correction_keeps_the_order_of_containers_and_resources_and_the_zones_of_memory():
    def placement(zone):
        memory = Grant("web", "memory", 0, GI), Grant("web", "memory", 1, 0)
        web = Grant("web", NIC, 0, 1), Grant("web", "cpu", zone, 2000), *memory
        return Placement((*web, *grants((1, 0))), aligned=False)

    empty = ZoneState(zones(cpu=[8, 8], nic=[1, 1], memory=[8, 8]))
    wrong, right = (empty.with_pod("a", placement(zone)) for zone in (0, 1))

    assert list(repicked(wrong, ["a"], right.zones)) == [right]


class TestTheStatesAfterAnNrt:
    EMPTY = ZoneState(zones(cpu=[8, 8], nic=[3, 3]))

    def state(self, *, aligned=False, **pods):
        """Each pod has 2 CPUs and a NIC, in these zones."""
        state = self.EMPTY
        for uid, (cpus, nic) in pods.items():
            lasting = Grant("c0", NIC, nic, 1), Grant("c0", "cpu", cpus, 2000)
            state = state.with_pod(uid, Placement(lasting, aligned=aligned))
        return state

    def after(self, predicted, true):
        """The pods are oldest first."""
        demand, machine = pod(app(cpu=2, nic=1)), machine_type(true.zones.layout, kubelet("none"))
        pods = {
            uid: PodLifecycle(uid, 0, demand, 0, 0, 0, bound=0, admitted=0)
            for uid in sorted(dict(true.slots))
        }
        history = History(Baseline(predicted), pods, (), {})
        return NrtSample(true.zones, machine, 10, 60).first_count(history, 10).baseline.states

    @pytest.mark.parametrize(("chance", "then"), [(1, 0.9), (0.2, 0.18)])
    def test_a_state_gains_no_chance_from_having_its_cpus_moved(self, chance, then):
        true = self.state(a=(1, 1))
        predicted = {self.state(a=(0, 1)): chance, self.state(a=(0, 0), aligned=True): 1 - chance}

        assert self.after(predicted, true)[true] == pytest.approx(then)

    @pytest.mark.parametrize(("cpus", "then"), [(1, 1), (0, 0.9)])
    def test_none_is_inferred_unless_one_had_its_cpus_moved(self, cpus, then):
        true = self.state(a=(1, 1))
        predicted = dict.fromkeys([self.state(a=(1, 0)), self.state(a=(cpus, 0))], 0.5)

        assert self.after(predicted, true)[true] == pytest.approx(then)

    def test_corrected_states_keep_their_odds(self):
        likely, other = self.state(a=(0, 1), b=(1, 1)), self.state(a=(1, 1), b=(0, 1))
        predicted = {self.state(a=(0, 0), b=(1, 1)): 0.8, self.state(a=(1, 0), b=(0, 1)): 0.2}

        assert self.after(predicted, likely) == pytest.approx({likely: 0.8, other: 0.2})

    def test_the_newest_pods_are_suspected_first(self):
        predicted = self.state(a=(0, 0), b=(0, 0), c=(0, 0))
        of_b, of_c = (
            self.state(a=(0, 0), b=(0, 1), c=(0, 0)),
            self.state(a=(0, 0), b=(0, 0), c=(0, 1)),
        )

        assert self.after({predicted: 1}, of_b) == {of_b: 0.5, of_c: 0.5}


def test_a_device_is_moved_on_a_node_whose_nrt_lists_no_cpus():
    empty = ZoneState(zones(nic=[1, 1]))
    wrong, right = (
        empty.with_pod("a", Placement((Grant("app", NIC, zone, 1),), aligned=False))
        for zone in (0, 1)
    )

    assert list(repicked(wrong, ["a"], right.zones)) == [right]
    assert not has_other_cpus(right, wrong)
