"""Puts the extender together, and runs its background work."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from extender.cache.cache import Cache
from extender.cache.feeds import Feeds
from extender.cache.snapshot import load_snapshot
from extender.config.model import Config
from extender.files.documents import Document
from extender.kube import resources
from extender.kube.client import KubeClient
from extender.kube.version import server_version
from extender.kube.watch import Timing, Watcher, WatchHealth
from extender.scheduling.bind_barrier import BindBarrier
from extender.scheduling.binding import Binder
from extender.scheduling.events import Events
from extender.scheduling.evictions import Evictions
from extender.scheduling.feedback import Feedback
from extender.scheduling.filtering import Filtering
from extender.scheduling.gangs.groups import Groups
from extender.scheduling.gangs.queue import Gangs
from extender.scheduling.gangs.replacements import Replacements
from extender.scheduling.history import History
from extender.scheduling.holding import shorten_declined
from extender.scheduling.metrics import Metrics
from extender.scheduling.predictions import Predictions
from extender.scheduling.preempting import Preemptor
from extender.scheduling.requeuer import Requeuer
from extender.scheduling.right_of_way import RightOfWay
from extender.scheduling.unschedulable import UnschedulablePods
from extender.scheduling.volumes import Volumes
from extender.scheduling.zone_preemption import ZonePreemption

log = logging.getLogger(__name__)

# Seconds between the steps of each background job. One nudge a step makes 20 a second.
_STEP = 0.05
_SWEEP_STEP = 5.0


class Service:
    """Without a client it serves what `load` has given it, and writes nothing."""

    def __init__(
        self,
        config: Config,
        client: KubeClient | None = None,
        clock: Callable[[], float] | None = None,
        timing: Timing | None = None,
    ) -> None:
        # Objects' times are by the API server's clock, so that is the one to go by.
        clock = clock or (client.server_time if client else time.time)
        self.cache = cache = Cache(config, clock, is_watched=client is not None)
        self.feeds = Feeds(cache)
        self.metrics = metrics = Metrics()
        self.history = History(cache)
        self.requeuer = requeuer = Requeuer(cache, metrics)
        groups = Groups(cache)
        self.waiting = waiting = UnschedulablePods(cache, requeuer, groups.is_worth_a_try)
        self.gangs = gangs = Gangs(cache, requeuer, metrics)
        self._replacements = Replacements(cache, waiting, self._was_asked)
        self.volumes = Volumes(cache)
        self.events = Events()
        evictions = Evictions(cache, self.events, metrics)
        self.zone_preemption = zones = ZonePreemption(
            cache, waiting, gangs, evictions, requeuer, self._sees_budgets
        )
        self.right_of_way = RightOfWay()
        barrier = BindBarrier(self.right_of_way, self._is_pending)
        feedback = Feedback(cache, self.history, self.events, metrics, self._was_asked)
        self.filtering = Filtering(
            cache, barrier, waiting, gangs, groups, self.volumes, zones, self.history, metrics
        )
        self.binder = Binder(
            cache, client, self.filtering, barrier, waiting, gangs, feedback, metrics
        )
        self.preemptor = Preemptor(cache, gangs, zones, evictions, metrics, self._sees_budgets)
        self.predictions = Predictions(cache, metrics)
        self.ready = threading.Event()
        cache.observe(barrier.pod_changed)
        timing = timing or Timing()
        # A healthy watch hears from the server at the end of each stream, at the latest.
        self._stale_after = timing.stream * 1.5
        self._stopped = threading.Event()
        self._watchers: dict[resources.Resource, Watcher] = {}
        self._dra_watchers: list[Watcher] = []  # no verdict needs them, so nothing waits for them
        self._jobs = [
            self._job("cache", self._keep_cache, _STEP),
            self._job("gangs", self._once_ready(gangs.step), 2 * _STEP, 3),
        ]
        if client:
            self._add_live_parts(client, timing)

    def load(self, documents: Iterable[Document]) -> None:
        load_snapshot(documents, self.feeds)
        self._become_ready()

    def finish_loading(self) -> None:
        self.cache.finish_loading()
        self._replacements.loaded()
        self.gangs.loaded()

    def start(self) -> None:
        for watcher in (*self._watchers.values(), *self._dra_watchers):
            watcher.start()
        for job in self._jobs:
            job.start()

    def stop(self) -> None:
        self._stopped.set()
        for watcher in (*self._watchers.values(), *self._dra_watchers):
            watcher.stop()

    def watches(self) -> list[WatchHealth]:
        return [watcher.health() for watcher in self._watchers.values()]

    def is_stale(self, watch: WatchHealth) -> bool:
        return watch.age > self._stale_after

    def why_unhealthy(self) -> list[str]:
        """What only a restart can mend."""
        dead = [f"the watch of {each.name}" for each in self.watches() if not each.alive]
        dead += [f"the {job.name} thread" for job in self._jobs if not job.is_alive()]
        return [f"{name} has stopped" for name in dead]

    def why_not_ready(self) -> list[str]:
        reasons = self.why_unhealthy()
        for watch in self.watches():
            cause = f": {watch.error}" if watch.error else ""
            if not watch.listed:
                reasons.append(f"{watch.name} are not listed yet{cause}")
            elif self.is_stale(watch):
                reasons.append(f"the view of {watch.name} is stale, {watch.age:.0f} s old{cause}")
        return reasons or ([] if self.ready.is_set() else ["the first lists are being digested"])

    def _add_live_parts(self, client: KubeClient, timing: Timing) -> None:
        feeds = {
            resources.NODES: self.feeds.nodes,
            resources.PODS: self.feeds.pods,
            resources.TOPOLOGIES: self.feeds.topologies,
            resources.RUNTIME_CLASSES: self.feeds.runtime_classes,
            resources.DISRUPTION_BUDGETS: self.feeds.budgets,
            resources.POD_GROUPS: self.feeds.pod_groups,
            resources.VOLUME_CLAIMS: self.volumes.feed,
        }
        # By then the API server is up, and it may have been upgraded since the last list.
        self.feeds.pods.before_list = lambda: self.cache.version.set_api_server(
            server_version(client)
        )
        pause, patient = self.right_of_way.give_way, replace(timing, longest_backoff=30)
        for resource, feed in feeds.items():
            self._watchers[resource] = Watcher(client, resource, feed, pause, timing)
        self._dra_watchers = [
            Watcher(client, resources.RESOURCE_CLAIMS, self.feeds.resource_claims, pause, patient),
            Watcher(client, resources.RESOURCE_SLICES, self.feeds.resource_slices, pause, patient),
        ]
        health = self._watchers[resources.POD_GROUPS].health
        self.cache.lists_pod_groups = lambda: health().listed and not health().missing
        if self.zone_preemption.is_on:
            step = partial(self.zone_preemption.step, client, self.right_of_way.give_way)
            self._jobs.append(self._job("preemption", self._once_ready(step), _STEP, 1))
        self._jobs += [
            # However many pods wait, judging them again takes a quarter of a core at most.
            self._job("queue", self._once_ready(self.waiting.step), _STEP, 3),
            self._job("retry", partial(self.requeuer.step, client), _STEP),
            self._job("events", partial(self.events.send, client), _STEP),
            self._job("predictions", self.predictions.check, 4 * _STEP, 10),
            self._job("sweep", self._sweep, _SWEEP_STEP),
        ]

    def _job(
        self, name: str, step: Callable[[], None], interval: float, rest: float = 0
    ) -> threading.Thread:
        """After each step the job rests for `rest` times the CPU time that it took."""

        def run() -> None:
            try:
                spent = 0.0
                while not self._stopped.wait(max(interval, rest * spent)):
                    self.right_of_way.give_way()
                    before = time.thread_time()
                    step()
                    spent = time.thread_time() - before
            except Exception:
                # This fails /healthz, and a restart rebuilds everything.
                log.exception("the %s thread has stopped", name)

        return threading.Thread(target=run, name=name, daemon=True)

    def _once_ready(self, step: Callable[[], None]) -> Callable[[], None]:
        return lambda: step() if self.ready.is_set() else None

    def _keep_cache(self) -> None:
        if not self.ready.is_set():
            if all(watch.listed for watch in self.watches()):
                self._become_ready()
            return
        self.cache.catch_up()

    def _become_ready(self) -> None:
        cache = self.cache
        self.finish_loading()
        # What has been loaded lives long. Spare the collector the walk, and calls the pause.
        gc.collect()
        gc.freeze()
        self.ready.set()
        views = [info.view for info in cache.nodes().values() if info.view]
        with_zones = sum(view.estimate is not None for view in views)
        counts = {"nodes": len(views), "topologies": with_zones, "pods": len(cache.pods())}
        log.info("ready", extra=counts)

    def _sees_budgets(self) -> bool:
        watcher = self._watchers.get(resources.DISRUPTION_BUDGETS)
        return not (watcher and (watcher.health().missing or self.is_stale(watcher.health())))

    def _sweep(self) -> None:
        pods = self._watchers[resources.PODS].health()
        if pods.listed and not (pods.error or self.is_stale(pods)):
            self.binder.forget_lost_bindings()
            self.waiting.forget_unseen()
            shorten_declined(self.cache)

    def _is_pending(self, uid: str) -> bool:
        watcher, pod = self._watchers.get(resources.PODS), self.cache.pod(uid)
        return bool(pod and pod.is_pending and watcher and watcher.health().listed)

    def _was_asked(self, uid: str) -> bool:
        """Without `bindVerb`, nothing else tells numafit's pods from another scheduler's."""
        return self.filtering.recent_pod(uid) is not None
