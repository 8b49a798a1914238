"""The kubelet may admit a batch in any order. Zones have 8 CPUs."""

import json

import pytest

from policies.zones.estimate import HOLD
from tests.lab.objects import container, make_node, make_nrt, make_pod
from tests.rig import START, Rig, cpus, machine, on, stamp

WAITING = "WaitingForKubelet"


def tight_node():
    """6 then 4 fits. But 4 first takes zone 0, and leaves no zone for 6."""
    rig = Rig(*machine("n", 6, 4, pods=[]))
    return rig, rig.bound(cpus("large", 6), phase="Pending")


def test_a_pod_that_could_displace_a_booked_one_waits_for_the_kubelet():
    rig, large = tight_node()
    assert rig.refusal(cpus("small", 4)) == WAITING
    assert WAITING in rig.bind(cpus("small", 4))

    rig.put(on("n", large, "Pending", startTime=stamp(rig.now)))
    assert rig.refusal(cpus("small", 4)) is None


def test_the_wait_ends_if_the_kubelet_never_answers():
    rig, _ = tight_node()
    rig.wait(HOLD)

    assert rig.refusal(cpus("small", 4)) is None


def test_identical_pods_never_wait_and_fill_every_slot():
    rig = Rig(*machine("n", 15, 16, 7, size=16, pods=[]))

    errors = [rig.bind(cpus(f"web-{index}", 3)) for index in range(14)]

    assert errors[:12] == [""] * 12
    assert all("TopologyAffinityError" in each for each in errors[12:])


def test_different_pods_that_are_safe_in_any_order_do_not_wait():
    rig = Rig(*machine("n", 64, 64, size=64, pods=[]))

    assert [rig.bind(cpus(f"p{size}", size)) for size in range(1, 11)] == [""] * 10


def overtaking():
    rig = Rig(*machine("n", 8, 7, pods=[]))
    pods = [rig.bound(cpus(name, size), phase="Pending") for name, size in (("a", 6), ("b", 3))]
    rig.put(*(on("n", pod) for pod in pods))
    return rig


def test_both_outcomes_are_kept_until_an_nrt_tells():
    rig = overtaking()
    assert rig.free() == {(2, 4), (5, 1)}
    assert rig.refusal(cpus("c", 4)) is None

    rig.put(machine("n", 5, 1, pods="ab")[1])
    assert rig.free() == {(5, 1)}


def test_without_an_nrt_the_likeliest_outcome_is_taken_in_the_end():
    rig = overtaking()
    pair = make_pod("c", [container(f"c{n}", {"cpu": 2 * n, "memory": "1Gi"}) for n in (1, 2)])
    assert rig.refusal(pair) == "ZonesUncertain"

    rig.wait(HOLD)
    assert rig.refusal(pair) is None


def test_the_kubelet_keeps_the_order_when_bind_and_creation_agree():
    rig = Rig(*machine("n", 8, 7, pods=[]))
    pods = []
    for age, name, size in ((9, "a", 6), (5, "b", 3)):
        pod = cpus(name, size)
        pod["metadata"]["creationTimestamp"] = stamp(START - age)
        pods.append(rig.bound(pod, phase="Pending"))
    rig.put(*(on("n", pod) for pod in pods))

    assert rig.free() == {(2, 4)}


def test_a_zone_freed_before_the_kubelet_answers_may_be_taken():
    rig = Rig(*machine("n", 8, 8, pods=[]))
    old = rig.bound(cpus("old", 5))
    new = rig.bound(cpus("new", 6), phase="Pending")
    rig.remove(old)
    rig.put(on("n", new))

    assert rig.free() == {(8, 2), (2, 8)}


def test_memory_of_a_running_init_container_is_held():
    zones = [{"cpu": 8, "memory": "16Gi"}]
    rig = Rig(make_node("n", {"cpu": 8, "memory": "99Gi"}), make_nrt("n", zones, pods=[]))
    loader = [container("load", {"cpu": 1, "memory": "12Gi"})]
    pod = make_pod("model", {"cpu": 1, "memory": "2Gi"}, loader, uid="model")
    rig.put(on("n", rig.bound(pod, phase="Pending"), "Pending", startTime=stamp(rig.now)))
    other = make_pod("other", {"cpu": 1, "memory": "8Gi"})
    assert rig.refusal(other) == WAITING

    rig.put(on("n", pod))
    assert rig.refusal(other) is None


