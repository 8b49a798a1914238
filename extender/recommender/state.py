"""The recommender's memory of a node, kept in an annotation so that a restart loses nothing."""

from collections.abc import Mapping

import orjson

from extender.fields import Fields
from extender.objects.cap_annotation import STATE_VERSION, Cap, decode_state, format_time
from extender.recommender.nodes import RESOURCES
from policies.reservation import Estimate


def format_state(estimates: Mapping[str, Estimate], cap: Cap) -> str:
    state: dict[str, object] = {"version": STATE_VERSION}
    for key, moment in (("expires", cap.expires), ("measured", cap.measured)):
        if moment is not None:
            state[key] = format_time(moment)
    for resource, estimate in estimates.items():
        state[resource] = {
            "reserved": estimate.reserved,
            "peak": round(estimate.peak),
            "use": round(estimate.use),
            "at": format_time(estimate.at),
        }
    return orjson.dumps(state).decode()


def parse_state(text: str) -> dict[str, Estimate]:
    """Raises FieldError."""
    if not text:
        return {}
    state = decode_state(text)
    return {name: _estimate(state.child(name)) for name in RESOURCES if name in state}


def _estimate(fields: Fields) -> Estimate:
    keys = ("reserved", "peak", "use")
    for key in keys:
        if fields.integer(key, default=-1) < 0:
            raise fields.error(key, "is missing or negative")
    if (at := fields.timestamp("at")) is None or at < 0:
        raise fields.error("at", "is missing or before 1970")
    reserved, peak, use = map(fields.integer, keys)
    return Estimate(reserved, peak, use, at)
