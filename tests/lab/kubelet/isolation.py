"""A private network, with nothing but loopback, for kubelets and all that talks to them."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tests.lab import jail
from tests.lab.binaries import find_binary
from tests.lab.control_plane import NODE_IP
from tests.lab.process import Daemon, Jail, LabError

_THIS_NETWORK = Path("/proc/thread-self/ns/net")


class IsolationUnavailableError(LabError):
    """This machine cannot run real kubelets."""


@contextmanager
def isolated() -> Iterator[None]:
    """Put this thread, and the threads and programs that it starts, on the private network.

    Every use enters the same network. Nothing can be downloaded from there, so the Kubernetes
    programs are fetched first.
    """
    private = _private_network()
    for name in ("etcd", "kube-apiserver", "kubelet", "kubectl"):
        find_binary(name)
    with _THIS_NETWORK.open() as previous:
        jail.join_network(private)
        try:
            yield
        finally:
            jail.join_network(previous.fileno())


def node_dir() -> Path:
    """A new folder for one kubelet; in memory, because it syncs a checkpoint for each container."""
    if not os.path.samestat(_THIS_NETWORK.stat(), os.fstat(_private_network())):
        raise LabError("a kubelet must be started inside `with isolated():`")
    return Path(tempfile.mkdtemp(prefix="numafit-node-", dir="/dev/shm"))


@cache
def _private_network() -> int:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise IsolationUnavailableError("real kubelets need root on Linux")
    if not shutil.which("ip"):
        raise IsolationUnavailableError("real kubelets need `ip`; install iproute2")
    try:
        _try_jail()
        with ThreadPoolExecutor(1) as throwaway:
            return throwaway.submit(_create_network).result()
    except (OSError, LabError, subprocess.CalledProcessError) as error:
        cause = str(error).strip().splitlines()[-1]
        raise IsolationUnavailableError(
            f"real kubelets need network and mount namespaces on Linux 5.12+ ({cause})"
        ) from error


def _try_jail() -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        probe = Daemon(["/bin/sh", "-c", ":"], Path(folder, "log"), jail=Jail(Path(folder)))
        if probe.wait() != 0:
            probe.check()


def _create_network() -> int:
    jail.create_network()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{NODE_IP}/32", "dev", "lo"], check=True)
    return os.open(_THIS_NETWORK, os.O_RDONLY)
