"""Keeps a sink equal to the API server's objects of one kind, in three levels:

`watch_once`   one HTTP stream, with a limit on silence
`Follower`     lists, then resumes the stream from the last resourceVersion; returns on 410
`Watcher`      a thread that waits and starts again, for ever
"""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple, Protocol

from extender.collector import collector_paused
from extender.errors import ClusterError
from extender.fields import Json
from extender.kube.client import ApiError, KubeClient, Params, Stream
from extender.kube.resources import AbsentError, Resource, open_list

log = logging.getLogger(__name__)

_LONGEST_RETRY_AFTER = 30.0
_SHORTEST_REAL_STREAM = 0.5


class Sink(Protocol):
    def put(self, obj: Json, /) -> None: ...

    def remove(self, obj: Json, /) -> None: ...

    def replace(self, objects: Iterable[Json], /) -> None:
        """Take these and drop all others. If `objects` raises, drop nothing and let it pass."""


class WatchHealth(NamedTuple):
    name: str
    listed: bool
    alive: bool
    missing: bool
    age: float  # Seconds since the API server was last heard on this watch.
    error: str


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    # The server is asked to end each stream this soon: on a quiet cluster, that is its pulse.
    stream: int = 20
    silence: float = 35.0
    first_backoff: float = 0.1
    longest_backoff: float = 3.0


class _StoppedError(Exception):
    pass


def watch_once(
    client: KubeClient,
    path: str,
    version: str,
    seconds: int,
    silence: float,
    opened: Callable[[Stream], None] = lambda _: None,
    selection: Params | None = None,
) -> Iterator[tuple[str, Json]]:
    """The events after `version`, each as its type and object. An ERROR event is raised."""
    params: dict[str, str | int] = {
        "watch": "true",
        "resourceVersion": version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": seconds,
        **(selection or {}),
    }
    stream = client.stream(path, params, silence)
    opened(stream)
    for event in stream:
        change, obj = event.get("type", ""), event.get("object")
        if not isinstance(obj, dict):
            raise ClusterError(f"watch {path}: an event has no object")
        if change == "ERROR":
            raise ApiError(obj.get("code", 0), f"watch {path}: {obj.get('message')}")
        yield change, obj


class Follower:
    """Remembers where the watch has got to, so that `follow` goes on from there after an error."""

    def __init__(
        self,
        client: KubeClient,
        resource: Resource,
        sink: Sink,
        pause: Callable[[], None],
        timing: Timing,
    ) -> None:
        self._client = client
        self._resource = resource
        self._sink = sink
        self._pause = pause
        self._timing = timing
        self._path = ""
        self._version = ""  # Empty when a list is needed.
        self._stream: Stream | None = None
        self._in_hand: Json | None = None
        self._rejected: set[tuple[str, str]] = set()
        self.stopped = threading.Event()
        self.listed = False
        self.missing = False
        self.heard_at = time.monotonic()
        self.error = ""
        self.attempts = 0  # Since the watch last worked.

    def follow(self) -> None:
        """Returns when it must start again, which is routine, and raises on a fault."""
        self.attempts += 1
        try:
            if self._version or self._list():
                while self._watch():
                    pass
        except ApiError as error:
            if _has_expired(error) or error.status == HTTPStatus.NOT_FOUND:
                was_watching, self._version = bool(self._version), ""
                if was_watching or _has_expired(error):
                    return
            elif error.status in self._resource.absent_on:
                self._version = ""
            raise

    def stop(self) -> None:
        self.stopped.set()
        if self._stream:
            self._stream.interrupt()

    def _list(self) -> bool:
        try:
            self._path, pages = open_list(
                self._client, self._resource, self._timing.silence, for_watch=True
            )
        except AbsentError as absence:
            if not self.missing:
                absence.warn()
                self._sink.replace(self._objects([]))
            self.listed = self.missing = True
            self.heard_at, self.error = time.monotonic(), ""
            return False
        try:
            with nullcontext() if self.listed else collector_paused():
                self._sink.replace(self._objects(pages))
        except Exception:
            # Leave out what the sink choked on, or one object would block every list.
            if self._in_hand is not None:
                self._rejected.add(_identity(self._in_hand))
            self._version, self._in_hand = "", None
            raise
        if self.missing:
            log.info("%s can now be listed", self._resource.name)
        self.listed, self.missing = True, False
        return True

    def _objects(self, pages: Iterable[Json]) -> Iterator[Json]:
        self._between_objects()
        version = ""
        for page in pages:
            version = page["metadata"]["resourceVersion"]
            for obj in page["items"]:
                if not (self._rejected and _identity(obj) in self._rejected):
                    self._in_hand = obj
                    yield obj
                    self._in_hand = None
                    self._between_objects()
        # Only now: a list that keeps failing half way must not look fresh.
        self._version, self.heard_at = version, time.monotonic()

    def _watch(self) -> bool:
        """One stream. False if it ended at once, as it does while the server is going down."""
        # After a fault, a short stream shows quickly that all is well again.
        seconds = 1 if self.error else self._timing.stream
        started = time.monotonic()
        for change, obj in watch_once(
            self._client,
            self._path,
            self._version,
            seconds,
            self._timing.silence,
            self._opened,
            self._resource.params,
        ):
            self._between_objects()
            self._deliver(change, obj)
            self._version = obj.get("metadata", {}).get("resourceVersion") or self._version
            self._heard()
        self._between_objects()
        if time.monotonic() - started < _SHORTEST_REAL_STREAM:
            return False
        self._heard()
        return True

    def _deliver(self, change: str, obj: Json) -> None:
        try:
            if change == "DELETED":
                self._sink.remove(obj)
            elif change != "BOOKMARK":
                self._sink.put(obj)
        except Exception:
            name = obj.get("metadata", {}).get("name")
            log.exception("skipped one of the %s", self._resource.name, extra={"object": name})

    def _opened(self, stream: Stream) -> None:
        self._stream = stream
        if self.stopped.is_set():
            stream.interrupt()

    def _between_objects(self) -> None:
        self._pause()
        if self.stopped.is_set():
            raise _StoppedError

    def _heard(self) -> None:
        if self.error:
            log.info("the watch of %s works again", self._resource.name)
        self.heard_at, self.error, self.attempts = time.monotonic(), "", 0


