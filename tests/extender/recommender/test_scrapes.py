"""Raw samples of each kind of node, without a Prometheus."""

import math
import random
from dataclasses import replace
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.fields import Fields
from extender.recommender.advisor import Advisor
from extender.recommender.average import averaged
from extender.recommender.differences import Difference
from extender.recommender.nodes import RESOURCES, parse_node
from extender.recommender.scrapes import Scrapes
from extender.recommender.summaries import usual_level
from policies.reservation import DEFAULT_TUNINGS

from .churn import BYTES, CORES, STACKS, WORKLOADS, BatchNode, Jobs, Load, Sampled, Waves
from .monitoring import GIB

SCRAPES = range(0, 421, 30)
CAPACITY = {"cpu": CORES * 1000, "memory": BYTES}
USE = {"cpu": 1000, "memory": 4 * GIB}
RISE, END = 1800, 3000
TRIPLING = Load([(0, 1, 4 * GIB), (RISE, 3, 12 * GIB)])
BURST = (0, 4), (60, 1)  # seconds after its start, and cores
JOBS = WORKLOADS | {
    "one": [Waves(1, 170, 407)],
    "brief": [Waves(1, 45, 247)],
    "every-minute": [Waves(3, 5, 60, share=0.01)],
    "small": [Jobs(4, (60, 200), (0, 30), share=0.03)],
    "medium-flood": [Jobs(3, (2, 8), (0, 5), share=0.1)],
}


def counter(rate, moments=SCRAPES):
    return [(at, rate * at) for at in moments]


def measure(scrapes):
    return scrapes.system_use(CAPACITY[scrapes.resource], 420)


def follow(stack, jobs, system=TRIPLING):
    machine = BatchNode("a", system, JOBS[jobs], END, 0, STACKS[stack])
    advisor = Advisor(Sampled(machine), DEFAULT_TUNINGS)
    nodes = [parse_node(Fields(machine.node()))]
    return {now: advisor.advise(nodes, now)[0] for now in range(600, END + 1, 60)}


@pytest.mark.parametrize(
    ("stack", "jobs"),
    [
        *(("default", jobs) for jobs in ("noisy", "cron", "every-minute", "waves", "mixed")),
        *((stack, jobs) for stack in ("fast", "skewed", "outages") for jobs in ("minutes", "cron")),
        *((f"exact-{every}", jobs) for every in (15, 30, 60) for jobs in ("one", "brief", "waves")),
        *(("restamped", jobs) for jobs in ("none", "noisy")),
        ("no-kubelet", "minutes"),
        ("older", "restarts"),
        ("kept", "crowded"),
    ],
)
def test_peak_is_the_systems_before_and_after_it_triples(stack, jobs):
    rounds = follow(stack, jobs)
    for resource in ["cpu"] if jobs == "crowded" else RESOURCES:
        for now, use in ((RISE, USE[resource]), (END, 3 * USE[resource])):
            assert rounds[now].measured[resource].peak == pytest.approx(use, rel=0.15)


@pytest.mark.parametrize(
    ("stack", "jobs"),
    [
        ("default", "crowded"),
        ("default", "flood"),
        ("default", "medium-flood"),
        ("older", "crowded"),
        ("older", "flood"),
        ("older", "restarts"),
        ("restamped", "constant"),
    ],
)
def test_figure_is_right_or_else_low_and_said_to_be_in_doubt(stack, jobs):
    for advice in follow(stack, jobs, Load([(0, 1, 4 * GIB)])).values():
        for resource, estimate in advice.measured.items():
            assert estimate.peak < 1.15 * USE[resource]
            assert estimate.peak > 0.85 * USE[resource] or resource in advice.rough


@pytest.mark.parametrize(
    ("stack", "jobs"), [("default", "small"), ("default", "long"), ("no-kubelet", "none")]
)
def test_burst_of_the_system_counts(stack, jobs):
    bursts = [(at + after, cores, 4 * GIB) for at in (0, 900, 1800) for after, cores in BURST]
    peak = follow(stack, jobs, Load(bursts))[END].measured["cpu"].peak
    assert peak == pytest.approx(1000 + 3000 * 60 / 300, rel=0.15)


def test_jumpy_system_is_measured_while_small_pods_go_unseen():
    rng = random.Random(0)
    system = Load([(at, rng.uniform(0.4, 1.6), 4 * GIB) for at in range(0, END, 10)])
    with_jobs, without = (follow("default", jobs, system)[END] for jobs in ("cron", "none"))
    assert with_jobs.measured["cpu"].peak == pytest.approx(without.measured["cpu"].peak, rel=0.15)


