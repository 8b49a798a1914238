"""The chart's scheduler, installed by Helm in a real control plane."""

import os
import signal

from tests.deploy.chart import CHART, IMAGES, NAMESPACE
from tests.lab import wait_for
from tests.rig import cpus, machine

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/numafit"
PLACEMENT = "numafit.dev/placement"


def submit(cluster, name, count, **more):
    return cluster.create(cpus(name, count, uid="", **more))


def holder(cluster):
    return (cluster.api.find(LEASE) or {}).get("spec", {}).get("holderIdentity")


def test_the_guides_rollout_and_rollback(cluster, helm, start_pod):
    # In total there is room for every pod of this test, but no zone has 6 CPUs.
    cluster.create(*machine("split", *[4] * 8))
    deployment = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/numafit-scheduler"
    running = []

    def roll_out(*command):
        before = (cluster.api.find(deployment) or {}).get("spec", {}).get("template")
        helm.run(*command)
        assert cluster.api.get(deployment)["spec"]["template"] != before, "no pod would restart"
        for pod in running:
            pod.daemons["kube-scheduler"].terminate()
            pod.stop()
        running[:] = [start_pod("numafit-scheduler")]
        return running[0]

    upgrade = ("upgrade", "numafit", CHART, "--reuse-values")
    pod = roll_out("install", "numafit", CHART, IMAGES, "--set=config.mode=observe")
    assert cluster.wait_bound(submit(cluster, "observed", 6)) == "split"
    counted = 'numafit_observed_refusals_total{code="TopologyAffinityError"} 1.0'
    assert counted in pod.get(8889, "/metrics")[1]
    assert "default/observed" in pod.get(8889, "/")[1].partition('id="compared"')[2]
    for verb in ("filter", "prioritize", "bind", "preempt"):
        assert pod.request("POST", 8889, f"/{verb}")[0] == 404
        assert pod.request("POST", 8888, f"/{verb}")[0] == 200
    assert pod.get(8888, "/")[0] == 200

    pod = roll_out(*upgrade, "--set=config.mode=enforce")
    skipped, stuck = submit(cluster, "skipped", 6), submit(cluster, "stuck", 6)
    for each in (skipped, stuck):
        assert "TopologyAffinityError" in cluster.wait_unscheduled(each)["message"]
    cluster.kubectl("annotate", "pod", "skipped", "numafit.dev/skip=true")
    assert cluster.wait_bound(skipped) == "split"
    assert "nodeName" not in cluster.get(stuck)["spec"]
    assert not any("forbidden" in each.log_text().lower() for each in pod.daemons.values())

    roll_out("rollback", "numafit", "1")
    assert cluster.wait_bound(stuck) == "split"

    pod = roll_out(*upgrade, "--set=config.mode=enforce,scheduler.extender=false")
    assert list(pod.daemons) == ["kube-scheduler"]
    assert cluster.wait_bound(submit(cluster, "unchecked", 6)) == "split"

    helm.run("uninstall", "numafit")
    kinds = "deployments,configmaps,clusterroles,clusterrolebindings,roles,rolebindings"
    left = cluster.kubectl("get", kinds, "-A", "-oname", "-lapp.kubernetes.io/name=numafit")
    assert left.stdout == ""


def test_a_hung_numafit_costs_its_scheduler_the_lease(cluster, helm, start_pod):
    cluster.create(*machine("split", 4, 4), *machine("whole", 0, 8))
    helm.run("install", "numafit", CHART, IMAGES)
    leader = start_pod("numafit-scheduler")
    first = wait_for(lambda: holder(cluster), "a leader")
    standby = start_pod("numafit-scheduler")
    assert holder(cluster) == first

    os.killpg(leader.daemons["numafit"].pid, signal.SIGSTOP)
    pod = submit(cluster, "meanwhile", 6)
    assert not leader.passes("kube-scheduler", "livenessProbe", timeout=1)
    assert standby.passes("kube-scheduler", "livenessProbe", timeout=60)

    leader.daemons["kube-scheduler"].terminate()  # what a kubelet does when that probe fails
    assert cluster.wait_bound(pod) == "whole"
    assert holder(cluster) not in (first, "", None)
    assert PLACEMENT in cluster.get(pod)["metadata"]["annotations"]
    bound = 'numafit_binds_total{result="bound"} 1.0'
    wait_for(lambda: bound in standby.get(8889, "/metrics")[1], "the standby to count its bind")
