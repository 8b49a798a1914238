"""`numafit discover`: prints `nodePools` from the kubelets' own configuration."""

import argparse

from extender.cli.options import add_logging, add_source, notice, print_json
from extender.discover.kubelets import discover
from extender.discover.text import as_values, as_yaml
from extender.errors import InputError
from extender.kube.credentials import Credentials
from extender.kube.node_proxy import NodeProxy
from extender.logs import configure_logging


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
    pools, has_nodes, is_whole = discover(proxy, notice)
    if not has_nodes:
        if arguments.output == "helm":  # such values would remove a release's pools
            raise InputError("the cluster has no nodes, so there are no pools to give the chart")
        notice("the cluster has no nodes")
    if arguments.output == "json":
        print_json({"nodePools": [pool.entry for pool in pools]})
    else:
        print((as_values if arguments.output == "helm" else as_yaml)(pools), end="")
    return 0 if is_whole else 1
