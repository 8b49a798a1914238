import os
import subprocess

import pytest
import yaml
from hypothesis import given, settings

from tests.commands import numafit, saved
from tests.damage import damaged
from tests.lab.control_plane import SCHEDULER_CONFIG


@pytest.fixture(autouse=True)
def _no_cluster(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)


def edited(extender=(), **top):
    config = yaml.safe_load(SCHEDULER_CONFIG.read_text())
    config["extenders"][0].update(extender)
    return config | top


def doctor(path):
    return numafit("doctor", "--scheduler-config", path, "-o", "json")


@pytest.mark.parametrize(
    "path", [SCHEDULER_CONFIG, SCHEDULER_CONFIG.parent / "manifests/scheduler.yaml"]
)
def test_the_shipped_configurations_are_clean(path):
    result = doctor(path)
    assert (result.status, result.json) == (0, [])
    assert "no cluster was examined" in result.err


@pytest.mark.parametrize(
    ("config", "level", "fix"),
    [
        (edited({"nodeCacheCapable": None}), "problem", "set nodeCacheCapable: true"),
        (edited({"ignorable": True}), "problem", "set ignorable: false"),
        (edited(percentageOfNodesToScore=None), "problem", "set percentageOfNodesToScore: 100"),
        (edited(profiles=[{"percentageOfNodesToScore": 50}]), "problem", "ToScore: 100"),
        (edited(extenders=[]), "problem", "add one with urlPrefix"),
        (edited({"bindVerb": None}), "problem", "set bindVerb: bind"),
        (edited({"filterVerb": "predicates"}), "problem", "set filterVerb: filter"),
        (edited({"urlPrefix": "http://gpu:9000"}), "note", "if that is numafit's --bind"),
        (edited({"urlPrefix": "http://127.0.0.1:8888/gpu"}), "problem", "URL has no path"),
        (edited({"urlPrefix": "http://localhost:8888/numafit"}), "problem", "remove the path"),
        (edited({"weight": 0}), "problem", "set weight"),
        (edited({"urlPrefix": "127.0.0.1:8888"}), "problem", "urlPrefix: http://"),
        (edited({"httpTimout": "5s"}), "problem", "httpTimeout"),
        (edited({"httpTimeout": "3s"}), "problem", "set httpTimeout: 30s"),
        (edited({"httpTimeout": "30"}), "problem", "set httpTimeout: 30s"),
        (edited({"httpTimeout": 0}), "problem", "set httpTimeout: 30s"),
        (edited({"httpTimeout": "0"}), "note", "set httpTimeout: 30s"),
        (edited({"httpTimeout": "1d"}), "problem", "set httpTimeout: 30s"),
        (edited({"httpTimeout": "30mm"}), "problem", "set httpTimeout: 30s"),
        (edited({"httpTimeout": "5000000us"}), "note", "set httpTimeout: 30s"),
        (edited({"httpTimeout": "5s"}), "note", "set httpTimeout: 30s"),
        (edited({"httpTimeout": None}), "note", "set httpTimeout: 30s"),
        (edited({"enableHTTPS": True}), "problem", "tlsConfig.caFile"),
        (edited({"preemptVerb": None}), "note", "set preemptVerb: preempt"),
        (edited({"managedResources": [{"name": "a.io/b"}]}), "note", "remove managedResources"),
    ],
)
def test_each_mistake_has_its_fix(tmp_path, config, level, fix):
    result = doctor(saved(tmp_path / "scheduler.json", config))
    (finding,) = result.json
    assert (result.status, finding["level"]) == (level == "problem", level)
    assert fix in finding["fix"]


def test_a_timeout_below_numafits_own_is_a_problem(tmp_path):
    config = saved(tmp_path / "numafit.json", {"httpTimeout": "1m"})
    result = numafit("doctor", "--scheduler-config", SCHEDULER_CONFIG, "--config", config)

    assert (result.status, "counts on 60 s" in " ".join(result.out.split())) == (1, True)


def test_other_extenders_and_an_overridden_percentage_are_left_alone(tmp_path):
    config = edited(percentageOfNodesToScore=10, profiles=[{"percentageOfNodesToScore": 100}])
    config["extenders"].insert(0, {"urlPrefix": "http://gpu-share", "filterVerb": "filter"})
    assert doctor(saved(tmp_path / "scheduler.json", config)).json == []


def test_a_finding_names_its_line(tmp_path):
    text = SCHEDULER_CONFIG.read_text().replace("ignorable: false", "ignorable: yes")
    path = tmp_path / "scheduler.yaml"
    path.write_text(text.replace("\n", "\r\n"), encoding="utf-16", newline="")
    line = text[: text.index("ignorable: yes")].count("\n") + 1
    assert doctor(path).json[0]["objects"] == [f"{path}:{line}"]


