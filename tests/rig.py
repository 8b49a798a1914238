"""`serve` in this process, with a clock to move and an API server that only takes notes."""

import copy
import re
from datetime import UTC, datetime

from prometheus_client.parser import text_string_to_metric_families

from extender.config.loader import parse_config
from extender.fields import Fields
from extender.scheduling.service import Service
from extender.web.app import create_app
from tests.lab.objects import container, make_node, make_nrt, make_pod

START = 2_000_000_000.0


def stamp(moment):
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def cpus(name, count, **spec):
    """A Guaranteed pod."""
    return make_pod(name, {"cpu": count, "memory": "1Gi"}, **{"uid": name, **spec})


def with_init(name, init, app):
    """A Guaranteed pod whose init container and app container have so many CPUs."""
    fetch = [container("fetch", {"cpu": init, "memory": "1Gi"})]
    return make_pod(name, {"cpu": app, "memory": "1Gi"}, fetch, uid=name)


def cpu_zones(*free, size=8):
    return [{"cpu": (each, size)} for each in free]


def machine(name, *free, size=8, pods=None, policy="single-numa-node", **node):
    """A Node and its NRT, with these CPUs free in each zone and memory left unmanaged."""
    names = None if pods is None else [("default", each) for each in pods]
    return (
        make_node(name, {"cpu": size * len(free), "memory": "64Gi"}, **node),
        make_nrt(name, cpu_zones(*free, size=size), policy, pods=names),
    )


def on(node, pod, phase="Running", **status):
    """The pod as the API server has it once it is bound."""
    pod = copy.deepcopy(pod)
    pod["spec"]["nodeName"] = node
    pod["status"] = {"phase": phase, **status}
    return pod


class Notes:
    """Stands in for the API client. Set `error` to have writes fail."""

    def __init__(self):
        self.writes = []
        self.error = None

    def post(self, path, body, _timeout):
        if self.error:
            raise self.error
        self.writes.append((path, body))

    patch = patch_by_key = post

    def get(self, path):
        return {"/version": {}}[path]


class Rig:
    def __init__(self, *objects, config=None, now=START, api=None):
        self.now = now
        self.api = api or Notes()
        self.service = Service(parse_config(Fields(config)), self.api, self._clock)
        self.cache = self.service.cache
        self.http = create_app(self.service).test_client()
        for kind, feed in self.service.feeds.by_kind.items():
            feed.replace(each for each in objects if each["kind"] == kind)
        self.service.finish_loading()
        self.service.ready.set()

    def _clock(self):
        self.now += 1e-6  # so that no two things happen at once
        return self.now

    def put(self, *objects):
        for each in objects:
            self.service.feeds.by_kind[each["kind"]].put(each)

    def remove(self, *objects):
        for each in objects:
            self.service.feeds.by_kind[each["kind"]].remove(each)

    def wait(self, seconds):
        self.now += seconds

    def filter(self, pod, names):
        return self.http.post("/filter", json={"Pod": pod, "NodeNames": names}).json

    def refusal(self, pod, node="n"):
        """The code in the reply for this node; None if it passes."""
        reply = self.filter(pod, [node])
        assert reply["Error"] == ""
        if reply["NodeNames"] == [node]:
            return None
        return re.search(r"\((\w+)\)$", reply["FailedNodes"][node])[1]

    def scores(self, pod, names):
        reply = self.http.post("/prioritize", json={"Pod": pod, "NodeNames": names}).json
        return {each["Host"]: each["Score"] for each in reply}

    def bind(self, pod, node="n"):
        """Returns the error. As in a cluster, the watch has brought the pod by now."""
        self.put(pod)
        metadata = pod["metadata"]
        call = {"PodName": metadata["name"], "PodNamespace": metadata["namespace"], "Node": node}
        return self.http.post("/bind", json={**call, "PodUID": metadata["uid"]}).json["Error"]

    def bound(self, pod, node="n", phase="Running"):
        """Binds the pod, and returns it as stored: with the Binding's annotations."""
        assert self.bind(pod, node) == ""
        condition = {"type": "PodScheduled", "lastTransitionTime": stamp(self.now)}
        started = {"startTime": stamp(self.now)} if phase == "Running" else {}
        stored = on(node, pod, phase, conditions=[condition], **started)
        annotations = self.api.writes[-1][1]["metadata"].get("annotations", {})
        stored["metadata"].setdefault("annotations", {}).update(annotations)
        self.put(stored)
        return stored

    def free(self, node="n", resource="cpu"):
        """Each state that the zones may be in, in whole CPUs."""
        self.cache.catch_up()
        estimate = self.cache.view(node).estimate
        states = [estimate.likely, *(each.zones for each in estimate.possibilities)]
        row = estimate.likely.layout.row[resource]
        return {tuple(amount // 1000 for amount in zones.free[row]) for zones in states}

    def likely(self, node="n", resource="cpu"):
        """What is free in the likeliest state, in whole CPUs or devices."""
        self.cache.catch_up()
        zones, unit = self.cache.view(node).estimate.likely, 1000 if resource == "cpu" else 1
        return tuple(amount // unit for amount in zones.free[zones.layout.row[resource]])

    def step(self):
        """One step of each background job that writes to pods."""
        self.cache.catch_up()
        self.service.waiting.step()
        self.service.gangs.step()
        self.service.requeuer.step(self.api)

    def nudges(self, steps=5):
        """The names of the pods that the scheduler is asked to try again."""
        self.api.writes = []
        for _ in range(steps):
            self.step()
        assert all(path.endswith("/status") for path, _ in self.api.writes)
        return [path.split("/")[-2] for path, _ in self.api.writes]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (each for family in families for each in family.samples)
        return next((each.value for each in samples if each[:2] == (name, labels)), 0)
