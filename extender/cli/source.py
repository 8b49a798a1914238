"""The cluster that `explain`, `plan` and `zones` look at, and the pod that they are asked about."""

import argparse
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus

from extender.cache.cache import Cache
from extender.cache.feeds import Feeds
from extender.cache.node_info import NodeInfo
from extender.cache.snapshot import load_snapshot
from extender.cli import options
from extender.cli.configuration import config_for
from extender.cli.loading import counting, live_feeds, snapshot_objects
from extender.errors import InputError
from extender.fields import nearest
from extender.files.documents import Document, OnError, objects_in, read_objects
from extender.files.text import STDIN
from extender.kube import resources
from extender.kube.client import ApiError, KubeClient, connect
from extender.kube.namespace import default_namespace
from extender.kube.version import server_version
from extender.objects.gangs import Source as GangSource
from extender.objects.pods import pod_path
from extender.objects.workloads import workloads_in
from extender.output import counted, dump_json, some
from extender.terminal import Progress

log = logging.getLogger(__name__)

NO_WORKLOAD = "the input holds no pod, and no workload with a pod template"
NO_BUDGETS = "no PodDisruptionBudget was read, so the moves respect none"
_MOST_COMPARED = 2000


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
    if STDIN in (arguments.filename or ()) and STDIN in arguments.snapshot:
        raise InputError("standard input can be read only once; give -f or --snapshot a file")


def read_manifests(paths: Iterable[str], on_error: OnError = None) -> list[Document]:
    """None of them, unless one is a workload. That is known before a large cluster is read."""
    documents, skipped = list(read_objects(paths, on_error)), list[str]()
    if workloads_in(documents, on_error=on_error, on_skip=skipped.append):
        return documents
    for sentence in skipped:
        log.warning("%s", sentence)
    return []


class Source:
    """Making one reads only the configuration."""

    def __init__(self, command: str, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self.client: KubeClient | None = None
        self.namespace: str = getattr(arguments, "namespace", None) or "default"
        if not arguments.snapshot:
            self.client = connect(arguments.kubeconfig, arguments.context)
            if not getattr(arguments, "namespace", None):
                self.namespace = default_namespace(arguments.kubeconfig, arguments.context)
        config, self.configuration = config_for(command, arguments.config, self.client)
        self.cache = Cache(replace(config, kube_version=arguments.kube_version))
        self.feeds = Feeds(self.cache)
        self.sees_budgets = False

    def load(
        self, progress: Progress, pod: str = "", *, with_devices: bool = False
    ) -> list[Document]:
        """Returns the pod that was asked for by name, if one was."""
        if self.client:
            named = _fetch(self.client, self.namespace, pod) if pod else []
            self._list(self.client, progress, with_devices=with_devices)
        else:
            namesakes: list[Document] = []
            documents = snapshot_objects(self._arguments.snapshot, self.feeds, progress)
            load_snapshot(_noting(documents, pod, namesakes), self.feeds)
            named = [_choose(namesakes, self.namespace, pod, self.cache)] if pod else []
            self.sees_budgets = bool(self.cache.budgets())
        progress.begin("working out the zones")
        self.cache.finish_loading()
        _warn_of_gaps(self.cache)
        return named

    def node(self, name: str) -> NodeInfo:
        kind, _, bare = name.rpartition("/")
        info = self.cache.node(bare if kind in ("no", "node", "nodes") else name)
        if info and info.node:
            return info
        if problem := self.feeds.nodes.problems.get(name):
            raise InputError(f"node {name!r} cannot be read: {problem}")
        names = [key for key, each in self.cache.nodes().items() if each.node]
        raise InputError(f"node {name!r} was not found{_did_you_mean(name, names)}")

    def _list(self, client: KubeClient, progress: Progress, *, with_devices: bool) -> None:
        cache, feeds = self.cache, self.feeds
        cache.version.set_api_server(server_version(client))
        for resource, feed in live_feeds(feeds).items():
            listed = resources.list_all(client, resource)
            feed.replace(counting(listed, f"listing {resource.name}", progress))
        with suppress(resources.AbsentError):
            feeds.budgets.replace(resources.list_or_raise(client, resources.DISRUPTION_BUDGETS))
            self.sees_budgets = True
        pods = cache.pods()
        if any(pod.gang and pod.gang.source is GangSource.POD_GROUP for pod in pods):
            with suppress(resources.AbsentError):
                feeds.pod_groups.replace(resources.list_or_raise(client, resources.POD_GROUPS))
                cache.lists_pod_groups = lambda: True
        if with_devices and any(pod.device_claims for pod in pods):
            feeds.resource_claims.replace(resources.list_all(client, resources.RESOURCE_CLAIMS))
            feeds.resource_slices.replace(resources.list_all(client, resources.RESOURCE_SLICES))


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
    if by_namespace:
        hint = f"; there is one in {some(sorted(by_namespace))}, so give -n"
    else:
        names = [pod.name for pod in cache.pods() if pod.traits.namespace == namespace]
        hint = _did_you_mean(name, names)
    raise InputError(f"pod {name!r} was not found in namespace {namespace!r} of the snapshot{hint}")


def _did_you_mean(name: str, names: list[str]) -> str:
    alike = len(names) <= _MOST_COMPARED and nearest(name, names, cutoff=0.8)
    return f"; did you mean {alike!r}?" if alike else ""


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
