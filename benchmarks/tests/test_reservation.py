import pytest

from benchmarks.reservation import gke_reservation, jobs_misses, simulate, simulate_jobs


def test_gke_formula():
    assert gke_reservation(64) == pytest.approx(5.48)


def test_defaults_meet_the_targets_and_a_peak_that_never_fades_does_not():
    assert simulate(seed=7, nodes=10, days=3).misses() == []
    assert simulate(seed=7, nodes=3, days=3, half_life=1e9).misses() != []


def test_a_day_of_jobs_changes_the_reservation_little():
    results = simulate_jobs(seed=7, days=1, kinds=("none", "constant"))
    assert jobs_misses(results) == []
    assert results["constant"].memory.under < 0.02
