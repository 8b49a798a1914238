"""A run's events as JSON lines, in order of time, to be replayed with no cluster.

Each line has `at`, in Unix seconds, and one other key:

`put`, `remove`
    A Node, NodeResourceTopology or Pod, with its `kind` and without `managedFields`, when a watch
    told of it. Each kind has its own watch. The first list comes as `put`s.
`kubelet`
    One for each node, before any Job: `node`, `config` (the KubeletConfiguration fields that decide
    admission), `threadsPerCore` and `zonesPerSocket`.
`truth`
    A node's true state, whenever it has changed. It is read after each checkpoint write, so it can
    show half an admission, and four times a second, since a pod ends without a write.
    An end can therefore show a quarter of a second late, or more on a busy machine.

    `node`    the node's name
    `free`    {resource: [the amount in each zone]}, as the next pod will find it
    `groups`  [the zones that each zone's memory is pinned with], empty for an unused zone
    `active`  the UIDs of the pods that the kubelet counts, from just before their admission
    `pods`    {UID: {container: [holding]}} for the active pods
    `stale`   the same for pods that ended or were refused. The checkpoints keep these until the
              next admission, which drops them first; `free` and `groups` leave them out

    A holding is {`resource`, `zones`, `amount`}, in whole CPUs, devices or bytes. Only memory and
    hugepages can have several zones; the kubelet keeps no split. CPUs and devices also have `ids`.
    Those of an init container also have `kept`: how many no other container has reused, which stay
    held until the pod ends and show in no NRT. An init container's memory is only what was not
    reused, and goes when the next container starts.
`log`
    The last line, if numafit ran: `text` has all that `serve` printed.
"""

import json
import threading
import time
from pathlib import Path

from tests.lab import Json


class Trace:
    """Thread-safe. With no path it writes nothing."""

    def __init__(self, path: Path | None) -> None:
        self._file = path.open("w", buffering=1) if path else None
        self._lock = threading.Lock()

    def write(self, event: str, obj: Json) -> None:
        with self._lock:
            if self._file and not self._file.closed:
                line = {"at": time.time(), event: _without_managed_fields(obj)}
                self._file.write(json.dumps(line, separators=(",", ":")) + "\n")

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()


def _without_managed_fields(obj: Json) -> Json:
    if "metadata" not in obj:
        return obj
    return obj | {"metadata": {k: v for k, v in obj["metadata"].items() if k != "managedFields"}}
