"""A real etcd and kube-apiserver on loopback, with a scheduler and controllers on request."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Self

import trustme
import yaml

from .api import Api, ApiError, Json
from .binaries import find_binary
from .crd import CRD_PATH, make_crd, nrt_path
from .etcd import Etcd
from .process import Daemon, LabError, free_port, wait_for

SCHEDULER_CONFIG = Path(__file__).parents[2] / "deploy/scheduler-config.yaml"
# The kubelet refuses 127.0.0.1 as a node address, so its loopback gets a documentation address too.
NODE_IP = "192.0.2.1"

# On by default from 1.35 or 1.36.
LATER_GATES = (
    "DRAExtendedResource",
    "HostnameOverride",
    "NominatedNodeNameForExpectation",
    "PodTopologyLabelsAdmission",
)
_DEFAULT_GATES = LATER_GATES if os.environ.get("KUBE_LATER_GATES") else ()

# The API server creates these only after it reports ready.
_BOOTSTRAP = (
    "/readyz",
    "/api/v1/namespaces/default/services/kubernetes",
    "/api/v1/namespaces/kube-node-lease",
    "/api/v1/namespaces/kube-public",
    "/api/v1/namespaces/kube-system",
)
_CRD_KEYS = ("/registry/apiextensions.k8s.io/", "/registry/apiregistration.k8s.io/apiservices/v1a")
_CLUSTER_KINDS = {"Node", "NodeResourceTopology", "Namespace", "RuntimeClass", "PriorityClass"}


def object_path(manifest: Json) -> str:
    """Where the API server keeps an object."""
    kind, version, metadata = manifest["kind"], manifest["apiVersion"], manifest["metadata"]
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    if not (kind in _CLUSTER_KINDS or kind.startswith("Cluster") or kind.endswith("Configuration")):
        root += f"/namespaces/{metadata.get('namespace', 'default')}"
    ending = {"y": "ies", "s": "ses"}.get(kind[-1], f"{kind[-1]}s")
    return f"{root}/{kind[:-1].lower()}{ending}/{metadata.get('name', '')}"


class Scheduler(Daemon):
    api: Api  # its own endpoints, such as /metrics


class ControlPlane:
    """Context manager. Clients use `api`, or `kubeconfig` (or `url`, `ca_file` and `token`).

    With `runtime_classes` off, a pod may state its overhead without naming a RuntimeClass.
    `feature_gates` are switched on in the API server and the scheduler.
    """

    def __init__(
        self,
        *,
        nrt_versions: Sequence[str] = ("v1alpha2",),
        runtime_classes: bool = True,
        apiserver_args: Sequence[str] = (),
        feature_gates: Sequence[str] = _DEFAULT_GATES,
    ) -> None:
        for name in ("etcd", "kube-apiserver"):
            find_binary(name)
        self.dir = Path(tempfile.mkdtemp(prefix="numafit-lab-"))
        self.ca_file = self.dir / "ca.crt"
        self.cert_file = self.dir / "server.crt"  # valid for 127.0.0.1, localhost and NODE_IP
        self.key_file = self.dir / "server.key"
        self.token = secrets.token_hex(16)
        self._scheduler_token = secrets.token_hex(16)
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self._etcd = Etcd()
        self._first_nrt_versions = tuple(nrt_versions)
        self._nrt_versions: tuple[str, ...] = ()
        # Without controllers, nothing creates service accounts or lifts the not-ready taint.
        off = "ServiceAccount,TaintNodesByCondition" + ("" if runtime_classes else ",RuntimeClass")
        self._apiserver_args = [f"--disable-admission-plugins={off}", *apiserver_args]
        self._gates = [f"--feature-gates={each}=true" for each in feature_gates]
        self._serial = count()
        self._core: dict[str, Daemon] = {}
        self._spawned: list[Daemon] = []
        self._write_credentials()
        self.kubeconfig = self.kubeconfig_for_token(self.token)
        self.api = Api(self._port, self.ca_file, self.token)

    def __enter__(self) -> Self:
        try:
            self._core["etcd"] = self._run("etcd", self._etcd.flags(self.dir / "etcd"))
            self.start_apiserver()
            if self._first_nrt_versions:
                self.install_nrt_crd(self._first_nrt_versions)
            self._pristine = self._etcd.revision()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.api.close()
        for daemon in reversed([*self._core.values(), *self._spawned]):
            daemon.stop()
        shutil.rmtree(self.dir, ignore_errors=True)

    def reset(self) -> None:
        """Stop what was spawned and remove what was created, finalizers notwithstanding."""
        while self._spawned:
            self._spawned.pop().stop()
        if "kube-apiserver" not in self._core:
            self.start_apiserver()
        self._etcd.delete_newer(self._pristine, keep=_CRD_KEYS)
        if self._nrt_versions != self._first_nrt_versions:
            self.remove_nrt_crd()
            if self._first_nrt_versions:
                self.install_nrt_crd(self._first_nrt_versions)

    def create(self, *manifests: Json) -> Json:
        """Create the objects; returns the last as stored."""
        stored = [self.api.create(object_path(each).rpartition("/")[0], each) for each in manifests]
        return stored[-1]

    def apply(self, manifest: Json) -> Json:
        return self.api.apply(object_path(manifest), manifest)

    def get(self, manifest: Json) -> Json:
        return self.api.get(object_path(manifest))

    def delete(self, manifest: Json) -> None:
        self.api.delete(object_path(manifest))

    def wait_bound(self, pod: Json, timeout: float = 60) -> str:
        """The name of the pod's node, once it has one."""
        what = f"pod {pod['metadata']['name']} to be bound"
        return wait_for(lambda: self.get(pod)["spec"].get("nodeName"), what, timeout)

    def wait_unscheduled(self, pod: Json, timeout: float = 60) -> Json:
        """The PodScheduled condition, with `reason` and `message`, once an attempt has failed."""
        name = pod["metadata"]["name"]

        def failed() -> Json | None:
            stored = self.get(pod)
            if node := stored["spec"].get("nodeName"):
                raise LabError(f"pod {name} was bound to {node}")
            conditions = stored["status"].get("conditions", [])
            return next((each for each in conditions if each["type"] == "PodScheduled"), None)

        return wait_for(failed, f"the scheduler to give up on pod {name}", timeout)

    def install_nrt_crd(self, versions: Sequence[str] = ("v1alpha2",)) -> None:
        """Serve `versions`, in place of the CRD that is there and its objects."""
        self.remove_nrt_crd()
        self.api.apply(CRD_PATH, make_crd(versions))
        self._nrt_versions = tuple(versions)
        self._wait_until_served(self.api, [nrt_path(version) for version in versions])

    def remove_nrt_crd(self) -> None:
        self.api.delete(CRD_PATH)
        paths = [CRD_PATH, *map(nrt_path, self._nrt_versions)]
        wait_for(lambda: not any(self._serves(self.api, path) for path in paths), "the CRD to go")
        self._nrt_versions = ()

    def start_apiserver(self) -> None:
        flags = [
            f"--etcd-servers={self._etcd.url}",
            *self._serving_flags(self._port),
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--token-auth-file={self.dir}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self.key_file}",
            f"--service-account-signing-key-file={self.key_file}",
            "--enable-priority-and-fairness=false",
            *self._gates,
            *self._apiserver_args,
        ]
        self._core["kube-apiserver"] = self._run("kube-apiserver", flags)
        self._wait_until_served(self.api, [*_BOOTSTRAP, *map(nrt_path, self._nrt_versions)])

    def stop_apiserver(self) -> None:
        """Kill it; etcd keeps the objects."""
        self._core.pop("kube-apiserver").stop()

    def restart_apiserver(self) -> None:
        self.stop_apiserver()
        self.start_apiserver()

    def start_scheduler(
        self,
        extender_url: str | None = None,
        edit: Callable[[Json], object] | None = None,
        flags: Sequence[str] = (),
    ) -> Scheduler:
        """A ready kube-scheduler on the shipped configuration, which `edit` may change in place.

        Without a URL it has no extender: the stock scheduler, under the same profile name.
        """
        config = yaml.safe_load(SCHEDULER_CONFIG.read_text())
        kubeconfig = self.kubeconfig_for_token(self._scheduler_token)
        config.setdefault("clientConnection", {})["kubeconfig"] = str(kubeconfig)
        config["leaderElection"]["leaderElect"] = False
        if extender_url:
            config["extenders"][0]["urlPrefix"] = extender_url
        else:
            del config["extenders"]
        if edit:
            edit(config)
        file = self._new_file("scheduler", "json")
        file.write_text(json.dumps(config))
        port = free_port()
        command = [
            find_binary("kube-scheduler"),
            f"--config={file}",
            *self._serving_flags(port),
            "--authorization-always-allow-paths=/healthz,/readyz,/metrics,/metrics/resources",
            *self._gates,
            *flags,
        ]
        scheduler = Scheduler(command, self._new_file("kube-scheduler", "log"))
        self._spawned.append(scheduler)
        scheduler.api = Api(port, self.ca_file, "")
        self._wait_until_served(scheduler.api, ["/readyz"], scheduler)
        return scheduler

    def start_controller_manager(self, controllers: str = "*,-node-lifecycle-controller") -> Daemon:
        """The node lifecycle controller is off by default, as it would taint fake nodes."""
        return self.spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={controllers}",
            "--leader-elect=false",
            "--secure-port=0",
            f"--service-account-private-key-file={self.key_file}",
            f"--flex-volume-plugin-dir={self.dir}/flex",
        )

    def spawn(self, binary: str, *args: str) -> Daemon:
        """Run another program until the control plane stops or is reset."""
        self._spawned.append(self._run(binary, args))
        return self._spawned[-1]

    def kubectl(
        self, *args: str | Path, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.dir}/kubectl"]
        command = [find_binary("kubectl"), *options, *args]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        if check and result.returncode != 0:
            raise LabError(f"kubectl {' '.join(map(str, args))}: {result.stderr}")
        return result

    def kubeconfig_for_service_account(self, name: str, namespace: str = "default") -> Path:
        """The account must exist."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return self.kubeconfig_for_token(self.api.create(path, {"spec": {}})["status"]["token"])

    def kubeconfig_for_token(self, token: str) -> Path:
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        file = self._new_file("kubeconfig", "json")
        file.write_text(json.dumps(config))
        return file

    def _new_file(self, stem: str, suffix: str) -> Path:
        return self.dir / f"{stem}-{next(self._serial)}.{suffix}"

    def _run(self, binary: str, args: Sequence[str]) -> Daemon:
        return Daemon([find_binary(binary), *args], self._new_file(binary, "log"))

    def _serving_flags(self, port: int) -> list[str]:
        return [
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self.cert_file}",
            f"--tls-private-key-file={self.key_file}",
        ]

    def _wait_until_served(self, api: Api, paths: Sequence[str], *watched: Daemon) -> None:
        for path in paths:
            wait_for(lambda path=path: self._serves(api, path, *watched), path, 180, 0.1)

    def _serves(self, api: Api, path: str, *watched: Daemon) -> bool:
        for daemon in (*self._core.values(), *watched):
            daemon.check()
        try:
            api.get(path)
        except (OSError, ApiError):
            return False
        return True

    def _write_credentials(self) -> None:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        server = authority.issue_cert("127.0.0.1", "localhost", NODE_IP)
        server.cert_chain_pems[0].write_to_path(self.cert_file)
        server.private_key_pem.write_to_path(self.key_file)
        (self.dir / "tokens.csv").write_text(
            f"{self.token},admin,admin,system:masters\n"
            f"{self._scheduler_token},system:kube-scheduler,scheduler\n"
        )
