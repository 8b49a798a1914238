import pytest

from tests.lab import run_numafit
from tests.lab.kubelet import Machine


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--node-name="], "--node-name or in $NODE_NAME"),
        (["--kubelet-dir={tmp}/none"], "no such folder"),
        (["--sys-dir={tmp}"], "has no NUMA zones; --sys-dir must be the node's /sys"),
        (["--kubelet-url=http://127.0.0.1:1"], "must start with https://"),
        (["--kubelet-ca={tmp}/none"], "no such file"),
        ([], "cannot reach the kubelet"),
    ],
)
def test_a_mistake_is_named(tmp_path, flags, cause):
    Machine().write(tmp_path)
    usual = ["--node-name=n", "--kubelet-dir={tmp}", "--sys-dir={tmp}/sys", "--once"]

    result = run_numafit("agent", *(each.format(tmp=tmp_path) for each in usual + flags))

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
