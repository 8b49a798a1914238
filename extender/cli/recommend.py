"""`numafit recommend`: measures system use, and with `--apply` caps the nodes to match."""

import argparse
import logging
from dataclasses import replace
from functools import partial

from extender.cli.options import add_logging, add_output, add_source, exit_on_signals, print_json
from extender.config.loader import load_config
from extender.errors import InputError
from extender.kube.client import connect
from extender.logs import configure_logging
from extender.recommender import flags, report
from extender.recommender.assembly import FromPrometheus, for_cluster, for_snapshot, pool_name
from extender.recommender.nodes import RESOURCES
from extender.recommender.queries import Queries
from extender.recommender.rounds import Recommender
from policies.reservation import DEFAULT_INTERVAL, DEFAULT_LIFETIME, DEFAULT_TUNINGS, Tuning

_DEFAULT = " (default: %(default)s)"
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
# A cap is renewed in the last third of its life, and a round must fall in that.
_ROUNDS_IN_A_LIFETIME = 4
_SIZES = {
    "floor": "the least to hold back",
    "ceiling": "the most to hold back",
    "dead_band": "ignore changes up to this",
}

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser)
    add_source(parser)
    add = parser.add_argument_group("nodes and pools").add_argument
    add("-l", "--selector", default="", help="only the nodes that match this label selector")
    add("--config", metavar="FILE", help="group nodes by the nodePools in this file")
    add(
        "--pool-label",
        metavar="LABEL",
        default=_INSTANCE_TYPE,
        help="group the other nodes by this label" + _DEFAULT,
    )
    add = parser.add_argument_group("applying").add_argument
    add("--apply", action="store_true", help="keep each node's numafit.dev/allocatable up to date")
    add("--once", action="store_true", help="with --apply: stop after one round")
    timed = partial(add, type=flags.positive_duration, metavar="DURATION")
    timed("--interval", default=f"{DEFAULT_INTERVAL}s", help="between rounds" + _DEFAULT)
    timed("--expiry", default=f"{DEFAULT_LIFETIME // 60}m", help="a cap's lifetime" + _DEFAULT)
    _add_measuring(parser)
    _add_tuning(parser)
    add_logging(parser)