@pytest.mark.parametrize(
    ("content", "message"),
    [({"kind": "Pod"}, "holds no KubeScheduler"), (edited({"ignorable": "x"}), "true or false")],
)
def test_a_file_that_cannot_be_checked_is_an_error(tmp_path, content, message):
    result = doctor(saved(tmp_path / "scheduler.json", content))
    assert result.status == 2
    assert message in result.err


VGPU = {
    "urlPrefix": "http://127.0.0.1:9001",
    "filterVerb": "filter",
    "bindVerb": "bind",
    "weight": 1,
    "nodeCacheCapable": True,
    "managedResources": [{"name": "example.com/vgpu"}],
}


def beside(other, ours=()):
    config = edited(ours)
    config["extenders"].append(other)
    return config


WILL_NOT_START = {
    "two-binders": beside(VGPU),
    "weightless-other": beside({"urlPrefix": "http://gpu", "prioritizeVerb": "score"}),
    "typo-in-other": beside({"urlPrefix": "http://gpu", "filterverb": "filter"}),
    "managed-cpu": beside({"urlPrefix": "http://gpu", "managedResources": [{"name": "cpu"}]}),
    "typo-at-the-top": edited(leaderelection={}),
    "typo-in-profile": edited(profiles=[{"schedulerName": "numafit", "pluginconfig": []}]),
}


@pytest.mark.parametrize(
    "config", [edited(), *WILL_NOT_START.values()], ids=["ok", *WILL_NOT_START]
)
def test_it_agrees_with_kube_scheduler_on_what_will_not_start(tmp_path, binary, config):
    path = saved(tmp_path / "scheduler.json", config)
    flags = [f"--config={path}", f"--write-config-to={tmp_path}/out", "--secure-port=0"]
    command = [binary("kube-scheduler"), *flags, "--master=http://127.0.0.1:1"]
    real = subprocess.run(command, capture_output=True, text=True, timeout=60)

    result = doctor(path)

    assert result.status == real.returncode == (config != edited()), real.stderr
    assert ["will not start" in each["message"] for each in result.json] == [True] * result.status


def test_a_second_binder_is_never_the_fix(tmp_path):
    (finding,) = doctor(saved(tmp_path / "s.json", beside(VGPU, {"bindVerb": None}))).json
    assert (finding["level"], "set bindVerb" in finding["fix"]) == ("note", False)
    assert "http://127.0.0.1:9001 binds" in finding["message"]


def test_of_two_binders_numafit_is_the_one_to_give_way(tmp_path):
    (finding,) = doctor(saved(tmp_path / "s.json", beside(VGPU))).json
    assert "take bindVerb away from numafit" in finding["fix"]
    config = beside(VGPU, {"bindVerb": None})
    config["extenders"].append(VGPU | {"urlPrefix": "http://gpu"})
    (finding,) = doctor(saved(tmp_path / "s.json", config)).json
    assert (finding["level"], "numafit" in finding["fix"]) == ("problem", False)


def test_numafit_is_to_be_asked_before_another_binder(tmp_path):
    config = beside(VGPU, {"bindVerb": None, "httpTimeout": "3s"})
    config["extenders"].reverse()
    result = doctor(saved(tmp_path / "s.json", config))
    assert result.status == 0
    assert [each["fix"] for each in result.json][1:] == ["put numafit first under extenders"]


@pytest.mark.parametrize(
    "other",
    [
        VGPU,
        VGPU | {"prioritizeVerb": "prioritize"},
        {"urlPrefix": "http://gpu-share:8888", "filterVerb": "filter"},
        edited({"urlPrefix": "http://gpu:80", "preemptVerb": None})["extenders"][0],
        {"urlPrefix": "http://[", "filterVerb": "filter"},
    ],
)
def test_an_only_extender_that_is_not_numafit(tmp_path, other):
    (finding,) = doctor(saved(tmp_path / "s.json", edited(extenders=[other]))).json
    assert (finding["level"], "never asks numafit" in finding["message"]) == ("problem", True)


@pytest.mark.parametrize("url", ["http://localhost:7000/", "https://numafit.example:443/a"])
def test_numafit_at_another_address(tmp_path, url):
    assert doctor(saved(tmp_path / "s.json", edited({"urlPrefix": url}))).json == []


@settings(max_examples=50)
@given(damaged(beside(VGPU)))
def test_fuzz(tmp_path_factory, config):
    result = doctor(saved(tmp_path_factory.getbasetemp() / "fuzzed.json", config))
    assert result.status in (0, 1) or "fuzzed.json" in result.err
