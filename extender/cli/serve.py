"""`numafit serve`: the scheduler extender."""

import argparse
import sys
from dataclasses import replace
from wsgiref.types import WSGIApplication

from extender.address import DEFAULT_BIND
from extender.cli import options
from extender.config.loader import load_config
from extender.errors import InputError
from extender.files.documents import read_objects
from extender.kube.client import connect
from extender.logs import configure_logging
from extender.objects.gangs import MAX_GANG
from extender.scheduling.service import Service
from extender.web.app import create_app
from extender.web.server import run_server
from extender.web.tls import tls_of

# How long a busy thread may keep the interpreter from one that has a call to answer, in seconds.
_SWITCH_INTERVAL = 0.0002
_THREADS = 512 + MAX_GANG  # the bind call of each member of a gang waits in one


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="node pools, mode and scoring")
    parser.add_argument(
        "--bind",
        type=options.address,
        default=DEFAULT_BIND,
        metavar="HOST:PORT",
        help="where the scheduler calls; default: %(default)s",
    )
    parser.add_argument(
        "--status-bind",
        type=options.address,
        metavar="HOST:PORT",
        help="also serve the read-only routes here, over plain HTTP and without the verbs",
    )
    tls = parser.add_argument_group("TLS on --bind", "Whoever can call /bind can place pods.")
    tls.add_argument("--tls-cert", metavar="FILE", help="the server's certificate")
    tls.add_argument("--tls-key", metavar="FILE", help="its private key")
    tls.add_argument("--client-ca", metavar="FILE", help="serve only clients that this CA signed")
    tls.add_argument(
        "--allow-unauthenticated",
        action="store_true",
        help="accept that anyone who reaches a non-loopback --bind can place pods",
    )
    options.add_source(parser)
    options.add_version(parser)
    options.add_logging(parser)


def run(arguments: argparse.Namespace) -> int:
    configure_logging(arguments)
    tls = tls_of(arguments.tls_cert, arguments.tls_key, arguments.client_ca)
    if not (arguments.bind.is_loopback or arguments.client_ca or arguments.allow_unauthenticated):
        raise InputError(
            f"--bind {arguments.bind} is not loopback, and whoever can call /bind can place pods;"
            " require client certificates with --tls-cert, --tls-key and --client-ca,"
            " or accept the risk with --allow-unauthenticated"
        )
    config = replace(load_config(arguments.config), kube_version=arguments.kube_version)
    client = None if arguments.snapshot else connect(arguments.kubeconfig, arguments.context)
    services: list[Service] = []

    # This runs in the worker: threads do not survive a fork, and the master needs no cache.
    def make_app() -> WSGIApplication:
        sys.setswitchinterval(_SWITCH_INTERVAL)
        service = Service(config, client)
        if arguments.snapshot:
            service.load(read_objects(arguments.snapshot))
        service.start()
        services.append(service)
        return create_app(service, arguments.status_bind)

    def stop() -> None:
        for service in services:
            service.stop()

    status_binds = [arguments.status_bind] if arguments.status_bind else []
    run_server(
        make_app,
        [arguments.bind],
        threads=_THREADS,
        tls=tls,
        plain_binds=status_binds,
        on_exit=stop,
    )
    return 0
