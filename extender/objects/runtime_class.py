"""Reads RuntimeClass objects."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from extender.fields import Fields, Json
from policies.pods.spec import Quantities


class RuntimeClass(NamedTuple):
    name: str
    handler: str
    overhead: Quantities
    node_selector: Mapping[str, str]
    tolerations: Sequence[Json] = ()


def parse_runtime_class(runtime_class: Fields) -> RuntimeClass:
    return RuntimeClass(
        runtime_class.child("metadata").scalar("name"),
        runtime_class.scalar("handler"),
        runtime_class.child("overhead").quantities("podFixed"),
        runtime_class.child("scheduling").scalars("nodeSelector"),
        [each.raw for each in runtime_class.child("scheduling").children("tolerations")],
    )