def _add_measuring(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("measuring").add_argument
    add("--prometheus", metavar="URL", help="measure with this Prometheus, not metrics.k8s.io")
    add("--token-file", metavar="FILE", help="holds a bearer token for Prometheus")
    add("--ca-file", metavar="FILE", help="the CA that signed Prometheus's certificate")
    add("--tenant", type=flags.tenant, metavar="ID", help="sent as X-Scope-OrgID, for Mimir")
    add(
        "--node-label",
        type=flags.prometheus_label,
        metavar="LABEL",
        default=Queries.node_label,
        help="the Prometheus label that holds a node's name" + _DEFAULT,
    )
    add(
        "--cadvisor-selector",
        metavar="MATCHERS",
        default=Queries.cadvisor,
        help="picks cAdvisor's series" + _DEFAULT,
    )
    add(
        "--pods-cgroup",
        metavar="REGEX",
        default=Queries.pods_cgroup,
        help="matches the `id` of the cgroup that holds all pods" + _DEFAULT,
    )
    add("--cpu-query", metavar="PROMQL", help="cores used outside pods, a row for each node")
    add("--memory-query", metavar="PROMQL", help="the same in bytes, with the hugepage pools")
    add(
        "--memory-query-excludes-hugepages",
        action="store_true",
        help="--memory-query leaves the pools out, as working sets do",
    )
    timed = partial(add, metavar="DURATION")
    timed(
        "--max-age",
        type=flags.positive_duration,
        default="3m",
        help="older samples are stale" + _DEFAULT,
    )
    timed(
        "--history",
        type=flags.duration,
        default="24h",
        help="how much of Prometheus's past to read at the start; 0 for none" + _DEFAULT,
    )


def _add_tuning(parser: argparse.ArgumentParser) -> None:
    about = "A SIZE is a quantity, or a percentage of each node's capacity."
    add = parser.add_argument_group("the estimate", about).add_argument
    add(
        "--margin",
        type=flags.percentage,
        metavar="PERCENT",
        default=f"{Tuning.margin:.0%}",
        help="added to the peak" + _DEFAULT,
    )
    add(
        "--half-life",
        type=flags.positive_duration,
        metavar="DURATION",
        default=f"{Tuning.half_life / 3600:g}h",
        help="in this time a peak fades halfway to the present use" + _DEFAULT,
    )
    for resource, tuning in DEFAULT_TUNINGS.items():
        for name, meaning in _SIZES.items():
            add(
                f"--{resource}-{name.replace('_', '-')}",
                type=partial(flags.size, resource),
                metavar="SIZE",
                default=flags.format_size(resource, getattr(tuning, name)),
                help=meaning + _DEFAULT,
            )


def run(arguments: argparse.Namespace) -> int:
    looping = arguments.apply and not arguments.once
    if looping:
        exit_on_signals()
    configure_logging(arguments)
    _check(arguments)
    config = load_config(arguments.config)
    tunings = {resource: _tuning(resource, arguments) for resource in RESOURCES}
    recommender = _recommender(arguments, tunings)
    if looping:
        log.info("measuring every %g s; a cap lasts %g s", arguments.interval, arguments.expiry)
        try:
            recommender.run_forever(arguments.interval)
        finally:
            log.info("stopped; the caps stay until they expire")

    pool_of = partial(pool_name, config, arguments.pool_label)
    advice, ok = recommender.run_once()
    if arguments.output == "json":
        print_json(report.as_json(advice, pool_of))
    elif advice:
        print(*report.as_text(advice, pool_of, tunings), sep="\n")
    return 0 if ok else 1


def _check(arguments: argparse.Namespace) -> None:
    if arguments.snapshot:
        for flag in ("apply", "selector", "context"):
            if getattr(arguments, flag):
                raise InputError(f"--{flag} needs a cluster, and cannot be used with --snapshot")
    if not arguments.prometheus:
        for flag in ("snapshot", "token_file", "ca_file", "tenant", "cpu_query", "memory_query"):
            if getattr(arguments, flag):
                raise InputError(f"--{flag.replace('_', '-')} needs --prometheus URL")
    if arguments.memory_query_excludes_hugepages and not arguments.memory_query:
        raise InputError("--memory-query-excludes-hugepages needs --memory-query")
    looping = arguments.apply and not arguments.once
    if looping and arguments.expiry < _ROUNDS_IN_A_LIFETIME * arguments.interval:
        raise InputError(
            f"--expiry must be at least {_ROUNDS_IN_A_LIFETIME} times --interval, "
            "or caps would run out between rounds"
        )


def _tuning(resource: str, arguments: argparse.Namespace) -> Tuning:
    sizes = {name: getattr(arguments, f"{resource}_{name}") for name in _SIZES}
    floor, ceiling = sizes["floor"], sizes["ceiling"]
    # An amount and a percentage compare differently on each node; there the ceiling wins.
    if floor != ceiling and floor.amount >= ceiling.amount and floor.share >= ceiling.share:
        raise InputError(f"--{resource}-floor is above --{resource}-ceiling")
    return replace(
        DEFAULT_TUNINGS[resource], margin=arguments.margin, half_life=arguments.half_life, **sizes
    )


def _recommender(arguments: argparse.Namespace, tunings: dict[str, Tuning]) -> Recommender:
    if arguments.snapshot:
        return for_snapshot(arguments.snapshot, _prometheus(arguments), arguments.max_age, tunings)
    return for_cluster(
        connect(arguments.kubeconfig, arguments.context),
        arguments.selector,
        _prometheus(arguments) if arguments.prometheus else None,
        arguments.max_age,
        tunings,
        arguments.expiry if arguments.apply else None,
    )


def _prometheus(arguments: argparse.Namespace) -> FromPrometheus:
    given = {resource: getattr(arguments, f"{resource}_query") for resource in RESOURCES}
    queries = Queries(
        node_label=arguments.node_label,
        cadvisor=arguments.cadvisor_selector,
        pods_cgroup=arguments.pods_cgroup,
        replaced={resource: query for resource, query in given.items() if query},
        memory_includes_hugepages=not arguments.memory_query_excludes_hugepages,
    )
    access = arguments.token_file, arguments.ca_file, arguments.tenant
    return FromPrometheus(arguments.prometheus, *access, queries, arguments.history)
