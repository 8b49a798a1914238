"""A short burst on real kubelets. `python -m benchmarks.burst` has the long ones."""

from benchmarks.burst.churn import run_churn
from benchmarks.burst.cluster import EVERY_POLICY, Cluster, Setup
from benchmarks.burst.filling import empty, fill
from benchmarks.burst.workload import sized
from tests.lab import make_pod


def test_frozen_nrts_fail_no_pod_and_waste_no_slot(kubelet_control, binary):
    for name in ("kube-scheduler", "kube-controller-manager"):
        binary(name)

    def restart(cluster):
        cluster.kill_numafit()
        cluster.start_numafit()

    with Cluster(kubelet_control, Setup(kubelets=EVERY_POLICY[:3])) as cluster:
        # Each node's total has room for five of these, and its zones for four.
        pod = make_pod("six", sized(6, 1))
        filling = fill(cluster, pod, restart, limit=90)
        assert (filling.slots, filling.running, filling.pending, filling.failed) == (12, 12, 4, 0)
        empty(cluster, pod)

        outcome = run_churn(cluster, steps=12)
        assert [(life.name, life.refusal) for life in outcome.refused] == []
        assert len({life.workload for life in outcome.admitted}) >= 6
