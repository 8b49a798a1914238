"""`numafit explain`: where a pod fits, and why not elsewhere."""

import argparse
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus

from extender.cache.cache import Cache
from extender.cache.feeds import Feeds
from extender.cache.snapshot import load_snapshot
from extender.cli import options
from extender.cli.loading import Notices, counting, live_feeds, snapshot_objects
from extender.config.loader import load_config
from extender.config.values import nearest, whole_number
from extender.errors import FieldError, InputError
from extender.explain.analysis import Explanation, Pace, explain
from extender.explain.report import as_json
from extender.explain.subject import subject_of
from extender.explain.text import render
from extender.fields import Fields
from extender.files.documents import Document, objects_in, read_objects, reporting
from extender.files.text import STDIN
from extender.kube.client import ApiError, KubeClient, connect
from extender.kube.namespace import default_namespace
from extender.kube.resources import POD_GROUPS, AbsentError, list_all, open_list
from extender.objects.gangs import Source
from extender.objects.pods import pod_path
from extender.objects.workloads import workloads_in
from extender.output import counted, dump_json, printable, some
from extender.terminal import Progress, Style

log = logging.getLogger(__name__)

_DOES_NOT_FIT = 1
_BAD_INPUT = 2
_MOST_REPLICAS = 2**31 - 1
_MOST_COMPARED = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pod", nargs="?", type=_pod_name, metavar="POD", help="a pod's name")
    parser.add_argument(
        "-n", "--namespace", metavar="NS", help="default: the kubeconfig's, or else default"
    )
    options.add_files(parser, "pods, workloads and RuntimeClasses", required=False)
    parser.add_argument("--config", metavar="FILE", help="the one that numafit serve is given")
    parser.add_argument(
        "--replicas",
        type=_replicas,
        default=1,
        metavar="N",
        help="how many to place, one after another; default: %(default)s",
    )
    options.add_output(parser)
    options.add_source(parser)


def run(arguments: argparse.Namespace) -> int:
    if bool(arguments.pod) == bool(arguments.filename):
        raise InputError("give either a pod's name or -f PATH")
    if STDIN in (arguments.filename or ()) and STDIN in arguments.snapshot:
        raise InputError("standard input can be read only once; give -f or --snapshot a file")
    errors: list[InputError] = []
    with Progress() as progress, Notices("explain", progress):
        explanations = list(_explanations(arguments, progress, errors))
    if arguments.output == "json":
        options.print_json([as_json(each, lambda: True) for each in explanations])
    elif explanations:
        print("\n\n\n".join(render(each, Style()) for each in explanations), flush=True)
    for error in dict.fromkeys(map(str, errors)):  # a manifest is read twice
        options.notice(printable(f"numafit explain: {error}"))
    if errors:
        return _BAD_INPUT
    return 0 if all(each.fits for each in explanations) else _DOES_NOT_FIT


def _explanations(
    arguments: argparse.Namespace, progress: Progress, errors: list[InputError]
) -> Iterator[Explanation]:
    cache = Cache(load_config(arguments.config))
    documents = list(read_objects(arguments.filename or (), errors.append))
    # Mistakes in a manifest are found before a large cluster is read.
    if arguments.filename and not workloads_in(documents, on_error=errors.append):
        if not errors:
            raise InputError("the input holds no pod, and no workload with a pod template")
        return
    namespace, named = _load(arguments, cache, progress)
    progress.begin("working out the zones")
    cache.finish_loading()
    _warn_of_gaps(cache)
    for workload in workloads_in(documents + named, cache.runtime_classes(), errors.append):
        for text in workload.notices:
            log.warning("%s", text)
        progress.begin(f"judging {workload.kind} {workload.name}")
        with reporting(errors.append):
            subject = subject_of(workload, cache.config, namespace)
            yield explain(cache, subject, arguments.replicas, Pace(progress.show))


def _load(
    arguments: argparse.Namespace, cache: Cache, progress: Progress
) -> tuple[str, list[Document]]:
    """Returns the namespace in force, and the pod that was asked for by name, if one was."""
    feeds = Feeds(cache)
    if arguments.snapshot:
        namespace = arguments.namespace or "default"
        namesakes: list[Document] = []
        documents = snapshot_objects(arguments.snapshot, feeds, progress)
        load_snapshot(_noting(documents, arguments.pod, namesakes), feeds)
        if not arguments.pod:
            return namespace, []
        return namespace, [_choose(namesakes, namespace, arguments.pod, cache)]
    client = connect(arguments.kubeconfig, arguments.context)
    namespace = arguments.namespace or default_namespace(arguments.kubeconfig, arguments.context)
    named = _fetch(client, namespace, arguments.pod) if arguments.pod else []
    for resource, feed in live_feeds(feeds).items():
        feed.replace(counting(list_all(client, resource), f"listing {resource.name}", progress))
    if any(pod.gang and pod.gang.source is Source.POD_GROUP for pod in cache.pods()):
        with suppress(AbsentError):
            _, pages = open_list(client, POD_GROUPS)
            feeds.pod_groups.replace(item for page in pages for item in page["items"])
            cache.lists_pod_groups = lambda: True
    return namespace, named


def _noting(documents: Iterable[Document], name: str, found: list[Document]) -> Iterator[Document]:
    for document in documents:
        if name and document.kind == "Pod" and document.name == name:
            found.append(document)
        yield document


def _choose(namesakes: list[Document], namespace: str, name: str, cache: Cache) -> Document:
    by_namespace = {}
    for each in namesakes:
        with each.located():
            by_namespace[each.fields.child("metadata").scalar("namespace") or "default"] = each
    if namespace in by_namespace:
        return by_namespace[namespace]
    hint = ""
    if by_namespace:
        hint = f"; there is one in {some(sorted(by_namespace))}, so give -n"
    else:
        names = [pod.name for pod in cache.pods() if pod.traits.namespace == namespace]
        if len(names) <= _MOST_COMPARED and (alike := nearest(name, names, cutoff=0.8)):
            hint = f"; did you mean {alike!r}?"
    raise InputError(f"pod {name!r} was not found in namespace {namespace!r} of the snapshot{hint}")


def _fetch(client: KubeClient, namespace: str, name: str) -> list[Document]:
    try:
        pod = client.get(pod_path(namespace, name))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        raise InputError(
            f"pod {name!r} was not found in namespace {namespace!r}; "
            "give its namespace with -n, or a manifest with -f"
        ) from error
    return list(objects_in(client.server, dump_json(pod).decode()))


def _warn_of_gaps(cache: Cache) -> None:
    nodes = cache.nodes()
    if not any(info.node for info in nodes.values()):
        log.warning("no Node was found; a snapshot needs nodes, pods and noderesourcetopologies")
    if orphans := sorted(name for name, info in nodes.items() if info.nrt and not info.node):
        log.warning(
            "left out %s with no Node of the same name: %s",
            counted(len(orphans), "NodeResourceTopology object"),
            some(orphans),
        )


def _pod_name(text: str) -> str:
    kind, slash, name = text.rpartition("/")
    if slash and kind.lower() not in ("po", "pod", "pods"):
        raise argparse.ArgumentTypeError(
            f"expected a pod's name, got {text!r}; give a namespace with -n, and a workload as in "
            "`kubectl get deployment NAME -o yaml | numafit explain -f -`"
        )
    return name


def _replicas(text: str) -> int:
    try:
        return whole_number(Fields({"replicas": text}), "replicas", 1, _MOST_REPLICAS, 1)
    except FieldError as error:
        raise argparse.ArgumentTypeError(error.problem) from error
