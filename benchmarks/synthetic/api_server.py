"""Just enough of an API server to list and watch the synthetic cluster.

A real one cannot hold 150,000 pods, or take 500 writes a second, and still leave two cores quiet
enough to time anything. `POST /churn` and `POST /events` are controls for the benchmarks.
"""

import argparse
import random
import threading
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import orjson

from benchmarks.synthetic.machines import Machine, make_machines
from benchmarks.synthetic.shapes import bound_pod, now, running_pod
from tests.lab import Json

_PLURALS = {"Node": "nodes", "Pod": "pods", "NodeResourceTopology": "noderesourcetopologies"}
_FIRST_VERSION = 1


class Cluster:
    def __init__(self, machines: list[Machine], seed: int) -> None:
        pods = [(each, machine.name) for machine in machines for each in machine.residents]
        # Rendered a page at a time, to keep this process small.
        self.lists: dict[str, tuple[Sequence, Callable[..., Json]]] = {
            "nodes": (machines, Machine.node),
            "noderesourcetopologies": (machines, type(machines[0]).nrt),
            "pods": (pods, lambda pod: running_pod(pod[0].shape, pod[0].name, pod[1])),
        }
        self._changes = _changes(machines, random.Random(seed))
        self._events: dict[str, list[tuple[int, bytes]]] = defaultdict(list)
        self._version = _FIRST_VERSION
        self._lock = threading.Lock()
        self._news = {plural: threading.Condition(self._lock) for plural in _PLURALS.values()}
        self.rate = 0.0
        self.sent = 0

    def page(self, plural: str, start: int, limit: int) -> Json:
        sources, render = self.lists.get(plural, ((), dict))
        end = start + limit
        more = str(end) if end < len(sources) else ""
        metadata = {"resourceVersion": str(_FIRST_VERSION), "continue": more}
        return {"metadata": metadata, "items": [render(each) for each in sources[start:end]]}

    def publish(self, change: str, obj: Json) -> None:
        plural = _PLURALS[obj["kind"]]
        with self._lock:
            self._version += 1
            self.sent += 1
            obj["metadata"]["resourceVersion"] = str(self._version)
            line = orjson.dumps({"type": change, "object": obj}) + b"\n"
            self._events[plural].append((self._version, line))
            self._news[plural].notify_all()

    def events(self, plural: str, version: int, seconds: float) -> Iterator[bytes]:
        deadline = time.monotonic() + seconds
        log = self._events[plural]
        news = self._news.get(plural) or threading.Condition()
        position = bisect_right(log, version, key=lambda event: event[0])
        while (left := deadline - time.monotonic()) > 0:
            with news:
                if position == len(log):
                    news.wait(left)
                fresh = log[position:]
            position += len(fresh)
            yield from (line for _, line in fresh)

    def churn_for_ever(self) -> None:
        due = time.monotonic()
        while True:
            if rate := self.rate:
                self.publish(*next(self._changes))
                due += 1 / rate
            else:
                due = time.monotonic() + 0.05
            time.sleep(max(0, due - time.monotonic()))


def _changes(machines: list[Machine], draw: random.Random) -> Iterator[tuple[str, Json]]:
    """On some node a pod ends and another starts, and its exporter reports each."""
    while True:
        machine = draw.choice(machines)
        gone = machine.evict()
        yield "DELETED", running_pod(gone.shape, gone.name, machine.name)
        yield "MODIFIED", machine.nrt(now())
        for resident in machine.fill():
            yield "ADDED", bound_pod(resident.shape, resident.name, machine.name, now())
            yield "MODIFIED", running_pod(resident.shape, resident.name, machine.name, now())
        yield "MODIFIED", machine.nrt(now())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    cluster: Cluster

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        plural, query = url.path.rpartition("/")[2], dict(parse_qsl(url.query))
        if "watch" in query:
            version, seconds = int(query["resourceVersion"]), int(query["timeoutSeconds"])
            self._reply(self.cluster.events(plural, version, seconds))
        else:
            start, limit = int(query.get("continue", 0)), int(query.get("limit", 500))
            self._reply([orjson.dumps(self.cluster.page(plural, start, limit))])

    def do_POST(self) -> None:
        """Any other write is accepted and forgotten."""
        body = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/churn":
            self.cluster.rate = body["rate"]
        elif self.path == "/events":
            self.cluster.publish(body["type"], body["object"])
        self._reply([orjson.dumps({"sent": self.cluster.sent})])

    do_PATCH = do_POST  # noqa: N815

    def _reply(self, chunks: Iterator[bytes] | list[bytes]) -> None:
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("port", "nodes", "pods-per-node", "seed"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--with-agent", action="store_true")
    arguments = parser.parse_args()
    sizes = arguments.nodes, arguments.pods_per_node
    machines = make_machines(*sizes, arguments.seed, with_agent=arguments.with_agent)
    _Handler.cluster = Cluster(machines, arguments.seed)
    threading.Thread(target=_Handler.cluster.churn_for_ever, daemon=True).start()
    ThreadingHTTPServer(("127.0.0.1", arguments.port), _Handler).serve_forever()


if __name__ == "__main__":
    main()
