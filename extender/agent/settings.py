"""The kubelet's effective configuration, from its own `/configz`."""

import time
from collections.abc import Callable
from typing import NamedTuple

from extender.config.kubelet import admission_fields
from extender.errors import NumafitError
from extender.fields import Fields, Json
from extender.kube.client import KubeClient

_TIMEOUT = 2.0
_RETRY = 30.0  # seconds


class Settings(NamedTuple):
    kubelet: Json | None  # the fields of a KubeletConfiguration that bear on admission
    problem: str = ""  # why there are none


class SettingsReader:
    """`connect` gives a client of the kubelet. Settings change only when the kubelet restarts."""

    def __init__(self, connect: Callable[[], KubeClient]) -> None:
        self._connect = connect
        self._known = Settings(None)
        self._of_start: float | None = None  # the kubelet's start that has been asked
        self._retry_at = 0.0

    def read(self, started: float) -> Settings:
        is_new = started != self._of_start
        if is_new or (self._known.problem and time.monotonic() >= self._retry_at):
            try:
                reply = Fields(self._connect().get("/configz", timeout=_TIMEOUT))
                self._known = Settings(_settings(reply))
            except NumafitError as error:
                self._known = Settings(None, str(error))
            # A kubelet that has only just started may not be listening yet.
            self._of_start, self._retry_at = started, time.monotonic() + (1 if is_new else _RETRY)
        return self._known


def _settings(reply: Fields) -> Json:
    gates = reply.child("kubeletconfig").child("featureGates")
    return admission_fields(reply) | {
        "featureGates": {name: gates.flag(name) for name in gates.raw}
    }
