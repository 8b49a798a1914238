"""Damaged calls and annotations: always an answer, never a crash, and no harm to other nodes."""

import json

import pytest
from hypothesis import given, settings

from tests.damage import damaged, each_single_fault
from tests.rig import Rig, cpus, machine, on, stamp

from .test_verbs import captured, post, two_nodes

CALLS = [
    ("filter", "filter-names"),
    ("filter", "filter-full"),
    ("prioritize", "prioritize-names"),
    ("preempt", "preempt-names"),
    ("preempt", "preempt-full"),
]
PLACEMENT = "numafit.dev/placement"


def trimmed(value):
    """Without the bulk that nothing reads, so that the damage lands where it counts."""
    if isinstance(value, list):
        return [trimmed(each) for each in value]
    if isinstance(value, dict):
        unread = ("managedFields", "tolerations", "nodeInfo")
        return {key: trimmed(each) for key, each in value.items() if key not in unread}
    return value


def answered(rig, verb, call):
    assert "internal error" not in json.dumps(post(rig, verb, call))


@pytest.mark.parametrize(("verb", "name"), CALLS)
def test_damaged_calls(verb, name):
    rig = Rig(*two_nodes())

    @settings(max_examples=60)
    @given(damaged(trimmed(captured(name))))
    def check(call):
        answered(rig, verb, call)

    check()
    assert post(rig, "filter", captured("filter-names"))["NodeNames"] == ["node-b"]


def test_damaged_binds():
    rig = Rig(*two_nodes())
    rig.api.get = lambda _path, timeout: captured("filter-names")["Pod"]
    for call in each_single_fault(captured("bind")):
        answered(rig, "bind", call)


def assert_still_serving(rig):
    """Whatever node n's state, the verbs answer, and the node beside it is unaffected."""
    pod = cpus("next", 6)
    rig.wait(1)
    assert "other" in rig.filter(pod, ["n", "other"])["NodeNames"]
    assert all(0 <= score <= 10 for score in rig.scores(pod, ["n", "other"]).values())


def test_damaged_placement_annotations():
    stored = Rig(*machine("n", 8, 8)).bound(cpus("placed", 4))
    record = json.loads(stored["metadata"]["annotations"][PLACEMENT])
    rig, counted = Rig(*machine("other", 8, 8)), machine("n", 4, 8, pods=["placed"])
    for value in each_single_fault(record):
        pod = stored | {"metadata": {"name": "placed", "uid": "placed"}}
        pod["metadata"]["annotations"] = {PLACEMENT: json.dumps(value)}
        rig.service.feeds.pods.replace([pod])  # only a list reads the annotation
        rig.put(*counted)
        rig.remove(pod)
        assert_still_serving(rig)
        rig.remove(*counted)


def test_damaged_cap_annotations():
    rig = Rig(*machine("other", 8, 8), on("n", cpus("running", 2)))
    cap = {"cpu": "7500m", "memory": "8Gi", "expires": stamp(rig.now + 3600)}
    for value in each_single_fault(cap):
        rig.put(*machine("n", 6, 8, annotations={"numafit.dev/allocatable": json.dumps(value)}))
        assert_still_serving(rig)
        assert rig.http.get("/metrics").status_code == 200
