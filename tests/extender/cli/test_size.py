import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from extender.cli.main import main
from tests.damage import each_single_fault
from tests.pod_sums import pod_sums

MANUAL = (Path(__file__).parents[3] / "docs" / "size.md").read_text()
EXAMPLE = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
GI = 2**30


@pytest.fixture
def size(tmp_path, capsys):
    def size(text, *flags):
        (tmp_path / "in.yaml").write_text(text)
        status = main(["size", "-f", str(tmp_path / "in.yaml"), *flags])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "json" in flags else out, err

    return size


def pod(name, resources):
    return (
        f"---\nkind: Pod\nmetadata: {{name: {name}}}\n"
        f"spec:\n  containers:\n  - name: app\n    resources: {resources}\n"
    )


def as_typed(case):
    """The manifest, with what it cannot hold: its RuntimeClass, and a resize's status."""
    manifest, stored = case["manifest"], case["pod"]
    if name := stored["spec"].get("runtimeClassName"):
        overhead = {"podFixed": stored["spec"].get("overhead")}
        yield {"kind": "RuntimeClass", "metadata": {"name": name}, "overhead": overhead}
    yield manifest | ({"status": stored["status"]} if case["id"].startswith("resize") else {})


@pytest.mark.parametrize("objects", [lambda case: [case["pod"]], as_typed], ids=["stored", "typed"])
@pytest.mark.parametrize("unquoted", [False, True], ids=["json", "unquoted-yaml"])
def test_agrees_with_the_real_scheduler(size, objects, unquoted):
    text = "\n---\n".join(json.dumps(each) for case in pod_sums() for each in objects(case))
    if unquoted:
        text = re.sub(r'"([\w./+-]+)"', r"\1", text)
    status, sizes, _ = size(text, "-o", "json")
    assert status == 0
    assert len(sizes) == 240
    for case, found in zip(pod_sums(), sizes, strict=True):
        assert (found["requests"], found["qos"]) == (case["requests"], case["qos"]), case["id"]


def test_prints_what_the_manual_shows(size):
    status, out, err = size(EXAMPLE)
    assert (status, err) == (0, "")
    assert f"$ numafit size -f trainer.yaml\n{out}```" in MANUAL


def test_json_keeps_probes_apart_from_requests(size, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("probeOverhead: {cpu: 50m}")
    _, (found,), _ = size(EXAMPLE, "--config", str(config), "-o", "json")
    assert found["requests"] == {"cpu": 10750, "memory": 21 * GI, "nvidia.com/gpu": 1}
    assert (found["execProbesPerSecond"], found["probeOverhead"]) == (0.2, {"cpu": 10})
    assert (found["zone"]["container"]["cpu"], found["zone"]["pod"]["cpu"]) == (8000, 10_000)
    assert found["containers"][0]["aligned"] == {"memory": GI // 2}
    assert "fractional" in found["containers"][0]["notAligned"]["cpu"]
    assert "(0.2 a second) cost the runtime cpu 10m" in size(EXAMPLE, "--config", str(config))[1]


@pytest.mark.parametrize(
    ("resources", "said"),
    [
        ("{}", "It requests nothing"),
        ("{limits: {cpu: 2}}", "Burstable (container app has no memory limit)"),
        ("{limits: {cpu: 2}}", "no: the pod is not Guaranteed"),
        ("{limits: {cpu: 2}}", "Nothing is aligned"),
        ("{limits: {cpu: 2, memory: 1}, requests: {cpu: 1}}", "cpu request that differs"),
        ("{limits: {memory: 1.1Gi}}", "1181116007 ~1.1Gi"),
        ("{}\n  resources: {limits: {cpu: 3}}", "pod-level resources (3)"),
        (
            "{requests: {cpu: 1}}\nstatus:\n  containerStatuses:\n"
            "  - {name: app, resources: {requests: {cpu: 2}}}",
            "container app, as held during a resize",
        ),
    ],
)
def test_says_why(size, resources, said):
    assert said in size(pod("web", resources))[1]


def test_one_bad_object_hides_no_other(size):
    text = pod("a", "{limits: {memory: 1GB}}") + pod("b", "{{ .Values.x }}") + pod("c", "{}")
    status, sizes, err = size(text, "-o", "json")
    assert (status, [each["name"] for each in sizes]) == (2, ["c"])
    assert "in.yaml:7: Pod a: spec.containers[0].resources.limits.memory: '1GB'" in err
    assert "in.yaml:14: this is an unrendered template" in err


def test_an_unseen_runtime_class_is_only_a_notice(size):
    status, (found,), err = size(EXAMPLE.split("---")[1], "-o", "json")
    assert (status, found["requests"]["cpu"]) == (0, 10500)
    assert "RuntimeClass 'kata' was not found" in err


def test_no_pods_is_said(size):
    status, sizes, err = size("kind: Service", "-o", "json")
    assert (status, sizes) == (0, [])
    assert "holds no pod" in err


def test_sums_past_64_bits_stay_exact(size):
    _, (found,), _ = size(pod("a", "{limits: {cpu: 100E}}"), "-o", "json")
    assert found["requests"] == {"cpu": 10**23}


def test_no_single_fault_stops_the_command(size):
    workload = yaml.safe_load(pod("a", "{limits: {cpu: 1, memory: 1Gi}}"))
    faulty = [json.dumps(each) for each in each_single_fault(workload)]
    status, out, _ = size("\n---\n".join([*faulty, pod("last", "{}")]))
    assert status == 2
    assert "Pod last: BestEffort" in out


def test_a_pipe_in_an_ascii_terminal_prints_names_as_text():
    result = subprocess.run(
        [sys.executable, "-m", "extender", "size", "-f", "-"],
        input=pod('"é\\e[2J"', "{}").encode("utf-16"),
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    assert result.stdout.startswith(rb"Pod \xe9\x1b[2J: BestEffort")
