import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.cache.misaligned import MisalignedPods
from extender.cache.placements import placements_on
from extender.errors import FieldError
from extender.fields import Fields
from extender.objects.dra import parse_allocation, parse_slice
from tests.commands import numafit
from tests.extender.plan.clusters import node, pod, run
from tests.lab import wait_for
from tests.lab.objects import container, make_node, make_pod
from tests.rig import Rig, cpus, machine, on, stamp

STANDARD = "resource.kubernetes.io/numaNode"
DRIVER = "gpu.example.com"


def dra(attributes, version="v1", generation=1):
    """A claim that has the slice's one device."""
    device = {"attributes": attributes}
    spec = {
        "driver": DRIVER,
        "nodeName": "n",
        "pool": {"name": "n", "generation": generation, "resourceSliceCount": 1},
        "devices": [{"name": "gpu-0", **({"basic": device} if version == "v1beta1" else device)}],
    }
    result = {"request": "gpu", "driver": DRIVER, "pool": "n", "device": "gpu-0"}
    api = {"apiVersion": f"resource.k8s.io/{version}"}
    return [
        {**api, "kind": "ResourceSlice", "metadata": {"name": f"s{generation}"}, "spec": spec},
        {
            **api,
            "kind": "ResourceClaim",
            "metadata": {"name": "c", "namespace": "default"},
            "spec": {
                "devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}
            },
            "status": {"allocation": {"devices": {"results": [result]}}},
        },
    ]


CLAIMING = cpus("p", 2, resourceClaims=[{"name": "gpu", "resourceClaimName": "c"}])


def zones(folder, objects, *words):
    result = run(folder, objects, "zones", *words, "-o", "json")
    assert result.status == 0, result.err
    return {
        e["pod"].removeprefix("default/"): (e["zones"], e["aligned"], e["source"])
        for e in result.json
    }


def test_the_agent_tells_each_pods_zone(tmp_path):
    objects = node("a", [pod("y", 2)], [pod("x", 3, 1)], gpu=1) + node("b", [pod("z", 1)], [])
    objects.append(on("a", cpus("shared", 0.5)))

    assert zones(tmp_path, objects, "a") == {
        "x": ([1], True, "kubelet"),
        "y": ([0], True, "kubelet"),
    }
    assert run(tmp_path, objects, "zones").out == (
        "NODE  ZONE  POD        HOLDS                         SOURCE   MISALIGNED\n"
        "a     0     default/y  2 CPUs                        kubelet\n"
        "a     1     default/x  3 CPUs and 1 example.com/gpu  kubelet\n"
        "b     0     default/z  1 CPU                         kubelet\n\n"
        "Misaligned: 0 of 3 pods with a share in the zones.\n"
    )


def test_zones_are_inferred_from_a_plain_nrt_or_predicted(tmp_path):
    objects = [
        *machine("n", 3, 6, pods=["big", "small"]),
        on("n", cpus("big", 5)),
        on("n", cpus("small", 2)),
    ]

    assert zones(tmp_path, [*objects, on("n", cpus("new", 4), "Pending")]) == {
        "big": ([0], True, "inferred"),
        "small": ([1], True, "inferred"),
        "new": ([1], True, "predicted"),
    }


@pytest.mark.parametrize(("policy", "split"), [("best-effort", "c"), ("none", "b")])
def test_a_pod_that_spans_more_zones_than_it_needs_is_misaligned(tmp_path, policy, split):
    objects = [*machine("n", 0, 0, policy=policy), *machine("m", 0, 4, policy=policy)]
    for age, (name, size) in enumerate([("a", 5), ("b", 5), ("c", 6)]):
        condition = {"type": "PodScheduled", "lastTransitionTime": stamp(age + 1)}
        objects.append(on("n", cpus(name, size), conditions=[condition]))
    objects.append(on("m", cpus("wide", 12)))

    assert zones(tmp_path, objects, "--misaligned") == {split: ([0, 1], False, "inferred")}
    assert zones(tmp_path, objects)["wide"] == ([0, 1], True, "inferred")
    assert MisalignedPods(Rig(*objects).cache).count() == {"span": 1}


def test_containers_may_each_have_a_zone_of_their_own(tmp_path):
    two = make_pod("p", [container(name, {"cpu": 5, "memory": "1Gi"}) for name in "ab"], uid="p")

    assert zones(tmp_path, [*machine("n", 3, 3), on("n", two)]) == {"p": ([0, 1], True, "inferred")}


