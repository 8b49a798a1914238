"""Events about pods, sent in the background."""

import logging
from collections import deque
from http import HTTPStatus

from extender.errors import ClusterError
from extender.fields import Json
from extender.kube.client import ApiError, KubeClient
from extender.objects.cap_annotation import format_time
from extender.objects.pods import Pod

log = logging.getLogger(__name__)

_QUEUED = 1024
_TIMEOUT = 5.0
_LONGEST_MESSAGE = 1000


class Events:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._queue: deque[Json] = deque(maxlen=_QUEUED)

    def add(
        self,
        pod: Pod,
        reason: str,
        message: str,
        now: float,
        *,
        key: str = "",
        kind: str = "Normal",
    ) -> None:
        """A pod gets one Event for each `key`, however many replicas send it."""
        namespace, moment = pod.traits.namespace, format_time(now)
        subject = {"kind": "Pod", "namespace": namespace, "name": pod.name, "uid": pod.uid}
        name = ".".join(filter(None, ("numafit", pod.uid, key)))
        self._queue.append(
            {
                "metadata": {"name": name, "namespace": namespace},
                "involvedObject": {"apiVersion": "v1", **subject},
                "type": kind,
                "reason": reason,
                "message": message[:_LONGEST_MESSAGE],
                "source": {"component": "numafit"},
                "firstTimestamp": moment,
                "lastTimestamp": moment,
                "count": 1,
            }
        )

    def send(self, client: KubeClient) -> None:
        """Sends the oldest, if there is one."""
        if not self._queue:
            return
        event = self._queue.popleft()
        try:
            client.post(
                f"/api/v1/namespaces/{event['metadata']['namespace']}/events", event, _TIMEOUT
            )
        except ClusterError as error:
            if not (isinstance(error, ApiError) and error.status == HTTPStatus.CONFLICT):
                log.warning("cannot record an Event: %s", error)
