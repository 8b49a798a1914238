"""`numafit webhook`: refuses names that would keep pods from starting, and opts pods in."""

import argparse
import logging
import re

from extender.cli.domain_options import add_cluster_domain
from extender.cli.options import add_logging, add_source, address
from extender.errors import ClusterError, InputError
from extender.kube.client import connect
from extender.logs import configure_logging
from extender.web.server import Tls, run_server
from extender.webhook import statefulsets
from extender.webhook.app import create_app
from extender.webhook.metrics import Metrics, summed_over_workers
from extender.webhook.opt_in import SHIPPED_SCHEDULER
from extender.webhook.review import Reviewer

log = logging.getLogger(__name__)

_MOST_WORKERS = 64
_CONNECTIONS_PER_WORKER = 128
_WORD = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bind",
        type=address,
        default="127.0.0.1:8443",
        metavar="HOST:PORT",
        help="any address but loopback needs TLS (default: %(default)s)",
    )
    parser.add_argument("--tls-cert", metavar="FILE", help="PEM; read again when it changes")
    parser.add_argument("--tls-key", metavar="FILE", help="PEM; read again when it changes")
    add_cluster_domain(parser)
    parser.add_argument("--warn-only", action="store_true", help="turn denials into warnings")
    parser.add_argument(
        "--scheduler-name",
        type=_scheduler_name,
        default=SHIPPED_SCHEDULER,
        metavar="NAME",
        help="what /mutate puts in a pod's schedulerName (default: %(default)s)",
    )
    parser.add_argument(
        "--workers", type=int, default=2, metavar="N", help="processes (default: %(default)s)"
    )
    add_source(parser)
    add_logging(parser)


def run(arguments: argparse.Namespace) -> int:
    configure_logging(arguments)
    if not 1 <= arguments.workers <= _MOST_WORKERS:
        raise InputError(f"--workers must be from 1 to {_MOST_WORKERS}, not {arguments.workers}")
    tls = _tls(arguments)
    reviewer = Reviewer(arguments.cluster_domain, _source(arguments), arguments.warn_only)
    log.info(
        "checking hostnames",
        extra={"cluster_domain": reviewer.cluster_domain, "warn_only": reviewer.warn_only},
    )
    with summed_over_workers() as sums:
        run_server(
            lambda: create_app(reviewer, Metrics(sums), arguments.scheduler_name),
            [arguments.bind],
            workers=arguments.workers,
            threads=_CONNECTIONS_PER_WORKER,
            tls=tls,
        )
    return 0


def _scheduler_name(text: str) -> str:
    """The API server would refuse every pod that was given a bad one."""
    if not re.fullmatch(rf"(?=.{{1,253}}$){_WORD}(\.{_WORD})*", text):
        raise argparse.ArgumentTypeError(
            f"expected lower-case letters and digits with - or . between them, got {text!r}"
        )
    return text


def _tls(arguments: argparse.Namespace) -> Tls | None:
    if arguments.tls_cert and arguments.tls_key:
        return Tls(arguments.tls_cert, arguments.tls_key)
    if arguments.tls_cert or arguments.tls_key:
        raise InputError("give both --tls-cert and --tls-key")
    if not arguments.bind.is_loopback:
        raise InputError(
            f"plain HTTP is served on loopback only; give --tls-cert and --tls-key "
            f"to listen on {arguments.bind}"
        )
    return None


def _source(arguments: argparse.Namespace) -> statefulsets.FindStatefulSet:
    if arguments.snapshot:
        return statefulsets.from_snapshot(arguments.snapshot)
    try:
        return statefulsets.from_cluster(connect(arguments.kubeconfig, arguments.context))
    except ClusterError as error:
        if arguments.kubeconfig or arguments.context:
            raise
        log.warning("scale-ups of StatefulSets will pass unchecked, with a warning: %s", error)
        return statefulsets.from_nowhere
