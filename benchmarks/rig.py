"""The processes that the benchmarks start, all on loopback, and a client that times them."""

import http.client
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import orjson
import psutil

from benchmarks.synthetic.machines import node_names
from tests.lab import Daemon, Json, LabError, Numafit, free_port, wait_for

ROOT = Path(__file__).parents[1]
_START_TIMEOUT = 1800
_PLAIN = ("--threads=32", "--keep-alive=3600", "--http-parser=python", "--no-control-socket")


@dataclass(frozen=True)
class Options:
    quick: bool
    seed: int
    nodes: Sequence[int]  # Overrides the cluster sizes; empty for each benchmark's own.
    rounds: int
    reports: Path
    images: Path

    def sizes(self, full: Sequence[int], quick: Sequence[int]) -> Sequence[int]:
        return self.nodes or (quick if self.quick else full)


class Caller:
    """One kept-alive connection, as the scheduler has."""

    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def timed(self, path: str, body: bytes) -> tuple[float, object]:
        """The round trip in seconds, and the reply, which is decoded off the clock."""
        started = time.perf_counter()
        self._connection.request("POST", path, body, {"Content-Type": "application/json"})
        response = self._connection.getresponse()
        data = response.read()
        seconds = time.perf_counter() - started
        reply = orjson.loads(data) if response.status == http.client.OK else None
        # A quick error must not pass for a quick answer.
        if reply is None or (isinstance(reply, dict) and reply.get("Error")):
            raise LabError(f"{self.url}{path} answered {response.status}: {data[:300]!r}")
        return seconds, reply

    def post(self, path: str, value: object) -> Json:
        return self.timed(path, orjson.dumps(value))[1]

    def close(self) -> None:
        self._connection.close()


def verb_body(pod: Json, names: Sequence[str]) -> bytes:
    return orjson.dumps({"Pod": pod, "Nodes": None, "NodeNames": names})


@contextmanager
def _module(name: str, port: int, *arguments: str) -> Iterator[Caller]:
    def listening() -> bool:
        daemon.check()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", name, *arguments]
        with Daemon(command, Path(folder, f"{name}.log"), env={"PYTHONPATH": str(ROOT)}) as daemon:
            wait_for(listening, name, _START_TIMEOUT)
            with closing(Caller(port)) as caller:
                yield caller


@contextmanager
def do_nothing(
    *flags: str, kubeconfig: Path | str = "", most: int | None = None
) -> Iterator[Caller]:
    port, app = free_port(), f"benchmarks.do_nothing:create_app({str(kubeconfig)!r}, {most})"
    with _module("gunicorn", port, f"--bind=127.0.0.1:{port}", *_PLAIN, *flags, app) as caller:
        yield caller


@contextmanager
def numafit_serving(kubeconfig: Path, config: Json | None = None) -> Iterator[Numafit]:
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        Path(file.name).write_bytes(orjson.dumps(config or {}))
        flags = [f"--kubeconfig={kubeconfig}", f"--config={file.name}"]
        with Numafit("serve", *flags, wait_ready=False) as numafit:
            numafit.wait_until_ok("/readyz", _START_TIMEOUT)
            yield numafit


@dataclass(frozen=True)
class Rig:
    """numafit watching a synthetic cluster, and the do-nothing extender beside it."""

    names: list[str]
    api: Caller
    numafit: Caller
    baseline: Caller
    pid: int

    def mebibytes(self) -> float:
        """Resident memory of the master and the worker; pages that they share count twice."""
        return sum(each.memory_info().rss for each in self._processes()) / 2**20

    def cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in self._processes())

    def churn(self, rate: float) -> int:
        """Set the watch events a second. Returns how many have been sent so far."""
        return self.api.post("/churn", {"rate": rate})["sent"]

    def _processes(self) -> list[psutil.Process]:
        master = psutil.Process(self.pid)
        return [master, *master.children(recursive=True)]


@contextmanager
def synthetic_rig(
    nodes: int, pods_per_node: int, seed: int, *, with_agent: bool = False
) -> Iterator[Rig]:
    with ExitStack() as stack:
        port = free_port()
        sizes = [f"--nodes={nodes}", f"--pods-per-node={pods_per_node}", f"--seed={seed}"]
        sizes += ["--with-agent"] * with_agent
        api = stack.enter_context(
            _module("benchmarks.synthetic.api_server", port, f"--port={port}", *sizes)
        )
        kubeconfig = Path(stack.enter_context(tempfile.TemporaryDirectory()), "kubeconfig")
        config = {
            "clusters": [{"name": "synthetic", "cluster": {"server": api.url}}],
            "contexts": [{"name": "synthetic", "context": {"cluster": "synthetic"}}],
            "users": [],
            "current-context": "synthetic",
        }
        kubeconfig.write_bytes(orjson.dumps(config))
        process = stack.enter_context(numafit_serving(kubeconfig))
        numafit = stack.enter_context(closing(Caller(process.port)))
        baseline = stack.enter_context(do_nothing())
        yield Rig(node_names(nodes), api, numafit, baseline, process.daemon.pid)
