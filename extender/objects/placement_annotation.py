"""The pod annotation that records the predicted zones, so that a restart loses nothing."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import orjson

from extender.errors import FieldError
from extender.fields import Fields
from extender.objects.memo import by_content
from policies.admission.pod_level import readings
from policies.placement import Grant, Placement
from policies.pods.demand import Demand
from policies.pods.spec import Role

PLACEMENT_ANNOTATION = "numafit.dev/placement"
_VERSION = 1
_KINDS = ("lasting", "init", "lingering", "startup")
_MAX_LENGTH = 1 << 17


class Record(NamedTuple):
    placement: Placement
    booked: float  # seconds since the epoch
    sure: bool  # whether no other order of admission could have led to other zones


def format_record(uid: str, node: str, record: Record) -> str:
    placement = record.placement
    value = {
        "version": _VERSION,
        "uid": uid,
        "node": node,
        "bookedAtMs": round(record.booked * 1000),
        "sure": record.sure,
        "aligned": placement.aligned,
    }
    for kind in _KINDS:
        if grants := getattr(placement, kind):
            value[kind] = [grant._asdict() for grant in grants]
    return orjson.dumps(value).decode()


def parse_record(text: str, uid: str, node: str, demand: Demand) -> Record | None:
    """None unless it describes this very pod: users can write annotations, and copy them."""
    if not text or len(text) > _MAX_LENGTH:
        return None
    try:
        fields = Fields(orjson.loads(text))
        owner = fields.integer("version"), fields.text("uid"), fields.text("node")
        if owner != (_VERSION, uid, node):
            return None
        placement = _placement(fields, demand)
        booked, sure = fields.integer("bookedAtMs") / 1000, fields.flag("sure")
    except (orjson.JSONDecodeError, FieldError):
        return None
    return None if placement is None else Record(placement, booked, sure)


@by_content(lambda fields, demand: (list(map(fields.raw.get, (*_KINDS, "aligned"))), demand))
def _placement(fields: Fields, demand: Demand) -> Placement | None:
    lasting, init, lingering, startup = (_grants(fields, kind) for kind in _KINDS)
    claimed = Placement(lasting, init, lingering, startup, fields.flag("aligned"))
    for each in (demand, *readings(demand)) if demand.pod_level else (demand,):
        if (placement := _if_it_adds_up(claimed, each)) is not None:
            return placement
    return None


def _grants(fields: Fields, kind: str) -> tuple[Grant, ...]:
    return tuple(
        Grant(
            each.text("container"),
            each.text("resource"),
            each.integer("zone"),
            each.integer("amount"),
        )
        for each in fields.children(kind)
    )


@lru_cache(maxsize=4096)
def _if_it_adds_up(placement: Placement, demand: Demand) -> Placement | None:
    """The cache also lets replicas share one value."""
    pinned = {
        (container.role is Role.INIT, container.name, resource): amount
        for container in demand.containers
        for resource, amount in container.pinned
    }
    for kind in _KINDS:
        claimed: Counter[tuple[bool, str, str]] = Counter()
        for container, resource, _, amount in getattr(placement, kind):
            if amount < 0:
                return None
            claimed[kind != "lasting", container, resource] += amount
        for key, amount in claimed.items():
            most = pinned.get(key, -1)
            if amount > most or (kind == "lasting" and amount < most):
                return None
    return placement
