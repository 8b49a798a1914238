import json
import os
import pty
import subprocess
import sys
import sysconfig
from contextlib import suppress

import pytest

from extender import terminal
from extender.cli.console import Console
from tests.commands import numafit, saved
from tests.lab import run_numafit
from tests.lab.objects import make_node, make_nrt, make_pod
from tests.rig import cpu_zones, cpus, machine

CLUSTER = [*machine("worker-1", 6, 7), *machine("worker-2", 5, 5), make_node("small", {"cpu": 2})]


@pytest.fixture
def snapshot(tmp_path):
    return saved(tmp_path / "cluster.json", [*CLUSTER, cpus("trainer", 8, namespace="ml")])


def deployment(cpu, replicas):
    spec = {"replicas": replicas, "template": cpus("", cpu)}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": spec,
    }


def test_a_pending_pod_is_explained(snapshot):
    status, out, err = numafit("explain", "pod/trainer", "-n", "ml", "--snapshot", snapshot)

    assert (status, err) == (1, "")
    assert out.startswith("Pod ml/trainer fits on none of 3 nodes\n")
    assert (
        "  worker-1 (policy single-numa-node, scope container)\n"
        "    container app needs 8 CPUs in one zone; node-0 has 6, node-1 has 7\n"
        "            cpu free\n"
        "    node-0  [##......] 6 of 8\n"
        "    node-1  [#.......] 7 of 8\n"
        "  worker-2 "
    ) in out
    assert (
        "  Add 1 node like worker-1. Checked: it fits then.\n"
        "  Or lower cpu of container app from 8 to 7. Checked: it fits then, on worker-1.\n"
    ) in out
    assert all(check in out.splitlines()[-1] for check in ("ports", "affinity", "volumes"))


@pytest.mark.parametrize(
    ("flags", "status", "expected"),
    [
        ((), 0, "it has 9, so try --replicas 9"),
        (("--replicas", 4), 0, "4 of 4 replicas fit"),
        (("--replicas", 2**31 - 1), 1, "With 4 placed, replica 5 fits nowhere"),
    ],
)
def test_replicas(snapshot, tmp_path, flags, status, expected):
    manifest = saved(tmp_path / "web.json", deployment(4, 9))
    result = numafit("explain", "-f", manifest, "--snapshot", snapshot, *flags)
    assert result.status == status
    assert expected in result.out


def test_json_lists_every_node_and_a_bad_manifest_costs_only_itself(snapshot, tmp_path):
    pods = [make_pod("bad", {"cpu": "1,5"}), deployment(6, 1), make_pod("vast", {"cpu": "1e30"})]
    manifests = saved(tmp_path / "pods.json", pods)
    result = numafit("explain", "-f", manifests, "--snapshot", snapshot, "-o", "json")

    assert result.status == 2
    assert result.err.count("write 1.5") == 1
    web, vast = result.json
    assert (web["kind"], web["name"], web["replicasThatFit"]) == ("Deployment", "web", 1)
    assert [(node["name"], node["fits"]) for node in web["nodes"]] == [
        ("small", False),
        ("worker-1", True),
        ("worker-2", False),
    ]
    assert vast["requests"]["cpu"] == 10**33


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "either a pod's name or -f"),
        (("trainer",), "there is one in ml, so give -n"),
        (("traner", "-n", "ml"), "did you mean 'trainer'?"),
        (("deployment/web",), "kubectl get deployment"),
        (("trainer", "--replicas", "0"), "whole number from 1"),
        (("-f", "absent.yaml"), "absent.yaml: cannot be read"),
    ],
)
def test_bad_usage(snapshot, words, message):
    status, out, err = numafit("explain", *words, "--snapshot", snapshot)
    assert (status, out) == (2, "")
    assert message in err


def test_a_large_cluster_gives_a_short_answer_and_a_stray_nrt_a_notice(tmp_path):
    nodes = [each for index in range(400) for each in machine(f"n{index}", index % 7, 3)]
    objects = [*nodes, make_nrt("ghost\x1b[2J", cpu_zones(8, 8)), cpus("p", 8)]
    _, out, err = numafit("explain", "p", "--snapshot", saved(tmp_path / "all.json", objects))

    assert len(out.splitlines()) < 40
    assert "n0, n1, n10 and 397 more" in out
    assert "no Node of the same name: ghost\\x1b[2J" in err


def test_an_ascii_terminal_still_gets_text_and_valid_json(snapshot, tmp_path):
    words = ("explain", "-f", saved(tmp_path / "pod.json", cpus("zoë", 1)), "--snapshot", snapshot)
    env = {"PYTHONIOENCODING": "ascii"}
    assert "default/zo\\xeb fits" in run_numafit(*words, env=env).stdout
    assert json.loads(run_numafit(*words, "-o", "json", env=env).stdout)[0]["name"] == "zoë"


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_asks_for_none(snapshot, no_color):
    ours, theirs = pty.openpty()
    words = ("explain", "trainer", "-n", "ml", "--snapshot", snapshot)
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    with subprocess.Popen([sys.executable, "-m", "extender", *words], stdout=theirs, env=env):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal tells of its end
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    assert b"fits on none" in shown
    assert (b"\x1b[31m" in shown) == (not no_color)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_on_a_terminal_only(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(terminal, "_QUIET_START", 0)
    monkeypatch.setattr(terminal, "_REDRAW", 0)
    monkeypatch.setenv("TERM", "xterm")
    with Console("explain") as console:
        console.progress.begin("listing pods")
        console.progress.step()
    drawn = "\r\x1b[Klisting pods ...\r\x1b[Klisting pods: 1\r\x1b[K"
    assert capsys.readouterr().err == (drawn if is_terminal else "")


def test_kubectl_runs_it_on_a_live_cluster_with_the_right_to_read_only(control, binary):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader"}}
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    control.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader"}},
        {**rbac, "kind": "ClusterRole", "rules": rules},
        {
            **rbac,
            "kind": "ClusterRoleBinding",
            "roleRef": {"kind": "ClusterRole", "name": "reader"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "reader"}],
        },
        *CLUSTER,
        make_pod("trainer", {"cpu": 7, "memory": "1Gi"}, namespace="ml"),
    )
    kubeconfig = control.kubeconfig_for_service_account("reader")
    settings = json.loads(kubeconfig.read_text())
    settings["contexts"][0]["context"]["namespace"] = "ml"
    kubeconfig.write_text(json.dumps(settings))

    result = subprocess.run(
        [binary("kubectl"), "numafit", "explain", "trainer", "-o", "json"],
        env={**os.environ, "KUBECONFIG": str(kubeconfig), "PATH": sysconfig.get_path("scripts")},
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert (result.returncode, result.stderr.count("\n")) == (0, 1)
    assert "using the default configuration" in result.stderr
    (answer,) = json.loads(result.stdout)
    assert [node["name"] for node in answer["nodes"] if node["fits"]] == ["worker-1"]
    missing = numafit("explain", "trainer", "-n", "default", "--kubeconfig", kubeconfig)
    assert missing.status == 2
    assert "not found in namespace 'default'" in missing.err
