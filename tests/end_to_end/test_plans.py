"""Plans are carried out on real kubelets, with a real scheduler and real controllers."""

from contextlib import ExitStack

import pytest

from tests.commands import numafit
from tests.lab import Numafit, free_port, make_pod, wait_for
from tests.lab.kubelet import KubeletConfig, Machine, Node, agent_on


def deployment(name, cpu, replicas):
    pod = make_pod(name, {"cpu": cpu, "memory": "1Gi"}, terminationGracePeriodSeconds=1)
    template = {"metadata": {"labels": {"app": name}}, "spec": pod["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


class Scene:
    """Each node has 7 CPUs in zone 0 and 8 in zone 1."""

    def __init__(self, control, stack, has_agent):
        self.control, self.nodes = control, {}
        for name in "ab":
            config = KubeletConfig(port=free_port())
            self.nodes[name] = stack.enter_context(Node(control, name, Machine(2, 8), config))
            if has_agent:
                stack.enter_context(agent_on(control, self.nodes[name]))
            else:
                self.nodes[name].publish_nrt()
        wait_for(
            lambda: (
                control.kubectl("get", "noderesourcetopologies", "-oname").stdout.count("\n") == 2
            ),
            "NRTs",
        )
        serve = stack.enter_context(Numafit("serve", "--kubeconfig", control.kubeconfig))
        control.start_controller_manager("deployment,replicaset")
        control.start_scheduler(serve.url)

    def fill(self, name, *deployments):
        """In this order, and on this node alone."""
        (other,) = self.nodes.keys() - {name}
        self.control.kubectl("cordon", other)
        for each in deployments:
            running = len(self.running()) + each["spec"]["replicas"]
            self.control.create(each)
            wait_for(lambda: len(self.running()) == running, "pods to run", 60)  # noqa: B023
        self.control.kubectl("uncordon", other)

    def pods(self):
        pods = self.control.api.get("/api/v1/pods")["items"]
        assert not any(pod["status"].get("reason") for pod in pods)  # no kubelet has refused one
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def running(self):
        pods = (pod for pod in self.pods() if pod["status"]["phase"] == "Running")
        return sorted(
            (pod["metadata"]["name"].split("-")[0], pod["spec"]["nodeName"]) for pod in pods
        )

    def refused(self):
        return [pod for pod in self.pods() if "Unschedulable" in str(pod["status"])]

    def plan(self, *words):
        return numafit("plan", *words, "-o", "json", "--kubeconfig", self.control.kubeconfig)


@pytest.fixture(params=[True, False], ids=["agent", "plain"])
def scene(request, kubelet_control, binary):
    for name in ("kube-scheduler", "kube-controller-manager", "kubectl"):
        binary(name)
    with ExitStack() as stack:
        yield Scene(kubelet_control, stack, request.param)


def test_moves_start_a_pending_pod_and_a_drain_strands_what_it_says(scene):
    scene.fill("a", deployment("five", 5, 1), deployment("three", 3, 2))  # 2 and 2 free
    scene.fill("b", deployment("stays", 1, 1))
    scene.control.create(
        make_pod("big", {"cpu": 8, "memory": "1Gi"}, nodeSelector={"kubernetes.io/hostname": "a"})
    )
    wait_for(scene.refused, "a refusal")

    result = scene.plan("moves", "big", "--apply", "--timeout=60")

    assert result.status == 0, result
    assert [each["to"] for each in result.json["applied"]["evicted"]] == ["b", "b"]
    expected = [("big", "a"), ("five", "a"), ("stays", "b"), ("three", "b"), ("three", "b")]
    wait_for(lambda: scene.running() == expected, "every pod to run")
    assert "SchedulingDisabled" not in scene.control.kubectl("get", "nodes").stdout

    scene.control.kubectl("delete", "pod/big", "--grace-period=1")  # a has 2 and 8 free
    scene.fill("b", deployment("also", 3, 1))
    drain = scene.plan("drain", "b").json
    scene.control.kubectl("drain", "b")

    # The totals would take all four: 1 + 3 + 3 + 3 of 10.
    assert (len(drain["stranded"]), drain["strandedAtWorst"]) == (1, 1)
    wait_for(lambda: (len(scene.running()), len(scene.refused())) == (4, 1), "the replacements", 60)
