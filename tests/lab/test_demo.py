import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import BinaryUnavailableError, wait_for
from tests.lab.demo.__main__ import main

STORY = [
    ("worker-a", "FAILS"),
    ("worker-b", "starts"),
    ("worker-a", "FAILS"),
    ("worker-c", "starts"),
    ("worker-a", "FAILS"),
    ("-", "waits"),
    ("worker-a", "starts"),
    ("worker-a", "starts"),
]


def fates(output):
    return re.findall(r"^  (?:scheduler alone|with numafit) +(\S+) +(\S+)", output, re.MULTILINE)


@pytest.fixture
def demo(binary, tmp_path, request):
    """The running demo, with its temporary files in `tmp_path`."""
    for name in ("etcd", "kube-scheduler"):
        binary(name)
    with subprocess.Popen(
        [sys.executable, "-m", "tests.lab.demo", *getattr(request, "param", ())],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process
        process.kill()


@pytest.mark.usefixtures("shared_kubelet_control")  # skips where no kubelet can run
def test_real_kubelets_play_the_story(demo, tmp_path):
    output, _ = demo.communicate(timeout=240)
    assert (demo.returncode, fates(output)) == (0, STORY)
    assert "TopologyAffinityError: Pod was rejected" in output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("demo", [["--no-kubelets"]], indirect=True)
def test_the_real_scheduler_plays_the_story(demo, tmp_path):
    output, _ = demo.communicate(timeout=240)
    assert (demo.returncode, fates(output)) == (0, STORY)
    assert "booked in zone node-1, which had 9 CPUs free" in output
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_cleans_up(demo, tmp_path):
    wait_for(lambda: list(tmp_path.glob("*/kube-apiserver-*.log")), "the API server to start")
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 130
    assert list(tmp_path.iterdir()) == []


def test_without_the_binaries_a_snapshot_plays_it(monkeypatch, capsys):
    def unavailable(name):
        raise BinaryUnavailableError(f"conda-forge has no {name} for this platform")

    for module in ("control_plane", "demo.real"):
        monkeypatch.setattr(f"tests.lab.{module}.find_binary", unavailable)
    assert main([]) == 0
    output, notices = capsys.readouterr()
    assert "uses a snapshot: conda-forge has no etcd" in notices
    assert fates(output) == STORY
