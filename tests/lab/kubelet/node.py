"""One real kubelet on a faked machine."""

import json
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Self

from extender.agent.checkpoints import parse_checkpoints, read_files
from policies.quantity import parse_quantity
from tests.lab.api import Json
from tests.lab.binaries import find_binary
from tests.lab.control_plane import NODE_IP, ControlPlane
from tests.lab.crd import NRT_PATH
from tests.lab.pods import all_containers, plain_inits
from tests.lab.process import Daemon, Jail, LabError, wait_for

from . import nrt
from .checkpoints import Checkpoints, Placement, ZoneAmounts
from .config import KubeletConfig
from .devices import DevicePool, StubPlugin
from .isolation import node_dir
from .machine import Machine
from .rpc import Client, Message, Server
from .runtime import SERVICES, Cpuset, StubRuntime
from .writes import CheckpointWrites


@dataclass(frozen=True)
class Verdict:
    admitted: bool
    reason: str = ""
    message: str = ""
    placement: Placement = field(default_factory=dict)


def _key(pod: Json) -> tuple[str, str]:
    return pod["metadata"].get("namespace", "default"), pod["metadata"]["name"]


def _pod_path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods/{name}"


class Node:
    """Context manager: entering returns once the node is Ready and shows all its devices.

    `run_time(pod)` gives the seconds after which the pod's app containers exit 0. With None, they
    run until they are stopped.
    """

    def __init__(
        self,
        control: ControlPlane,
        name: str,
        machine: Machine | None = None,
        config: KubeletConfig | None = None,
        devices: Sequence[DevicePool] = (),
        run_time: Callable[[Json], float | None] = lambda _: None,
    ) -> None:
        self.name = name
        self.machine = machine or Machine()
        self.config = config or KubeletConfig()
        self.devices = devices
        self._run_time = run_time
        self._control = control
        self._api = control.api
        self._dir = node_dir()
        self.kubelet_dir = self._dir / "root"  # the kubelet sees this as /var/lib/kubelet
        self.sys_dir = self._dir / "machine/sys"
        self._plugins: list[StubPlugin] = []
        self.log = self._dir / "kubelet.log"
        self._runtime = StubRuntime(self._on_sandbox)
        self._cleanup = ExitStack()
        self._uids: dict[tuple[str, str], str] = {}  # of the pods admitted so far
        self._at_admission: dict[str, Checkpoints] = {}
        self._free_at_submit: dict[tuple[str, str], ZoneAmounts] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, self._dir, ignore_errors=True)
            stack.callback(self._unregister)
            stack.callback(Server(self._dir / "cri.sock", SERVICES, self._runtime).stop)
            orphan = self.kubelet_dir / "pods/orphan"
            orphan.mkdir(parents=True)
            self._kubelet = self._start_kubelet()
            stack.callback(self._kill_kubelet)
            self.start_plugins()
            # Until its first housekeeping, which removes this directory, the kubelet acts as after
            # a restart: it keeps stale allocations and is slow to report rejections.
            wait_for(lambda: self._alive() and not orphan.exists(), "housekeeping", interval=0.05)
            socket = self.kubelet_dir / "pod-resources/kubelet.sock"
            self._pod_resources = Client(socket, "v1.PodResourcesLister")
            stack.callback(self._pod_resources.close)
            self.allocatable = self._pod_resources.call("GetAllocatableResources")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def pid(self) -> int:
        return self._kubelet.pid

    def stop_kubelet(self) -> None:
        """Kill it, and its device plugins with it. Containers go on running."""
        # Killed between two checkpoint writes that belong together, it would never start again.
        if self._kubelet.running:
            wait_for(self._paused_with_whole_checkpoints, "the kubelet to finish its checkpoints")
        self._kill_kubelet()

    def _kill_kubelet(self) -> None:
        self._kubelet.stop()
        self.stop_plugins()

    def restart_kubelet(self) -> None:
        """Its device plugins stay away until `start_plugins`."""
        self.stop_kubelet()
        (self.kubelet_dir / "device-plugins/kubelet.sock").unlink(missing_ok=True)
        self._kubelet = self._start_kubelet()

    def start_plugins(self) -> None:
        """Returns once the Node is Ready and shows all its devices."""
        # The kubelet clears the plugin directory before it opens its own socket there.
        folder = self.kubelet_dir / "device-plugins"
        wait_for(lambda: self._alive() and (folder / "kubelet.sock").exists(), "the kubelet")
        for index, pool in enumerate(self.devices):
            self._plugins.append(StubPlugin(pool, folder, f"{index}.sock"))
            self._plugins[-1].register()
        wait_for(self._ready, f"node {self.name} to be ready", interval=0.05)

    def stop_plugins(self) -> None:
        while self._plugins:
            self._plugins.pop().stop()

    def manifest(self) -> Json:
        """The v1 Node, as the kubelet last reported it."""
        return self._api.get(f"/api/v1/nodes/{self.name}")

    def nrt(self) -> Json:
        """The NodeResourceTopology that an exporter would publish now."""
        listed = self.pod_resources()
        return nrt.build(self.name, self.machine, self.config, self.allocatable, listed)

    def publish_nrt(self) -> Json:
        """Write a fresh NRT to the API server. Nothing else does, so tests choose its staleness."""
        return self._api.apply(f"{NRT_PATH}/{self.name}", self.nrt())

    def submit(self, pod: Json) -> Json:
        """Create the pod already bound to this node; returns it as stored."""
        self._free_at_submit[_key(pod)] = self.free()
        bound = {**pod, "spec": {**pod["spec"], "nodeName": self.name}}
        return self._api.create(f"/api/v1/namespaces/{_key(pod)[0]}/pods", bound)

    def verdict(self, pod: Json, timeout: float = 60) -> Verdict:
        """Wait until the kubelet admits or rejects a pod that is, or will be, bound here."""

        def decided() -> Verdict | None:
            self._kubelet.check()
            stored = self._api.get(_pod_path(*_key(pod)))
            if stored["spec"].get("nodeName", self.name) != self.name:
                raise LabError(f"pod {_key(pod)[1]} is bound to {stored['spec']['nodeName']}")
            uid, status = stored["metadata"]["uid"], stored["status"]
            if state := self._at_admission.get(uid):
                free = self._free_at_submit.get(_key(pod))
                if free is None:
                    free = self.free_in(state, set(self._uids.values()) - {uid})
                return Verdict(True, placement=state.placement(stored, free))
            if status.get("phase") == "Failed":
                return Verdict(False, status.get("reason", ""), status.get("message", ""))
            return None

        return wait_for(decided, f"a verdict on pod {_key(pod)[1]}", timeout)

    def wait_running(self, pod: Json, timeout: float = 60) -> dict[str, Cpuset]:
        """Wait until every container has started (about a second for each init container)."""

        def started() -> dict[str, Cpuset] | None:
            self._kubelet.check()
            cpusets = self._runtime.cpusets(self._uids.get(_key(pod), ""))
            return cpusets if len(cpusets) == len(all_containers(pod)) else None

        return wait_for(started, f"pod {_key(pod)[1]} to run", timeout)

    def delete(self, pod: Json) -> None:
        """Force-delete the pod and wait until the kubelet no longer counts it."""
        self._api.delete(_pod_path(*_key(pod)))
        wait_for(lambda: _key(pod) not in self._listed(), "the deletion", interval=0.01)
        self._at_admission.pop(self._uids.pop(_key(pod), ""), None)
        self._free_at_submit.pop(_key(pod), None)

    def checkpoints(self) -> Checkpoints:
        return Checkpoints.read(self.kubelet_dir, self.machine)

    def checkpoint_writes(self) -> CheckpointWrites:
        """The caller closes it."""
        return CheckpointWrites(self.kubelet_dir)

    def pod_resources(self) -> Message:
        """The pod-resources API's List. `allocatable` has its GetAllocatableResources."""
        return self._pod_resources.call("List")

    def free(self) -> ZoneAmounts:
        """What the next pod will really find free, which the NRT may not show."""
        state = self.checkpoints()
        return self.free_in(state, {self._uids.get(key, "") for key in self._listed()})

    def free_in(self, state: Checkpoints, uids: Collection[str]) -> ZoneAmounts:
        """What is free once the kubelet has dropped every pod but these."""
        free = nrt.tally(self.machine, [self.allocatable])
        used = state.used(uids)
        for key in free:
            free[key] -= used[key]
        return free

    def _listed(self) -> set[tuple[str, str]]:
        return {(pod.namespace, pod.name) for pod in self.pod_resources().pods}

    def _on_sandbox(self, namespace: str, name: str, uid: str) -> dict[str, float]:
        # Only admitted pods get a sandbox, and their init containers still hold everything.
        self._uids[namespace, name] = uid
        self._at_admission.setdefault(uid, self.checkpoints())
        pod = self._api.find(_pod_path(namespace, name))
        if not pod:
            return {}
        seconds = self._run_time(pod)
        apps = () if seconds is None else pod["spec"]["containers"]
        return dict.fromkeys(plain_inits(pod), 0.0) | {each["name"]: seconds for each in apps}

    def _start_kubelet(self) -> Daemon:
        document = {
            **self.config.document(),
            "containerRuntimeEndpoint": f"unix://{self._dir}/cri.sock",
            "tlsCertFile": str(self._control.cert_file),
            "tlsPrivateKeyFile": str(self._control.key_file),
        }
        (self._dir / "config.json").write_text(json.dumps(document))
        command = [
            str(find_binary("kubelet")),
            f"--config={self._dir}/config.json",
            f"--kubeconfig={self._control.kubeconfig}",
            f"--hostname-override={self.name}",
            f"--node-ip={NODE_IP}",
        ]
        binds = {**self.machine.write(self._dir / "machine"), "/var/lib/kubelet": self.kubelet_dir}
        return Daemon(command, self.log, jail=Jail(self._dir, binds))

    def _paused_with_whole_checkpoints(self) -> bool:
        self._kubelet.pause()
        cpus = frozenset(self.allocatable.cpus)
        if parse_checkpoints(read_files(self.kubelet_dir), cpus).is_whole:
            return True
        self._kubelet.resume()
        return False

    def _alive(self) -> bool:
        self._kubelet.check()
        return True

    def _ready(self) -> bool:
        self._kubelet.check()
        status = (self._api.find(f"/api/v1/nodes/{self.name}") or {}).get("status", {})
        conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
        return conditions.get("Ready") == "True" and all(
            parse_quantity(status["allocatable"].get(pool.resource, "0")) == pool.total
            for pool in self.devices
        )

    def _unregister(self) -> None:
        for pod in self._api.get(f"/api/v1/pods?fieldSelector=spec.nodeName={self.name}")["items"]:
            self._api.delete(_pod_path(*_key(pod)))
        self._api.delete(f"{NRT_PATH}/{self.name}")
        self._api.delete(f"/api/v1/nodes/{self.name}")
