"""The CPU time that `serve` takes to become ready, against only fetching and decoding the lists."""

import argparse
import resource
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from pathlib import Path
from statistics import median

import orjson
import psutil

from benchmarks.latency import PODS_PER_NODE
from benchmarks.report import print_table, ratio
from benchmarks.rig import ROOT
from benchmarks.synthetic.api_server import Cluster, _Handler
from benchmarks.synthetic.deployed import deployed_pod
from benchmarks.synthetic.machines import make_machines
from extender.cli.options import notice
from extender.kube.resources import NODES, PODS, TOPOLOGIES
from tests.lab import LabError, Numafit, wait_for

_START_TIMEOUT = 1800
_POLL = 1.0  # seconds. Each costs numafit CPU time, and a kubelet probes no more often


def make_cluster(nodes: int, *, is_deployed: bool, with_agent: bool) -> Cluster:
    machines = make_machines(nodes, PODS_PER_NODE, seed=1, with_agent=with_agent)
    cluster = Cluster(machines, seed=1)
    if is_deployed:
        pods = [(each, pod, n) for n, each in enumerate(machines) for pod in each.residents]
        cluster.lists["pods"] = pods, lambda pod: deployed_pod(*pod)
    return cluster


@contextmanager
def _serving(cluster: Cluster) -> Iterator[int]:
    handler = type("Handler", (_Handler,), {"cluster": cluster})
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def _baseline(port: int, objects: int) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    paths = [each.paths[0] for each in (NODES, TOPOLOGIES, PODS)]
    command, before = [sys.executable, "-m", "benchmarks.plain_lists", str(port), *paths], spent()
    if (listed := int(subprocess.check_output(command, cwd=ROOT))) != objects:
        raise LabError(f"the baseline listed {listed} objects of {objects}")
    return spent() - before


def _is_ready(numafit: Numafit) -> bool:
    numafit.daemon.check()
    with suppress(OSError):
        return numafit.get("/readyz").status == HTTPStatus.OK
    return False


def _numafit(port: int) -> tuple[float, float]:
    """CPU seconds and MiB, of the master and the worker together."""
    config = {
        "clusters": [{"name": "synthetic", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "contexts": [{"name": "synthetic", "context": {"cluster": "synthetic"}}],
        "users": [],
        "current-context": "synthetic",
    }
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(orjson.dumps(config))
        with Numafit("serve", f"--kubeconfig={file.name}", wait_ready=False) as numafit:
            wait_for(lambda: _is_ready(numafit), "numafit", _START_TIMEOUT, _POLL)
            master = psutil.Process(numafit.daemon.pid)
            both = [master, *master.children(recursive=True)]
            mebibytes = sum(each.memory_info().rss for each in both) / 2**20
            return sum(sum(each.cpu_times()[:2]) for each in both), mebibytes


def _row(title: str, cluster: Cluster, runs: int) -> tuple[object, ...]:
    notice(f"startup: {title}")
    objects = sum(len(sources) for sources, _ in cluster.lists.values())
    pods = cluster.page("pods", 0, 500)["items"]
    with _serving(cluster) as port:
        figures = [(_baseline(port, objects), *_numafit(port)) for _ in range(runs)]
    baseline, seconds, mebibytes = map(median, zip(*figures, strict=True))
    return (
        title,
        f"{len(orjson.dumps(pods)) / len(pods) / 1024:.1f}",
        f"{baseline:.1f} s",
        f"{seconds:.1f} s",
        ratio(median(ours / theirs for theirs, ours, _ in figures)),
        round(mebibytes),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=3, help="of each, in turn; default: 3")
    parser.add_argument("--with-agent", action="store_true", help="the agent's NRTs")
    arguments = parser.parse_args()
    nodes, with_agent = arguments.nodes, arguments.with_agent
    if nodes < 1 or arguments.runs < 1:
        parser.error("--nodes and --runs must be 1 or more")
    rows = [
        _row(
            title,
            make_cluster(nodes, is_deployed=is_deployed, with_agent=with_agent),
            arguments.runs,
        )
        for title, is_deployed in (("bare", False), ("as deployed", True))
    ]
    header = "pods", "KiB a pod", "fetching and decoding", "numafit", "ratio", "MiB"
    title = f"Start-up with {nodes:,} nodes and {nodes * PODS_PER_NODE:,} pods, in CPU time"
    print_table(title, header, rows)


if __name__ == "__main__":
    main()
