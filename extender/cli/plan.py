"""`numafit plan`: drains, new nodes and moves, tried on a copy of the cluster."""

import argparse
from collections.abc import Iterable

from extender.cli import options, source
from extender.cli.console import Console
from extender.errors import InputError
from extender.fields import Json
from extender.loading.cluster import Cluster
from extender.loading.manifests import read_manifests
from extender.output import some
from extender.plan import report
from extender.plan.nodes import MOST_PODS
from extender.questions import plan as ask
from extender.questions import plan_text
from extender.terminal import Style


def add_arguments(parser: argparse.ArgumentParser) -> None:
    questions = parser.add_subparsers(required=True, metavar="QUESTION")
    drain, nodes, moves = (
        questions.add_parser(name, help=summary, description=summary)
        for name, summary in (
            ("drain", "would these nodes' pods all fit elsewhere, together?"),
            ("nodes", "how many more empty nodes like this one are needed?"),
            ("moves", "the fewest pods to move, so that this one fits"),
        )
    )
    drain.add_argument("nodes", nargs="+", metavar="NODE")
    options.add_files(nodes, "pods, workloads and RuntimeClasses")
    nodes.add_argument(
        "--replicas",
        type=options.whole("replicas", MOST_PODS),
        metavar="N",
        help="of each workload; default: its own count",
    )
    nodes.add_argument("--like", required=True, metavar="NODE", help="the node to copy")
    source.add_pod(moves)
    moves.add_argument("--apply", action="store_true", help="evict those pods, one at a time")
    moves.add_argument(
        "--timeout",
        type=options.whole("timeout", 86_400),
        default=300,
        metavar="SECONDS",
        help="with --apply, the longest wait for one step; default: %(default)s",
    )
    for each, answer in ((drain, _drain), (nodes, _nodes), (moves, _moves)):
        source.add_arguments(each)
        each.set_defaults(answer=answer)


def run(arguments: argparse.Namespace) -> int:
    with Console("plan") as console:
        return 0 if arguments.answer(arguments, console) else 1


def _drain(arguments: argparse.Namespace, console: Console) -> bool:
    cluster = source.cluster_of(arguments, console)
    plan = ask.drain(cluster, arguments.nodes, console.progress)
    text = plan_text.drain_text(plan, Style())
    _print(arguments, console, cluster, report.drain_json(plan), text)
    return plan.fits


def _nodes(arguments: argparse.Namespace, console: Console) -> bool:
    source.check_pod(arguments)
    documents = read_manifests(arguments.filename)
    cluster = source.cluster_of(arguments, console)
    plan, total = ask.nodes(
        cluster, documents, arguments.like, arguments.replicas, console.progress
    )
    text = plan_text.nodes_text(plan, arguments.like, total, Style())
    _print(arguments, console, cluster, report.nodes_json(plan), text)
    return plan.fits


def _moves(arguments: argparse.Namespace, console: Console) -> bool:
    source.check_pod(arguments)
    if arguments.apply and (arguments.filename or arguments.snapshot):
        raise InputError("--apply needs the name of a pending pod, on a live cluster")
    documents = read_manifests(arguments.filename)
    cluster = source.cluster_of(arguments, console)
    plan, pod = ask.moves(cluster, documents, arguments.pod, console.progress)
    answer, text = report.moves_json(plan, pod), plan_text.moves_text(plan, pod, Style())
    if not (arguments.apply and plan.fits and (plan.moves or plan.obstacles)):
        _print(arguments, console, cluster, answer, text)
        return plan.fits
    if arguments.output == "text":
        _print(arguments, console, cluster, answer, [*text, ""])
    say = console.say if arguments.output == "json" else console.print
    applied = ask.apply(cluster, plan, arguments.timeout, console.progress, say)
    if arguments.output == "json":
        _print(arguments, console, cluster, answer | {"applied": applied}, ())
    return bool(applied["started"])


def _print(
    arguments: argparse.Namespace,
    console: Console,
    cluster: Cluster,
    answer: Json,
    text: Iterable[str],
) -> None:
    console.progress.clear()
    unread = cluster.unreadable()
    notes = [f"This may be wrong: {some(unread, 6)} could not be read."] if unread else []
    if arguments.output == "json":
        more = {"notes": answer["notes"] + notes, "configuration": cluster.configuration}
        options.print_json(answer | more | ({"complete": False} if unread else {}))
    else:
        print("\n".join([*text, *notes]), flush=True)
