"""Turns results into text and JSON that are safe to print."""

import json
from collections.abc import Sequence

import orjson

_NAMES_SHOWN = 3


def dump_json(value: object, *, indent: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_INDENT_2 if indent else None)
    except orjson.JSONEncodeError:  # a sum of quantities can pass 64 bits
        return json.dumps(value, indent=2 if indent else None).encode()


def printable(text: str) -> str:
    """A name from a file must not move the terminal's cursor."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = _NAMES_SHOWN) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
