"""The scenarios and their targets. Each returns whether numafit met them."""

from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.burst.command import check_targets
from benchmarks.jobs.cluster import Cluster, Setup, Writer
from benchmarks.jobs.run import Length, Outcome, run
from benchmarks.jobs.tables import Figures, figures, print_outcomes, share
from benchmarks.jobs.workloads import POLICIES, Mixed, Parallel, Workload
from benchmarks.report import TIMES
from extender.cli.options import notice
from tests.lab import ControlPlane

NUMAFIT, STOCK = "numafit", "stock scheduler"
_ENOUGH_PODS = 1000
_PATIENCE_WITH_AGENT = 2  # seconds
_PARALLEL = Length(seconds=120)  # two NRTs from each node, and six pods through each slot
# The spare pods make up for those that are pending at the end, or deleted before their verdict.
_MIXED = Length(seconds=900, pods=_ENOUGH_PODS + 40)


@dataclass(frozen=True)
class Lab:
    control: ControlPlane
    checkout: Path
    schedulers: tuple[str, ...]
    seed: int
    length: Length | None  # None leaves it to the scenario
    traces: Path | None
    slowdown: float = 1
    _done: dict[str, Outcome] = field(default_factory=dict)

    def outcome(
        self,
        name: str,
        scheduler: str,
        workload: Workload,
        usual: Length,
        writer: Writer = Writer.PLAIN,
    ) -> Outcome:
        """A run that two scenarios share is made once."""
        name = f"{name}-{scheduler.split()[0]}-seed-{self.seed}"
        if name not in self._done:
            notice(f"{name} ...")
            checkout = self.checkout if scheduler == NUMAFIT else None
            trace = self.traces and self.traces / f"{name}.jsonl"
            setup = Setup(checkout, self.seed, writer, trace)
            with Cluster(self.control, workload, setup) as cluster:
                self._done[name] = run(cluster, self.length or usual)
        return self._done[name]


def parallel(lab: Lab) -> bool:
    """One parallel Job of identical pods that run for 10 to 30 s."""
    met = [_parallel_on(lab, zones, cores) for zones, cores in ((2, 64), (8, 16))]
    return all(met)


def mixed(lab: Lab) -> bool:
    """Short Jobs with devices, hugepages, init containers and deletes, under each policy."""
    return _mixed(lab, "Mixed short Jobs", Writer.PLAIN)


def nfd(lab: Lab) -> bool:
    """The same, with an exporter that reads in mid-admission, writes late and drops scans."""
    return _mixed(lab, "Mixed short Jobs, NRTs as from node-feature-discovery", Writer.LIKE_NFD)


def agent(lab: Lab) -> bool:
    """The same, with numafit's agent on each node."""
    return _mixed(lab, "Mixed short Jobs, with the agent", Writer.AGENT)


SCENARIOS = {each.__name__: each for each in (parallel, mixed, nfd, agent)}


def _parallel_on(lab: Lab, zones: int, cores: int) -> bool:
    name, slots = f"parallel-{zones}x{cores}", Parallel(zones, cores, lab.seed).slots
    outcomes = {
        each: lab.outcome(name, each, Parallel(zones, cores, lab.seed), _PARALLEL)
        for each in lab.schedulers
    }
    stock = outcomes[STOCK].tally.pinned_cpus if STOCK in outcomes else 0

    def column(outcome: Outcome) -> Figures:
        pinned = outcome.tally.pinned_cpus
        return figures(outcome) | {
            "slots in use, on average": f"{pinned / Parallel.CPUS:.1f} of {slots}",
            "ratio to the stock scheduler's": f"{pinned / stock:.3f}" if stock else "-",
        }

    print_outcomes(
        f"A parallel Job on two nodes of {zones} {TIMES} {cores} cores", outcomes, column
    )
    if not (ours := outcomes.get(NUMAFIT)):
        return True
    targets = {"none refused": not ours.refused()}
    if stock:
        is_busy = ours.tally.pinned_cpus >= 0.97 * stock
        targets["at least 0.97 of the stock scheduler's slots in use"] = is_busy
    return check_targets(targets)


def _mixed(lab: Lab, title: str, writer: Writer) -> bool:
    outcomes, length = {}, _MIXED._replace(seconds=_MIXED.seconds * lab.slowdown)
    for each in lab.schedulers:
        its = writer if each == NUMAFIT else Writer.PLAIN  # the stock scheduler reads no NRT
        outcomes[each] = lab.outcome(its, each, Mixed(lab.seed, lab.slowdown), length, its)

    def column(outcome: Outcome) -> Figures:
        scans = " / ".join(str(outcome.scans[key]) for key in ("written", "partial", "dropped"))
        row = {
            "scans written / of those, in mid-admission / dropped": scans if outcome.scans else "-"
        }
        kept_out = outcome.tally.kept_out(patience=_PATIENCE_WITH_AGENT)
        right, told = outcome.predictions["right"], outcome.predictions.total()
        of_agent = {
            f"kept out for over {_PATIENCE_WITH_AGENT} s by one node": share(
                len(kept_out), len(outcome.lives)
            ),
            "of those, without a break": sum(e.longest > _PATIENCE_WITH_AGENT for e in kept_out),
            "pods that got the predicted zones": share(right, told),
        }
        more = {Writer.LIKE_NFD: row, Writer.AGENT: of_agent}
        return figures(outcome, POLICIES) | more.get(writer, {})

    print_outcomes(title, outcomes, column)
    if not (ours := outcomes.get(NUMAFIT)):
        return True
    judged = len(ours.judged())
    targets = {f"at least {_ENOUGH_PODS:,} pods reached a kubelet": judged >= _ENOUGH_PODS}
    if writer is Writer.AGENT:
        targets["none refused"] = not ours.refused()
        targets["none kept out"] = not ours.tally.kept_out(patience=_PATIENCE_WITH_AGENT)
    else:
        targets["at most 0.3% refused"] = len(ours.refused()) <= 0.003 * judged
        targets["at most 1% kept out"] = len(ours.tally.kept_out()) <= 0.01 * len(ours.lives)
    return check_targets(targets)