def start_loading(rig):
    """A pod whose init container is running, and holds 12Gi of the first zone."""
    loader = [container("load", {"cpu": 1, "memory": "12Gi"})]
    pod = make_pod("model", {"cpu": 1, "memory": "2Gi"}, loader, uid="model")
    pod = on("n", rig.bound(pod, phase="Pending"), "Pending", startTime=stamp(rig.now))
    rig.put(pod)
    return pod


def two_zones():
    zones = [{"cpu": 8, "memory": "16Gi"}] * 2
    return Rig(make_node("n", {"cpu": 16, "memory": "99Gi"}), make_nrt("n", zones, pods=[]))


def test_a_pod_that_an_init_container_keeps_out_of_a_zone_is_recorded_in_the_other():
    rig = two_zones()
    start_loading(rig)

    other = rig.bound(make_pod("other", {"cpu": 1, "memory": "8Gi"}, uid="other"))

    record = json.loads(other["metadata"]["annotations"]["numafit.dev/placement"])
    assert {grant["zone"] for grant in record["lasting"]} == {1}
    assert not record["sure"]  # the init container may have ended first


def test_the_zone_that_an_init_container_leaves_a_pod_may_have_the_unhealthy_devices():
    gpu = "example.com/gpu"
    node = make_node("n", {"cpu": 16, "memory": "99Gi", gpu: 2})
    node["status"]["capacity"][gpu] = "4"
    rig = Rig(node, make_nrt("n", [{"cpu": 8, "memory": "16Gi", gpu: 2}] * 2, pods=[]))
    pod = start_loading(rig)
    small, large = (make_pod(e, {"cpu": 1, "memory": e, gpu: 1}, uid=e) for e in ("4Gi", "8Gi"))

    for _ in range(2):
        rig.wait(60)
        assert rig.refusal(large) == "WaitingForKubelet"
    assert rig.refusal(small) is None

    rig.put(on("n", pod))
    assert rig.refusal(large) is None


def test_a_node_scores_low_while_an_init_container_would_leave_the_pod_misaligned():
    zones = [{"cpu": 8, "memory": "16Gi"}, {"cpu": (1, 8), "memory": "16Gi"}]
    rig = Rig(make_node("n", {"cpu": 16, "memory": "99Gi"}), make_nrt("n", zones, "best-effort"))
    pod, other = start_loading(rig), make_pod("other", {"cpu": 4, "memory": "8Gi"}, uid="other")

    assert rig.refusal(other) is None
    assert rig.scores(other, ["n"])["n"] < 4

    rig.put(on("n", pod))
    assert rig.scores(other, ["n"])["n"] >= 7


@pytest.mark.parametrize(
    ("answers_first", "lag", "seconds", "free"),
    [
        (False, 0, 0, {(6, 8), (7, 7)}),
        (True, 0, 0.01, {(6, 8), (7, 7)}),
        (True, 0, 0.6, {(7, 7)}),
        (True, 0.6, 0.6, {(6, 8), (7, 7)}),
        (True, 0, 3, {(7, 7)}),
    ],
)
def test_an_init_container_that_ends_near_an_admission_leaves_both_zones_possible(
    answers_first, lag, seconds, free
):
    rig = two_zones()
    model = start_loading(rig)
    other = rig.bound(make_pod("other", {"cpu": 1, "memory": "8Gi"}, uid="other"), phase="Pending")
    first, second = on("n", model), on("n", other, "Pending", startTime=stamp(rig.now))

    rig.wait(lag)
    rig.put(second if answers_first else first)
    rig.wait(seconds)
    rig.put(first if answers_first else second)

    assert rig.free() == free


@pytest.mark.parametrize(("size", "is_sure"), [(2, True), (4, False), (6, True)])
def test_a_placement_is_unsure_if_a_terminating_pod_would_change_it(size, is_sure):
    """A pod of 2 gets zone 0 either way, and it is of no account which slot a pod of 6 gets."""
    rig = Rig(*machine("n", 8, 8, pods=[]))
    leaver = rig.bound(cpus("leaver", 6))
    leaver["metadata"]["deletionTimestamp"] = stamp(rig.now + 30)
    rig.put(leaver)
    rig.wait(5)

    annotations = rig.bound(cpus("new", size))["metadata"]["annotations"]

    assert json.loads(annotations["numafit.dev/placement"])["sure"] is is_sure
