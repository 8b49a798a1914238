"""Made-up machines, the series that their exporters would give, and a real Prometheus."""

import json
import struct
import threading
import time
import urllib.request
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby

from tests.lab import Daemon, free_port, make_node, wait_for

MIB, GIB = 2**20, 2**30
TOTAL = 64 * GIB
POD_MEMORY, POD_CORES = 10 * GIB, 2  # for each of a machine's two pods
STALE = struct.pack("<Q", 0x7FF0000000000002)  # the NaN with which Prometheus ends a series

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Machine:
    name: str
    memory: float = 4 * GIB  # outside pods
    cores: float = 1
    hugepages: int = 0
    pods_cgroup: str | None = "/kubepods.slice"  # None: series with no pod are dropped
    pod_cgroups: bool = True  # else only those of the containers are kept
    scrapes: int = 1
    exporter_names_node: bool = False  # else only kube_pod_info tells
    cadvisor_label: str = "node"
    exporters: tuple[str, ...] = ("node-exporter", "cadvisor")

    def node(self, **metadata):
        """32 cores and 64 GiB, with 500m and 2 GiB reserved statically."""
        pool = {"hugepages-1Gi": self.hugepages} if self.hugepages else {}
        memory = TOTAL - 2 * GIB - self.hugepages
        node = make_node(self.name, {"cpu": "31500m", "memory": memory, **pool}, **metadata)
        node["status"]["capacity"] |= {"cpu": "32", "memory": "64Gi"}
        return node

    def series(self, uptime):
        for scrape in range(self.scrapes):
            if "node-exporter" in self.exporters:
                yield from self._node_exporter(uptime, f"{self.name}-{scrape}:9100")
            if "cadvisor" in self.exporters:
                yield from self._cadvisor(uptime, f"kubelet-{scrape}")

    def _node_exporter(self, uptime, instance):
        labels = {"job": "node-exporter", "instance": instance}
        if self.exporter_names_node:
            labels["node"] = self.name
        else:
            pod = {"namespace": "monitoring", "pod": f"exporter-{self.name}"}
            labels |= pod
            yield "kube_pod_info", {**pod, "node": self.name, "instance": instance}, 1
        used = self.memory + self.hugepages + 2 * POD_MEMORY
        yield "node_memory_MemTotal_bytes", labels, TOTAL
        yield "node_memory_MemAvailable_bytes", labels, TOTAL - used
        busy = (self.cores + 2 * POD_CORES) / 4
        for cpu in "01":
            for mode, rate in (("user", busy), ("system", busy), ("idle", 9), ("iowait", 1)):
                yield "node_cpu_seconds_total", labels | {"cpu": cpu, "mode": mode}, rate * uptime

    def _cadvisor(self, uptime, service):
        scrape = {"job": "kubelet", "metrics_path": "/metrics/cadvisor", "service": service}
        scrape[self.cadvisor_label] = self.name
        root = self.pods_cgroup or "/kubepods.slice"
        cgroups = [({"id": "/"}, 3), ({"id": root}, 2)] if self.pods_cgroup else []
        for name in "ab":
            pod = {"id": f"{root}/pod{name}", "namespace": "default", "pod": name}
            app = {"id": f"{pod['id']}/app", "container": "app", "image": "app:1", "name": "c0"}
            sandbox = {"id": f"{pod['id']}/pause", "image": "pause:3", "name": "c1"}
            parts = [(pod, 1), (pod | app, 0.75), (pod | sandbox, 0.25)]
            cgroups += parts if self.pod_cgroups else [(pod | app, 1)]
        for labels, pods in cgroups:
            yield "container_memory_working_set_bytes", scrape | labels, pods * POD_MEMORY
            yield "container_cpu_usage_seconds_total", scrape | labels, pods * POD_CORES * uptime


def _line(metric, labels, value):
    return f"{metric}{{{','.join(f'{k}={json.dumps(v)}' for k, v in labels.items())}}} {value}"


@contextmanager
def serving(respond, tls=None):
    """A loopback server. `respond` takes the request, and gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, body = respond(self)
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(body.encode())))
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def exporter(machines):
    """Serves the machines as they are at each scrape."""
    started = time.time()

    def respond(_):
        uptime = time.time() - started
        return 200, "".join(f"{_line(*s)}\n" for each in machines for s in each.series(uptime))

    return serving(respond)


def backfill(url, timeline):
    """Store (time, machines) pairs, oldest first."""
    start = timeline[0][0] - 3600
    series = defaultdict(list)
    for at, machines in timeline:
        for machine in machines:
            for metric, labels, value in machine.series(at - start):
                series[("__name__", metric), *labels.items()].append((at, value))
    store(url, [(dict(labels), points) for labels, points in series.items()])


def store(url, series, shift=0):
    """Store (labels, points) pairs by remote write: protobuf inside snappy."""
    messages = defaultdict(list)  # Prometheus refuses samples an hour older than its newest
    for labels, points in series:
        for period, some in groupby(points, key=lambda point: point[0] // 1800):
            messages[period].append(_field(1, _time_series(labels, some, shift)))
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
    for _, parts in sorted(messages.items()):
        message = b"".join(parts)
        one_literal = b"\xfc" + struct.pack("<I", len(message) - 1) + message
        body = _varint(len(message)) + one_literal
        _DIRECT.open(urllib.request.Request(f"{url}/api/v1/write", body, headers)).close()


def _time_series(labels, points, shift):
    pairs = (_field(1, k.encode()) + _field(2, v.encode()) for k, v in sorted(labels.items()))
    samples = (
        b"\x09" + _double(value) + b"\x10" + _varint(round((at + shift) * 1000))
        for at, value in points
    )
    return b"".join([*(_field(1, pair) for pair in pairs), *(_field(2, each) for each in samples)])


def _double(value):
    return value if value is STALE else struct.pack("<d", value)


def _field(number, data):
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(number):
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])


@contextmanager
def prometheus(program, folder, scrape=None):
    """Gives its URL."""
    job = {
        "job_name": "machines",
        "honor_labels": True,
        "scrape_interval": "500ms",
        "static_configs": [{"targets": [scrape.removeprefix("http://")] if scrape else []}],
    }
    (folder / "prometheus.json").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program,
        f"--config.file={folder}/prometheus.json",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
        "--web.enable-remote-write-receiver",
    ]

    def ready():
        daemon.check()
        try:
            with _DIRECT.open(f"http://{address}/-/ready", timeout=10):
                return True
        except OSError:
            return False

    with Daemon(command, folder / "prometheus.log") as daemon:
        wait_for(ready, "Prometheus")
        yield f"http://{address}"
