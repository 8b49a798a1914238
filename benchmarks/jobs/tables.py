"""Both halves of each run, side by side."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from benchmarks.jobs.run import Outcome
from benchmarks.jobs.tally import PATIENCE
from benchmarks.report import print_table

Figures = dict[str, object]
_KEPT_OUT = f"kept out for over {PATIENCE:g} s"


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.2%})" if whole else "-"


def figures(outcome: Outcome, nodes: Sequence[str] = ()) -> Figures:
    """`nodes` get rows of their own."""
    tally, created = outcome.tally, len(outcome.lives)
    waits = tally.waits.values()
    return {
        "seconds": round(outcome.seconds),
        "this machine's CPUs were busy": f"{outcome.machine_busy:.0%}",
        "pods created": created,
        "refused by a kubelet": share(len(outcome.refused()), len(outcome.judged())),
        **{
            f"refused under `{node}`": share(len(outcome.refused(node)), len(outcome.judged(node)))
            for node in nodes
        },
        f"{_KEPT_OUT} by one node": share(len(tally.kept_out()), created),
        **{
            f"{_KEPT_OUT} under `{node}`": share(len(tally.kept_out(node)), created)
            for node in nodes
        },
        f"{_KEPT_OUT} by one node, without a break": share(
            sum(each.longest > PATIENCE for each in waits), created
        ),
        f"{_KEPT_OUT} by all nodes together": share(
            sum(each.in_all > PATIENCE for each in waits), created
        ),
        "longest that a pod was kept out, in all": (
            f"{max((each.in_all for each in waits), default=0):.1f} s"
        ),
        "CPUs pinned, on average": f"{tally.pinned_cpus / outcome.cpus:.1%}",
        "CPUs idle that a pending pod fitted": f"{tally.idle_cpus / outcome.cpus:.1%}",
    }


def print_outcomes(
    title: str, outcomes: Mapping[str, Outcome], column_of: Callable[[Outcome], Figures]
) -> None:
    columns = [column_of(each) for each in outcomes.values()]
    rows = ((name, *(column[name] for column in columns)) for name in columns[0])
    print_table(title, ("", *outcomes), rows)
    for label, outcome in outcomes.items():
        _print_reasons(label, outcome)


def _print_reasons(label: str, outcome: Outcome) -> None:
    kept_out = outcome.tally.kept_out()
    seconds = sum((each.by_reason for each in kept_out), Counter())
    rows = [
        (code, sum(code in each.by_reason for each in kept_out), round(total))
        for code, total in seconds.most_common()
    ]
    if rows:
        header = "the message named, for some node", "pods", "pod-seconds"
        print_table(f"Why pods were kept out: {label}", header, rows)
    refusals = Counter((life.node, life.workload, life.refusal) for life in outcome.refused())
    if refusals:
        header = "node", "shape", "reason", "pods"
        rows = [(*key, count) for key, count in refusals.most_common(10)]
        print_table(f"Commonest refusals: {label}", header, rows)
