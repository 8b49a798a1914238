"""Bindings that fail, hang or go unanswered, and processes that die half way."""

import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from policies.refusal import Code
from tests.lab import Numafit, object_path, wait_for
from tests.lab.fault_proxy import drop, lose_reply, refuse, slow_request

from .stage import PLACEMENT, cpus

BINDING = "POST .*/binding"
RIVAL = cpus("rival", 6)


@pytest.fixture(autouse=True)
def _no_scheduler_unless_asked_for(stage):
    stage.stop_scheduler()


_RELABEL = {"metadata": {"labels": {"tried": "again"}}}


def bind(stage, pod, node):
    """Calls /bind as the scheduler does, and returns the error."""
    names = pod["metadata"]
    call = {"PodName": names["name"], "PodNamespace": "default", "PodUID": names["uid"]}
    return stage.numafit.post("/bind", call | {"Node": node}).json()["Error"]


def one_slot(stage, node):
    """A node with room for one pod of six CPUs, and such a pod."""
    stage.add(node, 8, 0)
    return stage.submit(cpus(f"for-{node}", 6))


@pytest.mark.parametrize(("status", "retry_after"), [(403, None), (429, 60)])
def test_a_refused_binding_releases_the_booking(stage, status, retry_after):
    node = f"refused-{status}"
    pod = one_slot(stage, node)
    refusal = refuse(status, retry_after=retry_after, message="not today")
    stage.proxy.inject(refusal, BINDING, times=1)
    assert f"not today (HTTP {status})" in bind(stage, pod, node)
    assert stage.verdict(RIVAL, node) is None
    assert bind(stage, pod, node) == ""
    assert stage.verdict(RIVAL, node) == Code.TOPOLOGY_AFFINITY


@pytest.mark.parametrize(("retry_after", "times"), [(None, 3), (1, 1)])
def test_a_throttled_binding_is_sent_again_within_the_call(stage, retry_after, times):
    node = f"throttled-{times}"
    pod = one_slot(stage, node)
    stage.proxy.inject(refuse(429, retry_after=retry_after), BINDING, times=times)
    assert bind(stage, pod, node) == ""
    assert stage.control.wait_bound(pod) == node
    assert PLACEMENT in stage.annotations(pod)
    assert len(stage.proxy.seen(BINDING)) == times + 1


def test_the_binding_of_a_deleted_pod_leaves_nothing_booked(stage):
    pod = one_slot(stage, "deserted")
    assert stage.verdict(pod, "deserted") is None
    stage.control.delete(pod)
    assert "HTTP 404" in bind(stage, pod, "deserted")
    wait_for(lambda: stage.verdict(RIVAL, "deserted") is None, "the zone to be free", 10)


@pytest.mark.parametrize(("node", "action"), [("dropped", drop), ("erred", refuse(500))])
def test_an_unknown_outcome_keeps_the_zone_for_the_pods_next_attempt(stage, node, action):
    pod = one_slot(stage, node)
    stage.proxy.inject(action, BINDING, times=1)
    assert "cannot create the Binding" in bind(stage, pod, node)
    assert stage.verdict(RIVAL, node) is not None
    assert stage.verdict(pod, node) is None
    assert bind(stage, pod, node) == ""
    assert PLACEMENT in stage.annotations(pod)


def test_a_binding_whose_reply_is_lost_stays_booked(stage):
    pod = one_slot(stage, "unanswered")
    stage.proxy.inject(lose_reply, BINDING, times=1)
    assert "no answer" in bind(stage, pod, "unanswered")
    assert stage.verdict(RIVAL, "unanswered") is not None
    assert stage.control.wait_bound(pod) == "unanswered"
    wait_for(lambda: stage.metric("bindings_in_doubt") == 0, "the watch to tell")
    assert stage.verdict(RIVAL, "unanswered") == Code.TOPOLOGY_AFFINITY
    assert len(stage.proxy.seen(BINDING)) == 1


def test_slow_bindings_and_stalled_clients_do_not_hold_up_filter(stage):
    stage.add("roomy", 32, 32, size=32)
    pods = [stage.control.create(cpus(f"slow-{n}", 2)) for n in range(20)]
    stage.settle()
    held = stage.proxy.inject(slow_request(), BINDING)
    stalled = [socket.create_connection(("127.0.0.1", stage.numafit.port)) for _ in range(40)]
    for client in stalled:
        client.sendall(b"POST /filter HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{")
    with ThreadPoolExecutor(len(pods)) as pool:
        binds = [pool.submit(bind, stage, pod, "roomy") for pod in pods]
        wait_for(lambda: held.hits == len(pods), "every Binding to be on its way")
        assert stage.verdict(cpus("meanwhile", 2), "roomy") is None
        assert not any(each.done() for each in binds)
        held.lift()
    assert {each.result() for each in binds} == {""}
    for client in stalled:
        client.close()


