"""A few minutes in the life of one busy node, with a seed for every choice.

    python -m tests.extender.cache.story FIRST_SEED COUNT

It plays that many stories of each kind, and prints both halves of the promise.
"""

import copy
import heapq
import logging
import sys
from collections import Counter
from itertools import count
from random import Random

from extender.fields import Fields
from extender.objects.pods import parse_pod
from extender.scheduling.binding import BindError, BindRequest
from policies.topology import Policy
from policies.zones.estimate import LONGEST_HOLD
from tests.extender.cache.simulated_kubelet import GPU, SimulatedKubelet
from tests.lab.objects import container, make_pod
from tests.rig import START, Rig, on, stamp

# Init containers, and app containers.
SHAPES = [
    ([], [{"cpu": 2, "memory": "2Gi"}]),
    ([], [{"cpu": 4, "memory": "6Gi"}]),
    ([], [{"cpu": 8, "memory": "8Gi"}]),
    ([], [{"cpu": 12, "memory": "12Gi"}]),
    ([], [{"cpu": "500m", "memory": "10Gi"}]),
    ([], [{"cpu": 6, "memory": "2Gi", GPU: 1}]),
    ([], [{"cpu": 5, "memory": "1Gi"}, {"cpu": 2, "memory": "3Gi"}]),
    ([{"cpu": 2, "memory": "2Gi"}], [{"cpu": 8, "memory": "12Gi", GPU: 1}]),
    ([{"cpu": 4, "memory": "8Gi"}], [{"cpu": 2, "memory": "2Gi"}]),
    ([], [{"cpu": 20, "memory": "8Gi"}]),
    ([], [{}]),
]
TOO_LONG = 5.0
_TICK = 0.25


def pod_of(shape, name, uid):
    inits, apps = (
        [container(f"{kind}{index}", each) for index, each in enumerate(containers)]
        for kind, containers in zip("ic", shape, strict=True)
    )
    return make_pod(name, apps, inits, uid=uid, restartPolicy="Never")


