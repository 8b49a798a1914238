"""Beside another extender that binds, with the extenders that the chart configures."""

import json
from collections import Counter

import pytest
import yaml

from policies.refusal import Code
from tests.commands import numafit, saved
from tests.deploy.chart import CHART, IMAGES, Helm, pick
from tests.lab import make_pod, wait_for
from tests.lab.other_binder import MOST, RESOURCE, OtherBinder

from .stage import PLACEMENT, cpus
from .test_gangs import told


def shares(name, amount, devices=1, **more):
    return make_pod(name, {"cpu": amount, "memory": "1Gi", RESOURCE: devices}, **more)


def scheduler_config(helm, *extenders, flags=()):
    objects = helm.render(f"--set-json=scheduler.extraExtenders={json.dumps(extenders)}", *flags)
    return yaml.safe_load(pick(objects, "ConfigMap", "numafit-scheduler")["data"]["scheduler.yaml"])


@pytest.fixture(scope="module")
def helm(binary, tmp_path_factory):
    return Helm(binary("helm"), tmp_path_factory.mktemp("helm"))


@pytest.fixture(scope="module")
def other(shared_stage, helm):
    """It takes longer than numafit waits for a bind call of its own."""
    with OtherBinder(shared_stage.control, delay=0.2) as other:
        extenders = scheduler_config(helm, other.extender)["extenders"]
        extenders[0]["urlPrefix"] = shared_stage.numafit.url
        shared_stage.control.start_scheduler(edit=lambda e: e.update(extenders=extenders))
        yield other


def test_a_burst_fills_the_zones_and_no_more_and_the_rest_is_retried(stage, other):
    for name in ("one", "two"):
        stage.add(name, 8, 8, pods=[])
    pods = [shares(f"burst-{index}", 5) for index in range(5)]
    stage.submit(shares("greedy", 1, MOST + 1), *pods)

    assert Counter(map(stage.control.wait_bound, pods[:4])) == {"one": 2, "two": 2}
    stage.wait_refused(pods[4], Code.TOPOLOGY_AFFINITY)
    assert other.bound == [f"burst-{index}" for index in range(4)]
    assert PLACEMENT not in stage.annotations(pods[0])
    assert stage.proxy.seen("POST .*/binding") == []

    stage.control.delete(pods[3])
    assert stage.control.wait_bound(pods[4], timeout=20) == "two"
    stage.set_status(pods[4], phase="Failed", reason="TopologyAffinityError")
    wait_for(lambda: stage.metric("kubelet_refusals_total", verdict="yes"), "a missed refusal", 10)


def test_pods_that_the_other_has_refused_twice_come_back_together(stage, other, monkeypatch):
    for name in ("left", "right"):
        stage.add(name, 5, 5, pods=[])
    # On 1.31, a node's change retries only the pods whose every resource it lists.
    plenty = {"capacity": {RESOURCE: "99"}, "allocatable": {RESOURCE: "99"}}
    stage.control.api.patch("/api/v1/nodes/left/status", {"status": plenty})
    pods = [shares(f"again-{index}", 3) for index in range(4)]
    greedy = [shares(f"stuck-{index}", 1, MOST + 1) for index in range(3)]
    with monkeypatch.context() as patch:
        patch.setattr(other, "most", 0)
        stage.submit(*greedy, *pods)
        for each in pods:
            stage.control.wait_unscheduled(each)
        before = other.tries.copy()
        stage.control.kubectl("label", "node", "left", "retry=1")
        wait_for(lambda: len(other.tries - before) == 7, "a retry with the same messages", 20)
    stage.control.kubectl("label", "node", "left", "retry-")

    assert Counter(stage.control.wait_bound(e, 30) for e in pods) == {"left": 2, "right": 2}


def test_a_pod_that_the_other_does_not_manage_is_checked_too(stage, other):
    stage.add("split", 5, 5)
    stage.add("whole", 0, 6)
    assert stage.control.wait_bound(stage.submit(cpus("own", 6))) == "whole"
    assert "own" not in other.bound


def members(name, *devices):
    marks = {"numafit.dev/gang": name, "numafit.dev/gang-size": str(len(devices))}
    pods = [shares(f"{name}-{n}", 5, each, annotations=marks) for n, each in enumerate(devices)]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [owner]
    return pods


def test_a_gang_waits_until_all_fit_and_keeps_its_room(stage, other):
    stage.add("first", 8, 8, pods=[])
    stage.add("second", 0, 0, pods=[])
    stage.submit(*(pods := members("whole", 1, 1, 1, 1)))
    told(stage, pods, "2 of 4 fit")

    stage.report("second", 8, 8, pods=[])
    assert Counter(stage.control.wait_bound(e, 40) for e in pods) == {"first": 2, "second": 2}
    assert stage.metric("gang_attempts_total", result="changed") == 0
    stage.settle()
    stage.control.delete(pods[0])
    wait_for(lambda: stage.metric("holds", kind="replacement"), "room for its replacement", 10)


def test_a_gang_starts_in_part_if_the_other_refuses_a_member(stage, other):
    stage.add("only", 8, 8, pods=[])
    refused, bound = members("part", MOST + 1, 1)
    stage.submit(refused, bound)

    assert stage.control.wait_bound(bound, 40) == "only"
    stage.wait_refused(stage.submit(cpus("later", 5)), Code.HELD)
    assert "nodeName" not in stage.control.get(refused)["spec"]


def test_what_the_chart_and_doctor_make_of_further_extenders(helm, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/dev/null")
    binder = {"urlPrefix": "http://gpu", "filterVerb": "filter", "bindVerb": "bind"}
    plain = {"urlPrefix": "http://disk", "filterVerb": "filter"}
    assert scheduler_config(helm, plain)["extenders"][0]["bindVerb"] == "bind"
    rolled_back = scheduler_config(helm, binder, flags=["--set=scheduler.extender=false"])
    assert rolled_back["extenders"] == [binder]
    two = f"--set-json=scheduler.extraExtenders={json.dumps([binder, binder])}"
    refusal = helm.attempt("template", "numafit", CHART, "--kube-version=1.34.3", IMAGES, two)
    assert "starts with only one" in refusal.stderr

    file = saved(tmp_path / "scheduler.json", scheduler_config(helm, plain, binder))
    result = numafit("doctor", "--scheduler-config", file, "-o", "json")
    assert (result.status, [each["level"] for each in result.json]) == (0, ["note"])


@pytest.mark.parametrize(
    ("typo", "fields"),
    [
        ("bindverb", {"bindverb": "bind"}),
        ("cadata", {"tlsConfig": {"cadata": "x"}}),
        ("ignored", {"managedResources": [{"name": RESOURCE, "ignored": True}]}),
        ("weight", {"prioritizeVerb": "prioritize"}),
        ("httpTimeout", {"httpTimeout": "30"}),
        ("insecure", {"tlsConfig": {"insecure": "true"}}),
    ],
)
def test_the_chart_refuses_an_extender_that_would_stop_the_scheduler(helm, typo, fields):
    value = f"--set-json=scheduler.extraExtenders={json.dumps([{'urlPrefix': 'x', **fields}])}"
    refusal = helm.attempt("template", "numafit", CHART, "--kube-version=1.34.3", IMAGES, value)
    assert refusal.returncode
    assert typo in refusal.stderr
