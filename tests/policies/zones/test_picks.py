"""What an NRT's figures make of a misaligned pod's CPUs and devices. Zones have 8 CPUs."""

import pytest

from policies.placement import Grant, Placement
from policies.zones.picks import repicked
from policies.zones.state import ZoneState
from tests.policies.admission.cases import amounts, zones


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

    assert corrections((3, 0, 4), a=(4, 3, 0))[0] == {"a": grants((3, 0, 4))}
    assert corrections((0, 1, 3), a=(4, 0, 0)) == [{"a": grants((0, 1, 3))}]


def test_the_two_newest_pods_are_suspected():
    found = corrections((5, 1), **dict.fromkeys("abc", (2, 0)))

    moved = [[uid for uid in each if 1 in amounts(each[uid])["app.cpu"]] for each in found]
    assert moved == [["a"], ["b"]]


def test_cpus_that_init_containers_keep_are_not_missed_in_the_figures():
    assert corrections((2, 0), kept=(0, 2), a=(0, 2)) == [{"a": grants((2, 0))}]
    assert corrections((2, 2), kept=(2, 0), a=(0, 4)) == [{"a": grants((2, 2))}]
