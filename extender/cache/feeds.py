"""Feeds the cache with raw objects, from watches or from files."""

import logging
from collections.abc import Callable, Iterable

from extender.cache.cache import Cache
from extender.errors import FieldError
from extender.fields import Fields, Json
from extender.objects.budgets import parse_budget
from extender.objects.dra import parse_allocation, parse_slice
from extender.objects.gangs import parse_min_member
from extender.objects.nodes import parse_node
from extender.objects.pods import pod_uid
from extender.objects.runtime_class import parse_runtime_class
from extender.objects.topology import parse_nrt

log = logging.getLogger(__name__)

_LIST_AGE = 5.0  # seconds that the first page of a list may have been on its way


class Feed:
    """The objects of one kind. A malformed one is logged once, and its last good state is kept."""

    def __init__(
        self,
        kind: str,
        key_of: Callable[[Fields], str],
        store: Callable[[str, Fields | None, bool], None],
        known: Callable[[], Iterable[str]],
    ) -> None:
        self.kind = kind
        self.problems: dict[str, str] = {}
        self.origins: dict[str, tuple[str, str]] = {}  # of those: the name, and a pod's node
        self._key_of = key_of
        self._store = store
        self._known = known
        self.before_list: Callable[[], None] = lambda: None

    def add(self, fields: Fields) -> None:
        """Takes a listed object, and raises if it is malformed."""
        self._store(self._key_of(fields), fields, True)

    def note_problem(self, key: str, obj: Json, problem: str) -> None:
        spec = obj.get("spec")
        node = spec.get("nodeName") if isinstance(spec, dict) else None
        self.origins[key] = _label(obj), node if isinstance(node, str) else ""
        self.problems[key] = problem

    def put(self, obj: Json) -> None:
        self._take(obj, listed=False)

    def remove(self, obj: Json) -> None:
        self._drop(self._key_of(Fields(obj)), listed=False)

    def replace(self, objects: Iterable[Json]) -> None:
        self.before_list()
        known = set(self._known())
        seen = {self._take(obj, listed=True) for obj in objects}
        for key in {*known, *self.problems} - seen:
            self._drop(key, listed=True)

    def _take(self, obj: Json, *, listed: bool) -> str:
        fields, key = Fields(obj), ""
        try:
            key = self._key_of(fields)
            self._store(key, fields, listed)
        except FieldError as error:
            if self.problems.get(key) != str(error):
                log.warning("cannot read %s %s: %s", self.kind, _label(obj), error)
            self.note_problem(key, obj, str(error))
        else:
            if self.problems:
                self._mended(key)
        return key

    def _drop(self, key: str, *, listed: bool) -> None:
        self._mended(key)
        self._store(key, None, listed)

    def _mended(self, key: str) -> None:
        self.problems.pop(key, None)
        self.origins.pop(key, None)


class Feeds:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.nodes = Feed("Node", _name, self._store_node, lambda: self._names_with("node"))
        self.pods = Feed("Pod", pod_uid, self._store_pod, self._known_pods)
        self.topologies = Feed(
            "NodeResourceTopology", _name, self._store_topology, lambda: self._names_with("nrt")
        )
        self.runtime_classes = Feed(
            "RuntimeClass",
            _name,
            lambda name, obj, _: cache.set_runtime_class(
                name, parse_runtime_class(obj) if obj else None
            ),
            cache.runtime_classes,
        )
        self.budgets = Feed(
            "PodDisruptionBudget",
            full_name,
            lambda name, obj, _: cache.set_budget(name, parse_budget(obj) if obj else None),
            cache.budgets,
        )
        self.pod_groups = Feed(
            "PodGroup",
            full_name,
            lambda name, obj, _: cache.set_pod_group(name, parse_min_member(obj) if obj else None),
            cache.pod_groups,
        )
        self.resource_claims = Feed(
            "ResourceClaim",
            full_name,
            lambda name, obj, _: cache.devices.set_claim(
                name, parse_allocation(obj) if obj else ()
            ),
            cache.devices.claims,
        )
        self.resource_slices = Feed(
            "ResourceSlice",
            _name,
            lambda name, obj, _: cache.devices.set_slice(name, parse_slice(obj) if obj else None),
            cache.devices.slices,
        )
        self.by_kind = {e.kind: e for e in vars(self).values() if isinstance(e, Feed)}

    def _names_with(self, part: str) -> list[str]:
        return [name for name, info in self._cache.nodes().items() if getattr(info, part)]

    def _known_pods(self) -> list[str]:
        """A pod can be bound and deleted while the watch is down, and never be shown at all."""
        cache = self._cache
        bound = cache.assumed_before(cache.now() - _LIST_AGE, is_bound=True)
        return [*(pod.uid for pod in cache.pods()), *(uid for uid, _ in bound)]

    def _store_node(self, name: str, fields: Fields | None, _: bool) -> None:
        cache = self._cache
        node = None if fields is None else parse_node(fields, cache.config)
        if node and node.cap_error:
            info = cache.node(name)
            if not (info and info.node and info.node.cap_error == node.cap_error):
                log.warning("node %s: ignoring %s", name, node.cap_error)
        cache.version.add_kubelet(node and node.version)
        cache.set_node(node.name if node else name, node)

    def _store_pod(self, uid: str, fields: Fields | None, listed: bool) -> None:
        pod = None if fields is None else self._cache.read_pod(fields)
        self._cache.set_pod(uid, pod, listed=listed)

    def _store_topology(self, name: str, fields: Fields | None, listed: bool) -> None:
        try:
            nrt = None if fields is None else parse_nrt(fields)
        except FieldError:
            self._cache.set_topology_unreadable(name)
            raise
        self._cache.set_topology(name, nrt, listed=listed)


def _name(obj: Fields) -> str:
    return obj.child("metadata").scalar("name")


def full_name(obj: Fields) -> str:
    return f"{obj.child('metadata').scalar('namespace') or 'default'}/{_name(obj)}"


def _label(obj: Json) -> str:
    metadata = obj.get("metadata")
    parts = (
        [metadata.get(key) for key in ("namespace", "name")] if isinstance(metadata, dict) else []
    )
    return "/".join(str(part) for part in parts if part)