def test_short_rise_counts_while_small_pods_go_unseen():
    rounds = follow("default", "cron", Load([*TRIPLING.steps, (RISE + 300, 1, 4 * GIB)]))
    for resource in RESOURCES:
        assert rounds[END].measured[resource].peak == pytest.approx(3 * USE[resource], rel=0.15)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    stack=st.sampled_from(["default", "older", "kept"]),
    slots=st.integers(1, 8),
    shortest=st.integers(5, 300),
    pause=st.integers(0, 120),
    seed=st.integers(0, 1000),
)
def test_lower_bound_holds_no_pod(stack, slots, shortest, pause, seed):
    jobs = [Jobs(slots, (shortest, 3 * shortest), (0, pause))]
    machine = BatchNode("a", Load([(0, 2, 4 * GIB)]), jobs, 1200, seed, STACKS[stack])
    for now in range(600, 1200, 120):
        for resource, use in (("cpu", 2000), ("memory", 4 * GIB)):
            sample = measure(machine.scrapes(resource, now))
            assert sample.use == -math.inf or averaged(None, sample).bounds[0] < use * 1.15


@pytest.mark.parametrize("end", range(10, 420, 37))
def test_24_cores_that_end_at_any_moment(end):
    node = [(at, 1.5 * at + 24 * min(at, end)) for at in SCRAPES]
    pods = [counter(0.5, range(7, 421, 15)), counter(24, range(3, end, 15))]
    assert measure(Scrapes("cpu", node, pods, each_pod=True)).use == pytest.approx(1000, rel=0.03)


def test_error_of_a_level_allows_for_its_worse_readings():
    """Two good readings among poor ones, which all agree by chance."""
    errors, rng = [GIB, GIB, *[4 * GIB] * 7], random.Random(0)
    readings = [Difference(at, at, 4 * GIB, error) for at, error in enumerate(errors)]
    medians = [median(rng.gauss(0, error) for error in errors) for _ in range(2000)]
    scatter = math.hypot(*medians) / math.sqrt(len(medians))
    assert usual_level(readings, "memory", BYTES, 420).error == pytest.approx(scatter, rel=0.2)


def test_container_that_runs_between_two_samples_is_not_the_system():
    machine = BatchNode("a", Load([(0, 1, 4 * GIB)]), JOBS["restarts"], 10800, 3, STACKS["older"])
    for now in range(5400, 6000, 60):
        sample = measure(machine.scrapes("memory", now))
        assert sample.use - 3 * sample.error < 1.15 * USE["memory"]


def test_large_burst_is_the_systems_only_if_the_kubelet_started_no_pod():
    node = [(at, 3 * at + (300 if at > 200 else 0)) for at in SCRAPES]
    scrapes = Scrapes("cpu", node, [counter(2)], each_pod=True, started=counter(0))
    assert round(measure(scrapes).use) == 2000
    for started in ([(at, int(at > 190)) for at in SCRAPES], []):
        sample = measure(replace(scrapes, started=started))
        assert round(sample.use) == 1000
        assert sample.rough


@pytest.mark.parametrize(("starts", "cores", "gib"), [(0.2, 3, 9), (0.05, 20, 100)])
def test_many_or_large_pods_that_are_never_sampled_give_no_lower_bound(starts, cores, gib):
    started = counter(starts)
    assert measure(Scrapes("cpu", counter(cores), [counter(2)], True, started)).use == -math.inf
    node, pod = ([(at, size * GIB) for at in SCRAPES] for size in (gib, 1))
    assert measure(Scrapes("memory", node, [pod], True, started)).use == -math.inf


@pytest.mark.parametrize("moment", [120, 180, 240])
def test_counter_that_jumps_absurdly_is_no_crash(moment):
    pods = [(at, 2 * at + 1.8e10 * (at > moment)) for at in range(7, 421, 15)]
    sample = measure(Scrapes("cpu", counter(3), [pods], each_pod=False))
    assert sample.use < 1.15 * USE["cpu"]


@pytest.mark.parametrize("each_pod", [False, True])
@pytest.mark.parametrize("start", [20, 35, 50])
def test_pods_that_get_busy_between_their_two_oldest_samples(start, each_pod):
    def used(at):
        return 0.5 * at + 51 * max(0, at - start)

    node = [(at, at + used(at)) for at in range(10, 361, 60)]
    pods = [(at, used(at)) for at in range(0, 421, 60)]
    sample = measure(Scrapes("cpu", node, [pods], each_pod, started=counter(0)))
    assert sample.use == pytest.approx(USE["cpu"], rel=0.05)


@pytest.mark.parametrize(("readings", "gib"), [(5, 4), (6, 4.8)])
def test_small_unseen_pods_in_a_few_readings_in_a_row_are_not_the_system(readings, gib):
    node = [(at, (5.8 if at in SCRAPES[-readings:] else 5) * GIB) for at in SCRAPES]
    pod = [(at, GIB) for at in SCRAPES]
    sample = measure(Scrapes("memory", node, [pod], True, started=counter(0.05)))
    assert sample.use == pytest.approx(gib * GIB)


