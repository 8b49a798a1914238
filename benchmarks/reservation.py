"""A seeded SIMULATION of four ways to reserve memory for the system. No cluster is measured.

    python -m benchmarks.reservation [--seeds 1 2 3] [--plot docs/images/reservation.png]

The same week is also run on one node with each kind of Job, from made-up raw samples.
The exit status is 1 if numafit misses a target with any seed.
"""

import argparse
import math
import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from extender.fields import Fields
from extender.recommender.advisor import Advisor
from extender.recommender.nodes import parse_node
from policies import reservation
from policies.resources import CPU, MEMORY
from tests.extender.recommender.churn import WORKLOADS, BatchNode, Load, Sampled

GIB = 2**30
DAY = 24 * 60  # one step is a minute, which is the recommender's default interval
LOWEST, HIGHEST = 2.0, 8.0  # GiB of system use
CAPACITY = {CPU: 32_000, MEMORY: 64 * GIB}
LOW_STATIC = {CPU: 500, MEMORY: int(LOWEST * GIB)}
MISSED_SCRAPES = 0.01
BAD_SCRAPES = 1 / (7 * DAY)  # those that count the pods as system use
JOBS = ("none", "long", "minutes", "constant", "restarts", "seconds")
LOW, WORST, GKE, NUMAFIT = "low static", "worst-case static", "GKE formula", "numafit"


@dataclass(frozen=True)
class Outcome:
    under: float  # share of the time in which use is above the reservation
    stranded: float  # mean GiB reserved and not used
    writes: float  # an hour


def gke_reservation(capacity: float) -> float:
    reserved = 0.0
    for size, share in ((4, 0.25), (4, 0.2), (8, 0.1), (112, 0.06), (math.inf, 0.02)):
        reserved += min(size, capacity) * share
        capacity = max(0, capacity - size)
    return reserved


def system_use(rng: random.Random, minutes: int) -> list[float]:
    """GiB: a level that follows the workload, a daily wave, a random drift, and sudden spikes."""
    level = goal = rng.uniform(2.3, 6)
    wave, phase = rng.uniform(0, 0.6), rng.uniform(0, math.tau)
    drift = spike = spike_ends = 0.0
    trace = []
    for minute in range(minutes):
        if rng.random() < 1 / (3 * DAY):
            goal = rng.uniform(2.3, 6)
        level += (goal - level) / 60
        drift += rng.gauss(0, 0.02) - drift / 360
        if rng.random() < 2 / DAY:
            spike, spike_ends = rng.uniform(0.5, 3), minute + rng.uniform(5, 60)
        use = level + drift + wave * math.sin(phase + math.tau * minute / DAY)
        trace.append(min(HIGHEST, max(LOWEST, use + (spike if minute < spike_ends else 0))))
    return trace


def follow(
    trace: list[float], rng: random.Random, tunings: dict[str, reservation.Tuning]
) -> tuple[list[float], int]:
    """The GiB that numafit holds back in each minute, and its writes. A write acts a minute late.

    CPU is followed too, because a change in either resource costs a write.
    """
    estimates: dict[str, reservation.Estimate] = {}
    written: dict[str, int] = {}
    held, writes, expires = [], 0, 0.0
    for minute in range(len(trace)):
        now = minute * 60
        use = min(trace[max(0, minute - 2) : max(1, minute)])  # only what lasted is measured
        held.append((written if now < expires else LOW_STATIC)[MEMORY] / GIB)
        if rng.random() < MISSED_SCRAPES:
            continue
        samples = {CPU: use * 250 * rng.gauss(1, 0.05), MEMORY: (use + rng.gauss(0, 0.05)) * GIB}
        if rng.random() < BAD_SCRAPES:
            samples = {name: size * rng.uniform(0.3, 0.85) for name, size in CAPACITY.items()}
        for name, sample in samples.items():
            estimates[name] = reservation.observe(
                estimates.get(name), sample, now, CAPACITY[name], tunings[name]
            )
        wanted = {name: max(LOW_STATIC[name], estimates[name].reserved) for name in estimates}
        if wanted != written or reservation.renewal_due(expires, now, reservation.DEFAULT_LIFETIME):
            written, expires, writes = wanted, now + reservation.DEFAULT_LIFETIME, writes + 1
    return held, writes


