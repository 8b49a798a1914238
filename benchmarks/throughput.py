"""Pods a second through a real kube-scheduler and API server, binding included.

In one run no kubelet answers, so numafit must weigh each pod's order of admission for seconds. In
the other, each pod is reported as running and its node's NRT follows. Every node is scored, as in
the shipped scheduler configuration. A do-nothing extender that returns only a few nodes shows the
most that a shortlist can gain.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.plots import draw_bars, plot
from benchmarks.report import milliseconds, print_table, ratio
from benchmarks.rig import Options, do_nothing, numafit_serving
from benchmarks.synthetic.kubelets import Kubelets, as_typed
from benchmarks.synthetic.machines import Machine, make_machines
from benchmarks.synthetic.shapes import SHAPES, pending_pod, running_pod
from extender.cli.options import notice
from extender.kube.client import connect
from extender.kube.resources import PODS
from extender.kube.watch import Watcher
from extender.scheduling.shortlist import BEST_FEW
from tests.lab import ControlPlane, Json, LabError, object_path, wait_for

ALONE, BASELINE, NUMAFIT, SHORTLIST = "no extender", "do-nothing", "numafit", "shortlist: auto"
FIRST_FEW = f"do-nothing, {BEST_FEW} nodes"
VARIANTS = ALONE, BASELINE, NUMAFIT, FIRST_FEW, SHORTLIST
_BATCH = "batch-"
_RESIDENTS_PER_NODE = 1
_WARM_UP = len(SHAPES)  # pods. The latency benchmark has the cost of a new shape
_GIVE_UP_AFTER = 90  # seconds without a binding


class Outcome(NamedTuple):
    placed: int
    rate: float
    extender: float  # CPU seconds for each pod
    control_plane: float


def _cpu_seconds() -> tuple[float, float]:
    """Of the extender and of the control plane, so far."""
    me, spent = psutil.Process(), {True: 0.0, False: 0.0}
    for each in me.children(recursive=True):
        spent[each.exe() == me.exe()] += sum(each.cpu_times()[:2])
    return spent[True], spent[False]


def _in_parallel(action: Callable[..., object], items: Iterable[object]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(action, items))


def _load(control: ControlPlane, machine: Machine) -> None:
    control.create(machine.node())
    for resident in machine.residents:
        pod = running_pod(resident.shape, resident.name, machine.name)
        control.create(as_typed(pod))
        control.api.patch(f"{object_path(pod)}/status", {"status": pod["status"]})
    control.create(as_typed(machine.nrt()))


@contextmanager
def _extender(control: ControlPlane, variant: str) -> Iterator[str | None]:
    if variant == ALONE:
        yield None
    elif variant in (BASELINE, FIRST_FEW):
        most = BEST_FEW if variant == FIRST_FEW else None
        with do_nothing(kubeconfig=control.kubeconfig, most=most) as baseline:
            yield baseline.url
    else:
        config = {"shortlist": "auto"} if variant == SHORTLIST else {}
        with numafit_serving(control.kubeconfig, config) as numafit:
            yield numafit.url


def _lift_rate_limit(config: Json) -> None:
    """The default of 50 requests a second would be all that we measured."""
    config["clientConnection"] |= {"qps": 5000, "burst": 5000}


class _Bindings:
    """A watch's sink, which notes when each pod of the batch is first seen on a node."""

    def __init__(self, on_bound: Callable[[str, str], object]) -> None:
        self._on_bound = on_bound
        self.times: dict[str, float] = {}
        self.cpu_when_warm = 0.0, 0.0

    def put(self, pod: Json) -> None:
        name = pod["metadata"]["name"]
        node = pod["spec"].get("nodeName")
        if node and name.startswith(_BATCH) and name not in self.times:
            self.times[name] = time.monotonic()
            if len(self.times) == _WARM_UP + 1:
                self.cpu_when_warm = _cpu_seconds()
            self._on_bound(name, node)

    remove = put

    def replace(self, pods: Iterable[Json]) -> None:
        for pod in pods:
            self.put(pod)

    def wait_for(self, expected: int) -> list[float]:
        with suppress(LabError):  # The rest fit nowhere; the table shows how many were placed.
            while (seen := len(self.times)) < expected:
                wait_for(lambda: len(self.times) > seen, "a binding", _GIVE_UP_AFTER, 0.05)
        return sorted(self.times.copy().values())


