"""When and for how long a filter call waits for the bind of the pod before it."""

import threading
from itertools import count
from types import SimpleNamespace

import pytest

from extender.cache.cache import PodChange
from extender.scheduling.bind_barrier import BindBarrier
from extender.scheduling.right_of_way import RightOfWay
from tests.lab.objects import make_pod
from tests.rig import Rig, cpus, machine, on

POD = cpus("a", 6)
UID = POD["metadata"]["uid"]
FAILED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no GPU"}


@pytest.fixture
def waits(monkeypatch):
    """Passes a pod, and gives the seconds for which the next call would wait in vain."""
    asked, clock = [], SimpleNamespace(monotonic=count(1, 1e-6).__next__)
    monkeypatch.setattr("extender.scheduling.bind_barrier.time", clock)

    def wait(event, seconds):
        asked.append(seconds)
        return event.is_set()

    def waits(barrier, uid):
        asked.clear()
        barrier.passed(uid)
        with monkeypatch.context() as patch:
            patch.setattr(threading.Event, "wait", wait)
            barrier.wait_for_previous("next")
        return round(sum(asked), 1)

    return waits


def refused(**amounts):
    """A barrier that has listed pods of so many CPUs, which the scheduler has failed to place."""
    barrier = BindBarrier(RightOfWay(), lambda _: True)
    for uid, amount in amounts.items():
        pod = Rig(cpus(uid, amount, uid=uid) | {"status": {"conditions": [FAILED]}}).cache.pod(uid)
        barrier.pod_changed(PodChange(None, pod, False, False, None))
    return barrier


def bind(barrier, uid):
    pod = Rig(on("n", cpus(uid, 1, uid=uid))).cache.pod(uid)
    barrier.pod_changed(PodChange(None, pod, False, False, None))


@pytest.mark.parametrize("second", ["abc", "cba", "bc"])
def test_like_pods_that_are_refused_in_silence_cost_one_wait_each_time_round(waits, second):
    barrier = refused(a=6, b=6, c=6)
    for queue in ("abc", second, "bc"):
        assert [waits(barrier, uid) for uid in queue] == [1, 0, 0][: len(queue)]


def test_other_pods_among_them_are_waited_for_and_bring_no_further_wait(waits):
    barrier = refused(a=6, b=6, c=6, unlike=4, third=2)
    assert waits(barrier, "a") == 1
    for other, like in (("new", "b"), ("unlike", "c")):
        barrier.passed(other)
        bind(barrier, other)
        assert waits(barrier, like) == 0
    assert [waits(barrier, uid) for uid in ("newer", "third")] == [1, 1]


def test_unlike_pods_cost_three_waits_each_time_round(waits):
    barrier = refused(a=1, b=2, c=3, d=4, e=5)
    for uid in "abcde":
        barrier.passed(uid)
    for _ in range(2):
        assert [waits(barrier, uid) for uid in "abcde"] == [1, 1, 1, 0, 0]


def test_a_pod_that_is_bound_after_all_has_its_like_waited_for_again(waits):
    barrier = refused(a=6, b=6, c=6)
    assert [waits(barrier, uid) for uid in "ab"] == [1, 0]
    bind(barrier, "b")
    assert waits(barrier, "c") == 1


def test_the_wait_counts_from_when_the_pod_passed(waits, monkeypatch):
    clock = SimpleNamespace(monotonic=iter([10, 10.7]).__next__)
    monkeypatch.setattr("extender.scheduling.bind_barrier.time", clock)
    assert waits(refused(), "a") == 0.3


def test_another_binder_is_given_one_pod_at_a_time_whatever_their_nodes(monkeypatch):
    barrier, asked = refused(), []
    monkeypatch.setattr(threading.Event, "wait", lambda _, seconds: asked.append(seconds))
    barrier.passed("a", ["left"])
    barrier.wait_for_previous("b", ["right"])

    assert len(asked) == 1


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


class TestAFilterCall:
    @pytest.fixture
    def rig(self, monkeypatch):
        """`a` has passed on `n` alone, and is bound as soon as anybody waits for it."""
        rig = Rig(*machine("n", 8, 0), *machine("other", 8, 8), POD)
        rig.bound(make_pod("earlier", {"cpu": 1}, uid="earlier"), "other")
        rig.api.writes.clear()
        assert rig.refusal(POD) is None
        monkeypatch.setattr(threading.Event, "wait", lambda *_: rig.bind(POD) == "")
        return rig

    def test_it_counts_the_pod_that_it_has_waited_for(self, rig):
        assert rig.refusal(cpus("b", 6)) == "TopologyAffinityError"

    def test_it_does_not_wait_for_a_pod_that_goes_to_a_node_not_on_offer(self, rig):
        assert rig.refusal(cpus("b", 6), "other") is None
        assert rig.api.writes == []

        assert rig.refusal(cpus("c", 6)) == "TopologyAffinityError"

    def test_it_does_not_wait_with_a_pod_that_pins_nothing(self, rig):
        assert rig.refusal(make_pod("b", {"cpu": 1}, uid="b")) is None
        assert rig.api.writes == []

        assert rig.refusal(cpus("c", 6)) == "TopologyAffinityError"
