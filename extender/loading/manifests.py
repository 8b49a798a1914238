"""The workloads that a command is asked about."""

import logging
from collections.abc import Sequence

from extender.errors import InputError
from extender.files.documents import Document, read_objects
from extender.objects.workloads import workloads_in

log = logging.getLogger(__name__)

NO_WORKLOAD = "the input holds no pod, and no workload with a pod template"


def read_manifests(paths: Sequence[str], errors: list[InputError] | None = None) -> list[Document]:
    """None of them, unless one is a workload. That is known before a large cluster is read.

    With `errors`, mistakes are added to it, and the reading goes on.
    """
    on_error = None if errors is None else errors.append
    documents, skipped = list(read_objects(paths, on_error)), list[str]()
    if workloads_in(documents, on_error=on_error, on_skip=skipped.append):
        return documents
    for sentence in skipped:
        log.warning("%s", sentence)
    if paths and not errors:
        raise InputError(NO_WORKLOAD)
    return []