def _place(control: ControlPlane, variant: str, pods: int, kubelets: Kubelets | None) -> Outcome:
    """The pods wait before the scheduler starts; the clock runs from the end of the warm-up."""
    shapes = {f"{_BATCH}{n}": shape for n, shape in enumerate(islice(cycle(SHAPES), pods))}
    batch = [as_typed(pending_pod(shape, name)) for name, shape in shapes.items()]
    _in_parallel(control.create, batch)
    bindings = _Bindings(lambda name, node: kubelets and kubelets.start(shapes[name], name, node))
    watcher = Watcher(connect(str(control.kubeconfig)), PODS, bindings)
    watcher.start()
    wait_for(lambda: watcher.health().listed, "the list of pods")
    with _extender(control, variant) as url, control.start_scheduler(url, _lift_rate_limit):
        times = bindings.wait_for(pods)
        cpu = zip(bindings.cpu_when_warm, _cpu_seconds(), strict=True)
    watcher.stop()
    if kubelets:
        kubelets.reset()
    _in_parallel(control.delete, batch)
    if len(times) < _WARM_UP + 2:
        raise LabError(f"the scheduler placed {len(times)} pods with {variant}")
    timed = len(times) - 1 - _WARM_UP
    rate = timed / (times[-1] - times[_WARM_UP])
    return Outcome(len(times), rate, *((after - before) / timed for before, after in cpu))


def _spread(runs: Sequence[Outcome], baseline: Sequence[Outcome]) -> str:
    ratios = [ours.rate / theirs.rate for ours, theirs in zip(runs, baseline, strict=True)]
    return f"{ratio(min(ratios))} to {ratio(max(ratios))}"


def _compare(
    control: ControlPlane, machines: Sequence[Machine], pods: int, rounds: int, *, pods_start: bool
) -> dict[str, float]:
    """The variants take turns, so that a noisy minute does not count against one alone."""
    runs: dict[str, list[Outcome]] = {each: [] for each in VARIANTS}
    for variant in [*runs] * rounds:
        notice(f"throughput: {variant}")
        kubelets = Kubelets(control, machines) if pods_start else None
        runs[variant].append(_place(control, variant, pods, kubelets))
    rates = {variant: median(each.rate for each in runs[variant]) for variant in runs}
    rows = [
        (
            name,
            min(each.placed for each in runs[name]),
            f"{rate:.1f}",
            ratio(rate / rates[BASELINE]),
            _spread(runs[name], runs[BASELINE]),
            milliseconds(median(each.extender for each in runs[name])),
            milliseconds(median(each.control_plane for each in runs[name])),
        )
        for name, rate in rates.items()
    ]
    title = f"{pods:,} pods on {len(machines):,} nodes, which {'' if pods_start else 'never '}start"
    header = "scheduler with", "pods placed", "pods a second", "ratio", "in single rounds"
    print_table(title, (*header, "its CPU a pod", "the control plane's"), rows)
    return rates


def run(options: Options) -> None:
    results = {}
    for nodes in options.sizes((500, 5000), (100,)):
        pods = 600 if 500 <= nodes < 2000 else 300
        with ControlPlane() as control:
            notice(f"throughput: loading {nodes:,} nodes")
            machines = make_machines(nodes, _RESIDENTS_PER_NODE, options.seed)
            _in_parallel(partial(_load, control), machines)
            for start, label in ((False, "pods never start"), (True, "pods start")):
                rates = _compare(control, machines, pods, options.rounds, pods_start=start)
                results[f"{nodes:,} nodes,\n{label}"] = rates
    series = {name: [each[name] for each in results.values()] for name in rates}
    with plot(options.images / "throughput.png", "A real kube-scheduler, binding included") as axes:
        draw_bars(axes, list(results), series)
        axes.set_xlabel("pods a second (higher is better)")