def judge(trace: list[float], held: list[float], writes: int = 0) -> Outcome:
    spare = [reserved - use for use, reserved in zip(trace, held, strict=True)]
    return Outcome(
        under=sum(gap < 0 for gap in spare) / len(spare),
        stranded=sum(gap for gap in spare if gap > 0) / len(spare),
        writes=writes * 60 / len(spare),
    )


@dataclass(frozen=True)
class Run:
    means: dict[str, Outcome]
    nodes: list[Outcome]  # numafit's, node by node
    first_node: tuple[list[float], list[float]]  # its use, and what numafit held back

    def misses(self) -> list[str]:
        ours = self.means[NUMAFIT]
        targets = {
            "under-reserved under 1% of the time": ours.under < 0.01,
            "at most half of the worst case's stranding": ours.stranded
            <= self.means[WORST].stranded / 2,
            "at most 6 writes an hour on every node": max(n.writes for n in self.nodes) <= 6,
        }
        return [target for target, met in targets.items() if not met]


STATIC = {LOW: LOWEST, WORST: HIGHEST, GKE: gke_reservation(CAPACITY[MEMORY] / GIB)}


def simulate(seed: int, nodes: int, days: int, half_life: float | None = None) -> Run:
    tunings = {
        name: replace(tuning, half_life=half_life or tuning.half_life)
        for name, tuning in reservation.DEFAULT_TUNINGS.items()
    }
    outcomes: dict[str, list[Outcome]] = {name: [] for name in (*STATIC, NUMAFIT)}
    for node in reversed(range(nodes)):
        rng = random.Random(f"{seed}/{node}")
        trace = system_use(rng, days * DAY)
        for name, reserved in STATIC.items():
            outcomes[name].append(judge(trace, [reserved] * len(trace)))
        held, writes = follow(trace, rng, tunings)
        outcomes[NUMAFIT].append(judge(trace, held, writes))
    means = {
        name: Outcome(
            fmean(o.under for o in each),
            fmean(o.stranded for o in each),
            fmean(o.writes for o in each),
        )
        for name, each in outcomes.items()
    }
    return Run(means, outcomes[NUMAFIT], (trace, held))


class WithJobs(NamedTuple):
    memory: Outcome
    mean: dict[str, float]  # the reservation, by resource


def simulate_jobs(seed: int, days: int, kinds: Sequence[str] = JOBS) -> dict[str, WithJobs]:
    """One node's system use, under each kind of Job."""
    trace = system_use(random.Random(f"{seed}/0"), days * DAY)
    system = Load([(minute * 60, use / 4, use * GIB) for minute, use in enumerate(trace)])
    first = 10  # minutes, for the first samples
    results = {}
    for kind in kinds:
        machine = BatchNode(kind, system, WORKLOADS[kind], len(trace) * 60, seed)
        advisor = Advisor(Sampled(machine), reservation.DEFAULT_TUNINGS)
        nodes, held = [parse_node(Fields(machine.node()))], {CPU: [], MEMORY: []}
        for minute in range(first - 1, len(trace) - 1):  # a write acts a minute late
            measured = advisor.advise(nodes, minute * 60)[0].measured
            for name, static in LOW_STATIC.items():
                held[name].append(max(static, measured[name].reserved if name in measured else 0))
        memory = judge(trace[first:], [amount / GIB for amount in held[MEMORY]])
        results[kind] = WithJobs(memory, {name: fmean(each) for name, each in held.items()})
    return results


def jobs_misses(results: dict[str, WithJobs]) -> list[str]:
    return [
        f"{name} within 15% of what it is without Jobs, under {kind!r}"
        for kind, result in results.items()
        for name, mean in result.mean.items()
        if abs(mean / results["none"].mean[name] - 1) > 0.15
    ]


