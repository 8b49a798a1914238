"""Groups alike nodes, and finds label selectors that tell the groups apart."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import orjson

from extender.fields import Json
from extender.kube.configz import Machine

Label = tuple[str, str]
# A set of nodes: bit i stands for the i-th.
NodeSet = int

_HOSTNAME = "kubernetes.io/hostname"
# Labels like these will also be right for the nodes that join later; the best comes first.
_TELLING_WORDS = ("pool", "group", "instance-type", "role")


class Pool(NamedTuple):
    entry: Json  # as it stands under `nodePools`
    nodes: tuple[str, ...]


def make_pools(answers: Sequence[tuple[Machine, Json]]) -> tuple[list[Pool], list[str]]:
    """The pools, and the nodes that no labels set apart from differently configured ones."""
    groups: dict[bytes, NodeSet] = defaultdict(int)
    having: dict[Label, NodeSet] = defaultdict(int)
    kinds = [orjson.dumps(entry, option=orjson.OPT_SORT_KEYS) for _, entry in answers]
    for index, (machine, _) in enumerate(answers):
        groups[kinds[index]] |= 1 << index
        for label in machine.labels.items():
            having[label] |= 1 << index
    pools, stranded = [], []
    names: Counter[str] = Counter()
    left = everyone = (1 << len(answers)) - 1
    for index, (machine, entry) in enumerate(answers):
        if not left >> index & 1:
            continue
        group = groups[kinds[index]]
        selector: dict[str, str] = {}
        matched = everyone
        if group != everyone:
            selector, matched = _selector(machine.labels, having, group, left)
        if not matched:
            stranded.append(machine.name)
            continue
        name = "-".join(filter(None, selector.values())) or "default"
        while names[name]:
            names[name] += 1
            name = f"{name}-{names[name]}"
        names[name] = 1
        new = matched & left
        nodes = tuple(each.name for place, (each, _) in enumerate(answers) if new >> place & 1)
        pools.append(Pool({"name": name, "selector": selector, **entry}, nodes))
        left &= ~matched
    return pools, stranded


def _selector(
    labels: Mapping[str, str], having: Mapping[Label, NodeSet], group: NodeSet, left: NodeSet
) -> tuple[dict[str, str], NodeSet]:
    """One or two of a node's labels that match the most nodes still left, and only its group's."""
    distinct: dict[NodeSet, Label] = {}
    for label in sorted(labels.items(), key=_rank):
        distinct.setdefault(having[label], label)
    options: list[tuple[tuple[Label, ...], NodeSet]]
    options = [((label,), nodes) for nodes, label in distinct.items()]
    options += [(a + b, ours & theirs) for (a, ours), (b, theirs) in combinations(options, 2)]
    chosen, matched = max(
        (option for option in options if not option[1] & ~group),
        key=lambda option: ((option[1] & left).bit_count(), _HOSTNAME not in dict(option[0])),
        default=((), 0),
    )
    return dict(chosen), matched


def _rank(label: Label) -> tuple[object, ...]:
    key = label[0]
    return (
        key == _HOSTNAME,
        [word not in key.lower() for word in _TELLING_WORDS],
        "beta" in key,
        key,
    )