class Watcher:
    """`pause` is called between objects, and may block to let requests have the interpreter."""

    def __init__(
        self,
        client: KubeClient,
        resource: Resource,
        sink: Sink,
        pause: Callable[[], None] = lambda: None,
        timing: Timing | None = None,
    ) -> None:
        self._name = resource.name
        self._timing = timing or Timing()
        self._follower = Follower(client, resource, sink, pause, self._timing)
        self._thread = threading.Thread(target=self._run, name=f"watch-{self._name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Does not wait for a request that hangs; the sink never gets its answer."""
        self._follower.stop()
        if self._thread.is_alive():
            self._thread.join(0.2)

    def health(self) -> WatchHealth:
        follower = self._follower
        return WatchHealth(
            name=self._name,
            listed=follower.listed,
            alive=self._thread.is_alive(),
            missing=follower.missing,
            age=max(0.0, time.monotonic() - follower.heard_at),
            error=follower.error,
        )

    def _run(self) -> None:
        wait = 0.0
        while not self._follower.stopped.wait(wait):
            asked_for = 0.0
            try:
                self._follower.follow()
            except Exception as error:
                self._report(error)
                if isinstance(error, ApiError):
                    asked_for = min(error.retry_after, _LONGEST_RETRY_AFTER)
            wait = asked_for + backoff(self._follower.attempts, self._timing)

    def _report(self, error: Exception) -> None:
        text = str(error) or type(error).__name__
        if text != self._follower.error and not self._follower.stopped.is_set():
            is_bug = not isinstance(error, ClusterError)
            log.warning("cannot watch %s; trying again: %s", self._name, text, exc_info=is_bug)
            self._follower.error = text


@contextmanager
def watching(
    client: KubeClient, sinks: Mapping[Resource, Sink], pause: Callable[[], None]
) -> Iterator[None]:
    """For a command. It is entered once every first list has come, in this order."""
    with ExitStack() as stack:
        for resource, sink in sinks.items():
            watcher = Watcher(client, resource, sink)
            watcher.start()
            stack.callback(watcher.stop)
            while not (health := watcher.health()).listed:
                if health.error:
                    raise ClusterError(f"cannot watch {resource.name}: {health.error}")
                pause()
                time.sleep(0.02)
        yield


def backoff(attempts: int, timing: Timing) -> float:
    """With jitter, so that replicas do not all return to a recovering server at once."""
    ceiling = min(timing.first_backoff * 2.0 ** min(attempts, 32), timing.longest_backoff)
    return random.uniform(ceiling / 2, ceiling)


def _has_expired(error: ApiError) -> bool:
    # A version from the future means that etcd was restored from a backup.
    return error.status == HTTPStatus.GONE or "Too large resource version" in str(error)


def _identity(obj: Json) -> tuple[str, str]:
    metadata = obj.get("metadata", {})
    return metadata.get("uid", ""), metadata.get("resourceVersion", "")
