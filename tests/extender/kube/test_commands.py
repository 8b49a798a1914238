"""Every command that reads a cluster says in one line why it cannot log in."""

import sys
from pathlib import Path

import pytest

from tests.commands import numafit
from tests.lab import run_numafit

from .scripted import write_kubeconfig

ROOT = Path(__file__).parents[3]
COMMANDS = [
    "serve --bind 127.0.0.1:0",
    "webhook --bind 127.0.0.1:0",
    "explain web",
    "plan drain worker",
    "zones",
    "recommend --once",
    "discover",
    "doctor",
]


@pytest.fixture(params=["exec plugin 'no-such-login' was not found", "a SOCKS proxy needs"])
def cause(request):
    return request.param


@pytest.fixture
def kubeconfig(cause, server, tmp_path):
    if "SOCKS" in cause:
        proxy = {"proxy-url": server.url.replace("http", "socks5")}
        return write_kubeconfig(tmp_path / "config", server.url, {}, **proxy)
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "no-such-login"}
    return write_kubeconfig(tmp_path / "config", server.url, {"exec": plugin})


@pytest.mark.parametrize("command", COMMANDS)
def test_the_cause_is_the_only_line(command, cause, kubeconfig, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "socks", None)
    result = numafit(*command.split(), "--kubeconfig", kubeconfig)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert not server.requests


def test_nor_does_a_library_add_a_line_in_the_agents_process(cause, kubeconfig, tmp_path):
    zone = tmp_path / "devices/system/node/node0"
    zone.mkdir(parents=True)
    (zone / "distance").write_text("10")
    (zone / "meminfo").write_text("Node 0 MemTotal: 1024 kB")
    (tmp_path / "socks.py").write_text("raise ImportError")
    flags = ["--kubelet-dir", tmp_path, "--sys-dir", tmp_path, "--kubeconfig", kubeconfig]
    result = run_numafit("agent", "--node-name=n", *flags, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
