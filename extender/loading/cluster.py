"""The cluster that `explain`, `plan` and `zones` look at."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple

from extender.cache.cache import Cache
from extender.cache.feeds import Feeds
from extender.cache.node_info import NodeInfo
from extender.errors import InputError
from extender.fields import nearest
from extender.files.documents import Document, objects_in
from extender.kube import resources
from extender.kube.client import ApiError, KubeClient, connect
from extender.kube.namespace import default_namespace
from extender.loading.configuration import Say, config_for
from extender.loading.objects import read_live, read_snapshot
from extender.objects.gangs import Source as GangSource
from extender.objects.pods import pod_path
from extender.output import counted, dump_json, some
from extender.terminal import Progress
from policies.versions import Version

log = logging.getLogger(__name__)

NO_BUDGETS = "no PodDisruptionBudget was read, so the moves respect none"
_MOST_COMPARED = 2000


class Source(NamedTuple):
    """Where a cluster is, and how to read it. With no snapshot it is a live one."""

    snapshot: Sequence[str] = ()
    kubeconfig: str | None = None
    context: str | None = None
    config: str | None = None  # a file; otherwise the installed configuration
    kube_version: Version | None = None


class Cluster:
    """Making one reads only the configuration."""

    def __init__(self, source: Source, say: Say, namespace: str | None = None) -> None:
        self._snapshot = source.snapshot
        self.client: KubeClient | None = None
        self.namespace = namespace or "default"
        if not source.snapshot:
            self.client = connect(source.kubeconfig, source.context)
            self.namespace = namespace or default_namespace(source.kubeconfig, source.context)
        config, self.configuration = config_for(source.config, self.client, say)
        self.cache = Cache(replace(config, kube_version=source.kube_version))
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

            def note(document: Document) -> None:
                if pod and document.kind == "Pod" and document.name == pod:
                    namesakes.append(document)

            read_snapshot(self._snapshot, self.feeds, progress, note)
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

    def unreadable(self) -> list[str]:
        """How many objects of each kind could not be read, in words."""
        feeds = self.feeds.by_kind.values()
        return [counted(len(e.problems), f"{e.kind} object") for e in feeds if e.problems]

    def _list(self, client: KubeClient, progress: Progress, *, with_devices: bool) -> None:
        cache, feeds = self.cache, self.feeds
        read_live(client, cache, feeds, progress)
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
