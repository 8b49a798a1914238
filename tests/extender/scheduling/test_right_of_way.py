import threading

import pytest

from extender.scheduling.right_of_way import RightOfWay


def giving_way(right_of_way):
    thread = threading.Thread(target=right_of_way.give_way, daemon=True)
    thread.start()
    return thread


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr("extender.scheduling.right_of_way._LONGEST_WAIT", 60)
    return RightOfWay()


def test_background_work_waits_for_the_end_of_a_call(patient):
    with patient:
        work = giving_way(patient)
        work.join(0.05)
        assert work.is_alive()

    work.join(30)
    assert not work.is_alive()


def test_a_call_that_waits_for_background_work_does_not_hold_it_up(patient):
    with patient, patient.suspended():
        work = giving_way(patient)
        work.join(30)
        assert not work.is_alive()


def test_a_call_that_never_ends_does_not_starve_the_watches():
    right_of_way = RightOfWay()
    with right_of_way:
        work = giving_way(right_of_way)
        work.join(30)
        assert not work.is_alive()
