"""A made-up batch node, and the samples that kube-prometheus-stack would hold of it.

As in the kubelet, cAdvisor reads each cgroup when it appears and then every 10 to 20 seconds, and
a scrape gets the latest reading with that reading's timestamp.
"""

import math
import random
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise

from extender.objects.cap_annotation import format_time
from extender.recommender.scrapes import SPAN, STARTS_SPAN, Scrapes, needs_each_pod

from .monitoring import GIB, MIB, STALE, Machine

CORES, BYTES = 64, 256 * GIB
JOBS_SHARE = 0.8


@dataclass
class Load:
    """From each step's time on, so many cores and bytes."""

    steps: list[tuple[float, float, float]]

    @cached_property
    def _seconds(self):
        return [0, *accumulate((b[0] - a[0]) * a[1] for a, b in pairwise(self.steps))]

    def at(self, moment):
        """CPU seconds so far, cores and bytes."""
        index = bisect_right(self.steps, (moment, math.inf)) - 1
        if index < 0:
            return 0, 0, 0
        since, cores, size = self.steps[index]
        return self._seconds[index] + cores * (moment - since), cores, size

    @classmethod
    def total(cls, loads):
        changes = defaultdict(lambda: [0, 0])
        for load in loads:
            for before, (moment, cores, size) in pairwise([(0, 0, 0), *load.steps]):
                changes[moment][0] += cores - before[1]
                changes[moment][1] += size - before[2]
        steps, cores, size = [], 0, 0
        for moment, change in sorted(changes.items()):
            cores, size = max(0, cores + change[0]), size + change[1]
            steps.append((moment, cores, size))
        return cls(steps)


@dataclass(frozen=True)
class Jobs:
    """`slots` Jobs at a time have `share` of the node. The ranges are in seconds."""

    slots: int
    lasting: tuple[float, float]
    pause: tuple[float, float]
    restarts: int = 0  # of each pod's container
    share: float = JOBS_SHARE

    def pods(self, rng, seconds):
        for _ in range(self.slots):
            moment = rng.uniform(*self.pause)
            while moment < seconds:
                share = self.share / self.slots * rng.choice([1, rng.uniform(0.3, 1)])
                steps = [(moment, 0, MIB)]  # only the sandbox
                moment += rng.choice([1, 2, 3, 25])  # sometimes an image is pulled
                for attempt in range(self.restarts + 1):
                    moment += 10 * attempt
                    lasting = rng.uniform(*self.lasting)
                    filling = rng.uniform(0.05, 0.5) * min(lasting, 120)
                    steps += [
                        (moment + filling * part / 8, share * CORES, share * BYTES * part / 8)
                        for part in range(1, 9)
                    ]
                    moment += lasting
                    steps.append((moment, 0, MIB))
                moment += rng.uniform(1, 3)
                yield Load([*steps, (moment, 0, 0)])
                moment += rng.uniform(*self.pause)


@dataclass(frozen=True)
class Waves:
    """`count` equal pods start together every `period`, at their full use from the start."""

    count: int
    lasting: float
    period: int
    share: float = JOBS_SHARE

    def pods(self, rng, seconds):
        share = self.share / self.count
        for start in range(rng.randrange(self.period), seconds, self.period):
            steps = [(start, share * CORES, share * BYTES), (start + self.lasting, 0, 0)]
            yield from [Load(steps)] * self.count


@dataclass(frozen=True)
class Services:
    """Pods that never end, share half of the node, and change their use every 7 seconds."""

    count: int

    def pods(self, rng, seconds):
        cores, size = CORES / 2 / self.count, BYTES / 2 / self.count
        for _ in range(self.count):
            moments = [0, *range(rng.randint(1, 7), seconds + 60, 7)]
            steps = [(t, cores * rng.uniform(0.3, 1.7), size * rng.gauss(1, 0.05)) for t in moments]
            yield Load([*steps, (seconds + 60, 0, 0)])


