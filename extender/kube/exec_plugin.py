"""Reports an exec plugin that fails. The `kubernetes` package logs it, and goes on anonymously."""

import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kubernetes.config import ConfigException
from kubernetes.config.dateutil import parse_rfc3339
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import FileOrData, KubeConfigLoader, KubeConfigMerger

from extender.fields import Json

log = logging.getLogger(__name__)

# With one of these, kubectl does not need the plugin either.
_OTHER_CREDENTIALS = ("client-certificate", "client-certificate-data", "username")
_LONGEST_CAUSE = 600


def load_kubeconfig(paths: str, context: str | None, configuration: Any) -> None:
    """The package's `load_kube_config`, which writes nothing back."""
    merged = KubeConfigMerger(paths).config
    loader: KubeConfigLoader = _Loader(merged, context, config_base_path=None)  # type: ignore[no-untyped-call]
    loader.load_and_set(configuration)


class _Loader(KubeConfigLoader):
    _user: Any
    _cluster: Any
    expiry: datetime

    def _load_from_exec_plugin(self) -> bool:
        if "exec" not in self._user:
            return False
        try:
            self._take(self._run_plugin())
        except Exception as error:  # The package checks little of what a plugin prints.
            plugin = self._user.value["exec"] or {}
            problem = f"its exec plugin {plugin.get('command', '')!r} {_describe(error, plugin)}"
            # A token is renewed five minutes before it expires.
            is_valid = hasattr(self, "expiry") and datetime.now(UTC) < self.expiry
            if not (is_valid or any(map(self._user.safe_get, _OTHER_CREDENTIALS))):
                raise ConfigException(problem) from error
            log.warning("the kubeconfig's user can still log in, but %s", problem)
            return False
        return True

    def _run_plugin(self) -> Json:
        folder = Path(self._cluster.path).absolute().parent
        try:
            status: Json = ExecProvider(self._user["exec"], folder, self._cluster).run()
        except AttributeError as error:
            if error.name != "strip":
                raise
            # On a terminal the plugin writes to it, and the package trips over the lack of text.
            raise ConfigException("see its own message above") from error
        return status

    def _take(self, status: Json) -> None:
        if status.get("token"):
            self.token = f"Bearer {status['token']}"
        elif status.get("clientCertificateData") and status.get("clientKeyData"):
            self.cert_file, self.key_file = (
                FileOrData(status, None, key, base64_file_content=False).as_file()
                for key in ("clientCertificateData", "clientKeyData")
            )
        else:
            raise ConfigException("it gave neither a token nor a certificate with its key")
        if expiry := status.get("expirationTimestamp"):
            self.expiry = parse_rfc3339(expiry)


def _describe(error: Exception, plugin: Json) -> str:
    if isinstance(error, FileNotFoundError):
        text = f"was not found. {plugin.get('installHint') or 'Install it, or put it on PATH'}"
    elif isinstance(error, OSError):
        text = f"cannot be run: {error.strerror}"
    else:
        text = f"failed: {str(error).removeprefix('exec: ')}"
    return " ".join(text.split())[:_LONGEST_CAUSE]
