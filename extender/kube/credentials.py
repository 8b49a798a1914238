"""Finds the cluster and who we are in it, by the rules of the `kubernetes` package."""

import os
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import urllib3
from kubernetes import client, config
from kubernetes.client.rest import RESTClientObject

from extender.errors import ClusterError

# Connections kept open. More are made when needed, so a request never waits for another.
_POOL_SIZE = 64
_SECONDS_BETWEEN_RELOADS = 1.0


class Route(NamedTuple):
    """What one request needs."""

    server: str
    pool: urllib3.PoolManager
    authorization: str | None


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
        self._kubeconfig = _choose_kubeconfig(kubeconfig, context)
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
            return Route(self.server, self._pool, token.strip() if token else None)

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
        self._pool: urllib3.PoolManager = RESTClientObject(configuration).pool_manager
        self._configuration = configuration
        self._process = os.getpid()


def _choose_kubeconfig(given: str | None, context: str | None) -> str | None:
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
            config.load_kube_config(kubeconfig, context, configuration, persist_config=False)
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
