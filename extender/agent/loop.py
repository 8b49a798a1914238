"""The agent's one loop: wait for a change, take a snapshot, publish it."""

import logging
import time
from collections.abc import Callable
from typing import NoReturn

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from extender.agent.document import document_of, missing_from
from extender.agent.pod_resources import KubeletDownError
from extender.agent.publisher import Publisher
from extender.agent.snapshots import NotYetError, Snapshot, Snapshots, StartingError
from extender.agent.writes import Writes
from extender.errors import ClusterError, NumafitError
from extender.fields import Json
from extender.kube.watch import WatchHealth
from extender.objects.state_annotation import Missing

log = logging.getLogger(__name__)

# In seconds.
_POLL = 0.5  # for departures, which write no file
_FULL_POLL = 10.0  # for what else may change in silence, such as a device plugin that hangs
_AGAIN = 0.1  # when the kubelet is in the middle of something
_AFTER_FAILURE = 1.0
_STUCK = 120.0


class Loop:
    def __init__(
        self,
        name: str,
        snapshots: Snapshots,
        writes: Writes,
        publisher: Publisher,
        watch: Callable[[], WatchHealth],
    ) -> None:
        self._name, self._snapshots, self._writes = name, snapshots, writes
        self._publisher, self._watch = publisher, watch
        self._document: tuple[Snapshot, Json] | None = None
        self._missing: dict[Missing, str] = {}
        self._failure = "the NRT has not been written yet"
        self._looked_at = self._snapshot_due = time.monotonic()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._written = Counter("numafit_agent_writes", "Writes of the NRT.", registry=registry)
        self._failures = Counter(
            "numafit_agent_failures", "Failures to read the kubelet or write.", registry=registry
        )
        meaning = "1 while another exporter writes the NRT."
        stood_down = Gauge("numafit_agent_stood_down", meaning, registry=registry)
        stood_down.set_function(lambda: bool(publisher.rival))
        meaning = "1 for a part of the kubelet's state that cannot be read."
        self._lacks = Gauge("numafit_agent_missing", meaning, ["part"], registry=registry)

    def why_unhealthy(self) -> str:
        """Only what a restart can mend."""
        if time.monotonic() > self._looked_at + _STUCK:
            return "the agent's loop is stuck"
        return "" if self._watch().alive else "the watch of the NRT has stopped"

    def why_not_ready(self) -> str:
        return "" if self._publisher.has_published else self._failure

    def run(self) -> NoReturn:
        wait = 0.0
        while True:
            was_written = self._writes.wait(wait)
            self._looked_at = now = time.monotonic()
            if self._watch().error:
                self._snapshots.note_outage()
            try:
                self._look(now, is_due=was_written or now >= self._snapshot_due)
                wait = _POLL
            except NotYetError as delay:
                wait = _AGAIN
                if not self._publisher.has_published:
                    self._failure = str(delay)
                log.debug("%s", delay)
            except NumafitError as error:
                self._failures.inc()
                if str(error) != self._failure:
                    log.warning("%s; trying again", error)
                self._failure, wait = str(error), _AFTER_FAILURE

    def _look(self, now: float, *, is_due: bool) -> None:
        try:
            if not (is_due or self._publisher.has_news or self._snapshots.is_behind()):
                return
            self._snapshot_due = now  # until one has been published
            self._writes.renew()
            self._publish(self._snapshots.take())
        except (KubeletDownError, StartingError):
            # A kubelet judges the pods that it starts with before it frees departed pods' memory.
            self._snapshot_due = now
            if self._document:
                self._publish(self._document[0]._replace(is_kubelet_down=True))
            raise
        self._snapshot_due = now + _FULL_POLL
        if self._failure:
            log.info("publishing the NRT of %s", self._name)
            self._failure = ""

    def _publish(self, snapshot: Snapshot) -> None:
        if self._document is None or snapshot != self._document[0]:
            self._document = snapshot, document_of(self._name, snapshot)
            self._note_missing(missing_from(snapshot))
        watch = self._watch()
        if watch.missing:
            raise ClusterError("the NodeResourceTopology CRD is not installed")
        if not watch.listed:
            raise (ClusterError if watch.error else NotYetError)(
                watch.error or "no NRT is listed yet"
            )
        self._written.inc(self._publisher.publish(self._document[1]))

    def _note_missing(self, missing: dict[Missing, str]) -> None:
        for part in Missing:
            self._lacks.labels(part).set(part in missing)
            if missing.get(part) != self._missing.get(part):
                if part in missing:
                    log.warning("publishing without the kubelet's %s: %s", part, missing[part])
                else:
                    log.info("the kubelet's %s can be read again", part)
        self._missing = missing
