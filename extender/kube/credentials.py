"""Finds the cluster and who we are in it, by the rules of the `kubernetes` package."""

import os
import re
import threading
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import urllib3
from kubernetes import client, config
from kubernetes.client.rest import RESTClientObject
from urllib3 import exceptions

from extender.errors import ClusterError
from extender.kube.exec_plugin import load_kubeconfig

# Connections kept open. More are made when needed, so a request never waits for another.
_POOL_SIZE = 64
_SECONDS_BETWEEN_RELOADS = 1.0


class Route(NamedTuple):
    """What one request needs."""

    server: str
    pool: urllib3.PoolManager
    authorization: str | None
    proxy: str  # for messages; empty if there is none


class Credentials:
    """`other_server` is one that takes the API server's credentials: a kubelet."""

    def __init__(
        self,
        kubeconfig: str | None,
        context: str | None,
        *,
        other_server: str | None = None,
        ca_file: str | None = None,
    ) -> None:
        self._other_server, self._ca_file = other_server, ca_file
        self._kubeconfig = choose_kubeconfig(kubeconfig, context)
        self._context = context
        self._lock = threading.Lock()
        self._reloaded_at = -_SECONDS_BETWEEN_RELOADS
        self._load()

    @property
    def server(self) -> str:
        return self._other_server or str(self._configuration.host)

    def route(self) -> Route:
        with self._lock:
            if self._process != os.getpid():
                self._load()  # A forked worker must not share its parent's connections.
            try:
                # This renews a token that is about to expire.
                token = self._configuration.auth_settings().get("BearerToken", {}).get("value")
            except (config.ConfigException, OSError) as error:
                raise ClusterError(f"cannot renew the token for {self.server}: {error}") from error
            proxy = "" if type(self._pool) is urllib3.PoolManager else _proxy(self._configuration)
            return Route(self.server, self._pool, token.strip() if token else None, proxy)

    def reload(self) -> None:
        """Read the files again, in case a token or a certificate has been rotated."""
        with self._lock:
            if time.monotonic() - self._reloaded_at >= _SECONDS_BETWEEN_RELOADS:
                self._reloaded_at = time.monotonic()
                self._load()

    def _load(self) -> None:
        configuration = _read_configuration(self._kubeconfig, self._context)
        configuration.connection_pool_maxsize = _POOL_SIZE
        if self._other_server:
            configuration.verify_ssl, configuration.tls_server_name = True, None
            configuration.ssl_ca_cert = self._ca_file or configuration.ssl_ca_cert
            configuration.proxy = None
        self._pool = _make_pool(configuration)
        self._configuration = configuration
        self._process = os.getpid()


def _make_pool(configuration: Any) -> urllib3.PoolManager:
    try:
        with warnings.catch_warnings(action="ignore", category=exceptions.DependencyWarning):
            pool: urllib3.PoolManager = RESTClientObject(configuration).pool_manager
    except (ImportError, ValueError) as error:
        fix = (
            "a SOCKS proxy needs `pip install PySocks`"
            if isinstance(error, ImportError)
            else "it must be http://, https:// or socks5://, and then HOST:PORT"
        )
        raise ClusterError(
            f"cannot use the proxy {_proxy(configuration)}: {fix}. It comes from the kubeconfig's"
            " proxy-url, or else from HTTPS_PROXY or ALL_PROXY; NO_PROXY exempts a server"
        ) from None  # urllib3's own message may quote the password
    return pool


def _proxy(configuration: Any) -> str:
    """Its URL, less the user and password."""
    return re.sub(r"^(\w+://)?.*@", r"\1", " ".join(str(configuration.proxy).split()))


def choose_kubeconfig(given: str | None, context: str | None) -> str | None:
    """The kubeconfig's path, or list of paths. None means the pod's service account."""
    if named := given or os.environ.get("KUBECONFIG"):
        if not any(Path(path).expanduser().exists() for path in named.split(os.pathsep) if path):
            raise ClusterError(f"{'kubeconfig' if given else '$KUBECONFIG'} {named}: no such file")
        return named
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not context:
        return None
    default = Path("~/.kube/config").expanduser()
    if default.exists():
        return str(default)
    raise ClusterError(
        "no cluster is configured: pass --kubeconfig FILE or set KUBECONFIG."
        " A command that takes --snapshot PATH can read saved objects instead"
    )


def _read_configuration(kubeconfig: str | None, context: str | None) -> Any:
    configuration = client.Configuration()
    configuration.host = ""  # The package's default is localhost.
    source = f"kubeconfig {kubeconfig}" if kubeconfig else "the pod's service account"
    try:
        if kubeconfig:
            load_kubeconfig(kubeconfig, context, configuration)
        else:
            config.load_incluster_config(configuration)
    except (AttributeError, KeyError, TypeError) as error:
        raise ClusterError(
            f"cannot use {source}: it is not laid out as a kubeconfig ({error})"
        ) from error
    except Exception as error:  # The package lets YAML, base64 and file errors through.
        raise ClusterError(f"cannot use {source}: {' '.join(str(error).split())}") from error
    if not configuration.host:
        raise ClusterError(f"cannot use {source}: its cluster has no `server`")
    if "://" not in configuration.host:
        raise ClusterError(
            f"cannot use {source}: the server {configuration.host!r} must start with https://"
        )
    return configuration
