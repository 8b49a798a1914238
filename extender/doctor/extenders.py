"""Tells which of a scheduler's extenders is numafit, which its configuration does not say."""

from collections.abc import Sequence
from enum import IntEnum
from urllib.parse import urlsplit

from extender.address import Address
from extender.fields import Fields

VERBS = ("filter", "prioritize", "bind", "preempt")
_PORT = 8888


class Likeness(IntEnum):
    NONE = 0
    SOME = 1  # it has numafit's verbs, which are other extenders' too
    VERBS = 2  # all of them, on loopback
    PORT = 3
    NAME = 4


def likeness(extender: Fields) -> Likeness:
    prefix = extender.scalar("urlPrefix")
    if "numafit" in prefix.lower():
        return Likeness.NAME
    try:
        url = urlsplit(prefix if "//" in prefix else f"//{prefix}")
        address = Address(url.hostname or "localhost", url.port or 0)
    except ValueError:
        return Likeness.NONE
    if url.path.strip("/"):  # numafit serves its verbs at the root
        return Likeness.NONE
    if address.is_loopback and address.port == _PORT:
        return Likeness.PORT
    lacking = sum(extender.scalar(f"{verb}Verb") != verb for verb in VERBS)
    if not lacking:
        return Likeness.VERBS if address.is_loopback else Likeness.SOME
    is_near = address.is_loopback or address.port == _PORT
    if lacking == 1 and is_near and not extender.items("managedResources"):
        return Likeness.SOME
    return Likeness.NONE


def of_numafit(extenders: Sequence[Fields]) -> list[Fields]:
    """Those that are most like it."""
    best = max(map(likeness, extenders), default=Likeness.NONE)
    return [each for each in extenders if best and likeness(each) is best]
