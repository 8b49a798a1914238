import copy
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.errors import FieldError
from extender.fields import Fields
from extender.objects.topology import parse_nrt
from policies.topology import Policy, Scope
from tests.damage import damaged, each_single_fault

FINGERPRINT = "pfp0v001ef46db3751d8e999"


def supply(name, capacity, allocatable, available):
    return {"name": name, "capacity": capacity, "allocatable": allocatable, "available": available}


def zone(name, *resources, **more):
    return {"name": name, "type": "Node", "resources": list(resources), **more}


def costs(to_2, to_10):
    return [{"name": "node-10", "value": to_10}, {"name": "node-2", "value": to_2}]


EXPORTED = {
    "metadata": {
        "name": "worker",
        "ownerReferences": [{"kind": "Node", "uid": "u-1"}],
        "managedFields": [{"time": "1970-01-01T00:01:00Z"}],
    },
    "topologyPolicies": ["BestEffortContainerLevel"],
    "attributes": [
        {"name": "topologyManagerPolicy", "value": "restricted"},
        {"name": "topologyManagerScope", "value": "pod"},
        {"name": "nodeTopologyPodsFingerprint", "value": FINGERPRINT},
        {"name": "nodeTopologyPodsFingerprintMethod", "value": "with-exclusive-resources"},
    ],
    "zones": [
        zone("node-10", supply("cpu", 8, 8, 8), supply("x.io/nic", 2, 2, 1), costs=costs(21, 10)),
        zone(
            "node-2",
            supply("memory", "4Ki", "3Ki", "1024"),
            supply("cpu", "8", "7", "500m"),
            costs=costs(10, 21),
        ),
    ],
}


def report(**nrt):
    return parse_nrt(Fields(nrt)).report


def test_an_exporter_s_object():
    nrt = parse_nrt(Fields(EXPORTED))
    zones, layout = nrt.report.zones, nrt.report.zones.layout
    assert (nrt.name, nrt.written, nrt.owner_uid) == ("worker", 60, "u-1")
    assert nrt.report[1:5] == (Policy.RESTRICTED, Scope.POD, FINGERPRINT, True)
    assert (layout.ids, layout.resources) == ((2, 10), ("cpu", "memory", "x.io/nic"))
    assert layout.capacity == ((8000, 8000), (4096, 0), (0, 2))
    assert layout.allocatable == ((7000, 8000), (3072, 0), (0, 2))
    assert zones.free == ((500, 8000), (1024, 0), (0, 1))
    assert layout.costs == ((10, 21), (21, 10))


@given(st.randoms())
def test_a_shuffled_write_is_an_equal_report_with_the_same_layout(random):
    nrt = copy.deepcopy(EXPORTED)
    for entries in (nrt["zones"], nrt["attributes"], *(each["resources"] for each in nrt["zones"])):
        random.shuffle(entries)
    assert report(**nrt) == report(**EXPORTED)
    assert report(**nrt).zones.layout is report(**EXPORTED).zones.layout


@pytest.mark.parametrize(
    ("word", "policy", "scope"),
    [
        ("None", Policy.NONE, None),
        ("SingleNUMANode", Policy.SINGLE_NUMA_NODE, None),
        ("SingleNUMANodePodLevel", Policy.SINGLE_NUMA_NODE, Scope.POD),
        ("RestrictedContainerLevel", Policy.RESTRICTED, Scope.CONTAINER),
    ],
)
def test_v1alpha1_policies(word, policy, scope):
    assert report(topologyPolicies=[word])[1:3] == (policy, scope)


def test_other_writers_zones():
    early = {"name": "cpu", "capacity": 4, "allocatable": 3}
    zones = [{"name": "socket-0", "type": "socket"}, zone("numa-node-1", early, type="numa node")]
    assert report(zones=zones).zones.layout.ids == (1,)
    assert report(zones=zones).zones.free == ((3000,),)
    assert report(zones=zones[:1]).zones.layout.ids == ()


@pytest.mark.parametrize(("written", "read"), [(FINGERPRINT, FINGERPRINT), ("pfp0v002ab", "")])
def test_the_fingerprint_annotation(written, read):
    annotations = {"topology.node.k8s.io/fingerprint": written}
    assert report(metadata={"annotations": annotations}).fingerprint == read


@pytest.mark.parametrize(
    ("zones", "message"),
    [
        ([zone("node-0", supply("cpu", 8, 8, "lots"))], "zones[0].resources[0].available: 'lots'"),
        ([zone("node-0", supply("cpu", 8, -1, 0))], "is negative"),
        (
            [zone("node-0", supply("cpu", 1, 1, 1)), zone("node-1", supply("cpu", 1, 1, True))],
            "True",
        ),
        ([zone("node-0", {"name": "cpu"})], "allocatable: is missing"),
        ([zone("node-0", *[supply("cpu", 1, 1, 1)] * 2)], "'cpu' is listed twice"),
        ([zone("left")], "does not end in a NUMA node's id"),
        ([zone("node-1"), zone("node-01")], "listed twice"),
        ([zone(f"node-{n}") for n in range(65)], "the limit is 64"),
    ],
)
def test_an_error_names_the_field(zones, message):
    with pytest.raises(FieldError) as error:
        report(zones=zones)
    assert message in str(error.value)


def assert_sound_or_refused(nrt):
    with suppress(FieldError):
        zones = report(**nrt).zones
        for rows in zip(zones.free, zones.layout.allocatable, zones.layout.capacity, strict=True):
            for _, free, allocatable, capacity in zip(zones.layout.ids, *rows, strict=True):
                assert 0 <= free <= allocatable <= capacity


def test_no_single_fault_escapes_as_another_error():
    for nrt in each_single_fault(EXPORTED):
        assert_sound_or_refused(nrt)


@given(damaged(EXPORTED))
def test_fuzz(nrt):
    assert_sound_or_refused(nrt)


def test_a_negative_available_is_nothing():
    assert report(zones=[zone("node-0", supply("cpu", 8, 8, "-3"))]).zones.free == ((0,),)
