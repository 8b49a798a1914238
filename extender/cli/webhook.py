"""`numafit webhook`: refuses names that would keep pods from starting, and opts pods in."""

import argparse
import logging

from extender.cli import options
from extender.errors import ClusterError, InputError
from extender.kube.client import connect
from extender.logs import configure_logging
from extender.web.server import run_server
from extender.web.tls import tls_of
from extender.webhook import statefulsets
from extender.webhook.app import create_app
from extender.webhook.metrics import Metrics, summed_over_workers
from extender.webhook.opt_in import SHIPPED_SCHEDULER
from extender.webhook.review import Reviewer

log = logging.getLogger(__name__)

_MOST_WORKERS = 64
_CONNECTIONS_PER_WORKER = 128
_WORD = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
# The API server would refuse every pod that was given another.
_SCHEDULER_NAME = rf"(?=.{{1,253}}$){_WORD}(\.{_WORD})*"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bind",
        type=options.address,
        default="127.0.0.1:8443",
        metavar="HOST:PORT",
        help="any address but loopback needs TLS (default: %(default)s)",
    )
    parser.add_argument("--tls-cert", metavar="FILE", help="PEM; read again when it changes")
    parser.add_argument("--tls-key", metavar="FILE", help="PEM; read again when it changes")
    options.add_cluster_domain(parser)
    parser.add_argument("--warn-only", action="store_true", help="turn denials into warnings")
    parser.add_argument(
        "--scheduler-name",
        type=options.matching(
            _SCHEDULER_NAME, "lower-case letters and digits with - or . between them"
        ),
        default=SHIPPED_SCHEDULER,
        metavar="NAME",
        help="what /mutate puts in a pod's schedulerName (default: %(default)s)",
    )
    parser.add_argument(
        "--workers", type=int, default=2, metavar="N", help="processes (default: %(default)s)"
    )
    options.add_source(parser)
    options.add_logging(parser)


def run(arguments: argparse.Namespace) -> int:
    configure_logging(arguments)
    if not 1 <= arguments.workers <= _MOST_WORKERS:
        raise InputError(f"--workers must be from 1 to {_MOST_WORKERS}, not {arguments.workers}")
    tls = tls_of(arguments.tls_cert, arguments.tls_key)
    if not (tls or arguments.bind.is_loopback):
        raise InputError(
            f"plain HTTP is served on loopback only; give --tls-cert and --tls-key "
            f"to listen on {arguments.bind}"
        )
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
