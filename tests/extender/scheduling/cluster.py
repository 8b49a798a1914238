"""`serve` in this process, between a simulated scheduler, API server and kubelets.

The scheduler tries a pod when it is new, nudged or vetoed, or when a pod has left. It counts a
pod as placed while its bind call is open.
"""

import copy
import threading
import time
from collections import Counter

from extender.fields import Fields
from extender.kube.client import ApiError
from extender.objects.pod_spec import demand_of
from extender.objects.pods import parse_pod
from extender.scheduling.binding import BindError, BindRequest
from tests.extender.cache.simulated_kubelet import GPU, SimulatedKubelet
from tests.lab.objects import make_pod
from tests.rig import START, Notes, Rig, stamp

ZONE = {"cpu": 8, "memory": "32Gi", GPU: 2}


def sized(name, cpus, gpus=0, **spec):
    amounts = {"cpu": cpus, "memory": "1Gi"} | ({GPU: gpus} if gpus else {})
    return make_pod(name, amounts, uid=name, **spec)


def gang(name, size, cpus, count=None, first=0, **spec):
    marks = {"numafit.dev/gang": name, "numafit.dev/gang-size": str(size)}
    numbers = range(first, first + (size if count is None else count))
    pods = [sized(f"{name}{n}", cpus, annotations=dict(marks), **spec) for n in numbers]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [{"kind": "Job", "uid": name, "controller": True}]
    return pods


