"""`numafit doctor` with no flags, on the chart as Helm installs it in a real API server."""

import json
import time

import pytest

from tests.commands import numafit, saved
from tests.deploy.chart import CHART, IMAGES, NAMESPACE
from tests.lab import make_node, make_pod, wait_for
from tests.lab.control_plane import SCHEDULER_CONFIG, object_path
from tests.lab.fault_proxy import FaultProxy, refuse
from tests.rig import cpus, machine, stamp

NAME = "zones-numafit-scheduler"
CONFIG_MAP = f"/api/v1/namespaces/{NAMESPACE}/configmaps/{NAME}"
DEPLOYMENT = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{NAME}"
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
CRASHING = {
    "phase": "Pending",
    "initContainerStatuses": [
        {
            "name": "numafit",
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 2, "message": "first\nno such key\n"}},
        }
    ],
}


@pytest.fixture
def doctor(cluster):
    cluster.create(*machine("n", 8, 8))
    return lambda *flags: numafit("doctor", "--kubeconfig", cluster.kubeconfig, *flags)


def problems(result):
    lines = [each for each in result.out.splitlines() if each.startswith("problem ")]
    assert result.status == bool(lines)
    assert not (lines and "All is well" in result.out)
    return lines


def replica(cluster, name, status):
    deployment = cluster.api.get(DEPLOYMENT)
    pod = {"apiVersion": "v1", "kind": "Pod", **deployment["spec"]["template"]}
    pod["metadata"] |= {"namespace": NAMESPACE, "name": name}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{NAME}-5d", "uid": "u"}
    pod["metadata"]["ownerReferences"] = [owner]
    pod["metadata"]["labels"]["pod-template-hash"] = "5d"
    cluster.create(pod)
    cluster.api.patch(f"{object_path(pod)}/status", {"status": status})


def lease(cluster, renewed):
    moment = stamp(renewed).replace("Z", ".000000Z")
    cluster.apply(
        {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"namespace": "kube-system", "name": "numafit"},
            "spec": {"holderIdentity": "a", "leaseDurationSeconds": 3600, "renewTime": moment},
        }
    )


def test_without_numafit_all_is_not_well(cluster, doctor):
    result = doctor()
    assert (problems(result), "not everything could be checked" in result.out) == ([], True)

    cluster.create(cpus("waiting", 1, uid=""))
    (found,) = problems(doctor())
    assert "no scheduler has tried 1 pod meant for it" in found


def test_a_numafit_without_the_charts_config_map_needs_both_files(cluster, doctor, tmp_path):
    serve = {"name": "numafit", "image": "i", "args": ["serve"]}
    pod = cluster.create(make_pod("own", [serve], nodeName="n"))
    cluster.api.patch(f"{object_path(pod)}/status", {"status": READY})
    flags = ["--scheduler-config", SCHEDULER_CONFIG, "--config", saved(tmp_path / "c.json", {})]
    assert "fix: pass --scheduler-config" in doctor(*flags[2:]).out
    assert "fix: pass --config" in doctor(*flags[:2]).out
    assert "holds the scheduler's Lease" in problems(doctor(*flags))[0]
    lease(cluster, time.time())
    assert "All is well" in doctor(*flags).out
    cluster.kubectl("delete", "noderesourcetopologies", "--all")
    (found,) = problems(doctor())
    assert found.startswith("problem (nrt): there is no NodeResourceTopology")


def test_replicas_lease_and_rights(cluster, helm, doctor):
    helm.run("install", "zones", CHART, IMAGES)
    (found,) = problems(doctor())
    assert "no numafit replica is running" in found
    lease(cluster, time.time())
    result = doctor()
    assert (problems(result), "no pod of this cluster runs numafit" in result.out) == ([], True)

    replica(cluster, "a", CRASHING)
    wait_for(lambda: len(problems(doctor())) == 1, "the chart's rights")
    assert problems(doctor())[0].endswith("numafit in CrashLoopBackOff: no such key")

    replica(cluster, "b", READY)
    result = doctor()
    (found,) = problems(result)
    assert "only 1 of 2" in found
    cluster.kubectl("delete", "pod", "--namespace", NAMESPACE, "a")
    replica(cluster, "c", {"phase": "Pending"})
    result = doctor()
    assert (problems(result), "All is well" in result.out) == ([], False)
    assert "note (serve): only 1 of 2" in result.out
    assert f"using the configuration in ConfigMap {NAMESPACE}/{NAME}" in result.err
    assert f"the scheduler's configuration in ConfigMap {NAMESPACE}/{NAME}" in result.out

    lease(cluster, 0)
    cluster.kubectl("delete", "clusterrolebinding", "zones-numafit-serve")
    wait_for(lambda: "(rbac)" in str(problems(doctor())), "the rights to go")
    assert f"let ServiceAccount {NAMESPACE}/{NAME} list" in problems(doctor())[0]
    assert "holds the scheduler's Lease" in problems(doctor())[-1]


def test_the_schedulers_flags_win_over_its_file(cluster, helm, doctor):
    helm.run("install", "zones", CHART, IMAGES, "--set=scheduler.extraArgs={--leader-elect=false}")
    replica(cluster, "a", READY)
    wait_for(lambda: "All is well" in doctor().out, "the chart's rights")
    replica(cluster, "b", READY)
    (found,) = problems(doctor())
    assert "2 numafit replicas run with no leader election" in found


