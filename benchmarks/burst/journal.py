"""What became of every pod, as a watch of the API server tells it."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tests.lab import Json

WORKLOAD = "workload"  # a label


@dataclass
class Life:
    """Times are when the watch told of each step."""

    pod: Json
    created: float
    bound: float | None = None
    admitted: float | None = None
    gone: float | None = None
    refusal: str = ""  # the kubelet's reason
    hidden: bool = False  # whether it was refused for something that no NRT would have shown

    @property
    def name(self) -> str:
        return self.pod["metadata"]["name"]

    @property
    def uid(self) -> str:
        return self.pod["metadata"]["uid"]

    @property
    def node(self) -> str:
        return self.pod["spec"].get("nodeName", "")

    @property
    def workload(self) -> str:
        return self.pod["metadata"].get("labels", {}).get(WORKLOAD, self.name)

    @property
    def is_live(self) -> bool:
        return not (self.gone or self.refusal or "deletionTimestamp" in self.pod["metadata"])

    @property
    def is_on_node(self) -> bool:
        """Whether the scheduler counts its requests against a node."""
        has_ended = self.pod["status"].get("phase") in ("Succeeded", "Failed")
        return bool(self.node) and not (self.gone or has_ended)

    @property
    def is_running(self) -> bool:
        return self.is_live and self.pod["status"].get("phase") == "Running"

    @property
    def is_pending(self) -> bool:
        return self.is_live and not self.node


class Journal:
    """The sink of a watch. `on_verdict` is called once a kubelet has admitted or refused a pod."""

    def __init__(
        self, on_verdict: Callable[[Life], None], trace: Callable[[str, Json], None]
    ) -> None:
        self.last_step = time.time()
        self._lives: dict[str, Life] = {}
        self._lock = threading.Lock()
        self._on_verdict = on_verdict
        self._trace = trace

    def lives(self, workload: str = "") -> list[Life]:
        with self._lock:
            return [life for life in self._lives.values() if workload in ("", life.workload)]

    def put(self, pod: Json) -> None:
        self._trace("put", pod)
        self._update(pod)

    def remove(self, pod: Json) -> None:
        self._trace("remove", pod)
        self._update(pod).gone = self.last_step = time.time()

    def replace(self, pods: Iterable[Json]) -> None:
        listed = {pod["metadata"]["uid"]: {"kind": "Pod", **pod} for pod in pods}
        for pod in listed.values():
            self.put(pod)
        for life in self.lives():
            if not life.gone and life.pod["metadata"]["uid"] not in listed:
                self.remove(life.pod)

    def _update(self, pod: Json) -> Life:
        now, status = time.time(), pod["status"]
        with self._lock:
            life = self._lives.setdefault(pod["metadata"]["uid"], Life(pod, now))
        life.pod = pod
        if life.node and not life.bound:
            life.bound = now
        # A pod that is deleted while it starts fails too, but with no reason.
        if status.get("phase") == "Failed" and status.get("reason") and not life.refusal:
            life.refusal, life.admitted, self.last_step = status["reason"], None, now
            self._on_verdict(life)
        elif "startTime" in status and not (life.admitted or life.refusal):
            life.admitted = now
            self._on_verdict(life)
        if now in (life.created, life.bound, life.admitted):
            self.last_step = now
        return life
