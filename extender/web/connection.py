"""A client's connection, which keeps track of how long the client has made us wait."""

import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from extender.address import Address

Result = TypeVar("Result")

_LINGER_SECONDS = 2.0
_LINGER_READ_SIZE = 1 << 18


class Connection:
    """Stands in for both gunicorn's connection and its socket."""

    def __init__(self, raw: socket.socket, client: Any, listener: Address) -> None:
        self.client = client
        self.server = listener
        self.has_served = False
        self.is_idle = True
        self.waiting_since: float | None = time.monotonic()
        self._waited = 0.0
        self._raw = raw
        self._closing = threading.Lock()

    @property
    def sock(self) -> "Connection":
        return self

    def kept_waiting(self, now: float) -> float:
        """Seconds that the client has cost this request, if we are waiting for it now; else 0."""
        since = self.waiting_since
        return 0.0 if since is None else self._waited + now - since

    def expect_request(self) -> None:
        self.is_idle, self._waited = True, 0.0

    def handshake(self) -> None:
        if isinstance(self._raw, ssl.SSLSocket):
            self.is_idle = False
            self._wait_for(self._raw.do_handshake)

    def recv(self, size: int) -> bytes:
        data = self._wait_for(self._raw.recv, size)
        if self.is_idle:
            self.is_idle, self._waited = False, 0.0
        return data

    def sendall(self, data: bytes) -> None:
        self._wait_for(self._raw.sendall, data)

    def send(self, data: bytes) -> int:
        self.sendall(data)
        return len(data)

    def gettimeout(self) -> float:
        """Zero stops gunicorn from changing the socket's mode to write an error page."""
        return 0.0

    def has_hung_up(self) -> bool:
        """While a request is being answered: a client that waits for the answer sends nothing."""
        with self._closing:
            if self._raw.fileno() < 0:
                return True
            poller = select.poll()
            poller.register(self._raw, select.POLLIN)
            return bool(poller.poll(0))

    def drop(self) -> None:
        """Wake the connection's thread, from another, with the end of the stream."""
        self._shutdown(socket.SHUT_RDWR)

    def linger(self) -> None:
        """Closing with unread data sends a reset, which can cost the client our reply."""
        self._shutdown(socket.SHUT_WR)
        self.expect_request()
        deadline = time.monotonic() + _LINGER_SECONDS
        with suppress(OSError):
            while (left := deadline - time.monotonic()) > 0:
                self._raw.settimeout(left)
                if not self._wait_for(self._raw.recv, _LINGER_READ_SIZE):
                    break

    def close(self) -> None:
        with self._closing:
            self._raw.close()

    def _shutdown(self, how: int) -> None:
        # SSLSocket's own method would pull the TLS state from under a thread that is reading.
        with self._closing, suppress(OSError):
            socket.socket.shutdown(self._raw, how)

    def _wait_for(self, call: Callable[..., Result], *arguments: object) -> Result:
        self.waiting_since = started = time.monotonic()
        try:
            return call(*arguments)
        finally:
            self.waiting_since = None
            self._waited += time.monotonic() - started


def hang_up_of(environ: Mapping[str, Any]) -> Callable[[], bool]:
    """Tells whether the client of this request has gone."""
    connection = environ.get("gunicorn.socket")
    return connection.has_hung_up if isinstance(connection, Connection) else bool
