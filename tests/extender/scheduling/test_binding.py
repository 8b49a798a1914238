import threading
import time

import pytest

from extender.kube.client import ApiError, Unreachable
from extender.kube.watch import Watcher
from extender.scheduling.bind_barrier import BindBarrier
from extender.scheduling.binding import BindError, BindRequest
from extender.scheduling.right_of_way import RightOfWay
from tests.lab import wait_for
from tests.rig import Rig, cpus, machine, on

POD = cpus("a", 6)


@pytest.fixture
def rig():
    return Rig(*machine("n", 8, 0, pods=[]), *machine("m", 8, 0, pods=[]))


def test_the_second_of_two_pods_that_passed_together_is_vetoed(rig):
    assert [rig.refusal(each) for each in (POD, cpus("b", 6))] == [None, None]

    assert rig.bind(POD) == ""
    assert "TopologyAffinityError" in rig.bind(cpus("b", 6))
    assert [path for path, _ in rig.api.writes] == ["/api/v1/namespaces/default/pods/a/binding"]


@pytest.mark.parametrize("status", [403, 404, 409])
def test_a_failed_binding_releases_the_booking(rig, status):
    rig.api.error = ApiError(status, "the cause")

    assert "the cause" in rig.bind(POD)
    assert rig.free() == {(8, 0)}


def throttle(rig, times, retry_after=0.0, meanwhile=lambda: None):
    """The next Bindings get a 429. Returns the times at which they come."""
    sent, post = [], rig.api.post

    def throttled(*request):
        sent.append(time.monotonic())
        if len(sent) > times:
            return post(*request)
        meanwhile()
        raise ApiError(429, "too many requests", retry_after)

    rig.api.post = throttled
    return sent


@pytest.mark.parametrize("retry_after", [0, 0.3])
def test_a_throttled_binding_keeps_its_booking_and_is_sent_again(rig, retry_after):
    verdicts = []
    sent = throttle(rig, 2, retry_after, lambda: verdicts.append(rig.refusal(cpus("b", 6))))

    assert "numafit.dev/placement" in rig.bound(POD)["metadata"]["annotations"]
    assert verdicts == ["TopologyAffinityError"] * 2
    assert min(sent[1] - sent[0], sent[2] - sent[1]) >= max(retry_after, 0.05)
    assert (len(rig.api.writes), rig.free()) == (1, {(2, 0)})


def test_a_wait_that_would_outlast_the_call_is_not_begun(rig):
    sent = throttle(rig, 1, retry_after=4)

    assert "too many requests" in rig.bind(POD)
    assert (len(sent), rig.free()) == (1, {(8, 0)})


def test_endless_throttling_ends_with_the_calls_time():
    rig = Rig(*machine("n", 8, 0, pods=[]), config={"httpTimeout": "2s"})
    sent = throttle(rig, 100)

    assert "too many requests" in rig.bind(POD)
    assert len(sent) < 10
    assert rig.free() == {(8, 0)}


def test_a_throttled_binding_is_dropped_when_the_scheduler_hangs_up(rig):
    sent = throttle(rig, 1, retry_after=2)
    rig.put(POD)
    request = BindRequest("default", "a", POD["metadata"]["uid"], "n")

    with pytest.raises(BindError, match="no longer waiting"):
        rig.service.binder.bind(request, lambda: bool(sent) and time.monotonic() > sent[0] + 0.5)
    assert (len(sent), rig.free()) == (1, {(8, 0)})


def test_a_call_that_was_given_up_leaves_its_pod_assumed_for_the_next(rig):
    post, retries = rig.api.post, []

    def overtaken_by_the_retry(*_):
        rig.api.post = post
        retries.append(rig.bind(POD))
        raise ApiError(409, "it is already assigned")

    rig.api.post = overtaken_by_the_retry

    assert "already assigned" in rig.bind(POD)
    assert (retries, rig.refusal(cpus("b", 6))) == ([""], "TopologyAffinityError")


@pytest.mark.parametrize(("timeout", "takes", "order"), [("30s", 0.8, "ab"), ("2s", 60, "ba")])
def test_only_a_binding_that_hangs_is_overtaken(timeout, takes, order):
    rig = Rig(*machine("n", 8, 8, pods=[]), config={"httpTimeout": timeout})
    post, is_sent, is_overtaken = rig.api.post, threading.Event(), threading.Event()

    def slow_for_a(path, *request):
        if path.endswith("/a/binding"):
            is_sent.set()
            is_overtaken.wait(takes)
        return post(path, *request)

    rig.api.post = slow_for_a
    first = threading.Thread(target=rig.bind, args=[POD])
    first.start()
    assert is_sent.wait(10)
    assert rig.bind(cpus("b", 4)) == ""
    is_overtaken.set()
    first.join()

    assert [path.split("/")[-2] for path, _ in rig.api.writes] == list(order)


@pytest.mark.parametrize(("other", "is_bound"), [(2, True), (4, False)])
def test_a_throttled_pod_is_judged_again_behind_those_that_overtook_it(other, is_bound):
    rig = Rig(*machine("n", 8, 4, pods=[]))
    throttle(rig, 1, meanwhile=lambda: (rig.wait(4), rig.bound(cpus("b", other))))

    error = rig.bind(POD)

    assert (error == "") if is_bound else ("no longer fits (TopologyAffinityError)" in error)
    assert [path.split("/")[-2] for path, _ in rig.api.writes] == ["b", "a"][: 1 + is_bound]


