"""What the reader of a kind gives."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import NamedTuple

from extender.errors import FieldError, FieldPath
from extender.fields import Fields
from extender.files.documents import Document
from extender.objects.workload_names import count
from policies.hostnames.names import Kind, Naming, Operator


class Template(NamedTuple):
    pod: Fields  # has a `spec`, and perhaps `metadata`
    replicas: int  # pods at one time
    role: str = ""  # tells it from the other templates of its object
    # What the operator makes of it, less what the manifest says. None where that is not known.
    namings: tuple[Naming, ...] | None = None
    per_node: bool = False  # `replicas` is for each node
    notes: tuple[FieldError, ...] = ()  # what the figures leave out
    source: Document | None = None  # if `pod` is written in another object, which this refers to
    is_derived: bool = False  # its parts have been searched for slips where they are written
    is_guess: bool = False  # it looks like a pod template, but may be something else
    why_unnamed: str = "how its pods are named is not known"  # if it has no `namings`


class Unread(NamedTuple):
    """A part of an object that may have pods. The other parts are read all the same."""

    path: FieldPath
    why: FieldError


class NoTemplateError(FieldError):
    """The object is sound, but its pod template is not in the input."""


# Takes a kind and a name, and gives that object if the input has it.
Lookup = Callable[[str, str], Document | None]
Reader = Callable[[Fields, Lookup], Iterable[Template | Unread]]


def each_apart(
    parts: Iterable[Fields], read: Callable[[Fields], Template]
) -> Iterator[Template | Unread]:
    for part in parts:
        try:
            yield read(part)
        except FieldError as error:
            yield Unread(part.path, error)


def at(fields: Fields, *path: str) -> Fields:
    return reduce(Fields.child, path, fields)


def pods_at_once(spec: Fields) -> int:
    """Of a spec that has `replicas`, or of a Job's."""
    replicas, at_once, in_all = (
        count(spec, key, 1) for key in ("replicas", "parallelism", "completions")
    )
    if "parallelism" not in spec:
        return replicas
    return min(at_once, in_all) if "completions" in spec else at_once


def named_like(kind: Kind, pods: int, operator: Operator) -> Naming:
    """For pods that are named as a built-in kind names its own."""
    return Naming(kind, "", pods=pods, operator=operator)
