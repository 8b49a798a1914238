"""Each level of the watch, against scripted streams."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.errors import ClusterError
from extender.kube.client import ApiError, Unreachable
from extender.kube.resources import NODES, RUNTIME_CLASSES, TOPOLOGIES, list_all
from extender.kube.watch import Follower, Timing, backoff, watch_once
from tests.lab import wait_for

from .scripted import Reply, events, page, refusal, thing

GONE = ("ERROR", {"code": 410, "message": "too old resource version"})


@pytest.fixture
def follower(client, store):
    return Follower(client, NODES, store, lambda: None, Timing())


class TestWatchOnce:
    def test_yields_events_from_the_version_given(self, server, client):
        script = [("ADDED", thing("a")), ("DELETED", thing("a"))]
        server.play(events(*script))
        assert list(watch_once(client, "/nodes", "7", 20, 30)) == script
        assert server.requests[0]["query"] == {
            "watch": "true",
            "resourceVersion": "7",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": "20",
        }

    @pytest.mark.parametrize(
        ("reply", "silence", "problem"),
        [
            (events(GONE), 30, "too old"),
            (events(ending="drop"), 30, "broke"),
            (events(ending="hang"), 0.1, "timed out"),
            (events(("ADDED", None)), 30, "no object"),
            (Reply([b"<html>\n"]), 30, "not a JSON object"),
        ],
    )
    def test_raises_on_a_fault(self, server, client, reply, silence, problem):
        server.play(reply)
        with pytest.raises(ClusterError, match=problem):
            list(watch_once(client, "/nodes", "7", 20, silence))


class TestFollower:
    def test_lists_and_then_applies_events(self, server, store, follower):
        changes = events(("MODIFIED", thing("a", "11")), ("DELETED", thing("b", "12")))
        server.play(page("a", more="x"), page("b", "c"), changes)
        follower.follow()
        assert store.names == {"a", "c"}
        assert store.objects["a"] == thing("a", "11")
        assert server.queries("resourceVersion") == [None, None, "10"]

    def test_resumes_from_a_bookmark_after_a_drop(self, server, store, follower):
        bookmark = ("BOOKMARK", {"metadata": {"resourceVersion": "55"}})
        server.play(page("a"), events(bookmark, ending="drop"), events(("ADDED", thing("b"))))
        with pytest.raises(Unreachable):
            follower.follow()
        follower.follow()
        assert server.queries("resourceVersion") == [None, "10", "55"]
        assert (store.names, store.lists) == ({"a", "b"}, 1)

    @pytest.mark.parametrize(
        "expiry", [events(GONE), refusal(410), refusal(504, "Too large resource version: 9")]
    )
    def test_a_relist_drops_what_was_deleted_in_the_gap(self, server, store, follower, expiry):
        server.play(page("a", "b"), expiry, page("b"), events())
        follower.follow()
        follower.follow()
        assert store.names == {"b"}

    def test_a_list_that_expires_half_way_drops_nothing(self, server, store, follower):
        store.put(thing("old"))
        server.play(page("a", more="x"), refusal(410), page("a", "b"), events())
        follower.follow()
        assert (store.names, follower.listed) == ({"old", "a"}, False)
        follower.follow()
        assert (store.names, follower.listed) == ({"a", "b"}, True)
        assert server.queries("continue")[2] is None

    def test_pauses_before_each_object(self, server, client, store):
        held = []
        server.play(page("a", "b"), events(("ADDED", thing("c"))))
        Follower(client, NODES, store, lambda: held.append(len(store.names)), Timing()).follow()
        assert set(held) == {0, 1, 2, 3}

    def test_a_forbidden_required_resource_is_not_an_empty_list(self, server, follower):
        server.play(refusal(403))
        with pytest.raises(ApiError):
            follower.follow()
        assert not follower.listed


class TestWatcher:
    @pytest.mark.parametrize("status", [401, 403, 404, 429, 500])
    def test_recovers_from_refusals_and_warns_once(
        self, server, client, store, start_watcher, caplog, status
    ):
        refusals = [refusal(status)] * 4
        relist = [page("a")] if status == 404 else []
        server.play(page("a"), *refusals, *relist, events(("ADDED", thing("b")), ending="hang"))
        watcher = start_watcher(client, NODES)
        wait_for(lambda: "b" in store.names and not watcher.health().error, "recovery")
        assert caplog.text.count("cannot watch nodes") == 1

    def test_health_shows_the_error_and_a_growing_age(self, server, client, start_watcher):
        server.play(page("a"), refusal(403, "cannot watch resource"))
        watcher = start_watcher(client, NODES)
        wait_for(lambda: len(server.requests) == 3, "a retry, which opens but stays silent")
        wait_for(lambda: watcher.health().age > 0.2, "the age to grow")
        health = watcher.health()
        assert health[:4] == ("nodes", True, True, False)
        assert "cannot watch resource" in health.error

    def test_an_object_that_the_sink_chokes_on_costs_only_itself(
        self, server, client, store, start_watcher, caplog
    ):
        listing = page("a", "poison-1", "b")
        changes = events(("ADDED", thing("poison-2")), ("ADDED", thing("c")), ending="hang")
        server.play(listing, listing, changes)
        watcher = start_watcher(client, NODES)
        wait_for(lambda: store.names == {"a", "b", "c"}, "the sound objects")
        assert watcher.health().alive
        assert caplog.text.count("ValueError: cannot digest this") == 2

    def test_stop_ends_a_thread_that_is_reading(self, server, client, store, start_watcher):
        server.play(page(), events(("ADDED", thing("a")), ending="hang"))
        watcher = start_watcher(client, NODES, silence=600)
        wait_for(lambda: store.names, "the watch")
        watcher.stop()
        wait_for(lambda: not watcher.health().alive, "the thread to end")
        assert watcher.health().error == ""


@given(st.integers(0, 10**6))
def test_backoff_is_never_zero_and_is_capped(attempts):
    assert 0.05 <= backoff(attempts, Timing()) <= Timing().longest_backoff


def test_backoff_grows():
    assert backoff(1, Timing()) < backoff(4, Timing())


@pytest.mark.parametrize(
    ("resource", "replies", "warning"),
    [
        (TOPOLOGIES, [refusal(404)] * 2, "CRD is not installed"),
        (RUNTIME_CLASSES, [refusal(403)], "not allowed to list runtimeclasses"),
    ],
)
def test_list_all_warns_of_an_absent_resource(server, client, caplog, resource, replies, warning):
    server.play(*replies)
    assert list(list_all(client, resource)) == []
    assert warning in caplog.text


def test_list_all_does_not_hide_forbidden_topologies(server, client):
    server.play(refusal(403))
    with pytest.raises(ApiError, match="ClusterRole"):
        list(list_all(client, TOPOLOGIES))