@pytest.mark.parametrize(
    ("zones", "first", "second", "free"),
    [((8, 6), 3, 6, (2, 3)), ((8, 8), 6, 3, (5, 2)), ((4, 8), 3, 3, (1, 5))],
    ids=str,
)
def test_the_records_of_pods_that_changed_places_serve_a_restart(
    zones, first, second, free, monkeypatch
):
    monkeypatch.setattr("extender.scheduling.binding_order._FOR_ONE", 0.5)
    node = machine("n", *zones, pods=[])
    rig = Rig(*node)
    sent, stored = throttle(rig, 1, retry_after=1), []
    overtaken = threading.Thread(target=lambda: stored.append(rig.bound(cpus("a", first))))
    overtaken.start()
    wait_for(lambda: sent, "the first Binding")
    stored.append(rig.bound(cpus("b", second)))
    rig.wait(1)
    overtaken.join()

    assert [each["metadata"]["name"] for each in stored] == ["b", "a"]
    restarted = Rig(*node, *stored, now=rig.now + 1)
    assert restarted.likely() == free
    assert restarted.refusal(cpus("c", max(free))) is None
    assert restarted.refusal(cpus("c", max(free) + 1)) is not None


@pytest.mark.parametrize("error", [Unreachable("lost"), ApiError(504, "timeout")], ids=str)
class TestUnknownOutcome:
    @pytest.fixture(autouse=True)
    def in_doubt(self, rig, error):
        rig.api.error = error
        assert rig.bind(POD)
        rig.api.error = None

    def test_the_booking_holds_against_others_but_not_against_its_own_pod(self, rig):
        assert rig.refusal(cpus("b", 6)) == "TopologyAffinityError"
        assert rig.refusal(POD) is None

    def test_a_conflict_on_the_second_try_does_not_release_it(self, rig):
        rig.api.error = ApiError(409, "already assigned")
        rig.bind(POD)

        assert rig.free() == {(2, 0)}

    def test_a_second_try_on_the_same_node_still_records_the_placement(self, rig):
        assert "numafit.dev/placement" in rig.bound(POD)["metadata"]["annotations"]
        assert rig.free() == {(2, 0)}

    def test_it_ends_when_the_pod_turns_up_elsewhere(self, rig):
        rig.put(on("m", POD))

        assert (rig.free("n"), rig.free("m")) == ({(8, 0)}, {(2, 0)})

    def test_it_ends_when_the_pod_is_deleted(self, rig):
        rig.remove(POD)

        assert rig.free() == {(8, 0)}

    def test_it_ends_when_the_watch_has_long_shown_the_pod_unbound(self, rig):
        for seconds, free in ((100, 2), (30, 8)):
            rig.wait(seconds)
            rig.service.binder.forget_lost_bindings()
            assert rig.free() == {(free, 0)}

    @pytest.mark.parametrize(
        ("health", "free"),
        [({}, 8), ({"error": "it broke"}, 2), ({"age": 3600}, 2), ({"listed": False}, 2)],
    )
    def test_a_watch_that_is_not_current_ends_nothing(self, rig, monkeypatch, health, free):
        def reported(watcher, real=Watcher.health):
            return real(watcher)._replace(**{"listed": True, "age": 0, **health})

        monkeypatch.setattr(Watcher, "health", reported)
        rig.wait(130)
        rig.service._sweep()

        assert rig.free() == {(free, 0)}


def test_filter_answers_while_a_binding_is_on_its_way(rig):
    answers = []

    def slow_post(*_):
        asker = threading.Thread(target=lambda: answers.append(rig.refusal(cpus("b", 6))))
        asker.start()
        asker.join(30)

    rig.api.post = slow_post

    assert rig.bind(POD) == ""
    assert answers == ["TopologyAffinityError"]


def test_the_next_filter_call_waits_for_the_previous_pods_bind(monkeypatch):
    monkeypatch.setattr("extender.scheduling.bind_barrier._LONGEST_WAIT", 60)
    barrier = BindBarrier(RightOfWay())
    barrier.passed("first")
    second = threading.Thread(target=barrier.wait_for_previous, args=("second",))
    second.start()
    second.join(0.05)
    assert second.is_alive()

    barrier.landed("first")
    second.join(30)
    assert not second.is_alive()


def test_a_created_binding_outlives_a_lagging_watch_but_not_a_list_without_its_pod():
    rig = Rig(*machine("n", 8, 0, pods=[]))
    assert rig.bind(cpus("a", 6)) == ""
    rig.wait(121)
    rig.service.binder.forget_lost_bindings()
    assert rig.bind(cpus("b", 6)) != ""

    rig.service.feeds.pods.replace([])
    assert rig.bind(cpus("b", 6)) == ""


def test_one_of_two_equal_nominees_is_bound():
    pods = [{**cpus(name, 6), "status": {"nominatedNodeName": "n"}} for name in "ba"]
    rig = Rig(*machine("n", 8, 4), *pods)

    assert [rig.bind(pod) for pod in pods].count("") == 1
