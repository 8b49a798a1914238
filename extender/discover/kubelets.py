"""Asks every kubelet of a cluster, and says what is in doubt."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from extender.config.model import Numbering
from extender.discover.pools import Pool, make_pools
from extender.errors import ClusterError, FieldError
from extender.fields import Fields
from extender.kube.configz import Answer, Machine, ask, ask_all
from extender.kube.node_proxy import NodeProxy
from extender.kube.resources import NODES, TOPOLOGIES, list_all
from extender.objects.topology import parse_nrt
from extender.output import some

_TIMEOUT = 15.0

Answers = list[tuple[Machine, Answer]]


class Discovery(NamedTuple):
    pools: list[Pool]
    has_nodes: bool
    is_whole: bool  # every node is in a pool, with all that its options need


def discover(proxy: NodeProxy, say: Callable[[str], None]) -> Discovery:
    machines = _machines(proxy)
    answers = _ask_kubelets(proxy, machines, say)
    pools, stranded = make_pools([(machine, answer.entry) for machine, answer in answers])
    if stranded:
        say(f"no labels set {some(stranded)} apart from nodes with other settings; add one")
    for text in _doubts(answers):
        say(text)
    is_whole = len(answers) == len(machines) and not any(each.unknown for _, each in answers)
    return Discovery(pools, bool(machines), is_whole and not stranded)


def _machines(proxy: NodeProxy) -> list[Machine]:
    zones = {}
    for raw in list_all(proxy, TOPOLOGIES):
        with suppress(FieldError):  # such a node only goes without zonesPerSocket
            nrt = parse_nrt(Fields(raw))
            zones[nrt.name] = len(nrt.report.zones.layout.ids)
    machines = []
    for node in map(Fields, list_all(proxy, NODES)):
        metadata = node.child("metadata")
        name = metadata.text("name")
        architecture = node.child("status").child("nodeInfo").text("architecture")
        machines.append(Machine(name, metadata.scalars("labels"), architecture, zones.get(name, 0)))
    return machines


def _ask_kubelets(
    proxy: NodeProxy, machines: Sequence[Machine], say: Callable[[str], None]
) -> Answers:
    answers = []
    for machine, answer in ask_all(lambda each: ask(proxy, each, _TIMEOUT), machines):
        if isinstance(answer, ClusterError):
            say(f"left out {machine.name}: {answer}")
        else:
            answers.append((machine, answer))
    if machines and not answers:
        raise ClusterError("no kubelet answered; the API server must be able to reach their ports")
    return answers


def _doubts(answers: Answers) -> Iterator[str]:
    """A sentence for each thing that was guessed or not found."""
    adjacent = [m.name for m, a in answers if a.entry.get("threadNumbering") == Numbering.ADJACENT]
    if adjacent:
        yield (
            f"threadNumbering is taken to be adjacent on {some(adjacent)}, which makes their "
            "reserved CPUs whole cores; check with lscpu -e that CPUs 0 and 1 share a core"
        )
    for key in sorted({key for _, answer in answers for key in answer.unknown}):
        names = [machine.name for machine, answer in answers if key in answer.unknown]
        yield (f"{key} was not found for {some(names)}; their CPU options need it, so add it")
