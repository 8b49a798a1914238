"""Evictions through the real API server, on fake nodes whose pods leave when the test says."""

import pytest

from tests.lab import Numafit, object_path, wait_for

from .stage import cpus, staged
from .test_preemption import evicted, fill, finish, protect, urgent, wait_evicted

HALVES = [[("a", 5, "middle")], [("b", 5, "low")]]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "numafit.yaml"
    path.write_text("zonePreemption: true")
    return path


@pytest.fixture(scope="module")
def shared_stage(shared_control, config):
    with staged(shared_control, "--config", config) as stage:
        stage.schedule()
        yield stage


def reasons(stage, name):
    events = stage.control.api.get("/api/v1/namespaces/default/events")["items"]
    return {each["reason"] for each in events if each["involvedObject"]["name"] == name}


def test_a_budget_that_numafit_has_not_seen_holds_all_the_same(stage):
    fill(stage, "budgeted", HALVES)
    stage.settle()
    stage.proxy.hang_watches("poddisruptionbudgets")
    budget = protect(stage, "b")
    status = {"observedGeneration": 1, "currentHealthy": 0, "desiredHealthy": 1}
    stage.control.api.patch(f"{object_path(budget)}/status", {"status": status})
    pod = urgent(stage, "careful")

    wait_evicted(stage, "a")
    assert stage.metric("evictions_total", result="refused") == 1
    wait_for(lambda: "Preempted" in reasons(stage, "a"), "the victim's Event")
    wait_for(lambda: "Preempting" in reasons(stage, "careful"), "the preemptor's Event")
    finish(stage, "a")
    assert stage.control.wait_bound(pod) == "budgeted"
    stage.numafit.restart()


@pytest.mark.parametrize("fault", ["kill", "failover"])
def test_the_room_stays_held_and_nobody_else_is_evicted(stage, config, fault):
    flags = "--kubeconfig", stage.control.kubeconfig, "--config", config
    with Numafit("serve", *flags) as standby:
        fill(stage, fault, HALVES)
        pod = urgent(stage, f"after-{fault}")
        wait_evicted(stage, "b")
        stage.stop_scheduler()
        finish(stage, "b")
        if fault == "kill":
            stage.numafit.restart()
        heir = stage.numafit if fault == "kill" else standby
        stage.settle(heir)
        assert heir.filter(cpus("replacement", 5), [fault])["NodeNames"] == []

        stage.schedule(heir)
        stage.report(fault, 3, 8, pods=["a"])
        assert stage.control.wait_bound(pod) == fault
        assert evicted(stage) == set()
        assert 'numafit_evictions_total{result="evicted"} 0.0' in standby.get("/metrics").text
    stage.schedule()
