"""locust, headless, against the extender under churn and against the webhook."""

import csv
import os
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.latency import EVENT_RATE, PODS_PER_NODE, warm_cycles
from benchmarks.report import print_table, ratio
from benchmarks.rig import ROOT, Options, do_nothing, synthetic_rig
from extender.cli.options import notice
from tests.lab import LabError, Numafit

_WEBHOOK_WORKERS = "--workers=2"
_WEBHOOK_USERS = 8


def _locust(file: str, label: str, url: str, flags: list[str], options: Options) -> dict[str, dict]:
    """Its statistics, by request name."""
    options.reports.mkdir(parents=True, exist_ok=True)
    stem = options.reports / f"{file}-{label}"
    command = [
        *(sys.executable, "-m", "locust", "--headless", "--only-summary", "--spawn-rate=100"),
        f"--locustfile={ROOT}/benchmarks/locustfiles/{file}.py",
        f"--host={url}",
        f"--run-time={3 if options.quick else 30}s",
        f"--html={stem}.html",
        f"--csv={stem}",
        *flags,
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode != 0:  # also when any request failed
        raise LabError(f"locust failed against {label}:\n{result.stderr[-2000:]}")
    notice(f"wrote {stem}.html")
    with stem.with_name(f"{stem.name}_stats.csv").open() as statistics:
        return {row["Name"]: row for row in csv.DictReader(statistics) if row["Type"]}


def _compare(
    file: str, numafit: str, baseline: str, flags: list[str], options: Options
) -> Iterator[tuple[object, ...]]:
    ours = _locust(file, "numafit", numafit, flags, options)
    theirs = _locust(file, "do-nothing", baseline, flags, options)
    for name, row in ours.items():
        means = [float(each["Average Response Time"]) for each in (row, theirs[name])]
        yield (
            name,
            int(row["Request Count"]),
            *(f"{mean:.2f} ms" for mean in means),
            ratio(means[0] / means[1]),
            *(f"{each['99%']} ms" for each in (row, theirs[name])),
        )


def run(options: Options) -> None:
    header = ("call", "requests", "numafit mean", "do-nothing mean", "ratio")
    header += ("numafit p99", "do-nothing p99")
    nodes = max(options.sizes((5000,), (100,)))
    with synthetic_rig(nodes, PODS_PER_NODE, options.seed) as rig:
        warm_cycles(rig, 1)
        rig.churn(EVENT_RATE)
        flags = ["--users=1", f"--nodes={nodes}"]  # The scheduler calls one verb at a time.
        rows = list(_compare("scheduler", rig.numafit.url, rig.baseline.url, flags, options))
    print_table(f"locust: {nodes:,} nodes, {EVENT_RATE} watch events a second", header, rows)
    with Numafit("webhook", _WEBHOOK_WORKERS) as webhook, do_nothing(_WEBHOOK_WORKERS) as baseline:
        flags = [f"--users={_WEBHOOK_USERS}"]
        rows = list(_compare("admission", webhook.url, baseline.url, flags, options))
    print_table(f"locust: the webhook, {_WEBHOOK_USERS} clients, plain HTTP", header, rows)
