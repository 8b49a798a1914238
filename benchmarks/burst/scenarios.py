"""The scenarios, and their tables. Each returns whether numafit met its targets."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from benchmarks.burst.churn import STEPS, Outcome, run_churn
from benchmarks.burst.cluster import EVERY_POLICY, Cluster, Setup
from benchmarks.burst.command import check_targets
from benchmarks.burst.filling import Filling, empty, fill, fragment
from benchmarks.burst.retry import retry_delays
from benchmarks.burst.workload import sized
from benchmarks.report import print_table
from extender.cli.options import notice
from tests.lab import ControlPlane, make_pod
from tests.lab.kubelet import GI, KubeletConfig, Machine, Node


@dataclass(frozen=True)
class Lab:
    control: ControlPlane
    seed: int
    traces: Path | None

    def cluster(
        self, name: str, setup: Setup, prepare: Callable[[Node], None] = lambda _: None
    ) -> Cluster:
        notice(f"{name}: {setup.label} ...")
        trace = self.traces and self.traces / f"{name}-seed-{self.seed}.jsonl"
        return Cluster(self.control, replace(setup, seed=self.seed, trace=trace), prepare)


def mixed(lab: Lab) -> bool:
    """Mixed pods with churn, on both policies and both scopes."""
    setups = {
        "mixed-late": Setup(refreshed=True),
        "mixed-frozen": Setup(),
        "mixed-stock": Setup(with_numafit=False),
    }
    outcomes = {}
    for name, setup in setups.items():
        with lab.cluster(name, setup) as cluster:
            outcomes[setup.label] = run_churn(cluster)
    return _report_churn("Mixed pods with churn", outcomes)


def deployment(lab: Lab) -> bool:
    """20 six-CPU pods on four nodes that have room for 16."""
    ours = Setup(kubelets=[KubeletConfig()] * 4)
    fillings = {}
    for name, setup in (("numafit", ours), ("stock", replace(ours, with_numafit=False))):
        with lab.cluster(f"deployment-{name}", setup) as cluster:
            fillings[setup.label] = fill(cluster, make_pod("six", sized(6, 1)))
    _print_fillings("A Deployment of 20 six-CPU pods", fillings)
    return check_targets(
        {"16 running, 4 pending, none failed": fillings[ours.label][1:4] == (16, 4, 0)}
    )


def tight(lab: Lab) -> bool:
    """One shape after another fills fragmented nodes, whose NRTs are never refreshed."""
    pods = {
        "5 CPUs": make_pod("cpu", sized(5, 1)),
        "1 CPU, 9 GiB": make_pod("memory", sized(1, 9)),
        "6 CPUs, 1 GPU": make_pod("gpu", sized(6, 2, gpus=1)),
    }
    fillings = {}
    with lab.cluster("tight", Setup(), partial(fragment, seed=lab.seed)) as cluster:
        for label, pod in pods.items():
            fillings[label] = fill(cluster, pod)
            empty(cluster, pod)
    return _report_tightness("Identical pods, frozen NRTs", fillings)


def retry(lab: Lab) -> bool:
    """The time from the NRT update that makes room to the bind."""
    with lab.cluster("retry", Setup()) as cluster:
        delays = retry_delays(cluster)
    row = len(delays), f"{median(delays):.2f} s", f"{max(delays):.2f} s"
    print_table("From an NRT update to the bind", ("trials", "median", "worst"), [row])
    return check_targets({"bound within 2 s": max(delays) <= 2})


def faults(lab: Lab) -> bool:
    """kill -9 and an API server restart in mid-burst."""

    def restart_numafit(cluster: Cluster) -> None:
        cluster.kill_numafit()
        cluster.start_numafit()

    def restart_api_server(cluster: Cluster) -> None:
        cluster.control.restart_apiserver()

    # Each node's total has room for ten of these pods, and its zones for eight.
    setup = Setup(machine=Machine(zones=4, cores_per_zone=8, memory_per_zone=16 * GI))
    killed, cut_off = (make_pod(name, sized(3, 1)) for name in ("killed", "cut-off"))
    with lab.cluster("faults-identical", setup) as cluster:
        fillings = {"kill -9": fill(cluster, killed, restart_numafit, limit=60)}
        empty(cluster, killed)
        fillings["API server restart"] = fill(cluster, cut_off, restart_api_server, limit=60)
    is_tight = _report_tightness("Identical pods, frozen NRTs, a fault in mid-burst", fillings)

    plan = {STEPS * 3 // 4: restart_api_server}
    for step in (4, STEPS // 4, STEPS // 2):  # pods come and go while numafit is down
        plan |= {step: Cluster.kill_numafit, step + 4: Cluster.start_numafit}
    setup = Setup(refreshed=True)
    with lab.cluster("faults-mixed", setup) as cluster:
        outcome = run_churn(cluster, faults=plan)
    _print_churn("Mixed pods, three kills and an API server restart", {setup.label: outcome})
    return check_targets({"no kubelet refusal": not outcome.refused}) and is_tight


SCENARIOS = {each.__name__: each for each in (mixed, deployment, tight, retry, faults)}


def _print_fillings(title: str, fillings: Mapping[str, Filling]) -> None:
    header = "", "slots", "running", "pending", "failed", "last bind after"
    rows = ((label, *each[:4], f"{each.seconds:.1f} s") for label, each in fillings.items())
    print_table(title, header, rows)


def _report_tightness(title: str, fillings: Mapping[str, Filling]) -> bool:
    _print_fillings(title, fillings)
    exact = all(each.running == each.slots and not each.failed for each in fillings.values())
    return check_targets({"every slot is filled, and not one more": exact})


def _report_churn(title: str, outcomes: Mapping[str, Outcome]) -> bool:
    _print_churn(title, outcomes)
    ours = [each for each in outcomes.values() if each.binds]
    targets = {
        "at least 300 pods admitted": lambda each: len(each.admitted) >= 300,
        "no refusal that an NRT can show": lambda each: all(life.hidden for life in each.refused),
        "under 1% refused in all": lambda each: len(each.refused) < 0.01 * len(each.admitted),
        "no recreation loop": lambda each: not each.loops,
        "at most 2% of binds refused": lambda each: (
            each.binds["refused"] <= 0.02 * each.binds.total()
        ),
    }
    return check_targets(
        {name: bool(ours) and all(map(met, ours)) for name, met in targets.items()}
    )


def _print_churn(title: str, outcomes: Mapping[str, Outcome]) -> None:
    columns = [_figures(each) for each in outcomes.values()]
    rows = ((name, *(column[name] for column in columns)) for name in columns[0])
    print_table(title, ("", *outcomes), rows)
    for label, outcome in outcomes.items():
        for life in outcome.refused if outcome.binds else ():
            notice(f"{label}: {life.node} refused {life.name}: {life.refusal}")
        for life in outcome.stranded:
            notice(f"{label}: {life.name} is pending, although a kubelet would admit it")


def _figures(outcome: Outcome) -> dict[str, object]:
    admitted, refused, binds = outcome.admitted, outcome.refused, outcome.binds
    waits = [life.bound - life.created for life in admitted]
    wait = f"{median(waits):.1f} / {quantiles(waits, n=20)[-1]:.1f} s" if len(waits) > 1 else "-"
    took, turned_down = (Counter(life.node for life in lives) for lives in (admitted, refused))
    return {
        "pods created": len(outcome.lives),
        "admitted by a kubelet": len(admitted),
        "refused by a kubelet": len(refused),
        "of those, for state that an NRT hides": sum(x.hidden for x in refused) if binds else "-",
        **{
            f"admitted / refused on `{kubelet.policy}`, {kubelet.scope} scope": (
                f"{took[f'worker-{index}']} / {turned_down[f'worker-{index}']}"
            )
            for index, kubelet in enumerate(EVERY_POLICY)
        },
        "recreation loops": outcome.loops,
        "binds refused by the second check": (
            f"{binds['refused']} of {binds.total()}" if binds else "-"
        ),
        "wait for a node, median / 95th percentile": wait,
        "CPUs in use, on average": f"{outcome.cpu_share:.0%}",
        "pending at the end": len(outcome.pending),
        "of those, pods that a kubelet would admit": len(outcome.stranded) if binds else "-",
    }