def test_a_stuck_rollout_is_a_problem_though_every_replica_is_ready(cluster, helm, doctor):
    def with_status(updated, *conditions):
        status = {"replicas": 1, "updatedReplicas": updated, "conditions": conditions}
        cluster.api.patch(f"{DEPLOYMENT}/status", {"status": status})
        return doctor()

    helm.run("install", "zones", CHART, IMAGES)
    replica(cluster, "a", READY)
    lease(cluster, time.time())
    wait_for(lambda: "All is well" in with_status(1).out, "the chart's rights")
    result = with_status(0, {"type": "Progressing", "status": "True"})
    assert (problems(result), "not everything could be checked" in result.out) == ([], True)
    for kind, state in (("ReplicaFailure", "True"), ("Progressing", "False")):
        (found,) = problems(with_status(0, {"type": kind, "status": state, "message": "quota"}))
        assert found.endswith("with the configuration that they started with: quota")
    cluster.api.patch(DEPLOYMENT, {"spec": {"paused": True}})
    assert problems(with_status(0))[0].endswith("it is paused")


def test_the_releases_two_configurations(cluster, helm, doctor, tmp_path):
    helm.run("install", "zones", CHART, IMAGES)
    replica(cluster, "a", READY)
    assert "holds the scheduler's Lease" in problems(doctor())[-1]  # it has never led
    lease(cluster, time.time())
    wait_for(lambda: "All is well" in doctor().out, "the chart's rights")
    other = doctor("--config", saved(tmp_path / "other.json", {"mode": "observe"}))
    assert (other.status, "All is well" in other.out, "differs" in other.out) == (0, False, True)

    installed = cluster.api.get(CONFIG_MAP)["data"]
    for file, text, expected in [
        ("numafit.yaml", "nodepools: []", "(numafit.yaml):1: nodepools: unknown key"),
        ("numafit.yaml", "nodePools: [{kubelet: {a: b}}]", "nothing was read"),
        ("numafit.yaml", "nodePools: [{selector: {a: b}}]", "matches no node"),
        ("numafit.yaml", "httpTimeout: 1m", "counts on 60 s"),
        ("scheduler.yaml", installed["scheduler.yaml"].replace("false", "true"), "is ignorable"),
        ("scheduler.yaml", installed["scheduler.yaml"].replace("8888", "8889"), "has --bind"),
        (
            "scheduler.yaml",
            installed["scheduler.yaml"].replace("127.0.0.1:8888", "numafit/a"),
            "80/a",
        ),
        ("scheduler.yaml", installed["scheduler.yaml"] + "[", "cannot be read"),
    ]:
        cluster.api.patch(CONFIG_MAP, {"data": installed | {file: text}})
        (found,) = problems(doctor())
        assert expected in found

    helm.run("uninstall", "zones")
    helm.run("install", "zones", CHART, IMAGES, "--set=scheduler.extender=false")
    assert "never asks numafit" in problems(doctor("--scheduler-config", SCHEDULER_CONFIG))[0]


def test_what_the_user_may_not_read_is_neither_well_nor_a_problem(cluster, helm):
    pools = "--set=config.nodePools[0].kubelet.topologyManagerPolicy=none"
    helm.run("install", "zones", CHART, IMAGES, pools)
    replica(cluster, "a", READY)
    cluster.create(make_node("bare", {"cpu": 8}))
    refused = cluster.create(cpus("odd", 1, uid="", nodeName="bare"))
    status = {"phase": "Failed", "reason": "SMTAlignmentError"}
    cluster.api.patch(f"{object_path(refused)}/status", {"status": status})
    with FaultProxy(cluster) as proxy:

        def doctor():
            return numafit("doctor", "--kubeconfig", proxy.kubeconfig, "--ignore=rbac")

        proxy.inject(refuse(403), "GET .*/leases/")
        assert "note (serve): the scheduler's Lease cannot be read" in doctor().out
        proxy.inject(refuse(403), "GET .*/deployments/")
        assert "note (serve): numafit's Deployment cannot be read" in doctor().out
        proxy.inject(refuse(403), "GET .*/configmaps")
        (found,) = problems(doctor())  # no node has an NRT yet
        assert found.startswith("problem (nrt): there is no NodeResourceTopology")
        cluster.create(*machine("n", 8, 8))
        result = doctor()
    assert (problems(result), "not everything could be checked" in result.out) == ([], True)
    assert "note (nrt): unless nodePools" in result.out


def test_a_pod_that_names_its_node_bypasses_numafit_and_a_bound_one_does_not(cluster, doctor):
    bound = cluster.create(cpus("bound", 1, uid=""))
    binding = {"metadata": {"name": "bound"}, "target": {"name": "n"}}
    path = f"{object_path(bound)}/binding"
    cluster.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(binding))
    for name in ("numafit", "default-scheduler"):
        cluster.create(cpus(name, 1, uid="", nodeName="n", schedulerName=name))
    (found,) = (each for each in doctor("-o", "json").json if each["check"] == "bypass")
    assert found["objects"] == ["default/default-scheduler", "default/numafit"]
    assert (found["level"], found["fix"].startswith("replace nodeName")) == ("problem", True)
