import re
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given

from extender.config.loader import load_config, parse_config
from extender.config.model import Config, ImageLocality, Mode, NodePool
from extender.errors import FieldError, InputError
from extender.fields import Fields
from policies.admission.settings import DeclaredSettings
from policies.scoring import Scoring, Strategy
from policies.topology import CpuOptions, CpuTopology, Policy, Scope, TopologyOptions
from tests.damage import damaged, each_single_fault

EVERY_KEY = """
nodePools:
  - name: gpu
    selector: {pool: gpu, example.com/gpu: true}
    threadsPerCore: 2
    zonesPerSocket: "4"
    mode: enforce
    kubelet:
      kind: KubeletConfiguration
      cpuManagerReconcilePeriod: 10s
      reservedMemory: [{numaNode: 0}]
      topologyManagerPolicy: restricted
      topologyManagerScope: pod
      topologyManagerPolicyOptions:
        prefer-closest-numa-nodes: true
        max-allowable-numa-nodes: "16"
      cpuManagerPolicy: static
      cpuManagerPolicyOptions:
        full-pcpus-only: "true"
        distribute-cpus-across-numa: "1"
        align-by-socket: yes
        strict-cpu-reservation: "true"
      memoryManagerPolicy: None
      reservedSystemCPUs: 0-1, 32
mode: observe
shortlist: 50
exporterPeriod: 1m30s
probeOverhead: {cpu: 0.05, memory: 1Mi}
scoring:
  strategy: MostAllocated
  weights: {cpu: 2, memory: 0, example.com/gpu: 5}
  imageLocality: {weight: 20, ignoredHandlers: [kata]}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(str(tmp_path / "config.yaml"))

    return load


def test_every_key(load, caplog):
    kubelet = DeclaredSettings(
        policy=Policy.RESTRICTED,
        scope=Scope.POD,
        static_cpu=True,
        static_memory=False,
        topology_options=TopologyOptions(prefer_closest=True, max_allowable_zones=16),
        cpu_options=CpuOptions(
            full_pcpus_only=True, distribute_cpus_across_numa=True, align_by_socket=True
        ),
        cpus=CpuTopology(
            threads_per_core=2, zones_per_socket=4, reserved_cpus=frozenset({0, 1, 32})
        ),
    )
    selector = {"pool": "gpu", "example.com/gpu": "true"}
    assert load(EVERY_KEY) == Config(
        node_pools=(NodePool("gpu", selector, kubelet, Mode.ENFORCE),),
        mode=Mode.OBSERVE,
        scoring=Scoring(Strategy.MOST_ALLOCATED, (("cpu", 2), ("example.com/gpu", 5))),
        image_locality=ImageLocality(20, frozenset({"kata"})),
        shortlist=50,
        probe_overhead=(("cpu", 50), ("memory", 2**20)),
        exporter_period=90,
    )
    assert not caplog.messages


def test_no_file_and_an_empty_one_give_the_defaults(load):
    assert load_config(None) == load("# nothing yet\n") == load("scoring:\nmode:") == Config()


def test_the_first_matching_pool_wins(load):
    config = load("nodePools: [{selector: {rack: 01}}, {name: rest}]")
    assert config.pool_for({"rack": "01", "zone": "a"}).name == "pool-1"
    assert config.pool_for({"rack": "1"}).name == "rest"


def test_a_pool_keeps_its_own_keys_when_it_merges_another(load):
    config = load("nodePools: [&a {name: a, threadsPerCore: 2}, {name: b, <<: *a}]")
    assert (config.node_pools[1].name, config.node_pools[1].kubelet.cpus.threads_per_core) == (
        "b",
        2,
    )


def test_a_configz_reply_may_be_pasted(load):
    config = load('nodePools: [{kubelet: {"kubeletconfig": {"cpuManagerPolicy": "static"}}}]')
    assert config.node_pools[0].kubelet == DeclaredSettings(static_cpu=True)


def in_kubelet(setting):
    return f"nodePools: [{{kubelet: {{{setting}}}}}]"


@pytest.mark.parametrize(
    ("text", "key", "fix"),
    [
        ("nodepool: []", "nodepool", "nearest valid one is 'nodePools'"),
        ("scoring: {stratgy: x}", "scoring.stratgy", "nearest valid one is 'strategy'"),
        ("nodePools: [{threads: 2}]", "nodePools[0].threads", "is 'threadsPerCore'"),
        ("probeOverhead: {mem: 1}", "probeOverhead.mem", "is 'memory'"),
        ("probeOverhead: {memory: 1MB}", "probeOverhead.memory", "write 1Mi"),
        ("probeOverhead: {cpu: -1}", "probeOverhead.cpu", "must be 0 or more"),
        ("mode: Observe", "mode", "did you mean observe?"),
        ("mode: '{{ .Values.mode }}'", "mode", "unrendered template"),
        ("shortlist: off", "shortlist", "whole number from 0"),
        ("exporterPeriod: 60", "exporterPeriod", "such as 60s"),
        ("exporterPeriod: 0s", "exporterPeriod", "from 1s"),
        ("scoring: {weights: {cpus: 1}}", "weights.cpus", "is 'cpu'"),
        ("scoring: {weights: {cpu: 0}}", "scoring.weights", "at least one"),
        ("scoring: {weights: {cpu: 0.5}}", "weights.cpu", "whole number"),
        ("scoring: {imageLocality: {weight: 101}}", "imageLocality.weight", "0 to 100"),
        ("scoring: {imageLocality: {ignoredHandlers: kata}}", "ignoredHandlers", "a list"),
        ("nodePools: {name: a}", "nodePools", "expected a list"),
        ("nodePools: [{name: a}, {name: a}]", "nodePools[1].name", "rename one"),
        ("nodePools: [{selector: pool=gpu}]", "selector", "selector: {pool: gpu}"),
        ("nodePools: [{selector: {matchLabels: {a: b}}}]", "matchLabels", "labels directly"),
        ("nodePools: [{selector: {pool: gpu*}}]", "selector.pool", "one exact label"),
        ("nodePools: [{threadsPerCore: 0}]", "threadsPerCore", "from 1 to 8"),
        ("kind: KubeletConfiguration", "kind", "under a pool's `kubelet` key"),
        (in_kubelet("topologyManagerPolicy: SingleNUMANode"), "Policy", "mean single-numa-node?"),
        (in_kubelet("memoryManagerPolicy: static"), "Policy", "write Static or None"),
        (in_kubelet("cpuManagerPolicyOptions: {full-pcpus-only: 2}"), "only", 'write "true"'),
        (in_kubelet("reservedSystemCPUs: 3-1"), "CPUs", "0-1,32-33"),
        (in_kubelet("reservedSystemCPUs: 0-99999999999"), "CPUs", "0-1,32-33"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, text, key, fix):
    with pytest.raises(InputError) as error:
        load(f"# mine\n{text}")
    for part in ("config.yaml:2: ", f"{key}: ", fix):
        assert part in str(error.value)


def test_a_second_document_is_not_ignored(load):
    with pytest.raises(InputError, match=r"config\.yaml:3: a second document"):
        load("mode: observe\n---\nshortlist: 5")


@pytest.mark.parametrize(
    ("setting", "warning"),
    [
        ("cpuManagerPolcy: static", "did you mean 'cpuManagerPolicy'?"),
        ("cpuManagerPolicyOptions: {full-cpus-only: true}", "did you mean 'full-pcpus-only'?"),
        ("cpuManagerPolicyOptions: {full-pcpus-only: true}", "until threadsPerCore is set"),
    ],
)
def test_a_kubelet_setting_with_no_effect_is_a_warning(load, caplog, setting, warning):
    load(in_kubelet(setting))
    assert warning in caplog.text


def test_the_manual_s_example_loads(load):
    manual = (Path(__file__).parents[3] / "docs" / "configuration.md").read_text()
    assert load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]).node_pools


def test_no_single_fault_escapes_as_another_error():
    for config in each_single_fault(yaml.safe_load(EVERY_KEY)):
        with suppress(FieldError):
            assert parse_config(Fields(config)).exporter_period > 0


@given(damaged(yaml.safe_load(EVERY_KEY)))
def test_fuzz(config):
    with suppress(FieldError):
        assert all(weight > 0 for _, weight in parse_config(Fields(config)).scoring.weights)
