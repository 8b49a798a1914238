import pytest

from policies.admission import admit
from policies.placement import Placement
from policies.refusal import Code, Refusal

from .cases import GI, GPU, amounts, app, init, kubelet, pod, running, sidecar, zones

AFFINITY, SMT, UNEXPECTED = Code.TOPOLOGY_AFFINITY, Code.SMT_ALIGNMENT, Code.UNEXPECTED_ADMISSION
SINGLE, RESTRICTED, BEST_EFFORT = kubelet(), kubelet("restricted"), kubelet("best-effort")
WHOLE_CORES = {"full_pcpus_only": True, "threads_per_core": 2}
NEAR_1_AND_2 = [[10, 32, 32], [32, 10, 12], [32, 12, 10]]


def cpus(*free, size=8, **rows):
    return zones(cpu=(free, [size] * len(free)), **rows)


# name: settings, zones, containers, and the refusal or the grants
CASES = {
    "lowest-zone-that-fits": (SINGLE, cpus(2, 8, 8), [app(cpu=4)], {"c0.cpu": {1: 4}}),
    "zone-ids-with-gaps": (SINGLE, cpus(2, 8, ids=(0, 8)), [app(cpu=4)], {"c0.cpu": {8: 4}}),
    "room-in-total-only": (SINGLE, cpus(3, 3), [app(cpu=4)], AFFINITY),
    "resources-in-different-zones": (SINGLE, cpus(8, 1, gpu=[0, 1]), [app(cpu=4, gpu=1)], AFFINITY),
    "no-second-try": (SINGLE, cpus(6, 2), [app(cpu=2), app(cpu=6)], AFFINITY),
    "containers-go-apart": (
        SINGLE,
        cpus(6, 2),
        [app(cpu=6), app(cpu=2)],
        {"c0.cpu": {0: 6}, "c1.cpu": {1: 2}},
    ),
    "pod-scope-sums": (kubelet(scope="pod"), cpus(6, 2), [app(cpu=6), app(cpu=2)], AFFINITY),
    "init-pins-the-app": (SINGLE, cpus(7, 8), [init(cpu=1), app(cpu=8)], AFFINITY),
    "init-memory-does-not-pin": (
        SINGLE,
        zones(memory=[2, 8]),
        [init(memory=1), app(memory=8)],
        {"c0.memory": {0: 1}, "c1.memory": {1: 8}},
    ),
    "sidecar-stays-charged": (SINGLE, cpus(8, 0), [sidecar(cpu=1), app(cpu=8)], AFFINITY),
    "manager-off": (kubelet(static_cpu=False), cpus(0, 0), [app(cpu=4)], {}),
    "resource-not-shown": (
        SINGLE,
        zones(memory=[8]),
        [app(memory=1, huge=1, gpu=1)],
        {"c0.memory": {0: 1}},
    ),
    "no-zones": (SINGLE, zones(), [app(cpu=4)], {}),
    "restricted-spans": (RESTRICTED, cpus(7, 8), [app(cpu=10)], {"c0.cpu": {0: 2, 1: 8}}),
    "restricted-never-spans-needlessly": (RESTRICTED, cpus(7, 7), [app(cpu=8)], AFFINITY),
    "restricted-needs-equal-widths": (
        RESTRICTED,
        cpus(8, 8, gpu=[1, 1]),
        [app(cpu=12, gpu=1)],
        AFFINITY,
    ),
    "a-device-limit-of-0-gives-hints": (
        RESTRICTED,
        cpus(8, 8, gpu=[1, 1]),
        [app(cpu=12, gpu=0)],
        AFFINITY,
    ),
    "least-value-wins": (
        RESTRICTED,
        cpus(8, 8, 8, costs=NEAR_1_AND_2),
        [app(cpu=16)],
        {"c0.cpu": {0: 8, 1: 8}},
    ),
    "prefer-closest": (
        kubelet("restricted", prefer_closest=True),
        cpus(8, 8, 8, costs=NEAR_1_AND_2),
        [app(cpu=16)],
        {"c0.cpu": {1: 8, 2: 8}},
    ),
    "best-effort-spills": (BEST_EFFORT, cpus(3, 3), [app(cpu=4)], {"c0.cpu": {0: 3, 1: 1}}),
    "none-takes-from-the-fullest": (
        kubelet("none"),
        cpus(7, 6),
        [app(cpu=10)],
        {"c0.cpu": {0: 4, 1: 6}},
    ),
    "none-runs-out": (kubelet("none"), cpus(1, 1), [app(cpu=3)], UNEXPECTED),
    "memory-cannot-span-zones-in-use": (
        BEST_EFFORT,
        zones(memory=([6, 6], [8, 8])),
        [app(memory=7)],
        UNEXPECTED,
    ),
    "memory-with-no-hint-fails-late": (
        SINGLE,
        zones(memory=([6, 6], [8, 8])),
        [app(memory=7)],
        UNEXPECTED,
    ),
    "memory-with-wide-hints-only": (SINGLE, zones(memory=[8, 8]), [app(memory=9)], AFFINITY),
    "half-a-core": (kubelet(**WHOLE_CORES), cpus(8, 8), [app(cpu=3)], SMT),
    "reusable-cores-do-not-count": (
        kubelet(**WHOLE_CORES),
        cpus(6, 0),
        [init(cpu=4), app(cpu=4)],
        SMT,
    ),
    "siblings-of-reserved-cpus": (
        kubelet(**WHOLE_CORES, reserved_cpus=frozenset({0, 1})),
        zones(cpu=([6, 0], [6, 8], [8, 8])),
        [app(cpu=6)],
        SMT,
    ),
    "distribute": (
        kubelet("restricted", distribute_cpus_across_numa=True),
        cpus(7, 8),
        [app(cpu=11)],
        {"c0.cpu": {0: 5, 1: 6}},
    ),
    "align-by-socket-prefers-a-wider-mask": (
        kubelet("restricted", align_by_socket=True, zones_per_socket=2),
        cpus(3, 0, 3, 3),
        [app(cpu=6)],
        {"c0.cpu": {2: 3, 3: 3}},
    ),
    "align-by-socket-stays-in-one": (
        kubelet("restricted", align_by_socket=True, zones_per_socket=2),
        cpus(3, 0, 3, 0),
        [app(cpu=6)],
        AFFINITY,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    settings, state, containers, expected = CASES[name]
    verdict = admit(pod(*containers), state, settings)
    assert (verdict.code if isinstance(verdict, Refusal) else amounts(verdict.grants)) == expected


def test_a_refusal_names_what_is_short():
    state = cpus(8, 8, gpu=([1, 1], [2, 2]), memory=[8, 8])
    refusal = admit(pod(app(cpu=1), app(cpu=1, gpu=2, memory=1)), state, SINGLE)
    assert refusal == Refusal(AFFINITY, GPU, 2, (1, 1), "c1")
    refusal = admit(pod(app(memory=5), app(memory=5)), state, kubelet(scope="pod"))
    assert refusal == Refusal(AFFINITY, "memory", 10 * GI, (8 * GI, 8 * GI), "")


def test_what_init_containers_leave_behind():
    demand = pod(init(cpu=4, memory=4), app(cpu=1, memory=1))
    placement = admit(demand, cpus(8, memory=[8]), SINGLE)
    assert amounts(placement.lingering) == {"c0.cpu": {0: 3}}
    assert amounts(placement.startup) == {"c0.memory": {0: 3}}


@pytest.mark.parametrize(("free", "lingering"), [(8, {}), (7, {"c0.cpu": {0: 1}})])
def test_a_whole_core_passes_over_a_reusable_thread(free, lingering):
    placement = admit(pod(init(cpu=1), app(cpu=2)), cpus(free), kubelet(threads_per_core=2))
    assert amounts(placement.lingering) == lingering


def test_a_wide_pod_bars_its_zones_from_single_use():
    state, _ = running(zones(memory=[8, 8]), RESTRICTED, pod(app(memory=9)))
    assert admit(pod(app(memory=1)), state, RESTRICTED).code is AFFINITY


@pytest.mark.parametrize("policy", ["best-effort", "none"])
def test_aligned_tells_whether_a_container_spans_needlessly(policy):
    assert admit(pod(app(cpu=4)), cpus(4, 8), kubelet(policy)).aligned
    assert admit(pod(app(cpu=12)), cpus(4, 8), kubelet(policy)).aligned
    assert not admit(pod(app(cpu=4)), cpus(3, 3), kubelet(policy)).aligned


@pytest.mark.parametrize("count", [16, 64])
class TestManyZones:
    def test_single_zones_pairs_and_impossible_pods_are_exact(self, count):
        state = cpus(*[1] * (count - 2), 8, 8)
        assert amounts(admit(pod(app(cpu=8)), state, SINGLE).grants) == {"c0.cpu": {count - 2: 8}}
        pair = admit(pod(app(cpu=16)), state, RESTRICTED)
        assert amounts(pair.grants) == {"c0.cpu": {count - 2: 8, count - 1: 8}}
        assert admit(pod(app(cpu=40)), state, RESTRICTED).code is AFFINITY

    def test_a_hopeless_search_is_cut_off(self, count):
        odd = [8 * (zone % 2) for zone in range(count)]
        full = [8] * count
        state = zones(
            cpu=([max(n, 6) for n in odd], full), gpu=([max(8 - n, 6) for n in odd], full)
        )
        refusal = admit(pod(app(cpu=44, gpu=44)), state, RESTRICTED)
        assert refusal == Refusal(Code.TOO_MANY_ZONES, needed=count, free=(8,))

    @pytest.mark.parametrize(
        ("settings", "wide"),
        [
            (BEST_EFFORT, app(cpu=44, memory=1)),
            (kubelet("restricted", prefer_closest=True), app(cpu=44, memory=44)),
        ],
    )
    def test_a_guessed_mask_is_used_only_where_it_cannot_matter(self, count, settings, wide):
        state = cpus(*[8] * count, memory=[8] * count, costs=[[10] * count] * count)
        assert isinstance(admit(pod(app(memory=1), wide), state, settings), Placement)
        assert admit(pod(wide, app(memory=1)), state, settings).code is Code.TOO_MANY_ZONES
