import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.fragmentation import spare_capacity, whole_zones
from policies.topology import (
    CpuOptions,
    CpuTopology,
    KubeletSettings,
    Layout,
    Policy,
    at_face_value,
)

SINGLE = KubeletSettings(Policy.SINGLE_NUMA_NODE)
GPU = "example.com/gpu"


def state(sizes=None, unmanaged=(), **free):
    """Zones of 8 of each unless `sizes` says otherwise, and the resources that are pinned."""
    names = sorted(free)
    scale = {name: 1000 if name == "cpu" else 1 for name in names}
    ids = tuple(range(len(free[names[0]])))
    whole = {name: (8,) * len(ids) for name in names} | (sizes or {})
    allocatable, rows = (
        tuple(tuple(n * scale[name] for n in table[name]) for name in names)
        for table in (whole, free)
    )
    layout = Layout(ids, tuple(map(str, ids)), tuple(names), allocatable, allocatable, ())
    return at_face_value(layout, rows), frozenset(names) - set(unmanaged)


def spare(settings=SINGLE, **node):
    """(free, stranded) by resource."""
    zones, managed = state(**node)
    found = spare_capacity(zones, settings, managed)
    scale = {name: 1000 if name == "cpu" else 1 for name in managed}
    return {name: (free // scale[name], lost // scale[name]) for name, free, lost in found}


@pytest.mark.parametrize(
    ("free", "stranded"),
    [
        pytest.param((8, 8), 0, id="empty"),
        pytest.param((0, 0), 0, id="full"),
        pytest.param((8, 3, 0), 0, id="one-partly-used-zone-is-unavoidable"),
        pytest.param((6, 7), 6, id="two-remnants"),
        pytest.param((8, 2, 5, 1), 3, id="all-remnants-but-the-largest"),
    ],
)
def test_remnants(free, stranded):
    assert spare(cpu=free) == {"cpu": (sum(free), stranded)}


def test_a_zone_without_cpus_or_memory_strands_the_rest():
    assert spare(cpu=(0, 8), **{GPU: (8, 3)})[GPU] == (11, 8)
    assert spare(cpu=(5, 8), memory=(0, 8))["cpu"] == (13, 5)


def test_half_a_core_is_no_use_under_full_pcpus_only():
    whole_cores = SINGLE._replace(
        cpu_options=CpuOptions(full_pcpus_only=True), cpus=CpuTopology(threads_per_core=2)
    )
    assert spare(whole_cores, cpu=(1, 8), memory=(4, 8)) == {"cpu": (9, 1), "memory": (12, 4)}
    assert spare(cpu=(1, 8), memory=(4, 8)) == {"cpu": (9, 0), "memory": (12, 0)}


def test_a_zone_that_never_had_cpus_is_not_fragmented():
    assert spare(sizes={"cpu": (8, 0)}, cpu=(8, 0), memory=(8, 8))["memory"] == (16, 0)


def test_what_the_kubelet_does_not_pin_counts_for_nothing():
    assert spare(unmanaged=["memory"], cpu=(5, 8), memory=(0, 8)) == {"cpu": (13, 0)}


@pytest.mark.parametrize("policy", [Policy.NONE, Policy.BEST_EFFORT])
def test_a_kubelet_that_spans_zones_strands_nothing(policy):
    assert spare(KubeletSettings(policy), cpu=(6, 7)) == {"cpu": (13, 0)}


@given(st.lists(st.integers(0, 8), min_size=1, max_size=8))
def test_the_roomiest_zone_is_never_stranded_and_packing_ends_it(free):
    total, stranded = spare(cpu=free)["cpu"]
    assert 0 <= stranded <= total - max(free)
    packed = [min(8, max(0, total - 8 * zone)) for zone in range(len(free))]
    assert spare(cpu=packed)["cpu"] == (total, 0)


def on_an_idle_node(zones, managed):
    return whole_zones(zones, managed, dict.fromkeys(managed, 2**60), {})


def test_a_zone_is_whole_while_nothing_is_pinned_in_it():
    assert on_an_idle_node(*state(cpu=(8, 8, 7), **{GPU: (8, 7, 8)})) == (1, 3)
    assert on_an_idle_node(*state(unmanaged=["memory"], cpu=(8, 8), memory=(1, 8))) == (2, 2)
    assert on_an_idle_node(*state(sizes={"cpu": (8, 0)}, cpu=(3, 0))) == (0, 1)
