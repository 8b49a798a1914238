"""One run's cluster: kubelets, controllers and a scheduler, with or without numafit."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.burst import exporter, oracle
from benchmarks.burst.journal import Journal, Life
from extender.kube import resources
from extender.kube.client import connect
from extender.kube.watch import Watcher
from policies.zones.estimate import HOLD
from tests.lab import ControlPlane, Json, Numafit, free_port
from tests.lab.kubelet import GI, DevicePool, KubeletConfig, Machine, Node, agent_on

GPU = "example.com/gpu"
TWO_BY_16 = Machine(zones=2, cores_per_zone=16, memory_per_zone=32 * GI)
EVERY_POLICY = tuple(
    KubeletConfig(policy, scope)
    for policy in ("single-numa-node", "restricted")
    for scope in ("container", "pod")
)
_CONTROLLERS = "deployment,replicaset,statefulset,job"
_QUIET = HOLD + 2  # seconds; longer than a doubt and then the scheduler's first backoff


@dataclass(frozen=True)
class Setup:
    with_numafit: bool = True
    refreshed: bool = False  # otherwise the NRTs stay as they were before the burst
    kubelets: Sequence[KubeletConfig] = EVERY_POLICY
    machine: Machine = TWO_BY_16
    seed: int = 1
    trace: Path | None = None  # a file for every event, as JSON lines
    with_agent: bool = False
    config: Json = field(default_factory=dict)  # numafit's, beside `exporterPeriod`
    run_time: float | None = None  # seconds after which containers exit

    @property
    def label(self) -> str:
        nrts = "late" if self.refreshed else "frozen"
        return f"numafit, {nrts} NRTs" if self.with_numafit else "stock scheduler"


class Cluster:
    """Context manager, for use inside `isolated()`. `prepare` runs before the first NRTs."""

    def __init__(
        self, control: ControlPlane, setup: Setup, prepare: Callable[[Node], None] = lambda _: None
    ) -> None:
        self.control = control
        self.setup = setup
        self.nodes: dict[str, Node] = {}
        self.journal = Journal(self._on_verdict, self._trace)
        self.numafit: Numafit | None = None
        self._prepare = prepare
        self._binds: Counter[str] = Counter()  # of the processes that were killed
        self._trace_file = None

    def __enter__(self) -> Self:
        control, setup = self.control, self.setup
        with ExitStack() as stack:
            stack.callback(control.reset)
            if setup.trace:
                self._trace_file = stack.enter_context(setup.trace.open("wb"))
            self._start_kubelets(stack)
            watcher = Watcher(connect(str(control.kubeconfig)), resources.PODS, self.journal)
            watcher.start()
            stack.callback(watcher.stop)
            if setup.with_numafit:
                self.numafit = self._start_numafit(stack)
            self._controllers = stack.enter_context(control.start_controller_manager(_CONTROLLERS))
            url = self.numafit and self.numafit.url
            self._scheduler = stack.enter_context(control.start_scheduler(url))
            for node in self.nodes.values() if setup.refreshed else ():
                stack.callback(exporter.Exporter(node, self.write_nrt, setup.seed).stop)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def write_nrt(self, nrt: Json) -> None:
        self._trace("put", self.control.apply(nrt))

    def settle(self, limit: float) -> None:
        """Waits until no pod has come, gone or moved on for a while; `limit` seconds at most."""
        start = time.time()
        while time.time() < min(max(start, self.journal.last_step) + _QUIET, start + limit):
            time.sleep(0.1)

    def stop_scheduling(self) -> None:
        self._controllers.stop()
        self._scheduler.stop()

    def kill_numafit(self) -> None:
        self._binds = self.binds()
        self.numafit.kill()
        self._trace("kill", {})

    def start_numafit(self) -> None:
        self.numafit.start()
        self._trace("start", {})

    def binds(self) -> Counter[str]:
        """numafit's own count of bind calls, by result."""
        text = self.numafit.get("/metrics").text if self.numafit else ""
        samples = (each for kind in text_string_to_metric_families(text) for each in kind.samples)
        ours = (each for each in samples if each.name == "numafit_binds_total")
        return self._binds + Counter({each.labels["result"]: int(each.value) for each in ours})

    def _start_kubelets(self, stack: ExitStack) -> None:
        machine = self.setup.machine
        gpus = [DevicePool(GPU, [2] * machine.zones)]

        def start(index: int, config: KubeletConfig) -> Node:
            setup, name = self.setup, f"worker-{index}"
            config = replace(config, port=free_port()) if setup.with_agent else config
            node = Node(self.control, name, machine, config, gpus, lambda _: setup.run_time)
            stack.enter_context(node)
            self._trace("put", node.manifest())
            self._prepare(node)
            if setup.with_agent:
                stack.enter_context(agent_on(self.control, node))
            else:
                self.write_nrt(node.nrt())
            return node

        kubelets = self.setup.kubelets
        with ThreadPoolExecutor(len(kubelets)) as pool:
            self.nodes = {n.name: n for n in pool.map(start, range(len(kubelets)), kubelets)}

    def _start_numafit(self, stack: ExitStack) -> Numafit:
        config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "numafit.json")
        config.write_text(json.dumps({"exporterPeriod": f"{exporter.PERIOD}s"} | self.setup.config))
        arguments = "--kubeconfig", self.control.kubeconfig, "--config", config
        numafit = stack.enter_context(Numafit("serve", *arguments))
        stack.callback(lambda: self._trace("log", {"text": numafit.log_text()}))
        return numafit

    def _on_verdict(self, life: Life) -> None:
        if not self.numafit:
            return
        node = self.nodes[life.node]
        if life.refusal:
            held = (each for each in self.journal.lives() if each.admitted and not each.gone)
            running = [each.pod for each in held if each.node == node.name]
            life.hidden = oracle.nrt_hides_cause(node, life.pod, running)
        if self._trace_file:
            self._trace("held", {"node": node.name, "pods": oracle.holdings(node)})

    def _trace(self, event: str, obj: Json) -> None:
        if self._trace_file:
            # Several threads write, which only a binary file allows.
            self._trace_file.write(json.dumps({"at": time.time(), event: obj}).encode() + b"\n")
