"""Writes the node's NRT when that differs, and leaves it to any other exporter."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import quote

from extender.agent.snapshots import NotYetError
from extender.errors import ClusterError, FieldError
from extender.fields import Fields, Json
from extender.kube.client import ApiError, KubeClient
from extender.kube.resources import NODES, TOPOLOGIES
from extender.objects.state_annotation import KUBELET_STATE, stand_down_note
from extender.objects.topology import parse_nrt

log = logging.getLogger(__name__)

# In seconds. Another exporter that has not followed a change on the node for so long has gone.
LONGEST_SILENCE = 300.0
_BETWEEN_NOTES = 10.0  # some exporters remove the note with each write
_BETWEEN_REWRITES = 60.0  # of the same state, so that two agents on a node do not take turns
_TIMEOUT = 5.0
_FIGURES = ("zones", "attributes")
_NO_LEGACY_POLICY = {"topologyPolicies": None}


class Publisher:
    """It is also the sink of a watch of that one NRT. The rest is for one thread."""

    def __init__(
        self, client: KubeClient, name: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._client, self._name, self._clock = client, name, clock
        self._path = f"{TOPOLOGIES.paths[0]}/{quote(name, safe='')}"
        self._news: deque[Json | None] = deque(maxlen=1)  # from the watch; None for a deletion
        self._stored: Json | None = None
        self.has_published = False
        self.rival = ""  # the other exporter, while the agent stands down
        self._at_rivals_write = ""  # what the agent would have written then
        self._behind_since: float | None = None
        self._next_note = 0.0
        self._last: tuple[str, float] = "", 0.0  # the state that was written, and when
        self._has_seen_node = False

    def put(self, obj: Json, /) -> None:
        self._news.append(obj)

    def remove(self, _: Json, /) -> None:
        self._news.append(None)

    def replace(self, objects: Iterable[Json], /) -> None:
        self._news.append(next(iter(list(objects)), None))

    @property
    def has_news(self) -> bool:
        return bool(self._news)

    def publish(self, nrt: Json) -> bool:
        """Whether it had to write."""
        # The annotation has a digest of the figures, so it stands for the whole object.
        state = _annotation(nrt)
        if self._news:
            self._take(self._news.pop(), nrt)
        if self.rival and not self._has_rival_gone(state):
            return self._leave_note()
        is_new = not (_is_agents(self._stored) and self._will_do(state))
        if is_new:
            self._last = "", 0.0  # a write may land though its reply is lost
            self._stored = self._write_unless_changed(nrt)
            self._last = state, self._clock()
        self.has_published, self.rival = True, ""
        return is_new

    def _will_do(self, state: str) -> bool:
        """Whether what an agent has stored can stay."""
        if _annotation(self._stored) == state:
            return True
        if state == self._last[0] and self._clock() >= self._last[1] + _BETWEEN_REWRITES:
            log.warning("another agent seems to write this node's NRT too")
            return False
        return state == self._last[0]

    def _take(self, stored: Json | None, nrt: Json) -> None:
        self._stored = stored
        self._has_seen_node |= bool(_owners_of(stored))
        if stored is None:
            self.rival = ""
        # What is there at the start may be from an exporter that has been removed.
        elif self.has_published and not _is_agents(stored):
            if not self.rival and all(stored.get(key) == nrt[key] for key in _FIGURES):
                return  # someone has edited the annotation alone
            if not self.rival:
                self.rival = _last_writer(stored)
                log.warning("%s also writes this node's NRT, so the agent stands down", self.rival)
            self._at_rivals_write, self._behind_since = _annotation(nrt), None

    def _has_rival_gone(self, state: str) -> bool:
        """An exporter writes nothing while nothing changes, so only a change can tell."""
        if state == self._at_rivals_write:
            self._behind_since = None
            return False
        self._behind_since = self._behind_since or self._clock()
        return self._clock() > self._behind_since + LONGEST_SILENCE

    def _leave_note(self) -> bool:
        note = stand_down_note(self.rival)
        if _annotation(self._stored) == note or self._clock() < self._next_note:
            return False
        patch = {"metadata": {"annotations": {KUBELET_STATE: note}}}
        self._stored = self._client.patch(self._path, patch, _TIMEOUT)
        self._next_note = self._clock() + _BETWEEN_NOTES
        return True

    def _write_unless_changed(self, nrt: Json) -> Json:
        """A write that has timed out must not land after a newer one."""
        version = Fields(self._stored).child("metadata").text("resourceVersion")
        try:
            return self._write(nrt | {"metadata": nrt["metadata"] | {"resourceVersion": version}})
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            self._news.append(self._client.get(self._path, None, _TIMEOUT))
            raise NotYetError("the NRT has changed meanwhile") from error

    def _write(self, nrt: Json) -> Json:
        if _is_agents(self._stored) and _owners_of(self._stored):
            return self._client.patch(self._path, nrt, _TIMEOUT)
        owned = nrt | {"metadata": nrt["metadata"] | {"ownerReferences": self._owners()}}
        if self._stored is None:
            return self._client.post(TOPOLOGIES.paths[0], owned, _TIMEOUT)
        # Some clusters let only those who may delete an object change its owners.
        with suppress(ApiError):
            return self._client.patch(self._path, owned | _NO_LEGACY_POLICY, _TIMEOUT)
        return self._client.patch(self._path, nrt | _NO_LEGACY_POLICY, _TIMEOUT)

    def _owners(self) -> list[Json]:
        """The Node, so that the NRT goes when that does."""
        try:
            node = self._client.get(
                f"{NODES.paths[0]}/{quote(self._name, safe='')}", None, _TIMEOUT
            )
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND and self._has_seen_node:
                raise ClusterError(f"the Node {self._name} has been deleted") from error
            return []
        self._has_seen_node, uid = True, Fields(node).child("metadata").text("uid")
        return [{"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": uid}]


def _owners_of(nrt: Json | None) -> list[Json]:
    return Fields(nrt).child("metadata").items("ownerReferences")


def _annotation(nrt: Json | None) -> str:
    return Fields(nrt).child("metadata").child("annotations").text(KUBELET_STATE)


def _is_agents(nrt: Json | None) -> bool:
    """Whether the figures are those that an agent wrote, of whichever version."""
    try:
        return nrt is not None and parse_nrt(Fields(nrt)).agent.wrote_figures
    except FieldError:
        return False


def _last_writer(nrt: Json) -> str:
    writes = Fields(nrt).child("metadata").children("managedFields")
    others = [(e.text("time"), e.text("manager")) for e in writes if e.text("manager") != "numafit"]
    return max(others, default=("", ""))[1] or "another exporter"
