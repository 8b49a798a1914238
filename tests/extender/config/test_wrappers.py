import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.config.loader import parse_config, read_config
from extender.errors import FieldError, InputError
from extender.fields import Fields
from policies.admission.settings import DeclaredSettings
from policies.topology import CpuOptions, CpuTopology, Policy, Scope
from tests.commands import numafit, saved
from tests.damage import damaged
from tests.rig import cpus, machine

FIELDS = {
    "cpuManagerPolicy": "static",
    "cpuManagerPolicyOptions": {"full-pcpus-only": "true"},
    "memoryManagerPolicy": "Static",
    "reservedSystemCPUs": "0,16",
    "topologyManagerPolicy": "single-numa-node",
    "topologyManagerScope": "pod",
}
FLAGS = {
    "--cpu-manager-policy": "static",
    "--cpu-manager-policy-options": "full-pcpus-only=true,strict-cpu-reservation=true",
    "--memory-manager-policy": "Static",
    "--reserved-cpus": "0,16",
    "--topology-manager-policy": "single-numa-node",
    "--topology-manager-scope": "pod",
    "--node-labels": "a=b",
}
SETTINGS = DeclaredSettings(
    Policy.SINGLE_NUMA_NODE,
    Scope.POD,
    static_cpu=True,
    static_memory=True,
    cpu_options=CpuOptions(full_pcpus_only=True),
    cpus=CpuTopology(zones_per_socket=0, reserved_cpus=frozenset({0, 16})),
)


def profile(policy, snippet="{}", **spec):
    return {
        "kind": "PerformanceProfile",
        "metadata": {"annotations": {"kubeletconfig.experimental": snippet}},
        "spec": {"cpu": {"reserved": "0,16"}, "numa": {"topologyPolicy": policy}, **spec},
    }


def node_config(**kubelet):
    return {"kind": "NodeConfig", "spec": {"kubelet": kubelet}}


WRAPPED = [
    {"kind": "KubeletConfig", "spec": {"kubeletConfig": FIELDS}},
    profile("single-numa-node", '{"topologyManagerScope": "pod", "cpuManagerPolicy": "none"}'),
    node_config(config=FIELDS),
    node_config(config=FIELDS | {"reservedSystemCPUs": "1"}, flags=["--reserved-cpus=0,16"]),
]


def read(kubelet):
    return read_config("c.json", json.dumps({"nodePools": [{"kubelet": kubelet}]}))


def settings_of(kubelet):
    config = read(kubelet)
    assert config.ignored == ()
    return config.node_pools[0].kubelet


@pytest.mark.parametrize("wrapper", WRAPPED)
def test_the_settings_are_read_and_decide_a_verdict(wrapper, tmp_path):
    assert settings_of(wrapper) == SETTINGS

    config = saved(tmp_path / "c.json", {"nodePools": [{"threadsPerCore": 2, "kubelet": wrapper}]})
    cluster = saved(tmp_path / "cluster.json", list(machine("n", 8, 8)))
    pod = saved(tmp_path / "pod.json", cpus("odd", 1))
    result = numafit("explain", "-f", pod, "--snapshot", cluster, "--config", config, "-o", "json")
    assert result.json[0]["nodes"][0]["code"] == "SMTAlignmentError"


@pytest.mark.parametrize(
    ("wrapper", "expected"),
    [
        (profile(None), {"policy": Policy.BEST_EFFORT, "static_memory": None}),
        (profile("restricted"), {"static_memory": True, "cpu_options": CpuOptions()}),
        (
            profile(
                "single-numa-node", '{"cpuManagerPolicyOptions": {"full-pcpus-only": "false"}}'
            ),
            {"cpu_options": CpuOptions()},
        ),
        (
            profile(None, cpu={"reserved": "0", "shared": "1"}),
            {"cpus": CpuTopology(zones_per_socket=0, reserved_cpus={0})},
        ),
        (
            profile(None, cpu={"reserved": "0", "shared": "1"}, workloadHints={"mixedCpus": True}),
            {"cpus": CpuTopology(zones_per_socket=0, reserved_cpus={0, 1})},
        ),
    ],
)
def test_what_a_performance_profile_implies(wrapper, expected):
    settings = settings_of(wrapper)
    assert {key: getattr(settings, key) for key in expected} == expected


