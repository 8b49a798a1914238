"""The real programs, fetched from conda-forge on first use and kept in a cache folder."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from .process import LabError

_ATTEMPTS = 2
# conda-forge has no later one.
KUBE_VERSION = os.environ.get("KUBE_VERSION") or "1.34"
KUBELET_VERSION = os.environ.get("KUBELET_VERSION") or KUBE_VERSION
_SERVER = f"kubernetes-server {KUBE_VERSION}.*"
_PACKAGES = {
    "etcd": "etcd",
    "kube-apiserver": _SERVER,
    "kube-controller-manager": _SERVER,
    "kube-scheduler": _SERVER,
    "kubelet": f"kubernetes-server {KUBELET_VERSION}.*",
    "kubectl": "kubernetes-client 1.34.*",
    "prometheus": "prometheus",
    "helm": "kubernetes-helm",
}


class BinaryUnavailableError(LabError):
    """The platform has no build of a program, or it could not be downloaded."""


def find_binary(name: str) -> Path:
    """From $KUBE_BIN_DIR if it is there, else from conda-forge; what that lacks, from PATH."""
    override = os.environ.get("KUBE_BIN_DIR")
    if override and (found := shutil.which(name, path=override)):
        return Path(found).absolute()
    if name not in _PACKAGES:
        if found := shutil.which(name):
            return Path(found)
        raise BinaryUnavailableError(
            f"{name} is not on PATH; install it from your system's packages"
        )
    path = _installed(_PACKAGES[name]) / "bin" / name
    if not path.exists():
        raise BinaryUnavailableError(f"conda-forge has no {name} for {_platform()}")
    return path


def _platform() -> str:
    return f"{platform.system()} on {platform.machine()}"


def _installed(spec: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "numafit-lab"
    prefix = cache / re.sub(r"[^\w.]+", "-", spec).strip(".-")
    complete = prefix / ".complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():  # whoever held the lock may have installed it
                _install(spec, prefix)
                complete.touch()
    return prefix


def _install(spec: str, prefix: Path) -> None:
    print(f"fetching {spec} from conda-forge into {prefix}", file=sys.stderr)
    command = [sys.executable, "-I", Path(__file__).with_name("install.py"), spec, prefix]
    for _ in range(_ATTEMPTS):
        shutil.rmtree(prefix, ignore_errors=True)
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode == 0:
            return
    raise BinaryUnavailableError(
        f"cannot get {spec} from conda-forge for {_platform()}; set KUBE_BIN_DIR to a folder "
        f"with your own builds. The cause: {result.stderr.strip()[-500:]}"
    )
