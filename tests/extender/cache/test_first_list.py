"""The running pods of the first list are added to their node at once."""

import pytest

from extender.cache.cache import Cache
from extender.cache.feeds import Feeds
from extender.config.model import Config
from extender.objects.placement_annotation import PLACEMENT_ANNOTATION, Record, format_record
from policies.placement import Grant, Placement
from tests.lab import make_node, make_nrt, make_pod
from tests.rig import START, stamp


def _pod(name, phase="Running", **status):
    pod = make_pod(name, {"cpu": 2, "memory": "1Gi"}, uid=name, nodeName="n", restartPolicy="Never")
    return pod | {"status": {"phase": phase, **status}}


def _pods():
    recorded, leaving, mirror = _pod("recorded"), _pod("leaving"), _pod("mirror")
    grant = Grant(recorded["spec"]["containers"][0]["name"], "cpu", 1, 2000)
    record = format_record("recorded", "n", Record(Placement((grant,)), START, True))
    recorded["metadata"]["annotations"] = {PLACEMENT_ANNOTATION: record}
    leaving["metadata"]["deletionTimestamp"] = stamp(START)
    mirror["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "static"}
    ahead = {"type": "PodScheduled", "lastTransitionTime": stamp(START + 100)}
    return [
        *(recorded, leaving, mirror, _pod("unadmitted", "Pending"), _pod("done", "Succeeded")),
        _pod("initialising", "Pending", startTime=stamp(START), conditions=[ahead]),
        _pod("exited", containerStatuses=[{"state": {"terminated": {}}}]),
        _pod("last"),
    ]


def _loaded(meanwhile):
    cache = Cache(Config(), lambda: START, is_watched=True)
    feeds = Feeds(cache)
    feeds.nodes.replace([make_node("n", {"cpu": 32, "memory": "64Gi"})])
    feeds.topologies.replace([make_nrt("n", [{"cpu": (10, 16)}] * 2, "single-numa-node", "pod")])
    feeds.pods.replace(_pods())
    meanwhile(feeds.pods)
    cache.finish_loading()
    assert not any(cache.faults.counts().values())
    return cache.node("n"), cache.pods()


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda pods: None,
        lambda pods: pods.remove(_pod("last")),
        lambda pods: pods.put(_pod("last", "Failed")),
        lambda pods: pods.replace([_pod("last"), _pod("new")]),
    ],
    ids=["nothing", "deleted", "failed", "listed again"],
)
def test_the_node_is_as_if_they_had_come_one_by_one(meanwhile, monkeypatch):
    at_once = _loaded(meanwhile)
    monkeypatch.setattr(Cache, "_note_listed", lambda *_: False)
    assert at_once == _loaded(meanwhile)
    assert at_once[0].view.estimate


def test_a_pod_that_causes_a_fault_costs_the_others_no_place_in_the_totals():
    cache = Cache(Config(), lambda: START)
    Feeds(cache).pods.replace([_pod("a"), _pod("\ud800"), _pod("b")])
    cache.finish_loading()
    assert {"a", "b"} <= cache.node("n").pods.keys()


def test_a_bind_that_is_repeated_before_the_lists_end_charges_the_pod_once():
    """In observe mode `/bind` does not wait for them."""
    cache = Cache(Config(), lambda: START)
    earlier = cache.current("n")
    Feeds(cache).pods.replace([_pod("a")])
    assert not cache.assume(cache.pod("a"), "n", earlier)
    assert cache.assume(cache.pod("a"), "n", cache.current("n"))
    cache.finish_loading()
    assert (cache.node("n").requested["cpu"], cache.assumed_pods()) == (2000, [])
