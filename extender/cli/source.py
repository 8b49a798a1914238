"""The flags that name a cluster, and the pod that a command is asked about."""

import argparse

from extender.cli import options
from extender.cli.console import Console
from extender.errors import InputError
from extender.files.text import STDIN
from extender.loading.cluster import Cluster, Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="the one that numafit serve is given; default: the installed one, on a live cluster",
    )
    options.add_output(parser)
    options.add_source(parser)
    options.add_version(parser)


def add_pod(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pod", nargs="?", type=_pod_name, metavar="POD", help="a pod's name")
    parser.add_argument(
        "-n", "--namespace", metavar="NS", help="default: the kubeconfig's, or else default"
    )
    options.add_files(parser, "pods, workloads and RuntimeClasses", required=False)


def check_pod(arguments: argparse.Namespace) -> None:
    if bool(getattr(arguments, "pod", None)) == bool(arguments.filename):
        raise InputError("give either a pod's name or -f PATH")
    if STDIN in arguments.filename and STDIN in arguments.snapshot:
        raise InputError("standard input can be read only once; give -f or --snapshot a file")


def source_of(arguments: argparse.Namespace) -> Source:
    return Source(
        arguments.snapshot,
        arguments.kubeconfig,
        arguments.context,
        arguments.config,
        arguments.kube_version,
    )


def cluster_of(arguments: argparse.Namespace, console: Console) -> Cluster:
    return Cluster(source_of(arguments), console.notice, getattr(arguments, "namespace", None))


def _pod_name(text: str) -> str:
    kind, slash, name = text.rpartition("/")
    if slash and kind.lower() not in ("po", "pod", "pods"):
        raise argparse.ArgumentTypeError(
            f"expected a pod's name, got {text!r}; give a namespace with -n, and a workload as in "
            "`kubectl get deployment NAME -o yaml | numafit explain -f -`"
        )
    return name