class Story:
    """With `races`, every party hears of every event late, and numafit may restart."""

    def __init__(self, seed, *, races, with_agent=False, version="1.34"):
        self.rng = rng = Random(seed)
        self.races = races
        self.policy = list(Policy)[seed % len(Policy)]
        zone = {"cpu": 16, "memory": "32Gi", GPU: 2}
        zones = [{**zone, "cpu": 14, "memory": "31Gi"}] + [zone] * rng.choice([1, 2, 3])
        scope = rng.choice(["container", "container", "pod"])
        self.kubelet = SimulatedKubelet(zones, self.policy, scope, version)
        self.shapes = rng.sample(SHAPES, rng.randint(3, 8))
        self.method = rng.choice(["all", "all", "with-exclusive-resources", None])
        self.in_full, self.reads_in_admission = rng.random() < 0.5, rng.random() < 0.4
        self.period, self.write_delay = rng.choice([10, 60, 60]), rng.choice([0.1, 2, 10])
        self.tally = Counter()
        self.stored = {}  # the API server's pods, by name
        self.pending = {}  # by name: for how long the kubelet would have admitted it
        self.unseen = []  # bound pods, and the UIDs of deleted ones, on their way to the kubelet
        self.wants_to_read = False
        self.watch_is_free_at = self.now = START
        self.agenda, self.order, self.uids = [], count(), count()
        self.with_agent = with_agent
        if with_agent:
            self.period, self.write_delay, self.reads_in_admission = 0.5, 0.05, False
        self.nrt = self.kubelet.agents_nrt() if with_agent else self.kubelet.nrt(self.method)
        self.start_numafit()

    def start_numafit(self):
        if hasattr(self, "rig"):
            self.tally["faults"] += sum(self.rig.cache.faults.counts().values())
        self.rig = Rig(self.kubelet.node, self.nrt, *self.stored.values(), now=self.now)
        self.watch_is_free_at = self.now
        for name in list(self.pending):
            self.after(0, self.schedule, self.stored[name])

    def after(self, seconds, action, *arguments):
        heapq.heappush(self.agenda, (self.now + seconds, next(self.order), action, arguments))

    def lag(self, usual, seldom):
        if not self.races:
            return 0
        return self.rng.expovariate(1 / (seldom if self.rng.random() < 0.05 else usual))

    def run(self, seconds):
        end = self.now + seconds
        while self.agenda and self.agenda[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self.agenda)
            self.rig.now = max(self.rig.now, self.now)
            action(*arguments)
        self.now, self.rig.now = end, max(self.rig.now, end)

    # The API server.

    def store(self, pod, deliver=Rig.put):
        self.watch_is_free_at = max(self.watch_is_free_at, self.now + self.lag(0.01, 0.1))
        self.after(self.watch_is_free_at - self.now, deliver, self.rig, copy.deepcopy(pod))

    def exists(self, pod):
        return self.stored.get(pod["metadata"]["name"]) is pod

    def report(self, pod, **status):
        if self.exists(pod) and pod["status"]["phase"] not in ("Succeeded", "Failed"):
            pod["status"] |= status
            self.store(pod)

    def erase(self, pod):
        if self.exists(pod):
            del self.stored[pod["metadata"]["name"]]
            self.store(pod, Rig.remove)

    # Controllers and the scheduler.

    def create(self):
        uid = f"pod-{next(self.uids)}"
        reused = next(name for i in count() if (name := f"web-{i}") not in self.stored)
        pod = pod_of(self.rng.choice(self.shapes), self.rng.choice([uid, uid, reused]), uid)
        pod["metadata"]["creationTimestamp"], pod["status"] = stamp(self.now), {"phase": "Pending"}
        self.stored[pod["metadata"]["name"]], self.pending[pod["metadata"]["name"]] = pod, 0
        self.rig.put(pod)
        self.after(0.01, self.schedule, pod)

    def ask(self, pod):
        parsed = parse_pod(Fields(pod), self.rig.cache.config)
        return self.rig.service.filtering.filter(parsed, ["n"]).refused.get("n")

    def schedule(self, pod):
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        if not (self.exists(pod) and name in self.pending) or self.ask(pod):
            return
        try:
            self.rig.service.binder.bind(BindRequest("default", name, uid, "n"))
        except BindError:
            self.after(1, self.schedule, pod)
            return
        del self.pending[name]
        condition = {"type": "PodScheduled", "lastTransitionTime": stamp(self.now)}
        pod |= on("n", pod, "Pending", conditions=[condition])
        pod["metadata"]["annotations"] = self.rig.api.writes.pop()[1]["metadata"].get("annotations")
        self.store(pod)
        self.unseen.append(pod)
        self.after(self.lag(0.03, 0.3), self.kubelet_takes_a_batch)

    def tick(self, creates_until):
        self.rig.cache.catch_up()
        for _ in range(5):
            self.rig.step()
            while self.rig.api.writes:
                if pod := self.stored.get(self.rig.api.writes.pop()[0].split("/")[-2]):
                    self.schedule(pod)
                    self.run(0)
        self.time_the_waits()
        if self.now < creates_until and len(self.pending) < 4:
            self.create()
        self.after(_TICK, self.tick, creates_until)

    def time_the_waits(self):
        for name, waited in list(self.pending.items()):
            pod = self.stored[name]
            fits = self.kubelet.would_admit(pod) and self.fits_the_totals(pod)
            self.pending[name] = waited + _TICK if fits else 0
            self.tally["kept out"] += waited <= TOO_LONG < self.pending[name]
            self.tally["kept out for long"] += waited <= LONGEST_HOLD + 1 < self.pending[name]
            if not fits and self.rng.random() < 0.01:  # its owner gives up
                del self.pending[name]
                self.erase(pod)

    def fits_the_totals(self, pod):
        room = self.rig.cache.view("n").room
        demand = parse_pod(Fields(pod), self.rig.cache.config).demand
        return all(room[resource] >= amount for resource, amount in demand.requests)

    # The kubelet.

    def kubelet_takes_a_batch(self):
        batch, self.unseen = self.unseen, []
        # As a rule, each watch event is a batch of its own. In one batch, deletions come first.
        if self.races and self.rng.random() < 0.1:
            batch.sort(
                key=lambda e: "" if isinstance(e, str) else e["metadata"]["creationTimestamp"]
            )
        for pod in batch:
            if isinstance(pod, str):
                self.kubelet.free(pod)
                continue
            self.tally["bound"] += 1
            answer = self.lag(0.07, 0.3)
            if reason := self.kubelet.admit(pod):
                self.tally["refused"] += 1
                failure = {"phase": "Failed", "reason": reason, "startTime": stamp(self.now)}
                self.after(answer, lambda p=pod, f=failure: self.report(p, **f))
                self.after(5, self.erase, pod)
                continue
            if self.wants_to_read:
                self.read(in_admission=pod["metadata"]["uid"], grants=self.rng.randrange(3))
            self.after(answer, lambda p=pod: self.report(p, startTime=stamp(self.now)))
            self.after(answer + self.rng.uniform(0.5, 2), self.initialised, pod)
            ends = self.rng.choice([self.exit] * 4 + [self.delete, self.force_delete])
            self.after(answer + self.rng.uniform(3, 25), ends, pod)

    def initialised(self, pod):
        self.kubelet.starting.discard(pod["metadata"]["uid"])
        self.after(self.lag(0.05, 0.5), lambda: self.report(pod, phase="Running"))

    def exit(self, pod):
        statuses = [{"name": "c0", "state": {"terminated": {"exitCode": 0}}}]
        self.after(self.lag(0.05, 0.5), lambda: self.report(pod, containerStatuses=statuses))
        self.after(self.rng.uniform(0.7, 1.5), self.finish, pod)

    def finish(self, pod):
        self.kubelet.free(pod["metadata"]["uid"])
        self.after(self.lag(0.05, 0.5), lambda: self.report(pod, phase="Succeeded"))
        self.after(5, self.erase, pod)

    def delete(self, pod):
        pod["metadata"]["deletionTimestamp"] = stamp(self.now + 30)
        self.store(pod)
        self.after(self.rng.uniform(0.1, 8), self.finish, pod)

    def force_delete(self, pod):
        self.erase(pod)
        self.unseen.append(pod["metadata"]["uid"])
        self.after(self.lag(0.03, 0.3), self.kubelet_takes_a_batch)

    # The exporter.

    def scan(self):
        if self.reads_in_admission and self.pending:
            self.wants_to_read = True
        else:
            self.read()
        self.after(self.period, self.scan)

    def read(self, **moment):
        self.wants_to_read = False
        if self.with_agent:
            nrt = self.kubelet.agents_nrt()
        else:
            nrt = self.kubelet.nrt(self.method, in_full=self.in_full, **moment)
        self.after(self.write_delay, self.write, nrt)

    def write(self, nrt):
        def content(each):
            return each["zones"], each["attributes"], each["metadata"].get("annotations")

        if content(nrt) != content(self.nrt):
            nrt["metadata"]["managedFields"] = [{"time": stamp(self.now)}]
            self.nrt = nrt
            self.rig.put(nrt)

    def play(self, seconds=90):
        """Busy for so long, and then quiet until every pod has ended and an NRT has said so."""
        self.after(0, self.tick, self.now + seconds)
        self.after(self.rng.uniform(0, self.period), self.scan)
        if self.races and self.rng.random() < 0.25:
            self.after(self.rng.uniform(0, seconds), self.start_numafit)
        self.run(seconds)
        for name in list(self.pending):
            self.erase(self.stored[name])
        self.pending.clear()
        self.run(45)
        self.agenda = [each for each in self.agenda if each[2] != self.tick]
        self.run(2 * 60 + self.write_delay)
        self.rig.cache.catch_up()
        estimate = self.rig.cache.view("n").estimate
        no_blocks = (0,) * len(self.kubelet.zones.memory_groups) if self.with_agent else ()
        truth = self.kubelet.zones._replace(memory_blocks=no_blocks)
        self.tally["ended wrong"] += not (estimate.certain and estimate.likely == truth)
        self.tally["faults"] += sum(self.rig.cache.faults.counts().values())
        return self.tally


def main(first, stories):
    logging.disable(logging.WARNING)
    for races in (False, True):
        totals = {policy: Counter() for policy in Policy}
        for seed in range(first, first + stories):
            story = Story(seed, races=races)
            tally = story.play()
            totals[story.policy] += tally
            slips = tally["refused"] + tally["kept out for long"]
            if tally["faults"] or tally["ended wrong"] or slips > (3 if races else 0):
                print(f"seed {seed}: {dict(+tally)}")
        print("with races" if races else "without races")
        for name, tally in {**totals, "all": sum(totals.values(), Counter())}.items():
            shares = (
                f"{k} {tally[k] / (tally['bound'] or 1):.2%}" for k in ("refused", "kept out")
            )
            print(f"  {name:17} {tally['bound']:6} pods bound, {', '.join(shares)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
