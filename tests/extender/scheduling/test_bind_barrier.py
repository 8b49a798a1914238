"""For how long a filter call waits when the scheduler has no `bindVerb` for numafit."""

import threading

import pytest

from extender.cache.cache import PodChange
from extender.scheduling.bind_barrier import BindBarrier
from extender.scheduling.right_of_way import RightOfWay
from tests.rig import Rig, cpus, on

POD = cpus("a", 6)
UID = POD["metadata"]["uid"]
FAILED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no GPU"}


@pytest.fixture
def waits(monkeypatch):
    """Passes a pod, and gives the seconds for which the next call would wait in vain."""
    asked = []

    def wait(event, seconds):
        asked.append(seconds)
        return event.is_set()

    def waits(barrier, uid):
        asked.clear()
        barrier.passed(uid)
        with monkeypatch.context() as patch:
            patch.setattr(threading.Event, "wait", wait)
            barrier.wait_for_previous("next")
        return sum(asked)

    return waits


def test_a_pod_that_is_refused_again_in_silence_is_waited_for_once(waits):
    barrier = BindBarrier(RightOfWay(), lambda _: True)
    assert [waits(barrier, uid) for uid in "abab"] == [1, 1, 0, 0]


def test_the_wait_is_short_for_a_binder_and_for_a_pod_that_the_watch_lacks(waits):
    binder = BindBarrier(RightOfWay(), lambda _: True)
    binder.landed("earlier")
    for barrier in (binder, BindBarrier(RightOfWay(), lambda _: False)):
        assert [waits(barrier, uid) for uid in "ab"] == [0.1, 0]


@pytest.mark.parametrize(
    ("later", "is_over"),
    [
        ([on("n", POD)], True),
        ([POD | {"status": {"conditions": [FAILED]}}], True),
        ([], True),
        ([cpus("a", 6, annotations={"device": "booked"})], False),
    ],
    ids=["bound", "failed", "deleted", "annotated"],
)
def test_what_ends_the_wait(later, is_over):
    asked = []
    barrier = BindBarrier(RightOfWay(), asked.append)
    old, new = (Rig(*each).cache.pod(UID) for each in ([POD], later))
    barrier.passed(UID)
    barrier.pod_changed(PodChange(old, new, False, False, None))

    barrier.wait_for_previous("next")

    assert asked == ([] if is_over else [UID])