class Cluster:
    """Each node has two zones of 8 CPUs and 2 GPUs."""

    def __init__(self, nodes=1, *, with_agent=True, others=(), **config):
        self.kubelets = {
            f"n{index}": SimulatedKubelet([ZONE] * 2, "single-numa-node", "container")
            for index in range(nodes)
        }
        self.with_agent, self.config, self.others = with_agent, config, list(others)
        self.pods = {}  # as the API server has them, by name, which is also the UID
        self.to_try = {}  # the names in the scheduler's active queue
        self.short_of_totals = set()  # the names of those that it tries again when a pod leaves
        self.backed_off = []  # the names of vetoed pods, until `retry_vetoed`
        self.calls = {}  # by name: the node and thread of an open bind call
        self.messages, self.evicted, self.refused, self.events = {}, [], [], []
        self.allows = lambda _pod, _node: True  # the scheduler's own rules
        self.refuses = lambda _path, _body: None  # the API server's status, if it says no
        self.choose = min
        self._lock, self._changed = threading.RLock(), {}
        self._nrts = {name: self._nrt(name, START) for name in self.kubelets}
        self.restart(START)

    def restart(self, now=None):
        """As after `kill -9`."""
        if self.calls:
            for each in self.rig.service.gangs._gangs.values():
                each.attempt and each.attempt.abort("connection refused")
            self._collect()
        nodes = [self._changed.get(k) or _named(e.node, k) for k, e in self.kubelets.items()]
        objects = *nodes, *self._nrts.values(), *self.pods.values(), *self.others
        self.rig = Rig(*objects, config=self.config, now=now or self.rig.now, api=self)

    # The API server, as numafit's client.

    get = Notes.get

    def post(self, path, body, _timeout):
        if status := self.refuses(path, body):
            raise ApiError(status, "not today")
        with self._lock:
            if path.endswith("/events"):
                self.events.append(
                    (body["involvedObject"]["name"], body["reason"], body["message"])
                )
            elif (pod := self.pods.get(path.split("/")[-2])) is None:
                raise ApiError(404, "no such pod")
            elif path.endswith("/binding"):
                pod["metadata"].setdefault("annotations", {}).update(
                    body["metadata"].get("annotations", {})
                )
                self._admit(pod, body["target"]["name"])
            elif "dryRun" not in body["deleteOptions"] and not _is_leaving(pod):
                self.evicted.append(pod["metadata"]["name"])
                self.terminate(pod["metadata"]["name"])

    def patch(self, path, _body, _timeout):
        self.to_try[path.split("/")[-2]] = None

    def patch_by_key(self, path, body, _timeout):
        if status := self.refuses(path, body):
            raise ApiError(status, "not today")
        self._set_condition(path.split("/")[-2], *body["status"]["conditions"])

    # Users and kubelets.

    def create(self, *pods):
        for pod in map(copy.deepcopy, pods):
            self.rig.wait(0.01)
            pod["metadata"]["creationTimestamp"], pod["status"] = stamp(self.rig.now), {}
            self.pods[pod["metadata"]["name"]], self.to_try[pod["metadata"]["name"]] = pod, None
            self.rig.put(pod)

    def run(self, *pods):
        """Places them one by one."""
        for pod in pods:
            self.create(pod)
            self.settle(0.1)
        assert self.placed() >= {pod["metadata"]["name"] for pod in pods}

    def run_on(self, node, *pods):
        allows, self.allows = self.allows, lambda _, name: name == node
        self.run(*pods)
        self.allows = allows

    def change_node(self, name, labels=(), **spec):
        node = self._changed[name] = _named(self.kubelets[name].node, name) | {"spec": spec}
        node["metadata"]["labels"].update(labels)
        self.rig.put(node)

    def delete_node(self, name):
        self.rig.remove(_named(self.kubelets.pop(name).node, name), self._nrts.pop(name))

    def terminate(self, name):
        self.pods[name]["metadata"]["deletionTimestamp"] = stamp(self.rig.now + 30)
        self.rig.put(self.pods[name])

    def delete(self, *names):
        for name in names:
            pod = self.pods.pop(name)
            self.rig.remove(pod)
            if node := pod["spec"].get("nodeName"):
                self.kubelets[node].free(name)
                self._report(node)
                self.to_try |= dict.fromkeys(sorted(self.short_of_totals))

    def finish_terminating(self):
        self.delete(*(name for name, pod in self.pods.items() if _is_leaving(pod)))

    def placed(self):
        return {name for name, pod in self.pods.items() if "nodeName" in pod["spec"]}

    def pending(self):
        return [name for name, pod in self.pods.items() if "nodeName" not in pod["spec"]]

    def publish(self):
        """The exporter writes every NRT."""
        self._nrts = {name: self._nrt(name) for name in self.kubelets}
        self.rig.put(*self._nrts.values())

    def _admit(self, pod, node):
        name, now = pod["metadata"]["name"], stamp(self.rig.now)
        if reason := self.kubelets[node].admit(pod):
            self.refused.append((name, reason))
        self.kubelets[node].starting.clear()
        pod["spec"]["nodeName"] = node
        pod["status"] |= {"phase": "Running", "startTime": now}
        self._set_condition(name, {"type": "PodScheduled", "lastTransitionTime": now})
        self._report(node)

    def _report(self, node):
        if self.with_agent:
            self._nrts[node] = self._nrt(node)
            self.rig.put(self._nrts[node])

    def _nrt(self, node, now=None):
        kubelet = self.kubelets[node]
        nrt = _named(kubelet.agents_nrt() if self.with_agent else kubelet.nrt("all"), node)
        nrt["metadata"]["managedFields"] = [{"time": stamp(now or self.rig.now)}]
        return nrt

    def _set_condition(self, name, condition):
        status = self.pods[name]["status"]
        others = [e for e in status.get("conditions", []) if e["type"] != condition["type"]]
        status["conditions"] = [*others, condition]
        self.rig.put(self.pods[name])

    # The scheduler.

    def settle(self, seconds=1.0):
        for _ in range(round(seconds / 0.1)):
            while self.to_try:
                self.try_pod(next(iter(self.to_try)))
            self.step(0.1)

    def step(self, seconds):
        self.rig.wait(seconds)
        self.rig.step()
        self.rig.service.zone_preemption.step(self)
        self.rig.service.events.send(self)
        self._collect()

    def try_pod(self, name):
        self.to_try.pop(name, None)
        if name not in self.pending() or name in self.calls:
            return
        pod = self.pods[name]
        offered = [e for e in self.kubelets if self.has_totals(pod, e) and self.allows(pod, e)]
        self.short_of_totals -= {name}
        if not all(self.has_totals(pod, each) for each in self.kubelets):
            self.short_of_totals.add(name)
        reply = self.rig.filter(pod, offered) if offered else {"NodeNames": [], "Error": ""}
        assert reply["Error"] == ""
        if reply["NodeNames"]:
            self._bind(name, self.choose(reply["NodeNames"]))
            return
        self.decline(name, ", ".join(sorted({*reply.get("FailedNodes", {}).values()})))

    def decline(self, name, message=""):
        """With no message of numafit's, the scheduler's own checks have left the pod no node."""
        self.messages[name] = message
        condition = {"type": "PodScheduled", "reason": "Unschedulable", "message": message}
        self._set_condition(name, condition)

    def node_of(self, name):
        return self.pods[name]["spec"].get("nodeName") or self.calls.get(name, [None])[0]

    def has_totals(self, pod, node):
        used = Counter()
        for each in (pod, *(e for name, e in self.pods.items() if self.node_of(name) == node)):
            used.update(dict(demand_of(Fields(each)).requests))
        return used["cpu"] <= 16_000 and used[GPU] <= 4

    def _bind(self, name, node):
        def call():
            try:
                self.rig.service.binder.bind(BindRequest("default", name, name, node))
            except BindError as error:
                self.to_try |= dict.fromkeys(sorted(self.short_of_totals))
                self.messages[name] = str(error)
                self.backed_off.append(name)

        self.calls[name] = node, threading.Thread(target=call, daemon=True)
        self.calls[name][1].start()
        self._collect()

    def retry_vetoed(self):
        while self.backed_off:
            self.to_try[self.backed_off.pop()] = None

    def _collect(self):
        """Waits until each open call has ended, or waits for its gang."""
        gangs = self.rig.service.gangs
        while True:
            with gangs._lock:
                attempts = [each.attempt for each in gangs._gangs.values() if each.attempt]
                arrivals = {k: e for each in attempts for k, e in each.arrivals.items()}
            self.calls = {name: each for name, each in self.calls.items() if each[1].is_alive()}
            if all(k in arrivals and not arrivals[k].decided.is_set() for k in self.calls):
                return
            time.sleep(0.0005)

    def parsed(self, name):
        return parse_pod(Fields(self.pods[name]), self.rig.cache.config)


def _named(obj, name):
    labels = {"labels": {"kubernetes.io/hostname": name}} if obj["kind"] == "Node" else {}
    return obj | {"metadata": obj["metadata"] | {"name": name} | labels}


def _is_leaving(pod):
    return "deletionTimestamp" in pod["metadata"]