@pytest.mark.parametrize(
    ("devices", "is_aligned"),
    [
        (dra({STANDARD: {"int": 0}}), True),
        (dra({STANDARD: {"int": 1}}), False),
        (dra({STANDARD: {"ints": [1, 0]}}), True),
        (dra({"numaNode": {"int": 1}}, "v1beta1"), False),
        (dra({"dra.net/numaNode": {"int": 1}}), False),
        (dra({"numa": {"string": "1"}}), False),
        (dra({"numa": {"int": 1}, STANDARD: {"int": 0}}), True),
        (dra({STANDARD: {"int": 0}}, generation=2) + dra({STANDARD: {"int": 1}}), True),
    ],
)
def test_a_dra_device_must_be_beside_the_cpus(tmp_path, devices, is_aligned):
    rig = Rig(*machine("n", 8, 8), *devices)
    stored, counter = rig.bound(CLAIMING), MisalignedPods(rig.cache)

    assert (
        json.loads(stored["metadata"]["annotations"]["numafit.dev/placement"])["aligned"]
        == is_aligned
    )
    assert zones(tmp_path, [*machine("n", 6, 8), stored, *devices]) == {
        "p": ([0], is_aligned, "predicted")
    }
    assert counter.count() == ({} if is_aligned else {"dra_device": 1})
    rig.remove(stored)
    assert not counter.count()


@pytest.mark.parametrize("devices", [[], dra({}), dra({STANDARD: {"int": -1}})])
def test_a_device_whose_zone_is_not_known_is_named_and_not_called_aligned(tmp_path, devices):
    stored = Rig(*machine("n", 8, 8), *devices).bound(CLAIMING)
    result = run(
        tmp_path, [*machine("n", 6, 8), stored, *devices], "zones", "--misaligned", "-ojson"
    )

    assert '"aligned":false' in stored["metadata"]["annotations"]["numafit.dev/placement"]
    assert result.json == []
    assert "the zones of DRA devices are not known for default/p" in result.err


def test_a_node_without_an_nrt_is_named(tmp_path):
    result = run(tmp_path, [make_node("n", {"cpu": 8}), on("n", cpus("p", 2))], "zones")

    assert "left out 1 node with no usable NRT: n" in result.err


@pytest.mark.parametrize("seed", range(40))
def test_inferred_zones_add_up_to_the_nrt(seed):
    rng, free, pods = random.Random(seed), [8, 8, 8], []
    for number in range(rng.randint(1, 9)):
        if (size := rng.randint(1, 5)) <= free[zone := rng.randrange(3)]:
            free[zone] -= size
            pods.append(on("n", cpus(f"p{number}", size)))

    placed = placements_on(Rig(*machine("n", *free), *pods).cache.node("n"))

    grants = [grant for each in placed for grant in each.placement.lasting]
    assert [8 - sum(e.amount for e in grants if e.zone == z) // 1000 for z in range(3)] == free
    assert [len(each.zones) for each in placed] == [1] * len(pods)


KEYS = st.sampled_from([STANDARD, "numa", "int", "ints", "string", "devices", "results", "pool"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


@given(VALUES)
def test_any_attribute_gives_zones_or_a_clear_error(value):
    resource_slice, claim = dra({STANDARD: value})
    claim["status"]["allocation"] = value
    for parse, each in (
        (lambda e: parse_slice(e).zones.values(), resource_slice),
        (parse_allocation, claim),
    ):
        try:
            assert all(parse(Fields(each)))
        except FieldError as error:
            assert error.path  # noqa: PT017


def test_claims_and_slices_are_read_from_a_real_api_server(control, start_numafit):
    resource_slice, claim = dra({STANDARD: {"int": 1}})
    claiming = on("n", CLAIMING)
    del claiming["metadata"]["uid"]
    control.create(*machine("n", 6, 8), claiming)
    serve = start_numafit("serve", "--kubeconfig", control.kubeconfig)
    try:
        for each in (resource_slice, claim):
            control.kubectl("create", "-f-", stdin=json.dumps(each))
        status = json.dumps({"status": claim["status"]})
        control.kubectl(
            "patch", "resourceclaim/c", "--subresource=status", "--type=merge", "-p", status
        )

        (entry,) = numafit(
            "zones", "--misaligned", "-ojson", "--kubeconfig", control.kubeconfig
        ).json
        assert entry["reasons"] == [f"its DRA device {DRIVER}/gpu-0 is in zone 1"]
        gauge = 'numafit_misaligned_pods{cause="dra_device"} 1.0'
        wait_for(lambda: gauge in serve.get("/metrics").text, gauge)
    finally:
        control.kubectl("delete", "resourceclaims,resourceslices", "--all")
