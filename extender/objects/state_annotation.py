"""Reads `numafit.dev/state`, in which the agent gives the kubelet's exact state beside an NRT."""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import orjson

from extender.config.kubelet import parse_kubelet
from extender.cpusets import MAX_ID, parse_cpuset
from extender.errors import FieldError
from extender.fields import Fields
from policies.admission.occupancy import count_blocks
from policies.admission.settings import DeclaredSettings
from policies.admission.splits import in_turn
from policies.placement import Grant
from policies.resources import CPU, ONE_CPU, is_memory
from policies.topology import Layout, Mask, PerZone, Zones
from policies.zones.exact_state import NO_ZONE, Holder, Holdings

KUBELET_STATE = "numafit.dev/state"
VERSION = 1
MAX_STATE_BYTES = 240 << 10  # all of an object's annotations may take 256 KiB
MAX_UNITS = 100_000  # CPUs and devices, summed over every list in the annotation
_LONGEST_CAUSE = 300


class Missing(StrEnum):
    SETTINGS = "settings"
    HOLDINGS = "holdings"


class Machine(NamedTuple):
    """CPUs go by their ids, and devices by their place in a list."""

    units: Mapping[str, Mapping[int, tuple[int, ...]]]  # by resource: each one's zones
    threads_per_core: int
    zones_per_socket: int
    beside_reserved: frozenset[int]  # allocatable CPUs whose core is partly reserved


class AgentState(NamedTuple):
    machine: Machine
    settings: DeclaredSettings | None
    holdings: Holdings | None
    reserved_siblings: PerZone  # in each zone, those of `beside_reserved` that are free
    missing: tuple[tuple[Missing, str], ...] = ()  # with the cause
    is_kubelet_down: bool = False


class AgentReport(NamedTuple):
    """What the annotation comes to. With none, all is empty."""

    state: AgentState | None = None
    wrote_figures: bool = False  # whether the figures beside it are the agent's
    problem: str = ""  # why it is of no use
    stood_down_for: str = ""


def stand_down_note(rival: str) -> str:
    return orjson.dumps({"version": VERSION, "stoodDownFor": rival}).decode()


