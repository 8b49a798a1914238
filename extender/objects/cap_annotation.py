"""The node annotation that caps allocatable. Any recommender may write it."""

import reprlib
from dataclasses import dataclass
from datetime import UTC, datetime

import orjson

from extender.errors import FieldError, InputError
from extender.fields import Fields
from policies.quantity import format_amount, to_amount
from policies.resources import CPU, Amounts, freeze, is_device, is_memory

CAP_ANNOTATION = "numafit.dev/allocatable"
# What `numafit recommend` remembers about a node. It is written in one patch with the cap.
STATE_ANNOTATION = "numafit.dev/reservation"
STATE_VERSION = 1

_EXPIRES = "expires"
_OTHER_RESOURCES = (CPU, "pods", "ephemeral-storage")
_MAX_LENGTH = 4096


@dataclass(frozen=True, slots=True)
class Cap:
    """Until `expires`, each resource in `amounts` is capped at that or at `status.allocatable`.

    Times are seconds since the epoch. An `expires` of None means never.

    `measured` keeps probe overhead from being counted twice. The probes of a pod that started at
    or before that time are in the measurement behind this cap, so they are paid for. Charge the
    pods that started later or have not started; when it is None, charge all pods.
    """

    amounts: Amounts
    expires: float | None = None
    measured: float | None = None

    def in_force(self, now: float) -> bool:
        return self.expires is None or now < self.expires


def parse_cap(text: str, state_text: str = "") -> Cap:
    """Read the values of CAP_ANNOTATION and STATE_ANNOTATION. A bad state spoils no cap."""
    try:
        fields = _decode(text)
        if fields.raw.get(_EXPIRES) == "":
            raise fields.error(_EXPIRES, "is empty; leave it out for a cap that never ends")
        expires = fields.timestamp(_EXPIRES)
        amounts = {name: _amount(fields, name) for name in fields.raw if name != _EXPIRES}
    except FieldError as error:
        raise InputError(f"annotation {CAP_ANNOTATION}: {error}") from error
    return Cap(freeze(amounts), expires, _measured(state_text, expires))


def format_cap(cap: Cap) -> str:
    """The value of CAP_ANNOTATION. `measured` belongs to the state, and is left out."""
    value = {name: format_amount(name, amount) for name, amount in cap.amounts}
    if cap.expires is not None:
        value[_EXPIRES] = format_time(cap.expires)
    return orjson.dumps(value).decode()


def format_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def decode_state(text: str) -> Fields:
    fields = _decode(text)
    if (version := fields.integer("version")) != STATE_VERSION:
        raise fields.error("version", f"expected {STATE_VERSION}, got {version}")
    return fields


def _decode(text: str) -> Fields:
    if len(text) > _MAX_LENGTH:
        raise FieldError((), f"has {len(text)} characters; the limit is {_MAX_LENGTH}")
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise FieldError((), f"{reprlib.repr(text)} is not JSON ({error})") from error
    if value is None:
        raise FieldError((), "expected an object, got null")
    return Fields(value)


def _amount(fields: Fields, name: str) -> int:
    if not (name in _OTHER_RESOURCES or is_memory(name) or is_device(name)):
        problem = "is neither `expires` nor a resource, such as cpu or memory"
        raise FieldError((), f"{reprlib.repr(name)} {problem}")
    # A null or a bare suffix would otherwise be read as 0, and close the node.
    if not any(character.isdigit() for character in str(fields.raw[name])):
        raise fields.error(name, f"expected a quantity, got {reprlib.repr(fields.raw[name])}")
    return to_amount(name, fields.quantity(name))


def _measured(state_text: str, expires: float | None) -> float | None:
    if not state_text or expires is None:
        return None
    try:
        state = decode_state(state_text)
        # Another expiry means that someone else has replaced the cap since.
        return state.timestamp("measured") if state.timestamp(_EXPIRES) == expires else None
    except FieldError:
        return None