@dataclass(frozen=True)
class Swings:
    """One pod that never ends, goes between 10 and 30 cores, and fills and frees 80 GiB."""

    def pods(self, rng, seconds):
        moments = range(0, seconds + 60, 3)
        steps = [(t, 10 + 20 * (t // 47 % 2), (20 + 80 * (t % 410) / 410) * GIB) for t in moments]
        yield Load([*steps, (seconds + 63, 0, 0)])


WORKLOADS = {
    "none": [],
    "long": [Jobs(1, (600, 1800), (60, 900))],
    "minutes": [Jobs(1, (60, 280), (5, 120))],
    "constant": [Jobs(4, (120, 600), (0, 5))],
    "restarts": [Jobs(2, (30, 200), (0, 60), restarts=3)],
    "seconds": [Jobs(1, (2, 25), (20, 300))],
    "waves": [Waves(32, 400, 733)],
    "cron": [Jobs(3, (2, 10), (30, 60), share=0.01)],
    "mixed": [Jobs(3, (20, 400), (10, 200), share=0.5), Jobs(1, (3, 12), (40, 80), share=0.02)],
    "noisy": [Services(60)],
    "web": [Services(8), Jobs(1, (200, 900), (60, 400), share=0.25)],
    "swings": [Swings()],
    "crowded": [Jobs(16, (60, 400), (0, 5))],
    "flood": [Jobs(2, (2, 12), (0, 5))],
}


def system(seed, seconds, rise_at=math.inf):
    """1 core and 4 GiB, wavering a little; from `rise_at` on, three times as much."""
    rng = random.Random(f"system/{seed}")
    steps = []
    for moment in range(0, seconds, 20):
        level = 3 if moment >= rise_at else 1
        steps.append((moment, level * rng.gauss(1, 0.05), level * rng.gauss(4, 0.02) * GIB))
    return Load(steps)


@dataclass(frozen=True)
class Stack:
    """The defaults are the chart's."""

    pods_cgroup: bool = False  # whether series without a pod are kept
    stale_markers: bool = True
    cadvisor_interval: float = 10
    own_timestamps: bool = True
    kubelet_metrics: bool = True
    exporter_interval: float = 30
    housekeeping: bool = True  # without it, a value is read when it is scraped
    skew: float = 0  # of the node's clock
    outage: float = 0  # seconds without scrapes, every 25 minutes


STACKS = {
    "default": Stack(),
    "older": Stack(stale_markers=False, cadvisor_interval=30),
    "kept": Stack(pods_cgroup=True),
    "restamped": Stack(cadvisor_interval=30, own_timestamps=False),
    "no-kubelet": Stack(kubelet_metrics=False),
    "slow": Stack(cadvisor_interval=60, exporter_interval=60),
    "kept-60": Stack(pods_cgroup=True, cadvisor_interval=60, exporter_interval=60),
    "fast": Stack(exporter_interval=5),
    "skewed": Stack(skew=2),
    "outages": Stack(outage=130),
    **{
        f"exact-{every}": Stack(
            cadvisor_interval=every,
            exporter_interval=every,
            own_timestamps=False,
            housekeeping=False,
            kubelet_metrics=every != 30,
        )
        for every in (15, 30, 60)
    },
}


@dataclass
class BatchNode:
    name: str
    system: Load
    jobs: list[Jobs]
    seconds: int
    seed: int | str = 0
    stack: Stack = field(default_factory=Stack)

    def __post_init__(self):
        rng = random.Random(f"pods/{self.seed}")
        self.pods = [self._service(rng) for _ in range(3)]
        self.pods += [pod for jobs in self.jobs for pod in jobs.pods(rng, self.seconds)]
        all_pods = Load.total(self.pods)
        whole = self.whole = Load.total([all_pods, self.system])
        self.exporter = [
            (moment, *whole.at(moment + rng.uniform(0, 0.1))[::2])
            for moment in self._scrapes(rng.uniform(0, 30), self.stack.exporter_interval)
        ]
        starts = sorted(pod.steps[0][0] for pod in self.pods)
        self.started = [
            (moment, bisect_right(starts, moment))
            for moment in self._scrapes(rng.uniform(0, 30), 30)
            if self.stack.kubelet_metrics
        ]
        scrapes = self._scrapes(rng.uniform(0, 10), self.stack.cadvisor_interval)
        self.all_pods = self._cadvisor(rng, all_pods, scrapes)
        cgroups = (self._cadvisor(rng, pod, scrapes) for pod in self.pods)
        self.cgroups = [(samples, gone) for samples, gone in cgroups if samples]

    def _service(self, rng):
        moments = range(0, self.seconds + 60, 30)
        swing = 0.2 if self.stack.housekeeping else 0
        steps = [(t, 0.5 + rng.uniform(-swing, swing), rng.gauss(1, 0.01) * GIB) for t in moments]
        return Load([*steps, (self.seconds + 60, 0, 0)])

    def _scrapes(self, first, interval):
        count = math.ceil((self.seconds - first) / interval)
        moments = (round(first + interval * number, 3) for number in range(count))
        return [each for each in moments if each % 1500 <= 1500 - self.stack.outage]

    def _cadvisor(self, rng, load, scrapes):
        """Each sample's time, CPU seconds, bytes and scrape; and the scrape that found it gone."""
        read, gone = load.steps[0][0], bisect_left(scrapes, load.steps[-1][0])
        following, samples = read + rng.uniform(10, 20), []
        for scrape in scrapes[bisect_left(scrapes, read) : gone]:
            while following <= scrape:
                read, following = following, following + rng.uniform(10, 20)
            read = read if self.stack.housekeeping else scrape
            stamp = round(read + self.stack.skew, 3) if self.stack.own_timestamps else scrape
            if not samples or samples[-1][0] != stamp:
                samples.append((stamp, *load.at(read)[::2], scrape))
        return samples, scrapes[gone] if gone < len(scrapes) else None

    def node(self):
        node = Machine(self.name).node()
        node["status"]["capacity"] |= {"cpu": str(CORES), "memory": str(BYTES)}
        node["status"]["allocatable"] |= {"cpu": "63500m", "memory": str(BYTES - 2 * GIB)}
        return node

    @cached_property
    def _by_hour(self):
        hours = defaultdict(list)
        for samples, _ in self.cgroups:
            for hour in range(int(samples[0][0] // 3600), int((samples[-1][0] + SPAN) // 3600) + 1):
                hours[hour].append(samples)
        return hours

    def scrapes(self, resource, now):
        """What a query at `now` would give."""
        column = 1 if resource == "cpu" else 2

        def recent(samples, span=SPAN):
            return samples[bisect_left(samples, (now - span,)) : bisect_left(samples, (now,))]

        def read(cgroups, each_pod):
            scraped = ([(s[0], s[column]) for s in recent(each) if s[3] <= now] for each in cgroups)
            node = [(sample[0], sample[column]) for sample in recent(self.exporter)]
            series = list(filter(None, scraped))
            return Scrapes(resource, node, series, each_pod, recent(self.started, STARTS_SPAN))

        if self.stack.pods_cgroup:
            summed = read([self.all_pods[0]], each_pod=False)
            if resource == "cpu" or not needs_each_pod(summed):
                return summed
        return read(self._by_hour[now // 3600], each_pod=True)

    def series(self):
        """Labels and points, for `monitoring.store`."""
        pod = {"namespace": "monitoring", "pod": f"exporter-{self.name}"}
        exporter = {"job": "node-exporter", "instance": f"{self.name}:9100", **pod}
        kubelet = {"job": "kubelet", "node": self.name, "metrics_path": "/metrics"}
        cpu = {"__name__": "node_cpu_seconds_total", "cpu": "0", **exporter}
        for labels, value in (
            ({"__name__": "kube_pod_info", "node": self.name, **pod}, lambda *_: 1),
            ({"__name__": "node_memory_MemTotal_bytes", **exporter}, lambda *_: BYTES),
            ({"__name__": "node_memory_MemAvailable_bytes", **exporter}, lambda *s: BYTES - s[2]),
            (cpu | {"mode": "user"}, lambda *s: s[1]),
            (cpu | {"mode": "idle"}, lambda *s: CORES * s[0] - s[1]),
        ):
            yield labels, [(sample[0], value(*sample)) for sample in self.exporter]
        yield {"__name__": "kubelet_started_pods_total", **kubelet}, self.started
        cgroups = [
            ({"id": f"/kubepods.slice/pod{number}", "pod": f"job-{number}"}, cgroup)
            for number, cgroup in enumerate(self.cgroups)
        ]
        if self.stack.pods_cgroup:
            cgroups.append(({"id": "/kubepods.slice"}, self.all_pods))
        for names, (samples, gone) in cgroups:
            labels = kubelet | names | {"metrics_path": "/metrics/cadvisor"}
            marker = [(gone + self.stack.skew, STALE)] if gone and self.stack.stale_markers else []
            for column, metric in ((1, "cpu_usage_seconds_total"), (2, "memory_working_set_bytes")):
                points = [(sample[0], sample[column]) for sample in samples]
                yield labels | {"__name__": f"container_{metric}"}, points + marker


@dataclass(frozen=True)
class Sampled:
    """A usage source that takes a made-up node's samples as Prometheus would give them."""

    machine: BatchNode

    def read(self, nodes, now):
        return {
            (node.name, name): self.machine.scrapes(name, now).system_use(node.capacity[name], now)
            for node in nodes
            for name in ("cpu", "memory")
        }

    def history(self, nodes, now):
        return []


class MetricsServer:
    """The lists that the API would give at `now`. Half of the finished pods are deleted at once."""

    def __init__(self, machine, epoch):
        self.machine, self.epoch, self.now = machine, epoch, epoch
        self._rng = random.Random(f"metrics/{machine.seed}")

    def sleep(self, seconds):
        self.now += seconds

    def list(self, path, params=None):
        now = self.now - self.epoch
        if path.endswith("nodes"):
            return [{"metadata": {"name": self.machine.name}, **self._usage(self.machine.whole)}]
        items = []
        for number, pod in enumerate(self.machine.pods):
            if not pod.steps[0][0] <= now < pod.steps[-1][0] + number % 2 * 600:
                continue
            item = {"metadata": {"name": f"job-{number}", "namespace": "batch"}}
            edges = [
                b[0]
                for a, b in pairwise([(0, 0, 0), *pod.steps])
                if bool(a[1]) != bool(b[1]) and b[0] <= now
            ]
            running = len(edges) % 2
            if "metrics" not in path:
                state, key = ("running", "startedAt") if running else ("terminated", "finishedAt")
                states = [{state: {key: format_time(self.epoch + at)}} for at in edges[-1:]]
                status = {"containerStatuses": [{"state": each} for each in states]}
                items.append(item | {"spec": {"nodeName": self.machine.name}, "status": status})
            elif running and now - edges[-1] > 35:  # it takes two samples
                usage = self._usage(pod)
                items.append(item | usage | {"containers": [usage]})
        return items

    def _usage(self, load):
        at = self.now - self.epoch - self._rng.uniform(0, 20)
        window = self._rng.uniform(10, 20)
        seconds, _, size = load.at(at)
        cores = (seconds - load.at(at - window)[0]) / window
        return {
            "timestamp": format_time(self.epoch + at),
            "window": f"{window:.3f}s",
            "usage": {"cpu": f"{cores * 1e9:.0f}n", "memory": f"{size / 1024:.0f}Ki"},
        }
