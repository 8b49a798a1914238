"""Jobs of up to 80% of a node start and end, and the recommendation does not follow them."""

import json
import time

import pytest

from benchmarks.churn import METRICS_API, batch_node, compare, follow_metrics_api, follow_prometheus
from extender.recommender.nodes import RESOURCES
from tests.commands import saved
from tests.extender.recommender.monitoring import GIB, prometheus, store
from tests.lab import run_numafit

SECONDS, SETTLING, SEED = 5400, 1200, 11
CASES = [
    *(("default", jobs) for jobs in ("long", "minutes", "constant", "restarts", "seconds")),
    *((stack, jobs) for stack in ("older", "kept") for jobs in ("minutes", "constant")),
]
UNMEASURABLE = [("default", "flood"), ("older", "crowded"), ("restamped", "minutes")]


@pytest.fixture(scope="module")
def machines():
    quiet = [(stack, "none") for stack, _ in CASES + UNMEASURABLE]
    return {case: batch_node(*case, SEED, SECONDS) for case in CASES + UNMEASURABLE + quiet}


@pytest.fixture(scope="module")
def stored(binary, tmp_path_factory, machines):
    """Prometheus's URL, and the time of the first samples. The last ones are from now."""
    with prometheus(binary("prometheus"), tmp_path_factory.mktemp("prometheus")) as url:
        series = [series for machine in machines.values() for series in machine.series()]
        epoch = int(time.time()) - SECONDS
        store(url, series, epoch)
        yield url, epoch


@pytest.fixture(scope="module")
def rounds(stored, machines):
    return follow_prometheus(stored[0], list(machines.values()), stored[1])


def against_no_jobs(rounds, stack, jobs, resource):
    with_jobs, without = (rounds[f"{stack}.{name}", resource] for name in (jobs, "none"))
    return compare(with_jobs, without, SECONDS, SETTLING)


@pytest.mark.parametrize(("resource", "use"), [("cpu", 1000), ("memory", 4 * GIB)])
def test_without_jobs_it_follows_the_system(rounds, resource, use):
    quiet = rounds["default.none", resource]
    assert quiet[1800].reserved == pytest.approx(1.1 * use, rel=0.06)
    assert quiet[4800].reserved == pytest.approx(3.3 * use, rel=0.06)


@pytest.mark.parametrize("resource", RESOURCES)
@pytest.mark.parametrize(("stack", "jobs"), CASES)
def test_within_15_percent_before_and_after_system_use_triples(rounds, stack, jobs, resource):
    assert against_no_jobs(rounds, stack, jobs, resource).close


@pytest.mark.parametrize("resource", RESOURCES)
@pytest.mark.parametrize(("stack", "jobs"), UNMEASURABLE)
def test_what_cannot_be_told_apart_raises_nothing(rounds, stack, jobs, resource):
    assert against_no_jobs(rounds, stack, jobs, resource).highest <= 1.15


def test_history_holds_no_job(stored, machines, tmp_path):
    nodes = [machines[case].node() for case in [*CASES, ("default", "flood")]]
    source = "--snapshot", saved(tmp_path / "nodes.json", nodes), "--prometheus", stored[0]
    result = run_numafit("recommend", *source, "-ojson", "--history=90m")
    rows = {row["name"]: row for row in json.loads(result.stdout)}
    assert "pods change too fast" in rows.pop("default.flood")["problems"]["cpu"]
    assert len(rows) == len(CASES)
    for name, row in rows.items():
        assert row["recommended"] == pytest.approx({"cpu": 3300, "memory": 13.2 * GIB}, 0.15), name


@pytest.mark.parametrize("jobs", ["long", "minutes", "constant", "restarts", "seconds", "cron"])
def test_metrics_api(jobs):
    rounds = {}
    for name in (jobs, "none"):
        rounds |= follow_metrics_api(batch_node(METRICS_API, name, SEED, SECONDS))
    for resource in RESOURCES:
        lowest, highest, unknown, _ = against_no_jobs(rounds, METRICS_API, jobs, resource)
        assert 0.85 <= lowest <= highest <= 1.15
        assert unknown < 0.1


def test_metrics_api_marks_cpu_that_is_far_too_low_as_rough():
    noisy, quiet = (batch_node(METRICS_API, name, SEED, SECONDS) for name in ("noisy", "none"))
    rounds = follow_metrics_api(noisy) | follow_metrics_api(quiet)
    comparison = against_no_jobs(rounds, METRICS_API, "noisy", "cpu")
    assert comparison.lowest < 0.85 <= min(comparison.sure, default=1)


@pytest.mark.parametrize("jobs", ["crowded", "flood"])
def test_metrics_api_takes_no_unlisted_pod_for_the_system(jobs):
    rounds = {}
    for name in (jobs, "none"):
        rounds |= follow_metrics_api(batch_node(METRICS_API, name, SEED, SECONDS))
    for resource in RESOURCES:
        assert against_no_jobs(rounds, METRICS_API, jobs, resource).highest <= 1.15
