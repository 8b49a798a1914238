"""A real scheduler fills a real kubelet's zones while the agent, or what it depends on, fails."""

from contextlib import ExitStack

import pytest

from tests.lab import Numafit, container, free_port, make_pod, wait_for
from tests.lab.kubelet import DevicePool, KubeletConfig, Machine, Node, agent_on

GPU = "example.com/gpu"
SIX = {"cpu": 6, "memory": "1Gi"}


class Scene:
    """Each zone has 31 or 32 CPUs. The node has room for ten pods, and its zones for eight."""

    def __init__(self, control, stack):
        config, gpus = KubeletConfig(port=free_port()), [DevicePool(GPU, [1, 1])]
        self.control = control
        self.node = stack.enter_context(Node(control, "n", Machine(2, 32), config, gpus))
        self.agent = stack.enter_context(agent_on(control, self.node))
        self.serve = stack.enter_context(Numafit("serve", "--kubeconfig", control.kubeconfig))
        stack.callback(lambda: print(self.agent.log_text(), self.serve.log_text()))
        control.start_scheduler(self.serve.url)

    def create(self, numbers):
        """Each keeps a seventh CPU that no figure shows."""
        for number in numbers:
            self.control.create(make_pod(f"p{number}", SIX, [container("i", SIX | {"cpu": 7})]))

    def pods(self):
        return self.control.api.get("/api/v1/pods")["items"]

    def wait_running(self, count):
        def running():
            phases = [pod["status"]["phase"] for pod in self.pods()]
            assert "Failed" not in phases
            return phases.count("Running") == count

        wait_for(running, f"{count} pods to run", 90, 0.2)

    def wait_exact(self):
        is_exact = 'numafit_agent_nodes{state="exact"} 1.0', "numafit_booked_pods 0.0"
        wait_for(lambda: all(e in self.serve.get("/metrics").text for e in is_exact), "the agent")


FAULTS = {
    "agent-killed": lambda scene: scene.agent.restart(),
    "kubelet-restart": lambda scene: (scene.node.restart_kubelet(), scene.node.start_plugins()),
    "plugin-dead": lambda scene: scene.node.stop_plugins(),
    "api-server-outage": lambda scene: scene.control.restart_apiserver(),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_no_pod_is_refused_and_no_slot_is_lost(kubelet_control, binary, fault):
    binary("kube-scheduler")
    with ExitStack() as stack:
        scene = Scene(kubelet_control, stack)
        scene.create(range(5))
        wait_for(lambda: any(pod["spec"].get("nodeName") for pod in scene.pods()), "a Binding")
        FAULTS[fault](scene)
        scene.create(range(5, 10))
        scene.wait_running(8)
        scene.wait_exact()

        scene.node.delete(next(pod for pod in scene.pods() if pod["spec"].get("nodeName")))

        scene.wait_running(8)
        assert sum("nodeName" in pod["spec"] for pod in scene.pods()) == 8
        assert "Traceback" not in scene.agent.log_text() + scene.serve.log_text()
