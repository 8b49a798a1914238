"""`numafit plan`: drains, new nodes and moves, tried on a copy of the cluster."""

import argparse
import logging
import signal
from collections.abc import Iterable
from contextlib import ExitStack

from extender.cli import options, plan_text, source
from extender.cli.loading import Notices, live_feeds
from extender.cli.source import Source
from extender.errors import InputError
from extender.explain.gang import starting_together
from extender.explain.subject import Subject, subject_of
from extender.fields import Json
from extender.files.documents import Document
from extender.kube.watch import watching
from extender.objects.pods import Pod
from extender.objects.workloads import workloads_in
from extender.output import counted, printable, some
from extender.pace import Pace
from extender.plan import report
from extender.plan.apply import Mover, SurpriseError
from extender.plan.drain import plan_drain
from extender.plan.moves import SEARCH_SECONDS, Moves, plan_moves
from extender.plan.nodes import MOST_PODS, plan_nodes
from extender.terminal import Progress, Style

log = logging.getLogger(__name__)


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
    with Progress() as progress, Notices("plan", progress):
        return 0 if arguments.answer(arguments, progress) else 1


def _drain(arguments: argparse.Namespace, progress: Progress) -> bool:
    cluster = Source("plan", arguments)
    cluster.load(progress)
    nodes = (cluster.node(name).node for name in arguments.nodes)
    names = list(dict.fromkeys(node.name for node in nodes if node))
    progress.begin("placing the pods")
    plan = plan_drain(cluster.cache, names, Pace(progress.show))
    _print(
        arguments, progress, cluster, report.drain_json(plan), plan_text.drain_text(plan, Style())
    )
    return plan.fits


def _nodes(arguments: argparse.Namespace, progress: Progress) -> bool:
    source.check_pod(arguments)
    documents = _manifests(arguments.filename)
    cluster = Source("plan", arguments)
    cluster.load(progress)
    like, subjects = cluster.node(arguments.like), _subjects(documents, cluster)
    wanted = [(each.unbound, arguments.replicas or each.own_replicas) for each in subjects]
    if (total := sum(count for pod, count in wanted if not pod.traits.is_per_node)) > MOST_PODS:
        raise InputError(f"that is {total:,} pods, and the limit is {MOST_PODS:,}")
    progress.begin(f"placing {counted(total, 'pod')}")
    plan = plan_nodes(cluster.cache, like, wanted, Pace(progress.show))
    text = plan_text.nodes_text(plan, arguments.like, total, Style())
    _print(arguments, progress, cluster, report.nodes_json(plan), text)
    return plan.fits


def _moves(arguments: argparse.Namespace, progress: Progress) -> bool:
    source.check_pod(arguments)
    if arguments.apply and (arguments.filename or arguments.snapshot):
        raise InputError("--apply needs the name of a pending pod, on a live cluster")
    documents = _manifests(arguments.filename) if arguments.filename else []
    cluster = Source("plan", arguments)
    subject, *others = _subjects(documents + cluster.load(progress, arguments.pod), cluster)
    if others:
        names = some([each.name for each in (subject, *others)])
        raise InputError(f"the input holds several workloads ({names}); give one")
    pod = _pending(subject) if arguments.pod else subject.unbound
    pods = starting_together(cluster.cache, pod, subject.own_replicas)
    progress.begin("looking for moves")
    plan = plan_moves(cluster.cache, pods, Pace(progress.show, SEARCH_SECONDS))
    if plan.moves and not cluster.sees_budgets:
        log.warning("%s", source.NO_BUDGETS)
    pod = next((each for each in pods if each.uid == pod.uid), pods[0])
    answer, text = report.moves_json(plan, pod), plan_text.moves_text(plan, pod, Style())
    if not (arguments.apply and plan.fits and (plan.moves or plan.obstacles)):
        _print(arguments, progress, cluster, answer, text)
        return plan.fits
    if arguments.output == "text":
        _print(arguments, progress, cluster, answer, [*text, ""])
    applied = _apply(arguments, progress, cluster, plan)
    if arguments.output == "json":
        _print(arguments, progress, cluster, answer | {"applied": applied}, ())
    return bool(applied["started"])


def _apply(arguments: argparse.Namespace, progress: Progress, cluster: Source, plan: Moves) -> Json:
    def say(text: str) -> None:
        progress.clear()
        if arguments.output == "json":
            options.notice(printable(f"numafit plan: {text}"))
        else:
            print(printable(text), flush=True)

    assert cluster.client
    mover, surprise = Mover(cluster.client, cluster.cache, arguments.timeout, say), ""
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):  # so that no node is left cordoned
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        progress.begin("starting to watch the cluster")
        stack.enter_context(watching(cluster.client, live_feeds(cluster.feeds), progress.show))
        try:
            mover.apply(plan)
        except SurpriseError as error:
            surprise = str(error)
            say(f"stopped after {counted(len(mover.moved), 'eviction')}: {surprise}")
    return report.applied_json(mover.moved, surprise)


def _pending(subject: Subject) -> Pod:
    pod = subject.pod
    if not pod.is_pending:
        state = "has ended or is being deleted" if pod.is_leaving else f"is on {pod.node} already"
        raise InputError(f"pod {pod.full_name} {state}; for one more like it, give it with -f")
    if pod.pending.gates:
        raise InputError(f"pod {pod.full_name} waits for its scheduling gates, and not for room")
    return pod


def _manifests(paths: list[str]) -> list[Document]:
    if not (documents := source.read_manifests(paths)):
        raise InputError(source.NO_WORKLOAD)
    return documents


def _subjects(documents: list[Document], cluster: Source) -> list[Subject]:
    workloads = workloads_in(documents, cluster.cache.runtime_classes())
    for text in (text for each in workloads for text in each.notices):
        log.warning("%s", text)
    subjects = [subject_of(each, cluster.cache, cluster.namespace) for each in workloads]
    # A pod that was read from the cluster has its node from the scheduler.
    if named := next(
        (e for e in subjects if e.pod.node and not (e.pod.created or e.pod.progress.admitted)), None
    ):
        raise InputError(
            f"{named.kind} {named.name} has a nodeName, so no scheduler would place it"
        )
    return subjects


def _print(
    arguments: argparse.Namespace,
    progress: Progress,
    cluster: Source,
    answer: Json,
    text: Iterable[str],
) -> None:
    progress.clear()
    feeds = cluster.feeds.by_kind.values()
    unread = [counted(len(e.problems), f"{e.kind} object") for e in feeds if e.problems]
    notes = [f"This may be wrong: {some(unread, 6)} could not be read."] if unread else []
    if arguments.output == "json":
        more = {"notes": answer["notes"] + notes, "configuration": cluster.configuration}
        options.print_json(answer | more | ({"complete": False} if unread else {}))
    else:
        print("\n".join([*text, *notes]), flush=True)
