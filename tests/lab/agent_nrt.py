"""The NRT that the agent would write for a node that has no kubelet."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from extender.agent.checkpoints import Block, Held
from extender.agent.document import document_of
from extender.agent.hardware import Hardware, Zone
from extender.agent.holdings import Holdings
from extender.agent.pod_resources import Allocatable, PodName
from extender.agent.settings import Settings
from extender.agent.snapshots import Snapshot
from policies.placement import Grant, Placement
from policies.resources import CPU, ONE_CPU, is_memory
from tests.lab.api import Json


def agent_nrt(
    name: str,
    zones: Sequence[Mapping[str, int]],
    pods: Mapping[str, tuple[PodName, Placement]],
    kubelet: Json,
    *,
    starting: Collection[str] = (),
    memory_used: Mapping[tuple[int, str], int] | None = None,
) -> Json:
    """`zones` has the allocatable amounts, and `pods` go by UID. `starting` ones run inits."""
    units: dict[tuple[int, str], list[int]] = defaultdict(list)  # the ids of CPUs and devices
    for zone, amounts in enumerate(zones):
        for resource in (each for each in amounts if not is_memory(each)):
            first = sum(len(ids) for (_, each), ids in units.items() if each == resource)
            units[zone, resource] += range(first, first + _count(resource, amounts[resource]))
    cpus = [frozenset(units[zone, CPU]) for zone in range(len(zones))]
    memory = [{r: n for r, n in amounts.items() if is_memory(r)} for amounts in zones]
    distances = [tuple(10 if a == b else 20 for b in range(len(zones))) for a in range(len(zones))]
    hardware = Hardware(
        dict(enumerate(map(Zone, cpus, memory, distances))),
        tuple(frozenset({cpu}) for each in cpus for cpu in sorted(each)),
        tuple(cpus),
    )
    allocatable = Allocatable(
        frozenset().union(*cpus),
        {(zone, r): n for zone, each in enumerate(memory) for r, n in each.items()},
        {(r, str(n)): frozenset({z}) for (z, r), ids in units.items() if r != CPU for n in ids},
    )
    held = {uid: _held(each, units, uid in starting) for uid, (_, each) in pods.items()}
    listed = {
        pod: {grant.container: held[uid][grant.container] for grant in placement.lasting}
        for uid, (pod, placement) in pods.items()
    }
    used = Counter[tuple[int, str]]()
    for _, resource, zone, amount in (g for _, each in pods.values() for g in each.lasting):
        used[zone, resource] += amount if is_memory(resource) else 0
    blocks = [block for each in held.values() for one in each.values() for block in one.memory]
    holders = {uid: each for uid, each in held.items() if each}
    groups = {zone: block.zones for block in blocks for zone in block.zones}
    holdings = Holdings(holders, frozenset(holders), memory_used or used, groups)
    return document_of(name, Snapshot(hardware, Settings(kubelet), allocatable, listed, holdings))


def _count(resource: str, amount: int) -> int:
    return amount // ONE_CPU if resource == CPU else amount


def _held(
    placement: Placement, free: dict[tuple[int, str], list[int]], is_starting: bool
) -> dict[str, Held]:
    def take(grants: Sequence[Grant]) -> set[tuple[str, str, int]]:
        counted = (each for each in grants if not is_memory(each.resource))
        return {(c, r, free[z, r].pop()) for c, r, z, n in counted for _ in range(_count(r, n))}

    ids = take(placement.lasting)
    of_pod = ids | take(placement.lingering)
    # An init container has had some of what its pod holds, and which is of no account.
    ids |= {(g.container, r, n) for g in placement.init for _, r, n in of_pod if r == g.resource}
    blocks: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for name, resource, zone, amount in placement.lasting + placement.startup * is_starting:
        if is_memory(resource):
            blocks[name, resource][zone] = amount
    return {
        name: Held(
            frozenset(n for c, r, n in ids if (c, r) == (name, CPU)),
            frozenset((r, str(n)) for c, r, n in ids if c == name and r != CPU),
            frozenset(
                Block(r, (*z,), sum(z.values())) for (c, r), z in blocks.items() if c == name
            ),
        )
        for name in {each[0] for each in (*ids, *blocks)}
    }
