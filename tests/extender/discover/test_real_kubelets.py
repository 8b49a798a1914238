"""`numafit discover` and `doctor` against real kubelets, through a real API server's node proxy."""

import json
from contextlib import ExitStack
from dataclasses import replace

import pytest
import yaml

from extender.config.loader import load_config
from policies.admission.settings import DeclaredSettings
from policies.topology import CpuOptions, CpuTopology, Policy, Scope, TopologyOptions
from tests.commands import numafit, saved
from tests.deploy.chart import NAMESPACE, Helm
from tests.lab import ControlPlane, free_port, make_node, run_numafit
from tests.lab.kubelet import KubeletConfig, Machine, Node

SMT = Machine(zones=4, cores_per_zone=2, threads_per_core=2, zones_per_socket=2)
STRICT = {"policy": "restricted", "scope": "pod", "full_pcpus_only": True, "prefer_closest": True}
PLAIN = {"policy": "none", "cpu_policy": "none", "memory_policy": "None"}
NODES = {"a": ("gpu", SMT, STRICT), "b": ("gpu", SMT, STRICT), "c": ("web", Machine(), PLAIN)}


@pytest.fixture(scope="module")
def helm(binary, tmp_path_factory):
    """Of a wider scope, so that the programs are fetched before the network is cut off."""
    binary("kubectl")
    return Helm(binary("helm"), tmp_path_factory.mktemp("helm"))


def test_a_cluster_without_nodes_gives_no_values_that_would_remove_the_pools(control):
    result = run_numafit("discover", "--kubeconfig", control.kubeconfig, "-o", "helm")

    assert (result.returncode, result.stdout) == (2, "")
    assert "the cluster has no nodes" in result.stderr


@pytest.mark.usefixtures("kubelet_control")  # for its private network
def test_discover_prints_a_configuration_that_loads(helm, tmp_path):
    with ExitStack() as stack:
        by_address = ["--kubelet-preferred-address-types=InternalIP"]  # the lab has no DNS
        control = stack.enter_context(ControlPlane(apiserver_args=by_address))
        for name, (pool, machine, options) in NODES.items():
            config = KubeletConfig(port=free_port(), **options)
            stack.enter_context(Node(control, name, machine, config)).publish_nrt()
            control.api.patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": {"pool": pool}}})

        found = run_numafit("discover", "--kubeconfig", control.kubeconfig)
        assert (found.returncode, found.stderr) == (0, "")
        (tmp_path / "config.yaml").write_text(found.stdout)
        gpu, web = load_config(str(tmp_path / "config.yaml")).node_pools
        assert (gpu.selector, web.selector) == ({"pool": "gpu"}, {"pool": "web"})
        assert gpu.kubelet == DeclaredSettings(
            Policy.RESTRICTED,
            Scope.POD,
            static_cpu=True,
            static_memory=True,
            topology_options=TopologyOptions(prefer_closest=True),
            cpu_options=CpuOptions(full_pcpus_only=True),
            cpus=CpuTopology(threads_per_core=2, zones_per_socket=2, reserved_cpus=frozenset({0})),
        )
        assert web.kubelet == DeclaredSettings(Policy.NONE, Scope.CONTAINER, False, False)
        _doctor_compares_pools_with_the_kubelets(control, found.stdout, tmp_path)
        _the_guides_command_puts_them_into_the_chart(control, found.stdout, helm)

        side_by_side = KubeletConfig(port=free_port(), reserved_cpus=(0, 1), **STRICT)
        with Node(control, "d", replace(SMT, adjacent_threads=True), side_by_side):
            other = run_numafit("discover", "--kubeconfig", control.kubeconfig)
        assert other.stdout.count("threadNumbering: adjacent") == 1
        assert "adjacent on d" in other.stderr

        control.create(make_node("no-address", {"cpu": 1}))
        partly = run_numafit("discover", "--kubeconfig", control.kubeconfig)
        assert (partly.returncode, partly.stdout) == (1, found.stdout)
        assert "left out no-address" in partly.stderr

        lister = _may_only_list(control)
        assert (
            "3 nodes: this user may not get nodes/proxy"
            in numafit("doctor", "--kubeconfig", lister, "--config", tmp_path / "config.yaml").out
        )
        denied = run_numafit("discover", "--kubeconfig", lister)
        assert (denied.returncode, denied.stdout) == (2, "")
        assert denied.stderr.count('cannot get resource "nodes/proxy"') == 1


def _the_guides_command_puts_them_into_the_chart(control, discovered, helm):
    helm.kubeconfig = control.kubeconfig
    helm.install_released_values("--set=config.mode=observe")
    result = helm.run_documented("docs/install.md", "numafit discover")
    assert result.returncode == 0, result.stderr
    files = control.api.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/numafit-scheduler")["data"]
    assert yaml.safe_load(files["numafit.yaml"]) == yaml.safe_load(discovered) | {"mode": "observe"}
    helm.run("uninstall", "numafit")


def _doctor_compares_pools_with_the_kubelets(control, discovered, tmp_path):
    def said(*pools):
        config = saved(tmp_path / "pools.json", {"nodePools": pools})
        flags = "--kubeconfig", control.kubeconfig, "--config", config, "-o", "json"
        found = (each for each in numafit("doctor", *flags).json if each["check"] == "pools")
        return [each["message"].removeprefix("on 2 nodes, ") for each in found]

    gpu, web = yaml.safe_load(discovered)["nodePools"]
    assert said(gpu, web) == []
    assert said(web) == [
        f"no pool matches, so numafit assumes {option}: false, but the kubelet has true"
        for option in ("prefer-closest-numa-nodes", "full-pcpus-only")
    ]
    assert "pool gpu has threadsPerCore: 4, but the kubelet has 2" in said(
        gpu | {"threadsPerCore": 4}
    )
    del gpu["kubelet"]["reservedSystemCPUs"]
    assert said(gpu) == ["pool gpu has reservedSystemCPUs: none, but the kubelet has 0"]

    stale = {"attributes": [{"name": "topologyManagerPolicy", "value": "single-numa-node"}]}
    control.kubectl("patch", "noderesourcetopology/c", "--type=merge", "-p", json.dumps(stale))
    assert (
        "assume topologyManagerPolicy: single-numa-node, but the kubelet has none" in said(gpu)[1]
    )


def _may_only_list(control):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "lister"}}
    rule = {"apiGroups": ["*"], "resources": ["nodes", "noderesourcetopologies"], "verbs": ["list"]}
    account = {"kind": "ServiceAccount", "name": "lister", "namespace": "default"}
    control.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "lister"}},
        {**rbac, "kind": "ClusterRole", "rules": [rule]},
        {
            **rbac,
            "kind": "ClusterRoleBinding",
            "roleRef": {"kind": "ClusterRole", "name": "lister"},
            "subjects": [account],
        },
    )
    return control.kubeconfig_for_service_account("lister")
