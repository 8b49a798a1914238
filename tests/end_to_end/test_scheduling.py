"""An unmodified kube-scheduler places pods through numafit, and tries refused ones again."""

import json
import time

import pytest

from policies.refusal import Code
from tests.lab import make_nrt, object_path, wait_for
from tests.rig import machine, stamp

from .stage import PLACEMENT, RETRY, cpus

pytestmark = pytest.mark.usefixtures("scheduler")

CAP = "numafit.dev/allocatable"
HOSTNAME = "kubernetes.io/hostname"


def test_a_pod_goes_where_one_zone_holds_it(stage):
    stage.add("split-1", 5, 5)
    stage.add("whole", 0, 6)
    stage.add("split-2", 5, 5)
    pod = stage.submit(cpus("six", 6))
    assert stage.control.wait_bound(pod) == "whole"
    record = json.loads(stage.annotations(pod)[PLACEMENT])
    assert [(each["zone"], each["amount"]) for each in record["lasting"]] == [(1, 6000)]


def test_scores_steer_a_pod_to_the_node_where_it_spans_fewest_zones(stage):
    for index in range(6):
        stage.add(f"spans-{index}", 5, 5, policy="best-effort")
    stage.add("holds", 2, 8, policy="best-effort")
    assert stage.control.wait_bound(stage.submit(cpus("steered", 6))) == "holds"


def test_a_refused_pod_is_told_why_and_bound_after_the_nrt_update(stage):
    stage.add("tight", 3, 3)
    stage.add("tighter", 2, 3)
    stage.add("small", 1, 1, size=1)  # the scheduler's own check refuses this one
    stage.settle()
    calls = stage.metric("request_duration_seconds_count", verb="filter")
    pod = stage.control.create(cpus("waits", 4))
    message = stage.wait_refused(pod, Code.TOPOLOGY_AFFINITY)
    assert "2 numafit: the NUMA zones cannot hold the pod (TopologyAffinityError)" in message
    assert "1 Insufficient cpu" in message

    stage.park(Code.TOPOLOGY_AFFINITY, pod)
    stage.report("tighter", 3, 3)  # new figures, and still no room
    stage.report("tight", 3, 4)
    assert stage.control.wait_bound(pod, timeout=20) == "tight"
    assert stage.metric("request_duration_seconds_count", verb="filter") - calls <= 6
    assert len(stage.proxy.seen("PATCH .*/waits/status")) == 1


def test_room_that_a_pod_cannot_use_sets_off_no_retries_and_starves_no_other(stage):
    stage.add("left", 3, 3)
    stage.add("right", 3, 3)
    left = cpus("wants-left", 4, nodeSelector={HOSTNAME: "left"}, priorityClassName="high")
    also_left = cpus("wants-left-too", 4, nodeSelector={HOSTNAME: "left"}, priorityClassName="high")
    right = cpus("wants-right", 4, nodeSelector={HOSTNAME: "right"})
    stage.submit(left, also_left, right)
    stage.park(Code.TOPOLOGY_AFFINITY, left, also_left, right)
    stage.report("right", 8, 8)
    assert stage.control.wait_bound(right, timeout=20) == "right"
    assert stage.proxy.seen("PATCH .*/wants-left") == []


def test_the_pod_of_highest_priority_gets_the_room(stage):
    stage.add("one-slot", 3, 3)
    pods = [cpus(name, 4, priorityClassName=name) for name in ("low", "high", "middle")]
    stage.submit(*pods)
    stage.park(Code.TOPOLOGY_AFFINITY, *pods)
    stage.report("one-slot", 3, 4)
    assert stage.control.wait_bound(pods[1], timeout=20) == "one-slot"
    assert [name for name, pod in stage.pods().items() if "nodeName" in pod["spec"]] == ["high"]


def test_a_pod_is_bound_when_a_cap_is_lifted(stage):
    node, nrt = machine("capped", 8, 8, annotations={CAP: '{"cpu": "3"}'})
    stage.control.create(node, nrt)
    pod = stage.submit(cpus("over-the-cap", 4))
    stage.park(Code.ALLOCATABLE_CAP, pod)
    stage.control.api.patch(object_path(node), {"metadata": {"annotations": {CAP: None}}})
    assert stage.control.wait_bound(pod, timeout=20) == "capped"


def test_a_pod_is_bound_when_a_cap_expires_with_no_event(stage):
    node, nrt = machine("expiring", 8, 8, annotations={CAP: '{"cpu": "3"}'})
    stage.control.create(node, nrt)
    pod = stage.submit(cpus("outwaits", 4))
    stage.wait_refused(pod, Code.ALLOCATABLE_CAP)
    expires = int(time.time()) + 2
    cap = json.dumps({"cpu": "3", "expires": stamp(expires)})
    stage.control.api.patch(object_path(node), {"metadata": {"annotations": {CAP: cap}}})
    assert stage.control.wait_bound(pod, timeout=20) == "expiring"
    assert float(stage.annotations(pod)[RETRY]) >= expires


def test_pods_refused_before_a_restart_are_retried_after_it(stage):
    stage.add("opens", 3, 3)
    stage.add("stays-shut", 3, 3)
    stuck = [cpus(f"stuck-{n}", 4, nodeSelector={HOSTNAME: "stays-shut"}) for n in range(2)]
    pod = cpus("survivor", 4)
    stage.submit(*stuck, pod)
    stage.park(Code.TOPOLOGY_AFFINITY, *stuck, pod)
    stage.numafit.kill()
    stage.report("opens", 8, 8)
    stage.numafit.start()
    assert stage.control.wait_bound(pod, timeout=20) == "opens"
    assert len(stage.proxy.seen("PATCH .*/stuck-")) <= len(stuck)


def test_a_kubelets_refusal_is_reported_and_keeps_the_shape_off_the_node(stage):
    stage.add("liar", 8, 8)
    first = stage.submit(cpus("rejected", 4))
    assert stage.control.wait_bound(first) == "liar"
    stage.set_status(first, phase="Failed", reason="TopologyAffinityError")

    path = "/api/v1/namespaces/default/events?fieldSelector=reason=KubeletRefused"
    (event,) = wait_for(lambda: stage.control.api.get(path)["items"], "the Event")
    assert (event["type"], event["involvedObject"]["uid"]) == ("Warning", first["metadata"]["uid"])
    labels = {"reason": "TopologyAffinityError", "verdict": "yes"}
    assert stage.metric("kubelet_refusals_total", **labels) == 1

    replacement = stage.control.create(cpus("replacement", 4))
    stage.wait_refused(replacement, Code.KUBELET_REFUSED)
    assert stage.control.wait_bound(stage.control.create(cpus("another-shape", 2))) == "liar"


def test_a_malformed_nrt_is_logged_once_and_costs_only_its_node(stage):
    stage.add("sound", 0, 8)
    broken = make_nrt("garbled", [{"cpu": ("lots", 8)}, {"cpu": 8}])
    stage.control.create(machine("garbled", 8, 8)[0], broken)
    for serial in "123":
        stage.control.api.patch(object_path(broken), {"metadata": {"labels": {"write": serial}}})
    assert stage.control.wait_bound(stage.submit(cpus("unharmed", 4))) == "sound"
    (line,) = [each for each in stage.numafit.log_text().splitlines() if "garbled" in each]
    assert "'lots' is not a quantity" in line
    assert stage.verdict(cpus("probe", 4), "garbled") == Code.UNREADABLE_TOPOLOGY
    stage.report("garbled", 8, 8)
    wait_for(lambda: not stage.verdict(cpus("probe", 4), "garbled"), "the mended NRT")
