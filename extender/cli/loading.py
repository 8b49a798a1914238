"""Reads a cluster once, for the commands that look and leave."""

import gc
import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

from extender.cache.feeds import Feed, Feeds
from extender.cli.options import notice
from extender.fields import folded
from extender.files.documents import Document, read_objects
from extender.kube import resources
from extender.output import printable
from extender.terminal import Progress

log = logging.getLogger(__name__)

_Item = TypeVar("_Item")
_MOST_NOTICES = 20


def live_feeds(feeds: Feeds) -> dict[resources.Resource, Feed]:
    """NRTs come before pods, so that no NRT counts a pod that is newer than the list of pods."""
    return {
        resources.NODES: feeds.nodes,
        resources.RUNTIME_CLASSES: feeds.runtime_classes,
        resources.TOPOLOGIES: feeds.topologies,
        resources.PODS: feeds.pods,
    }


def counting(items: Iterable[_Item], label: str, progress: Progress) -> Iterator[_Item]:
    progress.begin(label)
    for item in items:
        progress.step()
        yield item
    gc.freeze()  # what has been read stays to the end, so collections would only cost time


def snapshot_objects(paths: list[str], feeds: Feeds, progress: Progress) -> Iterator[Document]:
    """A misspelt kind would be skipped like any other kind, so it is reported here."""
    by_spelling = {folded(kind): feed for kind, feed in feeds.by_kind.items()}
    for document in counting(read_objects(paths), "reading the snapshot", progress):
        kind = document.kind
        if kind not in feeds.by_kind and (feed := by_spelling.get(folded(kind))):
            problem = f"{document.describe(('kind',))}: kind: got {kind!r}; write {feed.kind}"
            feed.problems[document.name] = problem
            log.warning("%s", problem)
        yield document


class Notices(logging.Handler):
    """While it is entered, prints the first few warnings as a command's notices."""

    def __init__(self, command: str, progress: Progress, most: int = _MOST_NOTICES) -> None:
        super().__init__(logging.WARNING)
        self._prefix = f"numafit {command}: notice: "
        self._progress = progress
        self._most = most
        self._count = 0

    def __enter__(self) -> None:
        logging.getLogger("extender").addHandler(self)

    def __exit__(self, *_: object) -> None:
        logging.getLogger("extender").removeHandler(self)
        if 0 < self._most < self._count:
            rest = "numafit doctor sums up the cluster's, and numafit size gives a manifest's"
            self._say(f"and {self._count - self._most:,} more; {rest}")

    def emit(self, record: logging.LogRecord) -> None:
        self._count += 1
        if self._count <= self._most:
            self._say(record.getMessage())

    def _say(self, text: str) -> None:
        self._progress.clear()
        notice(self._prefix + printable(text))
