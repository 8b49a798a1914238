"""Fills a cache once, from a snapshot or from the API server."""

import gc
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from extender.cache.cache import Cache
from extender.cache.feeds import Feed, Feeds
from extender.cache.snapshot import load_snapshot
from extender.fields import Json, folded
from extender.files.documents import Document, read_objects
from extender.kube import resources
from extender.kube.client import KubeClient
from extender.kube.version import server_version
from extender.terminal import Progress

log = logging.getLogger(__name__)

_Item = TypeVar("_Item")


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


def read_live(
    client: KubeClient,
    cache: Cache,
    feeds: Feeds,
    progress: Progress,
    list_all: Callable[[KubeClient, resources.Resource], Iterable[Json]] = resources.list_all,
) -> None:
    cache.version.set_api_server(server_version(client))
    for resource, feed in live_feeds(feeds).items():
        feed.replace(counting(list_all(client, resource), f"listing {resource.name}", progress))


def read_snapshot(
    paths: Iterable[str], feeds: Feeds, progress: Progress, note: Callable[[Document], None]
) -> None:
    """`note` sees every object, for the facts that the cache does not keep."""
    load_snapshot(_documents(paths, feeds, progress, note), feeds)


def _documents(
    paths: Iterable[str], feeds: Feeds, progress: Progress, note: Callable[[Document], None]
) -> Iterator[Document]:
    """A misspelt kind would be skipped like any other kind, so it is reported here."""
    by_spelling = {folded(kind): feed for kind, feed in feeds.by_kind.items()}
    for document in counting(read_objects(paths), "reading the snapshot", progress):
        kind = document.kind
        if kind not in feeds.by_kind and (feed := by_spelling.get(folded(kind))):
            problem = f"{document.describe(('kind',))}: kind: got {kind!r}; write {feed.kind}"
            feed.problems[document.name] = problem
            log.warning("%s", problem)
        note(document)
        yield document