@given(st.permutations(list(FLAGS.items())), st.data())
def test_flags_in_any_order_and_spelling(flags, data):
    entries = []
    for flag, value in flags:
        forms = [[f"{flag}={value}"], [f'{flag}="{value}"'], [f"{flag} {value}"], [flag, value]]
        entries += data.draw(st.sampled_from(forms))
    assert settings_of(node_config(flags=entries)) == SETTINGS


@pytest.mark.parametrize(
    ("kubelet", "what"),
    [
        ({"kind": "MachineConfig", "spec": FIELDS}, "this MachineConfig"),
        ({"kind": "KubeletConfig", "spec": {"kubeletconfig": FIELDS}}, "this KubeletConfig"),
        (node_config(config={"maxPods": 9}), "this NodeConfig"),
        ({"kubeletConfig": FIELDS}, "['kubeletConfig']"),
        ({"cpu-manager-policy": "static"}, "['cpu-manager-policy']"),
    ],
)
def test_it_says_when_nothing_was_read(kubelet, what, caplog):
    warning = read(kubelet).ignored[0]
    assert warning.startswith(f"c.json:1: nodePools[0].kubelet: nothing was read from {what};")
    assert warning in caplog.messages


def test_a_kubelet_configuration_may_have_none_of_the_fields():
    assert settings_of({"kind": "KubeletConfiguration", "maxPods": 9}) == DeclaredSettings()


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        (profile("SingleNUMANode"), "spec.numa.topologyPolicy: expected one of"),
        (profile(None, "{"), "kubeletconfig.experimental: is not valid JSON"),
        (node_config(flags=["--cpu-manager-policy=Static"]), "write static or none"),
        (node_config(flags=["--cpu-manager-policy"]), "has no value"),
        (node_config(flags=["--cpu-manager-policy-options=full-pcpus-only"]), "write NAME=VALUE"),
    ],
)
def test_a_mistake_inside_is_named_and_does_not_stop_serve(wrapper, message):
    config = read(wrapper)
    (warning,) = config.ignored
    assert message in warning
    assert config.node_pools[0].kubelet == DeclaredSettings()


def test_fields_beside_a_wrapper_win_and_must_be_valid():
    assert settings_of(WRAPPED[0] | {"topologyManagerScope": "container"}).scope is Scope.CONTAINER
    with pytest.raises(InputError, match="write static or none"):
        read(WRAPPED[0] | {"cpuManagerPolicy": "Static"})


@pytest.mark.parametrize(
    ("kubelet", "message"),
    [
        ({"kind": "KubeletConfiguration", "spec": FIELDS}, "kubelet.spec: is ignored"),
        (profile(None, numa={"topologyPolcy": "restricted"}), "mean 'topologyPolicy'"),
        (profile(None, nuam={"topologyPolicy": "restricted"}), "mean 'numa'"),
        (profile(None, cpu={"reservd": "0", "isolated": "1", "offlined": "2"}), "mean 'reserved'"),
        (node_config(config=FIELDS, flag=[]), "mean 'flags'"),
        (
            node_config(config=FIELDS, flags=["--topology-manager-polcy=x --reserved-memory=0"]),
            "mean '--topology-manager-policy'",
        ),
    ],
)
def test_a_setting_that_is_dropped_gives_a_warning(kubelet, message):
    (warning,) = read(kubelet).ignored
    assert message in warning


@given(st.sampled_from(WRAPPED).flatmap(damaged))
def test_fuzz(wrapper):
    with suppress(FieldError):
        assert len(parse_config(Fields({"nodePools": [{"kubelet": wrapper}]})).node_pools) == 1
