"""The recommendation on batch nodes, against the same nodes without Jobs.

    python -m benchmarks.churn [--seeds 1 2 3] [--stacks default kept] [--workloads long]
    python -m benchmarks.churn --cost NODES     # time a round instead

The samples are made up, and stored in a real Prometheus. `metrics-api` is a stand-in for
metrics-server. System use triples after two thirds of the time. The exit status is 1 if Jobs raise
a recommendation by over 15%.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from extender.fields import Fields
from extender.recommender.advisor import Advisor
from extender.recommender.metrics_api import MetricsApiSource
from extender.recommender.nodes import RESOURCES, parse_node
from extender.recommender.prometheus import PrometheusSource
from extender.recommender.prometheus_api import Prometheus
from extender.recommender.queries import Queries
from policies.reservation import DEFAULT_INTERVAL, DEFAULT_TUNINGS
from tests.extender.recommender.churn import (
    STACKS,
    WORKLOADS,
    BatchNode,
    Jobs,
    MetricsServer,
    system,
)
from tests.extender.recommender.monitoring import prometheus, store
from tests.lab.binaries import find_binary

TOLERANCE = 0.15
METRICS_API = "metrics-api"
USUAL_STACKS = ["default", "kept", "older", METRICS_API]
SETTLING = 1800  # after the start, and after the rise
MAX_AGE = 180


class Round(NamedTuple):
    reserved: int | None
    rough: bool


class Comparison(NamedTuple):
    """Recommendations with Jobs, as shares of those without. The settling times are left out."""

    lowest: float
    highest: float  # this one includes them
    unknown: float  # the share of rounds
    sure: list[float]  # those that are not marked rough

    @property
    def close(self) -> bool:
        return 1 - TOLERANCE <= self.lowest <= self.highest <= 1 + TOLERANCE and not self.unknown


def rise_time(seconds: int) -> int:
    return seconds * 2 // 3


def batch_node(stack: str, workload: str, seed: int, seconds: int) -> BatchNode:
    load = system(seed, seconds, rise_time(seconds))
    scraping = STACKS.get(stack, STACKS["default"])
    return BatchNode(f"{stack}.{workload}", load, WORKLOADS[workload], seconds, seed, scraping)


def follow(source, machines, epoch, before_round=lambda now: None):
    """By node and resource, each round by its time."""
    advisor = Advisor(source, DEFAULT_TUNINGS)
    nodes = [parse_node(Fields(machine.node())) for machine in machines]
    rounds = defaultdict(dict)
    for moment in range(600, machines[0].seconds, DEFAULT_INTERVAL):
        before_round(epoch + moment)
        for advice in advisor.advise(nodes, epoch + moment):
            for resource in RESOURCES:
                estimate = advice.measured.get(resource)
                outcome = Round(estimate and estimate.reserved, resource in advice.rough)
                rounds[advice.node.name, resource][moment] = outcome
    return rounds


def follow_prometheus(url, machines, epoch):
    return follow(PrometheusSource(Prometheus(url), Queries(), MAX_AGE, 0), machines, epoch)


def follow_metrics_api(machine):
    server = MetricsServer(machine, epoch=2_000_000_000)
    source = MetricsApiSource(server, MAX_AGE, server.sleep)
    return follow(source, [machine], server.epoch, lambda now: setattr(server, "now", now))


def compare(rounds, baseline, seconds, settling=SETTLING) -> Comparison:
    rise = rise_time(seconds)
    settled = [at for at in rounds if settling <= at < rise or at >= rise + settling]
    known = {
        at: rounds[at].reserved / baseline[at].reserved for at in settled if rounds[at].reserved
    }
    # Just after the rise, either run may be the first to see it.
    early = [
        rounds[at].reserved / baseline[min(later for later in settled if later > at)].reserved
        for at in rounds
        if rounds[at].reserved and at not in settled
    ]
    return Comparison(
        lowest=min(known.values(), default=0),
        highest=max([*known.values(), *early], default=0),
        unknown=1 - len(known) / len(settled),
        sure=[share for at, share in known.items() if not rounds[at].rough],
    )


def run(seed, stacks, workloads, seconds):
    names = dict.fromkeys(("none", *workloads))
    rounds = {}
    if METRICS_API in stacks:
        for workload in names:
            rounds |= follow_metrics_api(batch_node(METRICS_API, workload, seed, seconds))
    machines = [batch_node(s, w, seed, seconds) for s in stacks if s in STACKS for w in names]
    if machines:
        epoch = int(time.time()) - seconds
        with (
            tempfile.TemporaryDirectory() as folder,
            prometheus(find_binary("prometheus"), Path(folder)) as url,
        ):
            store(url, [series for machine in machines for series in machine.series()], epoch)
            rounds |= follow_prometheus(url, machines, epoch)
    return {
        (stack, workload, resource): compare(
            rounds[f"{stack}.{workload}", resource], rounds[f"{stack}.none", resource], seconds
        )
        for stack in stacks
        for workload in workloads
        for resource in RESOURCES
    }


def cost(count: int) -> None:
    """Nodes with 30 pods that outlast the run."""
    for stack in ("default", "kept"):
        jobs = [Jobs(27, (1000, 1100), (0, 1))]
        machines = [
            BatchNode(f"n{n}", system(n, 900), jobs, 900, n, STACKS[stack]) for n in range(count)
        ]
        nodes = [parse_node(Fields(machine.node())) for machine in machines]
        with (
            tempfile.TemporaryDirectory() as folder,
            prometheus(find_binary("prometheus"), Path(folder)) as url,
        ):
            now = int(time.time())
            for machine in machines:
                store(url, machine.series(), now - 900)
            wall, own = time.monotonic(), time.process_time()
            PrometheusSource(Prometheus(url), Queries(), MAX_AGE, 0).read(nodes, now)
            wall, own = time.monotonic() - wall, time.process_time() - own
        print(
            f"{stack}: a round for {count} nodes takes {wall:.2f} s, {own:.2f} s of numafit's CPU"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    stacks, workloads = [*STACKS, METRICS_API], [name for name in WORKLOADS if name != "none"]
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--stacks", nargs="+", choices=stacks, default=USUAL_STACKS)
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--hours", type=int, choices=range(2, 25), metavar="2-24", default=3)
    parser.add_argument("--cost", type=int, metavar="NODES")
    arguments = parser.parse_args()
    if arguments.cost:
        cost(arguments.cost)
        return 0
    runs = [
        run(seed, arguments.stacks, arguments.workloads, arguments.hours * 3600)
        for seed in arguments.seeds
    ]
    row = "{:12} {:9} {:8} {:>7} {:>8} {:>8} {:>10}".format
    print(row("stack", "Jobs", "resource", "lowest", "highest", "unknown", "not rough"))
    raised = False
    for key in runs[0]:
        each = [results[key] for results in runs]
        lowest, highest = min(c.lowest for c in each), max(c.highest for c in each)
        unknown = sum(c.unknown for c in each) / len(each)
        sure = [share for c in each for share in c.sure]
        span = f"{min(sure):.0%}-{max(sure):.0%}" if sure else "-"
        print(row(*key, f"{lowest:.0%}", f"{highest:.0%}", f"{unknown:.0%}", span))
        raised |= highest > 1 + TOLERANCE
    return int(raised)


if __name__ == "__main__":
    sys.exit(main())
