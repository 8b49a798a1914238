"""Tells which of a scheduler's extenders is numafit, which its configuration does not say."""

from collections.abc import Sequence
from enum import IntEnum
from urllib.parse import urlsplit

from extender.address import DEFAULT_BIND, Address
from extender.fields import Fields

VERBS = ("filter", "prioritize", "bind", "preempt")


class Likeness(IntEnum):
    NONE = 0
    SOME = 1  # it has numafit's verbs, which are other extenders' too
    VERBS = 2  # all of them, on loopback
    PORT = 3
    NAME = 4


def target_of(extender: Fields) -> tuple[Address, str] | None:
    """The address and the path of its urlPrefix, if that can be read."""
    prefix = extender.scalar("urlPrefix")
    try:
        url = urlsplit(prefix if "//" in prefix else f"//{prefix}")
        port = url.port or (443 if url.scheme == "https" else 80)
    except ValueError:
        return None
    return Address(url.hostname or "localhost", port), url.path.strip("/")


def likeness(extender: Fields) -> Likeness:
    if "numafit" in extender.scalar("urlPrefix").lower():
        return Likeness.NAME
    target = target_of(extender)
    if target is None or target[1]:  # numafit serves its verbs at the root
        return Likeness.NONE
    address = target[0]
    if address.is_loopback and address.port == DEFAULT_BIND.port:
        return Likeness.PORT
    lacking = sum(extender.scalar(f"{verb}Verb") != verb for verb in VERBS)
    if not lacking:
        return Likeness.VERBS if address.is_loopback else Likeness.SOME
    is_near = address.is_loopback or address.port == DEFAULT_BIND.port
    if lacking == 1 and is_near and not extender.items("managedResources"):
        return Likeness.SOME
    return Likeness.NONE


def of_numafit(extenders: Sequence[Fields]) -> list[Fields]:
    """Those that are most like it."""
    best = max(map(likeness, extenders), default=Likeness.NONE)
    return [each for each in extenders if best and likeness(each) is best]
