"""`numafit agent`: keeps this node's NRT current."""

import argparse
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from extender.cli import options
from extender.errors import InputError
from extender.kube.client import connect
from extender.kube.kubelet import connect_to_kubelet
from extender.logs import configure_logging

if TYPE_CHECKING:
    from extender.agent.snapshots import Snapshots


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--node-name", default=os.environ.get("NODE_NAME"), metavar="N", help="default: $NODE_NAME")
    add(
        "--kubelet-dir",
        type=Path,
        default="/var/lib/kubelet",
        metavar="DIR",
        help="with device-plugins/ and pod-resources/ inside; default: %(default)s",
    )
    add("--sys-dir", type=Path, default="/sys", metavar="DIR", help="default: %(default)s")
    add(
        "--kubelet-url",
        metavar="URL",
        help="where to ask for /configz; default: the Node's internal address and kubelet port",
    )
    add(
        "--kubelet-ca",
        metavar="FILE",
        help="the CA of the kubelet's certificate; default: the cluster's",
    )
    add("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, or the pod's service account")
    add(
        "--bind",
        type=options.address,
        metavar="HOST:PORT",
        help="serve /healthz, /readyz and /metrics here",
    )
    add("--once", action="store_true", help="print the NRT, and write nothing")
    options.add_logging(parser)


def run(arguments: argparse.Namespace) -> int:
    configure_logging(arguments)
    _check(arguments)
    try:
        from extender.agent.pod_resources import PodResources
        from extender.agent.settings import SettingsReader
        from extender.agent.snapshots import Snapshots
    except ModuleNotFoundError as error:
        advice = "it is part of numafit[agent]; in a clone, run: pipx install -f '.[agent]'"
        raise InputError(f"{error}; {advice}") from error
    name, folder = arguments.node_name, arguments.kubelet_dir
    kubelet = partial(
        connect_to_kubelet, arguments.kubeconfig, name, arguments.kubelet_url, arguments.kubelet_ca
    )
    sources = arguments.sys_dir, PodResources(folder), SettingsReader(kubelet)
    snapshots = Snapshots(name, folder, *sources)
    return _print_once(name, snapshots) if arguments.once else _keep_current(arguments, snapshots)


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.node_name:
        raise InputError("give the node's name, with --node-name or in $NODE_NAME")
    if not arguments.kubelet_dir.is_dir():
        raise InputError(f"--kubelet-dir {arguments.kubelet_dir}: no such folder")
    if arguments.kubelet_url and not arguments.kubelet_url.startswith("https://"):
        raise InputError("--kubelet-url must start with https://, as the agent's token is sent")
    if arguments.kubelet_ca and not Path(arguments.kubelet_ca).is_file():
        raise InputError(f"--kubelet-ca {arguments.kubelet_ca}: no such file")


def _print_once(name: str, snapshots: "Snapshots") -> int:
    from extender.agent.assembly import take_one
    from extender.agent.document import document_of, missing_from

    snapshot = take_one(snapshots)
    for part, cause in missing_from(snapshot).items():
        options.notice(f"numafit agent: notice: without the kubelet's {part}: {cause}")
    options.print_json(document_of(name, snapshot))
    return 0


def _keep_current(arguments: argparse.Namespace, snapshots: "Snapshots") -> int:
    from extender.agent.assembly import keep_current

    options.exit_on_signals()
    client = connect(arguments.kubeconfig)
    keep_current(client, arguments.node_name, arguments.kubelet_dir, snapshots, arguments.bind)
