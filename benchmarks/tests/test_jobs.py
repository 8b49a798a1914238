"""The judge of the Jobs benchmark and its sums. None of this needs a cluster."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pytest

from benchmarks.jobs.judge import Judge, Room
from benchmarks.jobs.tally import NO_CODE, NOT_TRIED, Tally, reason_codes
from benchmarks.jobs.trace import Trace
from benchmarks.jobs.truth import holdings
from benchmarks.jobs.workloads import Parallel
from tests.lab import Json, container, make_node, make_pod
from tests.lab.kubelet import GI, KubeletConfig, Machine
from tests.lab.kubelet.checkpoints import Block, Checkpoints, Unit

NODE = make_node("worker", {"cpu": 15, "memory": "31Gi"})


def pod(name: str, cpu: int, gibibytes: int = 1, init: int = 0) -> Json:
    inits = [container("fetch", {"cpu": init, "memory": "1Gi"})] if init else []
    return make_pod(name, {"cpu": cpu, "memory": f"{gibibytes}Gi"}, inits, uid=name)


def truth(cpus: Sequence[int], groups: Sequence[Sequence[int]] = ((), ()), held: str = "") -> Json:
    free = {"cpu": cpus, "memory": [15 * GI, 16 * GI]}
    return {"free": free, "groups": groups, "pods": {held: {}} if held else {}, "stale": {}}


def room(state: Json, policy: str = "single-numa-node", bound: Sequence[Json] = ()) -> Room:
    return Judge(Machine(), KubeletConfig(policy), truth([7, 8])).room(state, NODE, bound)


@pytest.mark.parametrize(
    ("policy", "admits"),
    [("single-numa-node", False), ("restricted", False), ("best-effort", True), ("none", True)],
)
def test_the_policy_decides_on_cpus_from_two_zones(policy: str, admits: bool) -> None:
    assert bool(room(truth([3, 3]), policy).take(pod("a", 6))) is admits


@pytest.mark.parametrize("policy", ["restricted", "best-effort", "none"])
def test_a_wide_pod_needs_zones_whose_memory_is_not_in_use_alone(policy: str) -> None:
    wide = pod("wide", 10, 20)
    assert room(truth([7, 8]), policy).take(wide)
    assert room(truth([7, 8], [[0, 1], [0, 1]]), policy).take(wide)
    assert not room(truth([7, 8], [[0], []]), policy).take(wide)


def test_an_init_container_ties_the_pod_to_its_zone() -> None:
    assert room(truth([2, 8])).take(pod("a", 6))
    assert not room(truth([2, 8])).take(pod("a", 6, init=2))


def test_the_scheduler_counts_a_pod_that_the_kubelet_has_dropped() -> None:
    ended = pod("ended", 8) | {"status": {"startTime": "2026-01-01T00:00:00Z"}}
    left = room(truth([7, 8]), bound=[ended])
    assert not left.take(pod("a", 8))
    assert left.take(pod("a", 7))


def test_a_bound_pod_takes_its_room_once() -> None:
    bound = [pod("bound", 5)]
    assert not room(truth([2, 8]), bound=bound).take(pod("a", 4))
    assert room(truth([2, 8], held="bound"), bound=bound).take(pod("a", 4))


def test_a_break_counts_against_the_stretch_and_not_the_sum() -> None:
    tally, pending = Tally(), [pod("fits", 4), pod("too-big", 9)]
    for cpus in ([0, 4], [0, 0], [0, 4]):
        tally.add_waits(3, {"open": room(truth(cpus)), "full": room(truth([0, 0]))}, pending)
    (wait,) = tally.kept_out()
    assert (wait.in_all, wait.longest) == (6, 3)
    assert tally.kept_out("open") == [wait]
    assert not tally.kept_out("full")


def test_one_gap_is_idle_once_however_many_pods_fit_it() -> None:
    tally = Tally()
    tally.add_use(1, {"worker": room(truth([0, 6]))}, [pod("a", 4), pod("b", 4)], pinned=9)
    tally.add_use(3, {"worker": room(truth([0, 2]))}, [pod("b", 4)], pinned=13)
    assert (tally.idle_cpus, tally.pinned_cpus) == (1, 12)


@pytest.mark.parametrize(
    ("message", "codes"),
    [
        ("", {NOT_TRIED}),
        ("0/2 nodes are available: 2 node(s) had untolerated taint(s).", {NO_CODE}),
        ("1 Insufficient cpu, 1 numafit: wait (Soon), 2 numafit: no (Full).", {"Full", "Soon"}),
    ],
)
def test_reason_codes(message: str, codes: set[str]) -> None:
    conditions = [{"type": "PodScheduled", "message": message}]
    assert reason_codes({"status": {"conditions": conditions}}) == codes


def test_an_init_container_keeps_what_is_not_reused() -> None:
    cpus = {"fetch": "1234", "app": "12"}
    units = [Unit("a", name, "cpu", 0, cpu) for name, each in cpus.items() for cpu in each]
    state = Checkpoints(units, [Block("a", "app", "memory", (0, 1), GI)], Counter(), {})
    assert holdings(state, {"a": pod("a", 2, init=4)})["a"] == {
        "fetch": [{"resource": "cpu", "zones": [0], "amount": 4, "ids": [*"1234"], "kept": 2}],
        "app": [
            {"resource": "cpu", "zones": [0], "amount": 2, "ids": [*"12"]},
            {"resource": "memory", "zones": [0, 1], "amount": GI},
        ],
    }


def test_a_group_ends_with_its_last_active_pod() -> None:
    blocks = [Block("wide", "app", "memory", (0, 1), GI)]
    state = Checkpoints([], blocks, Counter(), {0: (0, 1), 1: (0, 1), 2: (2,)})
    assert state.groups({"wide"}) == {0: (0, 1), 1: (0, 1)}
    assert not state.groups(set())


def test_the_reserved_cpu_costs_each_node_a_slot() -> None:
    assert Parallel(2, 64, seed=1).slots == Parallel(8, 16, seed=1).slots == 2 * (128 // 4 - 1)


def test_a_trace_leaves_out_managed_fields_and_late_events(tmp_path: Path) -> None:
    trace = Trace(tmp_path / "trace")
    trace.write("put", {"metadata": {"name": "a", "managedFields": []}})
    trace.close()
    trace.write("put", {})
    assert json.loads((tmp_path / "trace").read_text())["put"] == {"metadata": {"name": "a"}}
