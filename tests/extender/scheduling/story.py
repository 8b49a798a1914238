"""Pods and gangs of three priorities come and go on three nodes, with a seed for every choice.

    python -m tests.extender.scheduling.story FIRST_SEED COUNT

The scheduler takes its queue in any order, and late, so only holds keep the order.
"""

import logging
import sys
from collections import Counter
from itertools import count
from random import Random

from extender.cache.holds import LONG_HOLD
from tests.extender.scheduling.cluster import Cluster, gang, sized


class Story(Cluster):
    def __init__(self, seed):
        self.rng = rng = Random(seed)
        super().__init__(3, with_agent=rng.random() < 0.5, zonePreemption=rng.random() < 0.6)
        self.choose, self.numbers = rng.choice, count()
        self.tally, self.faults = Counter(), []
        self.sizes, self.started = {}, set()  # of gangs, by name
        self.refused_on = {}  # by pod: the nodes that numafit last refused it
        self.arrivals = []  # each Binding's time and priority

    def play(self, steps=300):
        rng = self.rng
        for _ in range(steps):
            rng.choices(
                (self.add_pod, self.add_gang, self.end_one, self.leave, self.publish, self.restart),
                (12, 2, 9, 8, 2, 0.3),
            )[0]() if rng.random() < 0.6 else None
            for name in rng.sample(sorted(self.to_try), min(len(self.to_try), rng.randint(0, 4))):
                self.try_pod(name)
            if rng.random() < 0.2:
                self.retry_vetoed()
            self.step(0.25)
            self.check_gangs()
        for seconds in (*[0.5] * 60, 61, *[0.5] * 60):
            self.finish_terminating()
            self.publish()
            self.retry_vetoed()
            self.settle(0.1)
            self.step(seconds)
            self.check_gangs()
        self.faults += [f"{name} fits, and waits" for name in self.alone() if self.fits(name)]
        self.step(LONG_HOLD)
        self.faults += [f"a hold lasts: {each}" for each in self.rig.cache.holds()]
        self.faults += [f"{name} was refused" for name, _ in self.refused]
        self.faults += [f"a fault in {k}" for k, n in self.rig.cache.faults.counts().items() if n]
        self.tally["evicted"] = len(self.evicted)
        return self

    def add_pod(self):
        rng = self.rng
        if len(self.pending()) < 12:
            amounts = rng.choice([1, 2, 3, 4, 5, 6, 8]), rng.choice([0, 0, 1])
            self.create(sized(f"p{next(self.numbers)}", *amounts, priority=rng.randrange(3)))

    def add_gang(self):
        rng, name = self.rng, f"g{next(self.numbers)}-"
        size = self.sizes[name] = rng.randint(2, 4)
        amounts, priority = rng.choices([2, 3, 5], k=2), rng.randrange(3)
        for n in range(size):
            self.create(*gang(name, size, amounts[n > 0], 1, first=n, priority=priority))

    def end_one(self):
        if self.pods:
            name = self.rng.choice(sorted(self.placed() or self.pods))
            for each in self.members(name) or [name]:
                (self.terminate if each in self.placed() else self.delete)(each)

    def leave(self):
        leaving = [name for name in self.pods if self.parsed(name).progress.terminating]
        self.delete(*self.rng.sample(leaving, min(len(leaving), 2)))

    def members(self, name):
        prefix = name.partition("-")[0] + "-"
        return [each for each in self.pods if each.startswith(prefix)]

    def alone(self):
        return [name for name in self.pending() if name[0] == "p"]

    def fits(self, name, nodes=None):
        pod = self.pods[name]
        return any(
            self.kubelets[node].would_admit(pod) and self.has_totals(pod, node)
            for node in nodes or self.kubelets
        )

    def check_gangs(self):
        for name in self.sizes.keys() - self.started:
            if bound := self.placed().intersection(self.members(name)):
                self.started.add(name)
                self.tally["gangs"] += 1
                if len(bound) < self.sizes[name]:
                    self.faults.append(f"{name} has started with {len(bound)}")

    def try_pod(self, name):
        if name not in self.alone():
            return super().try_pod(name)
        priority, cache = self.pods[name]["spec"]["priority"], self.rig.cache
        self.refused_on.pop(name, None)
        offered = [node for node in self.kubelets if self.has_totals(self.pods[name], node)]
        self.rig.service.waiting.settle()
        # On each node, the pod that goes first: by its hold, or for want of any.
        ahead = {
            (other, node)
            for other in self.alone()
            for node in self.refused_on.get(other, ())
            if self.pods[other]["spec"]["priority"] > priority
            and self.fits(other, [node])
            and not cache.hold_of(other)
            and not any(each.node == node and each.pod.uid != name for each in cache.holds())
        }
        first = {e.node: e for e in sorted(cache.holds(), key=lambda e: e.rank, reverse=True)}
        held = {e.pod.uid: e.node for e in first.values() if e.pod.traits.priority > priority}
        ahead |= {e for e in held.items() if e[0] in self.alone() and self.fits(e[0], e[1:])}
        super().try_pod(name)
        if name in self.pending():
            self.refused_on[name] = offered if self.messages[name] else []
            self.tally["held"] += "HeldFor" in self.messages[name]
            return None
        self.tally["bound"] += 1
        for other, node in ahead:
            if node == self.node_of(name) and not self.fits(other, [node]):
                self.faults.append(f"{name} has taken the room of {other}")
        return None

    def restart(self, now=None):
        super().restart(now)
        self.refused_on = {}

    def patch_by_key(self, path, body, timeout):
        """A second round of victims is in order only if a higher priority has taken the room."""
        name = self.preemptor = path.split("/")[-2]
        pod = self.parsed(name)
        if first := pod.pending.preemption:
            newer = (e for e in self.arrivals if e[0] >= first.at and e[1] > pod.traits.priority)
            if not any(newer) and self.rig.now < first.at + 300:
                self.faults.append(f"{name} has evicted twice")
        super().patch_by_key(path, body, timeout)

    def post(self, path, body, timeout):
        if path.endswith("/eviction") and "dryRun" not in body["deleteOptions"]:
            victim, pod = (self.pods.get(each) for each in (path.split("/")[-2], self.preemptor))
            if victim and pod and victim["spec"]["priority"] >= pod["spec"]["priority"]:
                self.faults.append(f"{path} is not of a lower priority")
        if path.endswith("/binding"):
            self.arrivals.append((self.rig.now, self.parsed(path.split("/")[-2]).traits.priority))
        super().post(path, body, timeout)


def main(first, stories):
    logging.disable(logging.WARNING)
    total = Counter()
    for seed in range(first, first + stories):
        story = Story(seed).play()
        total += story.tally
        if story.faults:
            print(f"seed {seed}, with_agent={story.with_agent}: {story.faults}")
    print(dict(total))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
