"""Whatever the order of binds, deletes, NRTs and restarts, the kubelet refuses no pod."""

import copy
from itertools import count
from random import Random

import pytest

from tests.extender.cache.simulated_kubelet import GPU, SIZE, SimulatedKubelet
from tests.lab.objects import container, make_node, make_nrt, make_pod
from tests.rig import Rig, on, stamp

SHAPES = [
    [{"cpu": 6}],
    [{"cpu": 4}],
    [{"cpu": 2}],
    [{"cpu": 5}, {"cpu": 2}],
    [{"cpu": 3, GPU: 1}],
    [{"cpu": "500m", GPU: 2}],
    [{"cpu": "100m"}],
]
NODE = make_node("n", {"cpu": 1000, "memory": "1000Gi", GPU: 100})


def pod_of(shape, name, uid):
    apps = [container(f"c{i}", {**each, "memory": "1Gi"}) for i, each in enumerate(shape)]
    return make_pod(name, apps, uid=uid)


class Story:
    """One node's life. Every party hears of every event late."""

    def __init__(self, rng, method):
        self.rng = rng
        self.admitted = 0
        self.has_restarted = False
        self.method = method
        self.uids = count()
        self.kubelet = SimulatedKubelet()
        self.stored = {}  # the API server's pods, by name
        self.unsent = []  # watch events on their way to numafit
        self.unseen = []  # binds and forced deletes on their way to the kubelet
        self.unwritten = []  # what the exporter has read
        self.nrt = self.read_zones()
        self.rig = Rig(NODE, self.nrt)

    def read_zones(self):
        zones = [{r: (free[r], SIZE[r]) for r in SIZE} for free in self.kubelet.free()]
        names = self.kubelet.names(exclusive_only=self.method != "all")
        nrt = make_nrt("n", zones, pods=names if self.method else None)
        if self.method:
            nrt["attributes"][-1]["value"] = self.method
        return nrt

    def store(self, pod):
        self.stored[pod["metadata"]["name"]] = pod
        self.unsent.append((self.rig.put, copy.deepcopy(pod)))

    def erase(self, pod):
        del self.stored[pod["metadata"]["name"]]
        self.unsent.append((self.rig.remove, pod))

    def schedule(self):
        shape, age, reuse_name = (
            self.rng.choice(SHAPES),
            self.rng.randrange(3),
            self.rng.randrange(2),
        )
        uid = f"pod-{next(self.uids)}"
        name = (
            next(n for i in count() if (n := f"web-{i}") not in self.stored) if reuse_name else uid
        )
        pod = pod_of(shape, name, uid)
        pod["metadata"]["creationTimestamp"] = stamp(self.rig.now - age)
        self.rig.wait(0.01)
        if self.rig.bind(pod) == "":
            condition = {"type": "PodScheduled", "lastTransitionTime": stamp(self.rig.now)}
            bound = on("n", pod, "Pending", conditions=[condition])
            bound["metadata"]["annotations"] = self.rig.api.writes[-1][1]["metadata"]["annotations"]
            self.store(bound)
            self.unseen.append(("add", bound))
        else:
            self.rig.remove(pod)

    def kubelet_takes_a_batch(self, size=None):
        size = size or self.rng.randint(1, 4)
        batch, self.unseen = self.unseen[:size], self.unseen[size:]
        removed = {pod["metadata"]["uid"] for change, pod in batch if change == "remove"}
        for uid in removed:
            self.kubelet.pods.pop(uid, None)
        added = [pod for _, pod in batch if pod["metadata"]["uid"] not in removed]
        self.rng.shuffle(added)
        for pod in sorted(added, key=lambda each: each["metadata"]["creationTimestamp"]):
            admitted = self.kubelet.admit(pod)
            if self.stored.get(pod["metadata"]["name"]) is pod:
                assert admitted, f"the kubelet refused {pod['metadata']['uid']}"
                self.admitted += 1
                pod["status"] |= {"phase": "Running", "startTime": stamp(self.rig.now)}
                self.store(pod)

    def running(self):
        return [pod for pod in self.stored.values() if pod["status"]["phase"] == "Running"]

    def delete(self):
        if not self.running():
            return
        pod = self.rng.choice(self.running())
        if self.rng.random() < 0.4:
            self.erase(pod)
            self.unseen.append(("remove", pod))
        elif "deletionTimestamp" not in pod["metadata"]:
            pod["metadata"]["deletionTimestamp"] = stamp(self.rig.now + 30)
            self.store(pod)
        elif self.kubelet.pods.pop(pod["metadata"]["uid"], None) is None:
            self.erase(pod)

    def watch_delivers(self, events=None):
        events = events or self.rng.randint(1, 6)
        for deliver, pod in self.unsent[:events]:
            deliver(pod)
        del self.unsent[:events]

    def exporter_reads(self):
        self.unwritten.append(self.read_zones())

    def exporter_writes(self):
        if not self.unwritten:
            return
        index = self.rng.randrange(min(3, len(self.unwritten)))
        self.nrt = self.unwritten[index]
        del self.unwritten[: index + 1]
        self.nrt["metadata"]["managedFields"] = [{"time": stamp(self.rig.now)}]
        self.rig.put(self.nrt)

    def time_passes(self, seconds=None):
        """Kubelets and watches keep up. So does an NRT whose fingerprint may not match."""
        self.kubelet_takes_a_batch(len(self.unseen))
        self.watch_delivers(len(self.unsent))
        while self.unwritten and (self.has_restarted or not self.method):
            self.exporter_writes()
        self.rig.wait(seconds or self.rng.choice([1, 3, 20]))

    def restart(self):
        while self.unwritten and self.method:
            self.exporter_writes()
        self.has_restarted = True
        self.unsent = []
        self.rig = Rig(NODE, self.nrt, *self.stored.values(), now=self.rig.now + 0.5)

    def settle(self):
        """Once all is quiet and reported, the ledger is exact: nothing is lost or counted twice."""
        self.time_passes(1)
        for pod in [each for each in self.running() if "deletionTimestamp" in each["metadata"]]:
            self.kubelet.pods.pop(pod["metadata"]["uid"], None)
            self.erase(pod)
        self.time_passes(10)
        self.unwritten = [self.read_zones()]
        self.exporter_writes()
        self.rig.wait(70)
        assert self.rig.free() == {tuple(zone["cpu"] for zone in self.kubelet.free())}
        for shape in SHAPES:
            pod = pod_of(shape, "probe", "probe")
            assert (self.rig.refusal(pod) is None) == (self.kubelet.place(pod) is not None)


def play(seed, method, steps=150):
    rng = Random(seed)
    story = Story(rng, method)
    frozen = rng.random() < 0.25
    weights = {
        story.schedule: 10,
        story.kubelet_takes_a_batch: rng.choice([2, 6]),
        story.watch_delivers: rng.choice([3, 10]),
        story.delete: rng.choice([2, 6]),
        story.exporter_reads: 2,
        story.exporter_writes: 0 if frozen else 2,
        story.time_passes: 0.5,
        story.restart: rng.choice([0, 0.4]),
    }
    for step in rng.choices(list(weights), list(weights.values()), k=steps):
        step()
    story.settle()
    return story.admitted


@pytest.mark.parametrize("method", ["all", "with-exclusive-resources", None])
def test_no_pod_is_refused_and_the_ledger_ends_exact(method):
    admitted = [play(seed, method) for seed in range(25)]

    assert sum(admitted) > 15 * len(admitted), "refusing everything would be safe too"
