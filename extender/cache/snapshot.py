"""Fills the cache from files."""

import logging
from collections.abc import Iterable

from extender.cache.feeds import Feeds
from extender.errors import InputError
from extender.files.documents import Document

log = logging.getLogger(__name__)


def load_snapshot(documents: Iterable[Document], feeds: Feeds) -> None:
    """Other kinds are skipped. A malformed object is logged, and costs only itself."""
    # Pods come last, because the Nodes tell by which release's rules they are read.
    for document in sorted(documents, key=lambda each: each.kind == "Pod"):
        if feed := feeds.by_kind.get(document.kind):
            try:
                with document.located():
                    feed.add(document.fields)
            except InputError as error:
                feed.note_problem(document.name, document.fields.raw, str(error))
                log.warning("%s", error)