def parse_state(text: str, layout: Layout, digest: str) -> AgentReport:
    """It never raises: whatever is wrong here, the figures still stand."""
    wrote_figures = False
    try:
        if len(text) > MAX_STATE_BYTES:
            raise FieldError((), f"is larger than {MAX_STATE_BYTES >> 10} KiB")
        state = Fields(orjson.loads(text))
        wrote_figures = state.raw.get("figures") == digest
        if (version := state.integer("version")) != VERSION:
            raise state.error("version", f"is {version}, and this numafit reads {VERSION}")
        if rival := state.text("stoodDownFor"):
            return AgentReport(stood_down_for=rival[:_LONGEST_CAUSE])
        if not wrote_figures:
            return AgentReport(problem="it does not belong to the figures beside it")
        return AgentReport(_state(state, layout), wrote_figures)
    except (FieldError, orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        return AgentReport(None, wrote_figures, str(error)[:_LONGEST_CAUSE])


class _Sets:
    """Reads lists of CPUs and devices, up to a limit for them all."""

    def __init__(self) -> None:
        self._left = MAX_UNITS

    def read(self, fields: Fields, key: str) -> frozenset[int]:
        ids = parse_cpuset(fields, key)
        self._left -= len(ids)
        if self._left < 0:
            raise fields.error(key, f"the limit is {MAX_UNITS:,} CPUs and devices in all")
        return ids

    def each(self, fields: Fields, key: str) -> list[frozenset[int]]:
        return [self.read(Fields({key: each}, fields.path), key) for each in fields.items(key)]


def _state(state: Fields, layout: Layout) -> AgentState:
    machine = _machine(orjson.dumps(state.child("machine").raw), layout.ids)
    settings = _settings(orjson.dumps(state.raw["kubelet"])) if "kubelet" in state else None
    holdings, held = _holdings(state, machine, layout) if "pods" in state else (None, set[int]())
    free = Counter(machine.units[CPU][cpu][0] for cpu in machine.beside_reserved - held)
    causes = state.child("missing")
    absent = {Missing.SETTINGS: settings is None, Missing.HOLDINGS: holdings is None}
    return AgentState(
        machine,
        settings,
        holdings,
        tuple(free[zone] * ONE_CPU for zone in layout.ids),
        tuple((part, causes.text(part)[:_LONGEST_CAUSE]) for part in Missing if absent[part]),
        state.flag("kubeletDown"),
    )


@lru_cache(maxsize=256)
def _settings(text: bytes) -> DeclaredSettings:
    return parse_kubelet(Fields(orjson.loads(text), ("kubelet",)))


@lru_cache(maxsize=256)
def _machine(text: bytes, ids: tuple[int, ...]) -> Machine:
    """Alike nodes share one."""
    machine, sets = Fields(orjson.loads(text), ("machine",)), _Sets()
    zones, reserved = machine.child("zones"), sets.read(machine, "reserved")
    cpus = {cpu: (zone,) for zone in ids for cpu in sets.read(zones, str(zone))}
    cores, sockets = sets.each(machine, "cores"), sets.each(machine, "sockets")
    if not (cores and sockets and cpus.keys() >= frozenset[int]().union(*cores, *sockets)):
        raise machine.error("cores", "expected cores and sockets of the zones' CPUs")
    units: dict[str, dict[int, tuple[int, ...]]]
    units = {CPU: {cpu: zone for cpu, zone in cpus.items() if cpu not in reserved}}
    devices = machine.child("devices")
    for resource in devices.raw.keys() - {CPU}:
        listed = devices.items(resource, MAX_ID + 1)
        units[resource] = {n: _zones(devices, resource, each, ids) for n, each in enumerate(listed)}
    with_cpus = len(set(cpus.values()))
    return Machine(
        units,
        max(len(cpus) // len(cores), 1),
        1 if with_cpus % len(sockets) else max(with_cpus // len(sockets), 1),
        frozenset[int]().union(*(core for core in cores if core & reserved)) - reserved,
    )


def _zones(fields: Fields, key: str, value: object, ids: tuple[int, ...]) -> tuple[int, ...]:
    if not (isinstance(value, list) and all(type(each) is int and each in ids for each in value)):
        raise fields.error(key, "expected a list of the NRT's zones")
    return tuple(sorted(set(value)))


def _holdings(state: Fields, machine: Machine, layout: Layout) -> tuple[Holdings, set[int]]:
    """Also the CPUs that listed pods hold."""
    pods, sets = state.child("pods"), _Sets()
    unlisted = set(map(str, state.items("unlisted")))
    holders, used, held_cpus = {}, Counter[tuple[str, int]](), set[int]()
    for uid in pods.raw:
        holder, cpus = _holder(pods.child(uid), machine, layout, sets)
        holders[uid] = _shared(holder._replace(is_listed=uid not in unlisted))
        held_cpus |= set() if uid in unlisted else cpus
        for grant in holder.counted:
            used[grant.resource, grant.zone] += grant.amount
    groups: list[Mask] = []
    for zone in layout.ids:
        memory = state.child("memory").child(str(zone))
        group = _zones(memory, "group", memory.items("group"), layout.ids)
        groups.append(sum(1 << layout.ids.index(each) for each in group))
        in_use = memory.child("used")
        used.update({(kind, zone): in_use.integer(kind) for kind in in_use.raw if is_memory(kind)})
    free = tuple(
        tuple(min(max(n - used[resource, z], 0), n) for z, n in zip(layout.ids, row, strict=True))
        for resource, row in zip(layout.resources, layout.allocatable, strict=True)
    )
    blocks = count_blocks((grant for each in holders.values() for grant in each.grants), layout)
    return Holdings(Zones(layout, free, tuple(groups), blocks), holders), held_cpus


def _holder(pod: Fields, machine: Machine, layout: Layout, sets: _Sets) -> tuple[Holder, set[int]]:
    grants: list[Grant] = []
    # Later containers reuse an init container's CPUs and devices, so a pod holds their union.
    union: dict[str, set[int]] = {}
    for name in pod.raw:
        held = pod.child(name)
        for resource in (each for each in held.raw if each in layout.row):
            if is_memory(resource):
                grants += _block(name, resource, held.child(resource), layout)
            else:
                ids = sets.read(held, resource)
                union.setdefault(resource, set()).update(ids)
                grants += _grants(name, resource, ids, machine) or [
                    Grant(name, resource, NO_ZONE, 0)
                ]
    counted = (
        each for resource, ids in union.items() for each in _grants("", resource, ids, machine)
    )
    return Holder(tuple(grants), tuple(counted)), union.get(CPU, set())


def _grants(
    name: str, resource: str, ids: set[int] | frozenset[int], machine: Machine
) -> list[Grant]:
    units, size = machine.units.get(resource, {}), ONE_CPU if resource == CPU else 1
    zones = [zone for each in ids for zone in units.get(each, ())]
    return [Grant(name, resource, zone, zones.count(zone) * size) for zone in sorted({*zones})]


def _block(name: str, resource: str, block: Fields, layout: Layout) -> list[Grant]:
    """Only the total and the zones are known, and only they matter when it is freed."""
    zones = _zones(block, "zones", block.items("zones"), layout.ids)
    sizes = [layout.allocatable[layout.row[resource]][layout.ids.index(zone)] for zone in zones]
    taken = in_turn(sizes, max(block.integer("bytes"), 0), range(len(zones)))
    return [Grant(name, resource, *each) for each in zip(zones, taken, strict=True)]


@lru_cache(maxsize=8192)
def _shared(holder: Holder) -> Holder:
    """Replicas in the same zones hold equal amounts."""
    return holder
