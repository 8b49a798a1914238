"""`numafit discover`: prints `nodePools` from the kubelets' own configuration."""

import argparse

from extender.cli.options import add_logging, add_source, notice, print_json
from extender.discover.kubelets import ask_kubelets, doubts, list_machines
from extender.discover.pools import make_pools
from extender.discover.text import as_values, as_yaml
from extender.errors import InputError
from extender.kube.credentials import Credentials
from extender.kube.node_proxy import NodeProxy
from extender.logs import configure_logging
from extender.output import some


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
    machines = list_machines(proxy)
    if arguments.output == "helm" and not machines:  # such values would remove a release's pools
        raise InputError("the cluster has no nodes, so there are no pools to give the chart")
    answers = ask_kubelets(proxy, machines, notice)
    pools, stranded = make_pools([(machine, answer.entry) for machine, answer in answers])
    if arguments.output == "json":
        print_json({"nodePools": [pool.entry for pool in pools]})
    else:
        print((as_values if arguments.output == "helm" else as_yaml)(pools), end="")
    if not machines:
        notice("the cluster has no nodes")
    if stranded:
        notice(f"no labels set {some(stranded)} apart from nodes with other settings; add one")
    for text in doubts(answers):
        notice(text)
    is_whole = len(answers) == len(machines) and not any(each.unknown for _, each in answers)
    return int(bool(stranded) or not is_whole)
