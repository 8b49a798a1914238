"""One run's cluster: kubelets, exporters, the Job controller and a scheduler."""

import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Self

from benchmarks.burst.exporter import Exporter
from benchmarks.burst.journal import Journal
from benchmarks.jobs.trace import Trace
from benchmarks.jobs.truth import TruthReader
from benchmarks.jobs.workloads import Workload
from extender.kube import resources
from extender.kube.client import connect
from extender.kube.watch import Watcher
from tests.lab import ControlPlane, Daemon, Json, Numafit, free_port, wait_for
from tests.lab.kubelet import NfdExporter, Node, agent_on

PERIOD = 60  # seconds between NRTs, the exporters' default
# The kubelet's default. The lab's kubelets would write their unchanged Nodes twice a second.
_QUIET_NODE = {"nodeStatusReportFrequency": "5m"}


class Writer(StrEnum):
    """Of the NRTs. The values name the runs."""

    PLAIN = "mixed"
    LIKE_NFD = "nfd"
    AGENT = "agent"


@dataclass(frozen=True)
class Setup:
    checkout: Path | None  # whose `serve` runs; None for the stock scheduler
    seed: int
    writer: Writer = Writer.PLAIN
    trace: Path | None = None


class _Latest(dict[str, Json]):
    """The sink of a watch: objects by name."""

    def __init__(self, kind: str, trace: Trace) -> None:
        super().__init__()
        self._kind = kind
        self._trace = trace

    def put(self, obj: Json) -> None:
        self[obj["metadata"]["name"]] = obj
        self._trace.write("put", {"kind": self._kind, **obj})

    def remove(self, obj: Json) -> None:
        self._trace.write("remove", obj)

    def replace(self, objects: Iterable[Json]) -> None:
        for obj in objects:
            self.put(obj)


class Cluster:
    """Context manager, for use inside `isolated()`."""

    def __init__(self, control: ControlPlane, workload: Workload, setup: Setup) -> None:
        self.control = control
        self.workload = workload
        self._setup = setup
        self._daemons: list[Daemon] = []
        self.numafit: Numafit | None = None
        self._nfds: list[NfdExporter] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self.control.reset)
            self._trace = Trace(self._setup.trace)
            stack.callback(self._trace.close)
            nodes = self._start_kubelets(stack)
            url = self._start_numafit(stack) if self._setup.checkout else None
            self._start_watches(stack, nodes)
            self._daemons.append(stack.enter_context(self._start_job_controller()))
            self._daemons.append(stack.enter_context(self.control.start_scheduler(url)))
            for node in nodes:
                self._start_exporter(stack, node)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def check(self) -> None:
        """Raises if a program has died, which would pass for pods that are kept out."""
        for daemon in self._daemons:
            daemon.check()

    def predictions(self) -> Counter[str]:
        """Right and wrong ones, where an agent has told."""
        text = self.numafit.get("/metrics").text if self.numafit else ""
        counts = Counter[str]()
        for result, count in re.findall(r'predictions_total{.*result="(\w+)".*} (\d+)', text):
            counts[result] += int(count)
        return counts

    def scans(self) -> Counter[str]:
        return sum((each.scans for each in self._nfds), Counter())

    def _start_kubelets(self, stack: ExitStack) -> list[Node]:
        workload, machine = self.workload, self.workload.machine

        def start(name: str) -> Node:
            config = replace(workload.kubelets[name], extra=_QUIET_NODE)
            if self._setup.writer is Writer.AGENT:
                config = replace(config, port=free_port())
            node = Node(self.control, name, machine, config, workload.devices, workload.run_time)
            stack.enter_context(node).publish_nrt()
            described = {
                "node": name,
                "config": config.numa_fields(),
                "threadsPerCore": machine.threads_per_core,
                "zonesPerSocket": machine.zones_per_socket,
            }
            self._trace.write("kubelet", described)
            return node

        with ThreadPoolExecutor(len(workload.kubelets)) as pool:
            return list(pool.map(start, workload.kubelets))

    def _start_numafit(self, stack: ExitStack) -> str:
        # Without a safe path, `python -m` would prefer the checkout in the working directory.
        env = {"PYTHONPATH": str(self._setup.checkout), "PYTHONSAFEPATH": "1"}
        numafit = Numafit("serve", "--kubeconfig", self.control.kubeconfig, env=env)
        self._daemons.append(stack.enter_context(numafit).daemon)
        self.numafit = numafit
        stack.callback(lambda: self._trace.write("log", {"text": numafit.log_text()}))
        return numafit.url

    def _start_watches(self, stack: ExitStack, nodes: list[Node]) -> None:
        self.journal = Journal(lambda _: None, self._trace.write)
        self.manifests = _Latest("Node", self._trace)
        sinks = {
            resources.NODES: self.manifests,
            resources.TOPOLOGIES: _Latest("NodeResourceTopology", self._trace),
            resources.PODS: self.journal,
        }
        for resource, sink in sinks.items():
            watcher = Watcher(connect(str(self.control.kubeconfig)), resource, sink)
            watcher.start()
            stack.callback(watcher.stop)
            wait_for(lambda watcher=watcher: watcher.health().listed, resource.name)
        self.truths: dict[str, TruthReader] = {}
        for node in nodes:
            reader = TruthReader(node, self.journal, partial(self._trace.write, "truth"))
            stack.callback(reader.stop)
            self.truths[node.name] = reader

    def _start_job_controller(self) -> Daemon:
        return self.control.spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.control.kubeconfig}",
            "--controllers=job",
            "--leader-elect=false",
            "--secure-port=0",
            # At the default of 20 requests a second, the controller would set the pace.
            "--kube-api-qps=200",
            "--kube-api-burst=200",
        )

    def _start_exporter(self, stack: ExitStack, node: Node) -> None:
        control, seed = self.control, self._setup.seed
        if self._setup.writer is Writer.AGENT:
            self._daemons.append(stack.enter_context(agent_on(control, node)).daemon)
        elif self._setup.writer is Writer.LIKE_NFD:
            self._nfds.append(NfdExporter(control, node, seed, PERIOD))
            stack.callback(self._nfds[-1].stop)
        else:
            stack.callback(Exporter(node, control.apply, seed, PERIOD, longest_delay=0).stop)
