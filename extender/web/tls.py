"""A server certificate that follows its files when they are rotated."""

import logging
import ssl
from pathlib import Path

from extender.errors import InputError

log = logging.getLogger(__name__)


class Tls:
    """With `client_ca`, only clients whose certificate it signed get through the handshake."""

    def __init__(self, cert: str, key: str, client_ca: str | None = None) -> None:
        self.cert = cert
        self.key = key
        self.client_ca = client_ca
        self._context: ssl.SSLContext | None = None
        self._versions: list[tuple[int, ...]] = []

    def context(self) -> ssl.SSLContext:
        """The newest usable context. Only the first call can fail."""
        versions = [_version(path) for path in (self.cert, self.key, self.client_ca) if path]
        if self._context is None:
            self._context = self._load()
        elif versions != self._versions:
            try:
                self._context = self._load()
                log.info("loaded the new certificate", extra={"file": self.cert})
            except InputError as error:
                # Most likely one file of the pair is written and the other is not yet.
                log.warning("keeping the previous certificate: %s", error)
        self._versions = versions
        return self._context

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        _require_readable("TLS certificate", self.cert)
        _require_readable("TLS key", self.key)
        try:
            context.load_cert_chain(self.cert, self.key, password=self._refuse_password)
        except OSError as error:
            mismatch = getattr(error, "reason", "") == "KEY_VALUES_MISMATCH"
            problem = "do not belong together" if mismatch else "are not a PEM certificate and key"
            raise InputError(f"TLS files {self.cert} and {self.key} {problem}") from error
        if self.client_ca:
            _require_readable("client CA", self.client_ca)
            try:
                context.load_verify_locations(self.client_ca)
            except OSError as error:
                raise InputError(f"client CA {self.client_ca} is not a PEM certificate") from error
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def _refuse_password(self) -> str:
        """OpenSSL would otherwise ask on the terminal."""
        raise InputError(f"TLS key {self.key} is encrypted; give one without a passphrase")


def tls_of(cert: str | None, key: str | None, client_ca: str | None = None) -> Tls | None:
    """None if no file is given."""
    if cert and key:
        return Tls(cert, key, client_ca)
    if cert or key or client_ca:
        raise InputError("for TLS, give both --tls-cert and --tls-key")
    return None


def _require_readable(role: str, path: str) -> None:
    try:
        Path(path).open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read the {role} {path}: {error.strerror}") from error


def _version(path: str) -> tuple[int, ...]:
    try:
        status = Path(path).stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