def report_jobs(results: dict[str, WithJobs]) -> None:
    print(f"{'Jobs':18} {'under-reserved':>14} {'stranded GiB':>13} {'memory':>7} {'CPU':>7}")
    for kind, (outcome, mean) in results.items():
        shares = (f"{mean[name] / results['none'].mean[name]:7.1%}" for name in (MEMORY, CPU))
        print(f"{kind:18} {outcome.under:14.2%} {outcome.stranded:13.2f}", *shares)
    for target in jobs_misses(results):
        print(f"MISSED: {target}")


def report(run: Run) -> None:
    print(f"{'reservation':18} {'under-reserved':>14} {'stranded GiB':>13} {'writes/hour':>12}")
    for name, mean in run.means.items():
        print(f"{name:18} {mean.under:14.2%} {mean.stranded:13.2f} {mean.writes:12.2f}")
    print(
        f"numafit strands {run.means[NUMAFIT].stranded / run.means[WORST].stranded:.0%} of the "
        f"worst case. On any one node: at most {max(n.under for n in run.nodes):.2%} "
        f"under-reserved, and {max(n.writes for n in run.nodes):.2f} writes an hour."
    )
    for target in run.misses():
        print(f"MISSED: {target}")


def plot(run: Run, title: str, path: str) -> None:
    from matplotlib.figure import Figure

    colors = {LOW: "#d55e00", WORST: "#8c6bb1", GKE: "#e69f00", NUMAFIT: "#0072b2"}
    figure = Figure(figsize=(10, 6), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    panels = figure.subplot_mosaic("nnn;usw", height_ratios=(5, 2))
    trace, held = run.first_node
    days = [minute / DAY for minute in range(len(trace))]
    node = panels["n"]
    node.fill_between(days, trace, color="#cccccc", linewidth=0, label="system use")
    for name, reserved in STATIC.items():
        node.axhline(reserved, color=colors[name], linestyle="--", linewidth=1.2, label=name)
    node.plot(days, held, color=colors[NUMAFIT], label=NUMAFIT)
    node.set(xlabel="day", ylabel="GiB on the first node", xlim=(0, days[-1]), ylim=(0, 15))
    if max(held) > 15:  # off the chart, where real use never takes it
        day = days[held.index(max(held))]
        node.text(day + 0.15, 14.2, f"a bad scrape: {max(held):.0f} GiB for one minute", fontsize=9)
    node.legend(ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    means = run.means.values()
    for key, label, values in (
        ("u", "Time under-reserved (%)", [mean.under * 100 for mean in means]),
        ("s", "Stranded (GiB a node)", [mean.stranded for mean in means]),
        ("w", "Writes (an hour a node)", [mean.writes for mean in means]),
    ):
        panel = panels[key]
        bars = panel.barh(list(run.means), values, color=[colors[name] for name in run.means])
        panel.bar_label(bars, fmt="%.2f", padding=3)
        panel.set_title(label, fontsize=10)
        panel.set(xticks=[], xlim=(0, max(values) * 1.25))
        panel.tick_params(left=False, labelleft=key == "u")
        panel.invert_yaxis()
        panel.spines["bottom"].set_visible(False)
    for panel in panels.values():
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--half-life", type=float, metavar="HOURS", default=0)
    parser.add_argument("--no-jobs", action="store_true", help="leave out the slow part")
    parser.add_argument("--plot", metavar="FILE", help="draw the first seed's run")
    arguments = parser.parse_args()
    if min(arguments.nodes, arguments.days) < 1 or arguments.half_life < 0:
        parser.error("--nodes, --days and --half-life must be positive")
    missed = False
    for seed in arguments.seeds:
        title = f"Simulation: {arguments.nodes} nodes, {arguments.days} days, seed {seed}"
        run = simulate(seed, arguments.nodes, arguments.days, arguments.half_life * 3600)
        print(title)
        report(run)
        missed |= bool(run.misses())
        if not arguments.no_jobs and not arguments.half_life:
            results = simulate_jobs(seed, arguments.days)
            report_jobs(results)
            missed |= bool(jobs_misses(results))
        if arguments.plot and seed == arguments.seeds[0]:
            plot(run, title, arguments.plot)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