def test_growing_pod_under_the_scrapers_timestamps_is_rough():
    def world(system_gib, age, head_start):
        def pod(at):
            return (at + head_start) * GIB // 4

        node = [(at, system_gib * GIB + pod(at)) for at in SCRAPES]
        series = [(at, pod(at - age)) for at in SCRAPES]
        return Scrapes("memory", node, [series], True, started=counter(0))

    fresh, aged = world(6, age=0, head_start=0), world(4, age=8, head_start=8)
    assert fresh == aged
    sample = measure(aged)
    assert sample.use == 4 * GIB
    assert sample.rough


@pytest.mark.parametrize("started", [counter(0.05), []], ids=["counted", "uncounted"])
def test_steady_pods_that_are_never_sampled_are_rough(started):
    """A system of 1 core beside such pods of 0.75 gives the samples of a system of 1.75."""
    scrapes = Scrapes("cpu", counter(3.75), [counter(2)], each_pod=True, started=started)
    sample = measure(scrapes)
    assert round(sample.use) == 1750
    assert sample.rough
    assert not measure(replace(scrapes, started=counter(0))).rough
    assert not measure(replace(scrapes, each_pod=False)).rough


@pytest.mark.parametrize("jobs", ["long", "minutes", "waves"])
def test_ordinary_jobs_are_seldom_rough(jobs):
    rounds = follow("default", jobs, Load([(0, 1, 4 * GIB)])).values()
    assert sum(bool(advice.rough) for advice in rounds) < len(rounds) / 10


def test_samples_cannot_tell_a_brief_pod_from_a_swing_of_the_system():
    """Beside large Jobs only a few steps are well known, and such pods can be in most of them."""

    def world(pod_cores, system_cores):
        pod = Load([(185, pod_cores, 0), (193, 0, 0), (305, pod_cores, 0), (313, 0, 0)])
        swings = [(180, system_cores, 0), (210, 1, 0), (300, system_cores, 0), (330, 1, 0)]
        system = Load([(0, 1, 0), *swings])
        node = [(at, 2 * at + pod.at(at)[0] + system.at(at)[0]) for at in SCRAPES]
        started = [(at, (at > 185) + (at > 305)) for at in SCRAPES]
        return Scrapes("cpu", node, [counter(2)], each_pod=True, started=started)

    busy_pod, idle_pod = world(0.9375, system_cores=1), world(0, system_cores=1.25)
    assert busy_pod == idle_pod
    sample = measure(busy_pod)
    assert sample.use == pytest.approx(1050, abs=5)
    assert sample.rough


@pytest.mark.parametrize("every", [30, 60])
def test_samples_cannot_tell_when_a_job_paused(every):
    """A pause of 6 s, just before or after the node's last sample, is 0.5 cores for 5 minutes."""

    def world(pause, extra_cores):
        job = Load([(0, 25, 0), (pause, 0, 0), (pause + 6, 25, 0)])
        system = Load([(0, 1, 0), (370 - every, 1 + extra_cores, 0), (370, 1, 0)])
        node = [(at, job.at(at)[0] + system.at(at)[0]) for at in range(10, 371, every)]
        pods = [(at, job.at(at)[0]) for at in range(0, 421, every)]
        return Scrapes("cpu", node, [pods], each_pod=False)

    quiet, busy = world(pause=370, extra_cores=0), world(pause=364, extra_cores=150 / every)
    assert quiet == busy
    assert measure(quiet).use == pytest.approx(USE["cpu"], rel=0.15)
    assert measure(quiet).rough == (every == 60)


def test_rare_samples_of_steady_pods_are_not_rough():
    node, pod = counter(3, range(10, 371, 60)), counter(2, range(0, 421, 60))
    assert not measure(Scrapes("cpu", node, [pod], each_pod=True, started=counter(0))).rough


def test_pod_whose_last_sample_is_too_old_to_be_read_is_not_the_system():
    node = [(at, 3 * at + 2.5 * min(at, 55)) for at in range(10, 311, 60)]
    pod = counter(2, (5, 62, 128, 183, 249, 304, 368))
    sample = measure(Scrapes("cpu", node, [pod], each_pod=True, started=counter(0)))
    assert round(sample.use) == 1000


def test_brief_pods_beside_a_large_one_are_not_the_system():
    """The large pod's jitter puts an error on every step, which must not excuse the brief ones."""
    starts = (130, 190, 250, 310)
    node = [(at, 51 * at + 13 * sum(at > start for start in starts)) for at in SCRAPES]
    started = [(at, sum(at > start for start in starts)) for at in SCRAPES]
    sample = measure(Scrapes("cpu", node, [counter(50)], each_pod=True, started=started))
    assert round(sample.use) == 1000


def test_series_of_a_pod_that_is_not_yet_counted_stands_for_no_earlier_pod():
    node = [(at, 3 * at + (130 if at > 340 else 0)) for at in SCRAPES]
    started = [(at, int(at > 340)) for at in range(25, 386, 30)]
    pods = [counter(2, range(0, 421, 35)), [(387, 0), (420, 0)]]
    sample = measure(Scrapes("cpu", node, pods, each_pod=True, started=started))
    assert round(sample.use) == 1000
