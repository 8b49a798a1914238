from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.cli.main import main
from extender.config.loader import parse_config
from extender.discover.pools import make_pools
from extender.errors import ClusterError
from extender.fields import Fields
from extender.kube.configz import Machine, ask, cpu_shape

HOST = "kubernetes.io/hostname"
POLICIES = ("none", "restricted", "best-effort")


def answers(*nodes):
    """Each node is the index of its policy, and its labels."""
    return [
        (Machine(f"n{n}", labels, "amd64", 2), {"kubelet": {"topologyManagerPolicy": POLICIES[k]}})
        for n, (k, labels) in enumerate(nodes)
    ]


@pytest.mark.parametrize(
    ("nodes", "selectors"),
    [
        pytest.param([(0, {"a": "x"}), (0, {"a": "y"})], [{}], id="all-alike"),
        pytest.param(
            [(0, {"az": "1", "pool": "x", HOST: "n0"}), (1, {"az": "2", "pool": "y", HOST: "n1"})],
            [{"pool": "x"}, {"pool": "y"}],
            id="a-pool-label-beats-a-coincidence",
        ),
        pytest.param(
            [(0, {"a": "1", "b": "1"}), (1, {"a": "1", "b": "2"}), (1, {"a": "2", "b": "1"})],
            [{"a": "1", "b": "1"}, {"b": "2"}, {"a": "2"}],
            id="two-labels-together",
        ),
        pytest.param(
            [(0, {"pool": "x", HOST: "n0"}), (1, {"pool": "x", HOST: "n1"})],
            [{HOST: "n0"}, {HOST: "n1"}],
            id="hostname-as-a-last-resort",
        ),
    ],
)
def test_selectors(nodes, selectors):
    pools, stranded = make_pools(answers(*nodes))
    assert ([pool.entry["selector"] for pool in pools], stranded) == (selectors, [])


def test_nodes_that_no_label_tells_apart_are_named():
    assert make_pools(answers((0, {"a": "1"}), (1, {"a": "1"}))) == ([], ["n0", "n1"])


labels = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["", "x", "x-2", "true"]))


@given(st.lists(st.tuples(st.integers(0, 2), labels), max_size=8))
def test_no_node_gets_another_nodes_settings(nodes):
    pools, stranded = make_pools(answers(*nodes))
    config = parse_config(Fields({"nodePools": [pool.entry for pool in pools]}))
    for index, (kind, node_labels) in enumerate(nodes):
        pool = config.pool_for(node_labels)
        assert pool.kubelet.policy == POLICIES[kind] if pool else f"n{index}" in stranded


@pytest.mark.parametrize(
    ("architecture", "counts", "expected"),
    [
        ("amd64", (128, 32, 2), {"threadsPerCore": 2, "zonesPerSocket": 2}),
        ("arm64", (128, 128, 2), {"threadsPerCore": 1, "zonesPerSocket": 2}),
        ("amd64", (20, 14, 1), {"zonesPerSocket": 4}),  # cores of two kinds
        ("amd64", (0, 0, 0), {}),
    ],
)
def test_cpu_shape(architecture, counts, expected):
    gauges = zip(("cores", "physical_cores", "sockets"), counts, strict=True)
    metrics = "".join(f'machine_cpu_{name}{{boot_id="x"}} {count}\n' for name, count in gauges)
    assert cpu_shape(metrics, Machine("n", {}, architecture, 4)) == expected


def _ask(reply):
    proxy = SimpleNamespace(configz=lambda *_: reply, cadvisor_metrics=lambda *_: "")
    return ask(proxy, Machine("n", {}, "amd64", 2), 1)


def test_a_needed_thread_count_that_is_missing_is_reported():
    config = {"cpuManagerPolicy": "static", "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
    assert _ask({"kubeletconfig": config}) == ({"kubelet": config}, ("threadsPerCore",))


@pytest.mark.parametrize("reply", [{}, {"kubeletconfig": {"cpuManagerPolicy": "dynamic"}}])
def test_an_unreadable_configuration_fails_that_node(reply):
    with pytest.raises(ClusterError, match="/configz cannot be read: kubeletconfig"):
        _ask(reply)


def test_a_snapshot_is_refused_with_the_reason(tmp_path, capsys):
    assert main(["discover", "--snapshot", str(tmp_path)]) == 2
    assert "does not hold the kubelets' configuration" in capsys.readouterr().err
