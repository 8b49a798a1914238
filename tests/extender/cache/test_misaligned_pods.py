"""Pods that the policy lets spill over zones, on a node with a plain NRT."""

import pytest

from tests.lab.objects import make_node, make_nrt, make_pod
from tests.rig import Rig, cpu_zones, cpus, machine, on, stamp, with_init

NIC = "example.com/nic"
NODE = make_node("n", {"cpu": 32, "memory": "64Gi", NIC: 4})


def distances(*sockets, within=12, across=32):
    return [
        [10 if a == b else within if ours == theirs else across for b, theirs in enumerate(sockets)]
        for a, ours in enumerate(sockets)
    ]


@pytest.mark.parametrize(
    ("costs", "declared", "free"),
    [
        (distances(0, 0, 1, 1), {}, (1, 6, 0, 1)),
        (distances(0, 0, 1, 1, within=16, across=20), {}, (1, 6, 0, 1)),
        (distances(0, 0, 1, 1), {"zonesPerSocket": 1}, (0, 6, 0, 2)),
        (distances(0, 1, 2, 3), {"zonesPerSocket": 2}, (1, 6, 0, 1)),
        (distances(0, 1, 2, 3), {}, (0, 6, 0, 2)),
        (distances(0, 0, 0, 0), {}, (0, 6, 0, 2)),
        (distances(0, 1, 0, 1), {}, (0, 6, 0, 2)),
    ],
)
def test_cpus_spill_into_the_socket_with_the_fewest(costs, declared, free):
    nrt = make_nrt("n", cpu_zones(1, 6, 2, 3), "none", distances=costs)
    rig = Rig(NODE, nrt, config={"nodePools": [{"name": "all", **declared}]})

    rig.bound(cpus("a", 4))

    assert rig.likely() == free


def with_nic(name, count):
    return make_pod(name, {"cpu": count, "memory": "1Gi", NIC: 1}, uid=name)


def one_nic_each(free_cpus, free_nics, pods, policy="best-effort"):
    zones = [e | {NIC: (n, 1)} for e, n in zip(cpu_zones(*free_cpus), free_nics, strict=True)]
    return make_nrt("n", zones, policy, pods=[("default", each) for each in pods])


def full_with_a_misaligned_pod():
    """`e` has CPUs of zone 0, and is predicted to have the NIC of zone 1."""
    rig = Rig(NODE, one_nic_each((8, 8, 8, 8), (1, 1, 1, 1), ""))
    pods = [with_nic("a", 4), cpus("b", 8), cpus("c", 8), cpus("d", 8), with_nic("e", 4)]
    stored = {each["metadata"]["name"]: rig.bound(each) for each in pods}
    assert (rig.likely(), rig.likely(resource=NIC)) == ((0, 0, 0, 0), (0, 0, 1, 1))
    rig.wait(10)
    return rig, stored


def test_a_device_in_another_zone_than_predicted_leaves_every_pods_zones_known():
    rig, stored = full_with_a_misaligned_pod()

    rig.put(one_nic_each((0, 0, 0, 0), (0, 1, 1, 0), "abcde"))
    rig.remove(stored["c"])
    assert rig.free() == {(0, 0, 8, 0)}
    rig.remove(stored["e"])
    assert (rig.free(), rig.likely(resource=NIC)) == ({(4, 0, 8, 0)}, (0, 1, 1, 1))


def test_a_device_is_corrected_by_an_nrt_that_was_read_in_mid_admission_too():
    rig, stored = full_with_a_misaligned_pod()
    rig.remove(stored["a"])
    rig.bound(with_nic("f", 4))
    rig.wait(10)

    rig.put(one_nic_each((4, 0, 0, 0), (1, 1, 1, 0), "bcdef"))
    rig.remove(stored["c"])

    assert (rig.free(), rig.likely(resource=NIC)) == ({(0, 0, 8, 0)}, (0, 1, 1, 0))


def test_cpus_in_other_zones_than_predicted_leave_the_other_pods_likeliest_where_they_were():
    """The init container of `a` keeps two CPUs of zone 0, which the NRT shows as free."""
    rig = Rig(*machine("n", 8, 8, 8, 8, pods=[], policy="best-effort"))
    rig.bound(with_init("a", 8, 6))
    _, c, _, e = (rig.bound(cpus(*each)) for each in zip("bcde", (6, 6, 6, 4), strict=True))
    assert rig.likely() == (0, 0, 0, 2)
    rig.wait(10)

    rig.put(machine("n", 2, 2, 0, 0, pods="abcde", policy="best-effort")[1])
    rig.remove(c)
    assert rig.likely() == (0, 2, 6, 0)
    rig.remove(e)
    assert rig.likely() == (0, 2, 8, 2)


def test_a_pod_whose_cpus_are_in_other_zones_may_not_have_reused_its_init_containers():
    rig = Rig(*machine("n", 8, 8, 8, 8, pods=[], policy="best-effort"))
    for name in "abcd":
        rig.bound(cpus(name, 5))
    rig.bound(with_init("e", 2, 5))
    assert rig.likely() == (0, 1, 3, 3)
    rig.wait(10)

    rig.put(machine("n", 3, 3, 0, 1, pods="abcde", policy="best-effort")[1])

    assert {sum(each) for each in rig.free()} == {5, 7}


@pytest.mark.parametrize("policy", ["single-numa-node", "restricted"])
def test_no_device_is_moved_away_from_its_cpus_where_the_kubelet_aligns(policy):
    old = [on("n", cpus(name, 8)) for name in "abc"]
    rig = Rig(NODE, one_nic_each((8, 0, 0, 0), (1, 1, 1, 1), "abc", policy), *old)
    unpinned = rig.bound(with_nic("d", "500m"))  # predicted in zone 0, but it gets zone 2
    rig.wait(10)
    rig.put(on("n", with_nic("e", 4), startTime=stamp(rig.now)))  # so this fits zone 0 after all
    rig.wait(10)
    rig.put(one_nic_each((4, 0, 0, 0), (0, 1, 0, 1), "abcde", policy))
    rig.remove(unpinned)
    rig.wait(10)

    assert rig.likely(resource=NIC) == (0, 1, 1, 1)
    assert rig.refusal(with_nic("f", 4)) == "TopologyAffinityError"


def test_a_device_that_is_attached_to_two_zones_is_never_freed_in_one_alone():
    def nrt(free_cpus, free_nics, pods):
        zones = [{"cpu": (free_cpus, 8)}, *({NIC: (n, 2)} for n in free_nics)]
        return make_nrt("n", zones, "best-effort", pods=[("default", each) for each in pods])

    rig = Rig(NODE, nrt(8, (2, 2, 2, 2), ""))
    for name in "abc":
        last = rig.bound(with_nic(name, 1))
        rig.wait(5)
    assert rig.likely(resource=NIC) == (0, 0, 0, 1, 1)

    rig.put(nrt(5, (1, 1, 0, 0), "abc"))
    rig.remove(last)

    possible = {(0, 2, 2, 0, 0), (0, 1, 1, 1, 1)}
    assert rig.likely(resource=NIC) in possible
    states = [each.zones for each in rig.cache.view("n").estimate.possibilities]
    assert {each.free[each.layout.row[NIC]] for each in states} <= possible
