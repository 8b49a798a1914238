"""`numafit discover`: prints `nodePools` from the kubelets' own configuration."""

import argparse
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress

import yaml

from extender.cli.options import add_logging, add_source, notice, print_json
from extender.config.model import Numbering
from extender.discover.pools import Pool, make_pools
from extender.errors import ClusterError, FieldError, InputError
from extender.fields import Fields
from extender.kube.configz import Answer, Machine, ask, ask_all
from extender.kube.credentials import Credentials
from extender.kube.node_proxy import NodeProxy
from extender.kube.resources import NODES, TOPOLOGIES, list_all
from extender.logs import configure_logging
from extender.objects.topology import parse_nrt
from extender.output import some

_TIMEOUT = 15.0
# Helm takes more for a number or a boolean than PyYAML quotes, such as 1e3, 08 and n.
_PLAIN = re.compile(r"[A-Za-z].+")


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if _PLAIN.fullmatch(text) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        choices=("text", "json", "helm"),
        default="text",
        help="a configuration in YAML or JSON, or values for the chart; default: %(default)s",
    )
    add_source(parser)
    add_logging(parser)


def run(arguments: argparse.Namespace) -> int:
    configure_logging(arguments)
    if arguments.snapshot:
        raise InputError(
            "a snapshot does not hold the kubelets' configuration; use --kubeconfig, or paste "
            "a KubeletConfiguration under a pool's `kubelet` key"
        )
    proxy = NodeProxy(Credentials(arguments.kubeconfig, arguments.context))
    machines = _machines(proxy)
    answers = _ask_all(proxy, machines)
    pools, stranded = make_pools([(machine, answer.entry) for machine, answer in answers])
    if arguments.output == "json":
        print_json({"nodePools": [pool.entry for pool in pools]})
    else:
        print((as_values if arguments.output == "helm" else _as_yaml)(pools), end="")
    if not machines:
        notice("the cluster has no nodes")
    if stranded:
        notice(f"no labels set {some(stranded)} apart from nodes with other settings; add one")
    adjacent = [m.name for m, a in answers if a.entry.get("threadNumbering") == Numbering.ADJACENT]
    if adjacent:
        notice(
            f"threadNumbering is taken to be adjacent on {some(adjacent)}, which makes their "
            "reserved CPUs whole cores; check with lscpu -e that CPUs 0 and 1 share a core"
        )
    unknown = sorted({key for _, answer in answers for key in answer.unknown})
    for key in unknown:
        names = [machine.name for machine, answer in answers if key in answer.unknown]
        notice(f"{key} was not found for {some(names)}; their CPU options need it, so add it")
    return int(bool(stranded or unknown) or len(answers) < len(machines))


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


def _ask_all(proxy: NodeProxy, machines: Sequence[Machine]) -> list[tuple[Machine, Answer]]:
    answers = []
    for machine, answer in ask_all(lambda each: ask(proxy, each, _TIMEOUT), machines):
        if isinstance(answer, ClusterError):
            notice(f"left out {machine.name}: {answer}")
        else:
            answers.append((machine, answer))
    if machines and not answers:
        raise ClusterError("no kubelet answered; the API server must be able to reach their ports")
    return answers


def as_values(pools: Sequence[Pool]) -> str:
    return f"config:\n{textwrap.indent(_as_yaml(pools), '  ')}"


def _as_yaml(pools: Sequence[Pool]) -> str:
    text = "nodePools:\n" if pools else "nodePools: []\n"
    for pool in pools:
        entry = f"# {some(pool.nodes)}\n{yaml.dump([pool.entry], Dumper=_Dumper, sort_keys=False)}"
        text += textwrap.indent(entry, "  ")
    return text
