"""Pods a second through a real kube-scheduler and API server, binding included.

There is no kubelet, so no pod placed here is ever reported in an NRT: numafit carries them all
in its cache. Every node is scored, as in the shipped scheduler configuration.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from typing import NamedTuple

from benchmarks.plots import draw_bars, plot
from benchmarks.report import against, print_table, ratio
from benchmarks.rig import Options, do_nothing, numafit_serving
from benchmarks.synthetic.machines import Machine, make_machines
from benchmarks.synthetic.shapes import SHAPES, pending_pod, running_pod
from extender.cli.options import notice
from extender.kube.client import connect
from extender.kube.resources import PODS
from extender.kube.watch import Watcher
from tests.lab import ControlPlane, Json, LabError, object_path, wait_for

ALONE, BASELINE, NUMAFIT, SHORTLIST = "no extender", "do-nothing", "numafit", "shortlist: 50"
_BATCH = "batch-"
_TARGET = 0.9
_RESIDENTS_PER_NODE = 1
_GIVE_UP_AFTER = 90  # seconds without a binding


class Outcome(NamedTuple):
    placed: int
    rate: float


def _in_parallel(action: Callable[..., object], items: Iterable[object]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(action, items))


def _as_typed(obj: Json) -> Json:
    kept = ("name", "namespace", "labels")
    return obj | {"metadata": {k: v for k, v in obj["metadata"].items() if k in kept}}


def _load(control: ControlPlane, machine: Machine) -> None:
    control.create(machine.node())
    for resident in machine.residents:
        pod = running_pod(resident.shape, resident.name, machine.name)
        control.create(_as_typed(pod))
        control.api.patch(f"{object_path(pod)}/status", {"status": pod["status"]})
    control.create(_as_typed(machine.nrt()))


@contextmanager
def _extender(control: ControlPlane, variant: str) -> Iterator[str | None]:
    if variant == ALONE:
        yield None
    elif variant == BASELINE:
        with do_nothing(f"--kubeconfig={control.kubeconfig}") as baseline:
            yield baseline.url
    else:
        config = {"shortlist": 50} if variant == SHORTLIST else {}
        with numafit_serving(control.kubeconfig, config) as numafit:
            yield numafit.url


def _lift_rate_limit(config: Json) -> None:
    """The default of 50 requests a second would be all that we measured."""
    config["clientConnection"] |= {"qps": 5000, "burst": 5000}


class _Bindings:
    """A watch's sink, which notes when each pod of the batch is first seen on a node."""

    def __init__(self) -> None:
        self.times: dict[str, float] = {}

    def put(self, pod: Json) -> None:
        name = pod["metadata"]["name"]
        if name.startswith(_BATCH) and pod["spec"].get("nodeName"):
            self.times.setdefault(name, time.monotonic())

    remove = put

    def replace(self, pods: Iterable[Json]) -> None:
        for pod in pods:
            self.put(pod)

    def wait_for(self, expected: int) -> list[float]:
        with suppress(LabError):  # The rest fit nowhere; the table shows how many were placed.
            while (seen := len(self.times)) < expected:
                wait_for(lambda: len(self.times) > seen, "a binding", _GIVE_UP_AFTER, 0.25)
        return sorted(self.times.copy().values())


def _place(control: ControlPlane, variant: str, pods: int) -> Outcome:
    """The pods wait before the scheduler starts; the clock runs from first to last binding."""
    shapes = enumerate(islice(cycle(SHAPES), pods))
    batch = [_as_typed(pending_pod(shape, f"{_BATCH}{index}")) for index, shape in shapes]
    _in_parallel(control.create, batch)
    bindings = _Bindings()
    watcher = Watcher(connect(str(control.kubeconfig)), PODS, bindings)
    watcher.start()
    wait_for(lambda: watcher.health().listed, "the list of pods")
    with _extender(control, variant) as url, control.start_scheduler(url, _lift_rate_limit):
        times = bindings.wait_for(pods)
    watcher.stop()
    _in_parallel(control.delete, batch)
    if len(times) < 2:
        raise LabError(f"the scheduler placed {len(times)} pods with {variant}")
    return Outcome(len(times), (len(times) - 1) / (times[-1] - times[0]))


def _measure(nodes: int, pods: int, seed: int) -> dict[str, Outcome]:
    outcomes = {}
    with ControlPlane() as control:
        notice(f"throughput: loading {nodes:,} nodes")
        machines = make_machines(nodes, _RESIDENTS_PER_NODE, seed)
        _in_parallel(lambda machine: _load(control, machine), machines)
        for variant in (ALONE, BASELINE, NUMAFIT, SHORTLIST):
            notice(f"throughput: {variant}")
            outcomes[variant] = _place(control, variant, pods)
    rows = []
    for variant, outcome in outcomes.items():
        relative = outcome.rate / outcomes[BASELINE].rate
        target = against(f"at least {_TARGET}", relative >= _TARGET and outcome.placed == pods)
        figures = outcome.placed, f"{outcome.rate:.1f}", ratio(relative)
        rows.append((variant, *figures, target if variant == NUMAFIT else ""))
    header = ("scheduler with", "pods placed", "pods a second", "ratio", "target")
    print_table(f"A real kube-scheduler: {pods:,} pods on {nodes:,} nodes", header, rows)
    return outcomes


def run(options: Options) -> None:
    pods = 100 if options.quick else 2000
    sizes = options.sizes((500, 5000), (100,))
    results = [_measure(nodes, pods, options.seed) for nodes in sizes]
    rates = {variant: [result[variant].rate for result in results] for variant in results[0]}
    with plot(options.images / "throughput.png", "A real kube-scheduler, binding included") as axes:
        draw_bars(axes, [f"{nodes:,} nodes" for nodes in sizes], rates)
        axes.set_xlabel("pods a second (higher is better)")
