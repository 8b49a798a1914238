import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.reservation import (
    DEFAULT_TUNINGS,
    Estimate,
    Fault,
    capped_allocatable,
    find_fault,
    observe,
    renewal_due,
    use_within,
)

GIB = 2**30
CAPACITY = 64 * GIB
TUNING = DEFAULT_TUNINGS["memory"]
CEILING = TUNING.ceiling.on(CAPACITY)


def reservations(*uses, step=60):
    """In GiB, after each sample."""
    estimate, reserved = None, []
    for index, use in enumerate(uses):
        estimate = observe(estimate, use * GIB, index * step, CAPACITY, TUNING)
        reserved.append(estimate.reserved / GIB)
    return reserved


def test_rises_at_once_with_a_margin():
    assert reservations(2, 8) == pytest.approx([2.2, 8.8], abs=0.001)


def test_falls_by_half_in_each_half_life():
    falling = reservations(10, 2, 2, step=TUNING.half_life)
    assert falling == pytest.approx([11, 6.6, 4.4], abs=0.001)


def test_fall_does_not_depend_on_the_interval():
    fine = reservations(10, *[2] * 360, step=TUNING.half_life / 360)
    assert fine[-1] == pytest.approx(6.6, abs=0.25)


def test_noise_within_the_dead_band_changes_nothing():
    assert len(set(reservations(4, 4.2, 3.8, 4.1, 3.9))) == 1


def test_one_wild_sample_is_bounded_and_mostly_forgotten():
    assert reservations(3, 50, 3)[1:] == pytest.approx([CEILING / GIB, 6.6], abs=0.02)


def test_a_jump_seen_twice_is_remembered_whole():
    assert reservations(2, 12, 12, 2)[-1] == pytest.approx(13.2, abs=0.001)


@given(st.lists(st.floats(0.001, 57), min_size=1), st.floats(-100, 10**6))
def test_covers_the_use_and_stays_within_floor_and_ceiling(uses, step):
    for use, reserved in zip(uses, reservations(*uses, step=step), strict=True):
        assert max(0.5, min(use, CEILING / GIB)) <= reserved <= CEILING / GIB


@given(st.integers(0, 99), st.integers(-99, 99), st.integers(0, 99))
def test_use_within_bounds_is_the_nearest_to_the_last(last, low, width):
    nearest = min(range(low, low + width + 1), key=lambda use: abs(use - last))
    assert use_within(Estimate(0, last, last, 0), low, low + width) == nearest


@pytest.mark.parametrize(
    ("resource", "use", "fault"),
    [
        ("memory", math.nan, Fault.NOT_FINITE),
        ("memory", -math.inf, Fault.NOT_FINITE),
        ("memory", -1, Fault.NEGATIVE),
        ("memory", 0, Fault.ABSURD),
        ("cpu", 95, Fault.ABSURD),
        ("cpu", 0, None),
        ("memory", 50, None),
    ],
)
def test_faults(resource, use, fault):
    assert find_fault(resource, use, 100) is fault


@pytest.mark.parametrize(("reserved", "cap"), [(1, 62), (2, 62), (5, 59), (99, 0)])
def test_only_the_excess_over_the_static_reservation_is_charged(reserved, cap):
    assert capped_allocatable(62, 2, reserved) == cap


@pytest.mark.parametrize(
    ("expires", "due"), [(None, True), (-5, True), (10, True), (11, False), (999, True)]
)
def test_renewal(expires, due):
    assert renewal_due(expires, now=0, lifetime=30) is due
