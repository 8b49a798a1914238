"""The story on real kubelets with the agent, where the machine allows that."""

from collections.abc import Iterator
from contextlib import ExitStack

from extender.cli.options import notice
from tests.lab import ControlPlane, Json, LabError, Numafit, find_binary, free_port, wait_for
from tests.lab.kubelet import GI, KubeletConfig, Machine, Node, agent_on, isolated

from .kubelets import FAILS, STARTS, Fate
from .runs import decision
from .story import BUSY, PODS, RESIDENTS, ZONE_CPUS, ZONE_GIB

# Each zone has one CPU and one GiB more, which are reserved.
_MACHINE = Machine(cores_per_zone=ZONE_CPUS + 1, memory_per_zone=(ZONE_GIB + 1) * GI)
_RESERVED = {"reserved_cpus": (0, ZONE_CPUS + 1), "reserved_memory": {0: GI, 1: GI}}


def on_real_kubelets() -> tuple[list[Fate], list[Fate]]:
    find_binary("kube-scheduler")  # nothing can be downloaded on the private network
    with isolated(), ExitStack() as stack:
        notice("Starting etcd, kube-apiserver and three kubelets, each with numafit's agent ...")
        control, nodes = stack.enter_context(ControlPlane()), {}
        for name in BUSY:
            config = KubeletConfig(scope="pod", port=free_port(), **_RESERVED)
            node = nodes[name] = stack.enter_context(Node(control, name, _MACHINE, config))
            for pod in RESIDENTS[name]:
                if not node.verdict(node.submit(_new(pod))).admitted:
                    raise LabError(f"{name} refused {pod['metadata']['name']}")
            stack.enter_context(agent_on(control, node))

        notice("Placing the pods with kube-scheduler alone ...")
        with control.start_scheduler():
            alone = list(_submit_pods(control, nodes))
        for pod, fate in zip(PODS.values(), alone, strict=True):
            if fate.result == STARTS:
                nodes[fate.node].delete(pod)

        notice("Placing them again, with numafit as its extender ...")
        numafit = stack.enter_context(Numafit("serve", "--kubeconfig", control.kubeconfig))
        wait_for(lambda: _is_current(control, nodes), "the agents")
        with control.start_scheduler(numafit.url):
            return alone, list(_submit_pods(control, nodes))


def _new(pod: Json) -> Json:
    return pod | {"metadata": {k: v for k, v in pod["metadata"].items() if k != "uid"}}


def _is_current(control: ControlPlane, nodes: dict[str, Node]) -> bool:
    wanted = [node.nrt() for node in nodes.values()]
    return all(control.get(each)["attributes"] == each["attributes"] for each in wanted)


def _submit_pods(control: ControlPlane, nodes: dict[str, Node]) -> Iterator[Fate]:
    def receive(pod: Json, name: str) -> Fate:
        verdict = nodes[name].verdict(pod)
        if not verdict.admitted:
            return Fate(name, FAILS, f"{verdict.reason}: {verdict.message}")
        (zone,) = verdict.placement["app"]["cpu"]
        return Fate(name, STARTS, f"the kubelet gave it zone node-{zone}")

    for pod in PODS.values():
        yield decision(control, _new(pod), receive)
