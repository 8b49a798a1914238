"""Holds the merge equal to the kubelet's way: list every hint, and walk the product."""

from functools import reduce
from itertools import combinations, product
from math import prod
from operator import and_

from hypothesis import given, settings
from hypothesis import strategies as st

from policies.admission.allocation import Allocation
from policies.admission.masks import masks_of_width
from policies.admission.merge import merge
from policies.admission.requests import requests_of
from policies.topology import Policy

from .cases import history, random_node

HINTED = (Policy.SINGLE_NUMA_NODE, Policy.RESTRICTED, Policy.BEST_EFFORT)
NO_OPINION, IMPOSSIBLE = [(None, True)], [(None, False)]


def zones_of(mask):
    return [zone for zone in range(mask.bit_length()) if mask >> zone & 1]


def hint_lists(request, state, config):
    layout, count = state.layout, len(state.layout.ids)
    masks = range(1, 1 << count)

    def enough(table, needs):
        return [
            m for m in masks if all(sum(table[r][z] for z in zones_of(m)) >= n for r, n in needs)
        ]

    def listed(needs, supply, by_socket=False):
        least = min((mask.bit_count() for mask in enough(supply, needs)), default=count)
        size = config.cpus.zones_per_socket
        for mask in enough(state.free, needs):
            fewest_sockets = len({zone // size for zone in zones_of(mask)}) == -(-least // size)
            yield mask, mask.bit_count() == least or (by_socket and fewest_sockets)

    for need in request.counted:
        by_socket = config.cpu_options.align_by_socket and need in request.cpus
        hints = list(listed([need], layout.capacity, by_socket))
        having = layout.capacity[need[0]]
        if config.rules.hints_device_zones_only and need in request.devices and any(having):
            hints = [each for each in hints if all(having[zone] for zone in zones_of(each[0]))]
        yield hints or IMPOSSIBLE
    allowed = [
        (mask, preferred)
        for mask, preferred in listed(request.memory, layout.allocatable)
        if all(state.memory_groups[zone] in (0, mask) for zone in zones_of(mask))
    ]
    yield from [allowed or NO_OPINION] * len(request.memory)


def walk_the_product(lists, layout, config):
    everywhere = (1 << len(layout.ids)) - 1
    single = config.policy is Policy.SINGLE_NUMA_NODE
    if single:
        lists = [[(m, p) for m, p in each if p and (not m or m.bit_count() == 1)] for each in lists]
    target = max(
        (min((m.bit_count() for m, _ in each if m), default=0) for each in lists), default=0
    )

    def rank(hint):
        mask, preferred = hint
        width, zones = mask.bit_count(), zones_of(mask)
        closest = config.topology_options.prefer_closest and layout.costs and not single
        cost = sum(layout.costs[a][b] for a in zones for b in zones) if closest else 0
        by_width = (0, width) if preferred else (width > target, abs(width - target))
        return not preferred, by_width, cost, mask

    merged = set()
    for hints in product(*lists):
        masks = {mask for mask, _ in hints if mask}
        if mask := reduce(and_, masks, everywhere):
            merged.add((mask, len(masks) <= 1 and all(preferred for _, preferred in hints)))
    mask, preferred = min(merged, key=rank, default=(everywhere, False))
    return (mask, preferred) if preferred or config.policy is Policy.BEST_EFFORT else None


@settings(max_examples=250)
@given(st.randoms(use_true_random=True))
def test_the_merge_equals_the_walk(rng):
    empty, config = random_node(rng, counts=(1, 2, 3, 3, 4, 4, 8), policies=HINTED)
    everywhere = (1 << len(empty.layout.ids)) - 1
    for state, _, demand in history(rng, empty, config, 8, sizes=(1, 2, 4, 10, 20)):
        request = requests_of(demand, state.layout, config).whole
        lists = list(hint_lists(request, state, config))
        if prod(map(len, lists)) <= 4000:
            ours = merge(Allocation(state, config).hints(request), state.layout, config)
            ours = ours and (ours.mask or everywhere, ours.preferred)
            assert ours == walk_the_product(lists, state.layout, config)


@given(st.sets(st.integers(0, 63), max_size=11), st.integers(0, 12))
def test_masks_come_by_rising_value(zones, width):
    bits = [1 << zone for zone in zones]
    assert list(masks_of_width(sum(bits), width)) == sorted(map(sum, combinations(bits, width)))
