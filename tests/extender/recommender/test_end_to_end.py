"""Exporter, Prometheus, `numafit recommend --apply`, API server, `numafit serve` and scheduler."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from extender.objects.cap_annotation import CAP_ANNOTATION, parse_cap
from tests.lab import Daemon, make_pod, wait_for

from .monitoring import GIB, Machine, exporter, prometheus

DEPLOY = Path(__file__).parents[3] / "deploy"
EXAMPLE = DEPLOY / "examples/scheduler-config-image-locality.yaml"


@pytest.fixture
def machines(control):
    machines = [Machine("busy", memory=GIB), Machine("calm", memory=GIB)]
    control.create(*(machine.node() for machine in machines))
    return machines


@pytest.fixture
def recommender(control, machines, binary, tmp_path):
    with exporter(machines) as target, prometheus(binary("prometheus"), tmp_path, target) as url:
        command = [sys.executable, "-m", "extender", "recommend", "--apply", "--log-format=json"]
        command += [f"--kubeconfig={control.kubeconfig}", f"--prometheus={url}"]
        command += ["--interval=300ms", "--half-life=500ms"]
        with Daemon(command, tmp_path / "recommend.log") as daemon:
            yield daemon
            print(daemon.log_text())


def test_pods_avoid_a_node_while_its_system_use_is_high(
    control, machines, recommender, start_numafit
):
    busy = machines[0]
    extender = start_numafit("serve", "--kubeconfig", control.kubeconfig)
    control.start_scheduler(extender.url)
    first, second = (make_pod(name, {"memory": "55Gi"}) for name in ("first", "second"))

    def cap_on_busy():
        recommender.check()
        text = control.get(busy.node())["metadata"].get("annotations", {}).get(CAP_ANNOTATION)
        return text and dict(parse_cap(text).amounts).get("memory")

    wait_for(lambda: cap_on_busy() == 62 * GIB, "a cap that takes nothing")
    assert sorted(extender.filter(first, ["busy", "calm"])["NodeNames"]) == ["busy", "calm"]

    busy.memory = 12 * GIB
    wait_for(lambda: cap_on_busy() < 52 * GIB, "the cap to drop")
    wait_for(lambda: not extender.filter(first, ["busy"])["NodeNames"], "numafit to see the cap")
    control.create(first)
    assert control.wait_bound(first) == "calm"
    control.create(second)
    assert "allocatable" in control.wait_unscheduled(second)["message"].lower()

    busy.memory = GIB
    assert control.wait_bound(second) == "busy"
    assert cap_on_busy() >= 55 * GIB

    assert recommender.terminate() == 0
    events = [json.loads(line) for line in recommender.log_text().splitlines()]
    assert events[-1]["message"].startswith("stopped")


def test_image_locality_example_differs_only_by_the_stock_plugin():
    example = yaml.safe_load(EXAMPLE.read_text())
    del example["profiles"][0]["plugins"]
    assert example == yaml.safe_load((DEPLOY / "scheduler-config.yaml").read_text())


def test_image_locality_example_turns_the_stock_plugin_off(control):
    profiles = yaml.safe_load(EXAMPLE.read_text())["profiles"]
    holder = Machine("holder").node()
    holder["status"]["images"] = [{"names": ["stub:1"], "sizeBytes": 5 * GIB}]
    # The stock plugin's 100 points would outweigh the few that the holder loses by being fuller.
    control.create(holder, Machine("bare").node())
    control.create(make_pod("resident", {"cpu": 4, "memory": "8Gi"}, nodeName="holder"))
    pod = make_pod("new", {"cpu": 1, "memory": "2Gi"})
    control.create(pod)
    control.start_scheduler(edit=lambda config: config.update(profiles=profiles))
    assert control.wait_bound(pod) == "bare"
