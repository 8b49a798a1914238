"""The kubelet's effective configuration, from its own `/configz`."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic
from typing import NamedTuple

from extender.config.kubelet import admission_fields
from extender.errors import NumafitError
from extender.fields import Fields, Json
from extender.kube.client import KubeClient

_TIMEOUT = 2.0
# In seconds. A kubelet that has only just started may not be listening yet.
_STARTING, _RETRY_WHILE_STARTING, _RETRY = 30.0, 1.0, 30.0


class Settings(NamedTuple):
    kubelet: Json | None  # the fields of a KubeletConfiguration that bear on admission
    problem: str = ""  # why there are none


class SettingsReader:
    """`connect` gives a client of the kubelet. Settings change only when the kubelet restarts."""

    def __init__(self, connect: Callable[[], KubeClient]) -> None:
        self._connect = connect
        self._known = Settings(None)
        self._of_start: float | None = None  # the kubelet's start that has been asked
        self._retry_at = self._is_up_by = math.inf
        # A port that never answers must not hold up the snapshots.
        self._thread = ThreadPoolExecutor(1)
        self._reply: Future[Json] | None = None

    @property
    def is_due(self) -> bool:
        return self._reply.done() if self._reply else monotonic() >= self._retry_at

    def read(self, started: float) -> Settings:
        """While a kubelet starts, its last settings stand: they seldom change."""
        now, is_new = monotonic(), started != self._of_start
        if is_new:
            self._of_start, self._is_up_by = started, now + _STARTING
        if is_new or (self.is_due and not self._reply):
            self._reply = self._thread.submit(self._ask)
        if self._reply and (is_new or self._reply.done()):
            reply, self._reply = self._reply, None
            try:
                self._known, self._retry_at = Settings(reply.result()), math.inf
            except NumafitError as error:
                is_starting = now < self._is_up_by
                if not (is_starting and self._known.kubelet):
                    self._known = Settings(None, str(error))
                wait = _RETRY_WHILE_STARTING if is_starting else _RETRY
                self._retry_at = monotonic() + wait
        return self._known

    def _ask(self) -> Json:
        return _settings(Fields(self._connect().get("/configz", timeout=_TIMEOUT)))


def _settings(reply: Fields) -> Json:
    gates = reply.child("kubeletconfig").child("featureGates")
    return admission_fields(reply) | {
        "featureGates": {name: gates.flag(name) for name in gates.raw}
    }
