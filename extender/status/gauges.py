"""The cache's present state as metrics, read at each scrape. No label names a pod or a node."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from operator import attrgetter

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from extender.cache.holds import Kind
from extender.cache.misaligned import Cause, MisalignedPods
from extender.scheduling.service import Service
from extender.status.capacity import in_all_zones
from extender.status.census import SELDOM_NEEDED, AgentUse, Census, Mark, State, take_census
from policies.quantity import from_amount
from policies.reasons import GANG_WAITS

_UNITS = "in cores, bytes or devices"
_MOST_GANGS = 100


class Gauges(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._misaligned = MisalignedPods(service.cache)
        # However many scrape at once, one thread competes with the scheduler's calls.
        self._turn = threading.Lock()

    def collect(self) -> list[Metric]:
        with self._turn:
            census = take_census(self._service)
            nodes = (*self._nodes(census), *_capacity(census))
            return [*self._health(), *nodes, *self._queue(), self._faults()]

    def _health(self) -> Iterator[GaugeMetricFamily]:
        service = self._service
        watches = service.watches()
        yield _gauge("ready", "1 while /readyz answers 200.", not service.why_not_ready())
        ages = {watch.name: watch.age for watch in watches}
        stale = {watch.name: service.is_stale(watch) for watch in watches}
        alive = {watch.name: watch.alive for watch in watches}
        missing = {e.name: e.missing for e in watches if e.name not in SELDOM_NEEDED}
        yield _by("resource", "watch_age_seconds", "Time since the API server was heard.", ages)
        yield _by("resource", "watch_stale", "1 if a watch has been silent too long.", stale)
        yield _by("resource", "watch_alive", "1 while a watch's thread runs.", alive)
        yield _by("resource", "watch_missing", "1 if it is not served or not allowed.", missing)

    def _nodes(self, census: Census) -> Iterator[GaugeMetricFamily]:
        service = self._service
        states = Counter(each.state for each in census.nodes)
        marks = Counter(mark for each in census.nodes for mark in each.marks)
        yield _by("state", "nodes", "Nodes by state.", {each: states[each] for each in State})
        yield _by(
            "cause",
            "marked_nodes",
            "Nodes that the pools' figures leave out, by cause.",
            {each: marks[each] for each in Mark},
        )
        agents = {str(each): census.agents[each] for each in AgentUse}
        yield _by("state", "agent_nodes", "Nodes with the agent, by what it gives.", agents)
        yield _gauge("capped_nodes", "Nodes with an allocatable cap in force.", census.capped)
        yield _gauge("observed_nodes", "Nodes in observe mode.", census.observed)
        yield _gauge("booked_pods", "Pods in zones that no NRT counts yet.", census.uncounted)
        yield _gauge("departed_pods", "Pods that are gone and still in an NRT.", census.departed)
        yield _gauge(
            "longest_topology_lag_seconds",
            "Age of the oldest arrival or departure that an NRT does not show.",
            census.longest_lag,
        )
        yield _by(
            "kind",
            "mismatched_nodes",
            "Nodes whose NRT has long disagreed with their pods, in its figures or fingerprint.",
            {kind: census.mismatched[kind] for kind in ("figures", "fingerprint")},
        )
        yield _gauge(
            "bindings_in_doubt",
            "Pods booked on a node that the watch has not yet shown there.",
            len(service.cache.assumed_pods()),
        )
        malformed = {kind: len(feed.problems) for kind, feed in service.feeds.by_kind.items()}
        yield _by("kind", "malformed_objects", "Objects that cannot be read.", malformed)
        causes = self._misaligned.count(service.right_of_way.give_way)
        yield _by(
            "cause",
            "misaligned_pods",
            "Pods that span more zones than they need, or have a DRA device in another zone.",
            {each: causes[each] for each in Cause},
        )

    def _queue(self) -> Iterator[GaugeMetricFamily]:
        cache, pods = self._service.cache, self._service.waiting.waits()
        yield _gauge("waiting_pods", "Pods that numafit refused on every node.", len(pods))
        longest = cache.now() - min(pods) if pods else 0
        yield _gauge("longest_wait_seconds", "The longest wait of those.", longest)
        kinds = Counter(each.kind for each in cache.holds())
        yield _by("kind", "holds", "Pods for which room is held.", {str(e): kinds[e] for e in Kind})
        waits = sorted(self._service.gangs.waits(), key=lambda each: each[1])
        codes = Counter(wait.code for _, _, wait in waits)
        gangs = {str(code): codes[code] for code in GANG_WAITS}
        yield _by("code", "waiting_gangs", "Gangs that wait, by what for.", gangs)
        longest = cache.now() - waits[0][1] if waits else 0
        yield _gauge("longest_gang_wait_seconds", "The longest wait of those.", longest)
        meaning = (
            "Of the gangs that have waited longest: the members that are needed, exist or fit."
        )
        labels = ["gang", "state"]
        members = GaugeMetricFamily("numafit_gang_members", meaning, labels=labels)
        for name, wait in {f"{e.namespace}/{e.name}": w for e, _, w in waits[:_MOST_GANGS]}.items():
            for state, count in (("needed", wait.size), ("exist", wait.exist), ("fit", wait.fit)):
                members.add_metric([name, state], count)
        yield members

    def _faults(self) -> CounterMetricFamily:
        meaning = "Faults of numafit's own, each of which cost one node or one observer."
        family = CounterMetricFamily("numafit_faults", meaning, labels=["part"])
        for part, count in self._service.cache.faults.counts().items():
            family.add_metric([part], count)
        return family


def _capacity(census: Census) -> Iterator[GaugeMetricFamily]:
    pools = census.pools
    everywhere = in_all_zones(each.view for each in census.nodes)
    for name, meaning, amounts in (
        ("free_capacity", f"Free in all zones, {_UNITS}.", everywhere.free),
        ("stranded_capacity", f"Free, but lost to fragmentation, {_UNITS}.", everywhere.stranded),
    ):
        yield _by("resource", name, meaning, _in_units(amounts))
    for name, meaning, part in (
        ("pool_capacity", "Allocatable in a pool's zones", attrgetter("size")),
        ("pool_free_capacity", "Free in a pool's zones", attrgetter("free")),
        ("pool_stranded_capacity", "Free there, but lost to fragmentation", attrgetter("stranded")),
        ("pool_most_free_in_zone", "The most that one of them has free", attrgetter("most")),
    ):
        labels = ["pool", "resource"]
        family = GaugeMetricFamily(f"numafit_{name}", f"{meaning}, {_UNITS}.", labels=labels)
        for pool, capacity in pools.items():
            for resource, value in _in_units(part(capacity)).items():
                family.add_metric([pool, resource], value)
        yield family
    zones = {name: each.zones for name, each in pools.items()}
    whole = {name: each.whole_zones for name, each in pools.items()}
    yield _by("pool", "pool_zones", "A pool's zones that have anything to pin.", zones)
    yield _by("pool", "pool_whole_zones_free", "Those that are wholly free.", whole)


def _in_units(amounts: Mapping[str, int]) -> dict[str, float]:
    return {resource: float(from_amount(resource, n)) for resource, n in amounts.items()}


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"numafit_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"numafit_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
