"""A real control plane with fake nodes, and `serve` behind a fault proxy with the least rights."""

import time
from contextlib import contextmanager
from itertools import count

from prometheus_client.parser import text_string_to_metric_families

from policies.reasons import SENTENCES
from tests.lab import Numafit, make_node, make_nrt, make_pod, object_path, wait_for
from tests.lab.fault_proxy import FaultProxy
from tests.rig import machine, stamp

PLACEMENT = "numafit.dev/placement"
RETRY = "numafit.dev/retry"
PRIORITIES = {"low": 10, "middle": 20, "high": 30}

_RBAC = "rbac.authorization.k8s.io"
_READ = ["list", "watch"]
_RIGHTS = [
    ("", ["nodes", "pods"], _READ),
    ("topology.node.k8s.io", ["noderesourcetopologies"], _READ),
    ("node.k8s.io", ["runtimeclasses"], _READ),
    ("policy", ["poddisruptionbudgets"], _READ),
    ("scheduling.x-k8s.io", ["podgroups"], _READ),
    ("", ["persistentvolumeclaims"], _READ),
    ("resource.k8s.io", ["resourceclaims", "resourceslices"], _READ),
    ("", ["pods"], ["get"]),
    ("", ["pods/binding", "pods/eviction", "events"], ["create"]),
    ("", ["pods/status"], ["patch"]),
]
_serial = count()


def manifest(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def least_rights(control):
    """The kubeconfig of a ServiceAccount that has only the documented rights."""
    rules = [{"apiGroups": [group], "resources": of, "verbs": to} for group, of, to in _RIGHTS]
    control.create(
        manifest("v1", "ServiceAccount", "serve"),
        manifest(f"{_RBAC}/v1", "ClusterRole", "serve", rules=rules),
        manifest(
            f"{_RBAC}/v1",
            "ClusterRoleBinding",
            "serve",
            roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": "serve"},
            subjects=[{"kind": "ServiceAccount", "name": "serve", "namespace": "default"}],
        ),
    )
    return control.kubeconfig_for_service_account("serve")


def cpus(name, amount, **spec):
    """A Guaranteed pod."""
    return make_pod(name, {"cpu": amount, "memory": "1Gi"}, **spec)


def sample(exposition, name, **labels):
    return sum(
        each.value
        for family in text_string_to_metric_families(exposition)
        for each in family.samples
        if each.name == f"numafit_{name}" and labels.items() <= each.labels.items()
    )


class Stage:
    def __init__(self, control, proxy, numafit):
        self.control = control
        self.proxy = proxy
        self.numafit = numafit
        self.scheduler = None

    def schedule(self, numafit=None, **extender):
        """Replaces the scheduler. The keywords change its extender's settings."""
        self.stop_scheduler()
        self.scheduler = self.control.start_scheduler(
            (numafit or self.numafit).url, lambda config: config["extenders"][0].update(extender)
        )

    def stop_scheduler(self):
        if self.scheduler:
            self.scheduler.stop()

    def add(self, name, *free, **options):
        """A node with these CPUs free in each zone. Its NRT changes only through `report`."""
        self.control.create(*machine(name, *free, **options))

    def report(self, name, *free, **options):
        nrt = machine(name, *free, **options)[1]
        self.control.api.patch(object_path(nrt), nrt)

    def run(self, pod):
        """Does what a kubelet does when it admits a pod."""
        self.set_status(pod, phase="Running", startTime=stamp(time.time()))

    def set_status(self, pod, **status):
        self.control.api.patch(f"{object_path(pod)}/status", {"status": status})

    def settle(self, numafit=None):
        """Waits until numafit has seen every node, NRT and pod so far: each watch is in order."""
        name, disk = f"marker-{next(_serial)}", {"ephemeral-storage": 1}
        node = make_node(name, {"cpu": 2, "memory": "8Gi", **disk})
        node["spec"] = {"unschedulable": True}
        nrt = make_nrt(name, [{"cpu": 1}, {"cpu": 1}])
        markers = [node, nrt, make_pod(name, disk, nodeName=name)]
        self.control.create(*markers)

        def refuses(pod):
            return name in (numafit or self.numafit).filter(pod, [name]).get("FailedNodes", {})

        wait_for(lambda: refuses(cpus("probe", 2)), "numafit to see the node and its NRT")
        wait_for(lambda: refuses(make_pod("probe", disk)), "numafit to see the pod")
        for each in reversed(markers):
            self.control.delete(each)

    def submit(self, *pods):
        self.settle()
        return self.control.create(*pods)

    def wait_refused(self, pod, code):
        """The pod's message, once it gives this code."""

        def message():
            text = self.control.wait_unscheduled(pod)["message"]
            return text if SENTENCES[code] in text else None

        return wait_for(message, f"pod {pod['metadata']['name']} to be refused with {code}")

    def park(self, code, *pods):
        """Waits until these pods are refused, and the scheduler has no plan to try them again.

        It tries each once more after writing its message, and might find new room by itself.
        """
        for pod in pods:
            self.wait_refused(pod, code)
        last = cpus(f"last-{next(_serial)}", 1, nodeSelector={"no": "node"})
        self.control.wait_unscheduled(self.control.create(last))
        waiting = sum("nodeName" not in pod["spec"] for pod in self.pods().values())
        parked = f'scheduler_pending_pods{{queue="unschedulable"}} {waiting}\n'
        wait_for(lambda: parked in self.scheduler.api.get("/metrics")["text"], "an idle scheduler")

    def verdict(self, pod, node):
        """The code with which /filter refuses the node, or None."""
        reply = self.numafit.filter(pod, [node])
        assert reply["Error"] == ""
        codes = {sentence: code for code, sentence in SENTENCES.items()}
        return codes.get(reply.get("FailedNodes", {}).get(node))

    def pods(self):
        listed = self.control.api.get("/api/v1/namespaces/default/pods")["items"]
        return {each["metadata"]["name"]: each for each in listed}

    def annotations(self, pod):
        return self.control.get(pod)["metadata"].get("annotations", {})

    def metric(self, name, **labels):
        return sample(self.numafit.get("/metrics").text, name, **labels)

    def clear(self):
        self.proxy.heal()
        self.proxy.requests.clear()
        for path in (
            "/api/v1/namespaces/default/pods",
            "/api/v1/nodes",
            "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies",
            "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
        ):
            self.control.api.delete(path)


@contextmanager
def staged(control, *flags):
    try:
        for name, value in PRIORITIES.items():
            control.create(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value))
        with FaultProxy(control) as proxy:
            kubeconfig = proxy.reroute(least_rights(control))
            with Numafit("serve", "--kubeconfig", kubeconfig, *flags) as numafit:
                yield Stage(control, proxy, numafit)
    finally:
        control.reset()