def test_sigterm_finishes_the_binds_in_flight(stage):
    pod = one_slot(stage, "last")
    held = stage.proxy.inject(slow_request(), BINDING)
    with ThreadPoolExecutor() as pool:
        binding = pool.submit(bind, stage, pod, "last")
        wait_for(lambda: held.hits, "the Binding to be on its way")
        stopping = pool.submit(stage.numafit.stop)
        wait_for(lambda: "stopping" in stage.numafit.log_text(), "the signal to arrive")
        held.lift()
    stage.numafit.start()
    assert (binding.result(), stopping.result()) == ("", 0)
    assert stage.control.wait_bound(pod) == "last"


def start_burst(stage, prefix, bound_first=5):
    """Sixteen pods for twelve slots, under NRTs that never change. Some Bindings are held up."""
    for index in range(3):
        # The nodes' totals would take five each, so only the cache stops at four.
        stage.add(f"{prefix}-{index}", 16, 16, size=16, pods=[])
    stage.settle()
    pods = [cpus(f"{prefix}-pod-{n}", 6) for n in range(16)]
    stage.control.create(*pods[:bound_first])
    for pod in pods[:bound_first]:
        stage.control.wait_bound(pod)
    held = stage.proxy.inject(slow_request(), BINDING, times=3)
    stage.control.create(*pods[bound_first:])
    wait_for(lambda: held.hits == 3, "Bindings in flight")
    return held


def assert_filled_exactly(stage):
    def settled():
        pods = stage.pods().values()
        nodes = [pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]]
        reasons = [
            each.get("reason") for pod in pods for each in pod["status"].get("conditions", [])
        ]
        at_rest = len(nodes) + reasons.count("Unschedulable") == len(pods)
        return Counter(nodes) if at_rest and len(nodes) >= 12 else None

    assert list(wait_for(settled, "the burst to end", interval=0.1).values()) == [4, 4, 4]


def test_kill_9_in_a_burst_overbooks_nothing(stage):
    stage.schedule()
    held = start_burst(stage, "killed")
    stage.numafit.kill()
    held.lift()  # the dead process's Bindings still arrive
    stage.numafit.start()
    assert_filled_exactly(stage)


def test_a_standby_takes_over_with_a_current_cache(stage):
    stage.schedule()
    with Numafit("serve", "--kubeconfig", stage.control.kubeconfig) as standby:
        held = start_burst(stage, "failover")
        stage.stop_scheduler()
        held.lift()
        stage.schedule(standby)
        assert_filled_exactly(stage)


def test_an_api_server_restart_in_a_burst_overbooks_nothing(stage):
    stage.schedule()
    held = start_burst(stage, "restarted")
    stage.control.stop_apiserver()
    held.lift()
    stage.control.start_apiserver()
    # The scheduler could not record its refusals meanwhile, and need not try those pods again soon.
    for pod in stage.pods().values():
        stage.control.api.patch(object_path({**pod, "kind": "Pod", "apiVersion": "v1"}), _RELABEL)
    assert_filled_exactly(stage)
    stage.settle()
    assert stage.numafit.get("/readyz").status == 200


@pytest.mark.parametrize("timeout", ["2s", "5s"], ids=["shorter than numafit's", "as released"])
def test_a_binding_that_comes_after_the_scheduler_has_given_up_fails(stage, timeout):
    stage.schedule(httpTimeout=timeout)
    held = stage.proxy.inject(slow_request(), BINDING)
    pod = one_slot(stage, f"late-{timeout}")
    assert stage.control.wait_unscheduled(pod)["reason"] == "SchedulerError"
    stage.stop_scheduler()
    conflicts = stage.control.api.get("/metrics")["text"]

    held.lift()

    wait_for(lambda: refused_bindings(stage) > refused_bindings(stage, conflicts), "the Binding")
    assert "nodeName" not in stage.control.get(pod)["spec"]


def refused_bindings(stage, metrics=None):
    lines = (metrics or stage.control.api.get("/metrics")["text"]).splitlines()
    wanted = 'apiserver_request_total{code="409"', 'subresource="binding"'
    return sum(float(each.split()[-1]) for each in lines if all(part in each for part in wanted))
