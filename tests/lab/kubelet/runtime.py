"""A container runtime that runs nothing: it only keeps the books the kubelet asks about."""

import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from tests.lab.api import Json

from .isolation import NODE_IP
from .rpc import Message, NotFoundError

T = TypeVar("T")

SERVICES = ("runtime.v1.RuntimeService", "runtime.v1.ImageService")
_READY, _NOT_READY = 0, 1
_CREATED, _RUNNING, _EXITED = 0, 1, 2
_IMAGE_ID = "sha256:" + "0" * 64


@dataclass(frozen=True)
class Cpuset:
    """What the kubelet told the runtime to pin a container to; empty means unpinned."""

    cpus: str
    mems: str


@dataclass
class _Entry:
    """A sandbox or a container."""

    config: Message
    state: int
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created: int = field(default_factory=time.time_ns)
    started: int = 0
    finished: int = 0
    sandbox: str = ""
    run_times: Mapping[str, float] = field(default_factory=dict)  # of a sandbox, by container
    due: int = 0  # when a container is to exit by itself

    def matches(self, wanted: Message) -> bool:
        return (
            wanted.id in ("", self.id)
            and (not wanted.HasField("state") or wanted.state.value == self.state)
            and all(self.config.labels.get(key) == value for key, value in wanted.labels.items())
        )

    def fields(self) -> Json:
        return {
            "id": self.id,
            "state": self.state,
            "created": self.created,
            "labels": self.config.labels,
            "annotations": self.config.annotations,
        }

    def container_fields(self) -> Json:
        config = self.config
        return {**self.fields(), "ref": config.ref, "image": config.image, "image_id": _IMAGE_ID}


def _lookup(table: dict[str, T], key: str) -> T:
    try:
        return table[key]
    except KeyError:
        raise NotFoundError(key) from None


class StubRuntime:
    """Handlers for `SERVICES`. Containers run until stopped, except those `on_sandbox` names.

    `on_sandbox(namespace, name, uid)` is called before any container of that pod is created, and
    returns, by name, how many seconds after its start a container is to exit 0.
    """

    def __init__(self, on_sandbox: Callable[[str, str, str], Mapping[str, float]]) -> None:
        self._on_sandbox = on_sandbox
        self._sandboxes: dict[str, _Entry] = {}
        self._containers: dict[str, _Entry] = {}
        self._cpusets: dict[str, dict[str, Cpuset]] = {}

    def cpusets(self, uid: str) -> dict[str, Cpuset]:
        """The containers of a pod that have started so far, by name."""
        return dict(self._cpusets.get(uid, {}))

    def version(self, _: Message) -> Json:
        return {"version": "0.1.0", "name": "stub", "release": "1.0.0", "api": "v1"}

    def status(self, _: Message) -> Json:
        ready = [{"type": kind, "ok": True} for kind in ("RuntimeReady", "NetworkReady")]
        return {"status": {"conditions": ready}}

    def run_pod_sandbox(self, request: Message) -> Json:
        pod = request.config.pod
        run_times = self._on_sandbox(pod.namespace, pod.name, pod.uid)
        entry = _Entry(request.config, _READY, run_times=run_times)
        self._sandboxes[entry.id] = entry
        return {"id": entry.id}

    def stop_pod_sandbox(self, request: Message) -> Json:
        if entry := self._sandboxes.get(request.id):
            entry.state = _NOT_READY
        for container in list(self._containers.values()):
            if container.sandbox == request.id:
                self._finish(container)
        return {}

    def remove_pod_sandbox(self, request: Message) -> Json:
        self._sandboxes.pop(request.id, None)
        return {}

    def pod_sandbox_status(self, request: Message) -> Json:
        entry = _lookup(self._sandboxes, request.id)
        return {"status": {**entry.fields(), "pod": entry.config.pod, "network": {"ip": NODE_IP}}}

    def list_pod_sandbox(self, request: Message) -> Json:
        found = [e for e in list(self._sandboxes.values()) if e.matches(request.filter)]
        return {"items": [{**entry.fields(), "pod": entry.config.pod} for entry in found]}

    def create_container(self, request: Message) -> Json:
        entry = _Entry(request.config, _CREATED, sandbox=request.sandbox)
        self._containers[entry.id] = entry
        return {"id": entry.id}

    def start_container(self, request: Message) -> Json:
        entry = _lookup(self._containers, request.id)
        entry.started = time.time_ns()
        run_time = _lookup(self._sandboxes, entry.sandbox).run_times.get(entry.config.ref.name)
        if run_time == 0:
            self._finish(entry)
        else:
            entry.due = entry.started + int(run_time * 1e9) if run_time else 0
            entry.state = _RUNNING
        self._pin(entry, entry.config.linux.cpuset)
        return {}

    def stop_container(self, request: Message) -> Json:
        if entry := self._containers.get(request.id):
            self._finish(entry)
        return {}

    def remove_container(self, request: Message) -> Json:
        self._containers.pop(request.id, None)
        return {}

    def update_container_resources(self, request: Message) -> Json:
        self._pin(_lookup(self._containers, request.id), request.cpuset)
        return {}

    def container_status(self, request: Message) -> Json:
        entry = _lookup(self._containers, request.id)
        times = {"started": entry.started, "finished": entry.finished}
        # Never empty: to remove a container the kubelet deletes every file matching log_path + "*".
        log_path = f"/var/log/pods/{entry.id}.log"
        return {"status": {**entry.container_fields(), **times, "log_path": log_path}}

    def list_containers(self, request: Message) -> Json:
        self._finish_due()  # the kubelet learns of exits only by listing, so no timer is needed
        wanted = request.filter
        return {
            "items": [
                {**entry.container_fields(), "sandbox": entry.sandbox}
                for entry in list(self._containers.values())
                if wanted.sandbox in ("", entry.sandbox) and entry.matches(wanted)
            ]
        }

    def image_status(self, _: Message) -> Json:
        return {"image": {"id": _IMAGE_ID, "size": 1}}

    def pull_image(self, _: Message) -> Json:
        return {"id": _IMAGE_ID}

    def image_fs_info(self, _: Message) -> Json:
        return {"disks": [{"timestamp": time.time_ns(), "mount": {"path": "/var/lib/kubelet"}}]}

    def _nothing(self, _: Message) -> Json:
        return {}

    update_runtime_config = list_container_stats = list_images = _nothing

    def _finish(self, entry: _Entry) -> None:
        entry.finished = entry.finished or time.time_ns()
        entry.state = _EXITED

    def _finish_due(self) -> None:
        now = time.time_ns()
        for entry in list(self._containers.values()):
            if entry.state == _RUNNING and 0 < entry.due <= now:
                self._finish(entry)

    def _pin(self, entry: _Entry, new: Message) -> None:
        pinned = self._cpusets.setdefault(entry.config.labels["io.kubernetes.pod.uid"], {})
        name = entry.config.ref.name
        old = pinned.get(name, Cpuset("", ""))
        pinned[name] = Cpuset(new.cpus or old.cpus, new.mems or old.mems)
