"""The condition by which a pod's victims are remembered across a restart.

It is not an annotation, because a pod's owner can write those.
"""

from typing import NamedTuple

import orjson

from extender.errors import FieldError
from extender.fields import Fields, Json
from extender.objects.cap_annotation import format_time

PREEMPTION_CONDITION = "numafit.dev/VictimsChosen"
_VERSION = 1


class Preemption(NamedTuple):
    node: str
    victims: tuple[str, ...]  # UIDs
    at: float  # in whole seconds


def format_preemption(record: Preemption, *, stands: bool) -> Json:
    message = {"version": _VERSION, "node": record.node, "victims": record.victims}
    return {
        "type": PREEMPTION_CONDITION,
        "status": str(stands),
        "reason": "ZonePreemption" if stands else "EvictionRefused",
        "message": orjson.dumps(message).decode(),
        "lastTransitionTime": format_time(record.at),
    }


def parse_preemption(condition: Fields | None) -> Preemption | None:
    """One that cannot be read counts as none."""
    if condition is None or condition.scalar("status") != "True":
        return None
    try:
        message = Fields(orjson.loads(condition.text("message")))
        node, victims = message.required_text("node"), tuple(map(str, message.items("victims")))
        at = condition.timestamp("lastTransitionTime") or 0
        return Preemption(node, victims, at) if message.integer("version") == _VERSION else None
    except (FieldError, orjson.JSONDecodeError):
        return None
