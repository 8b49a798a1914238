"""gunicorn's `gthread` worker, with a thread for each connection in place of a shared pool.

The stock worker never drops a client that stalls in mid-request, so such clients take every thread
in the end. The webhook's port is open to the cluster, so a second server for the status port would
not cure that. Here the slowest client is dropped, and each listener has its own allowance. It also
spares every request two hand-overs between threads, each of which waits for the interpreter lock.
"""

import logging
import os
import select
import selectors
import signal
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from gunicorn import http
from gunicorn.workers.gthread import ThreadWorker

from extender.address import Address
from extender.web.connection import Connection
from extender.web.tls import Tls

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_TICK = 1.0
_TICK_WHILE_STOPPING = 0.02
# Long enough for a request that is already on its way, and for one that is half sent.
_IDLE_WHILE_STOPPING = 0.2
_STALL_WHILE_STOPPING = 2.0
_MOST_UNREAD_BODY = 1 << 16


@dataclass
class Listener:
    address: Address
    tls: Tls | None
    connections: set[Connection] = field(default_factory=set)


class Worker(ThreadWorker):  # type: ignore[misc]
    alive: bool

    def init_signals(self) -> None:
        super().init_signals()
        threading.Thread(target=self._follow_master, name="heartbeat", daemon=True).start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self.booted:
            sys.exit(0)
        self.alive = False

    def run(self) -> None:
        self.poller.register(self.PIPE[0], selectors.EVENT_READ)  # Signals are written here.
        for sock, listener in zip(self.sockets, self.app.listeners, strict=True):
            self.poller.register(sock, selectors.EVENT_READ, listener)
            if self.age == 1:  # Said once, and only when start-up can no longer fail.
                bound = Address(listener.address.host, sock.getsockname()[1])
                log.info("listening on %s://%s", "https" if listener.tls else "http", bound)
        next_sweep = 0.0
        while self.alive:
            self._accept_for(_TICK)
            if time.monotonic() >= next_sweep:
                self._drop_overdue(self.cfg.keepalive, self.app.stall_timeout)
                next_sweep = time.monotonic() + _TICK
        self._finish_requests()
        self.app.on_exit()

    def _follow_master(self) -> None:
        """In its own thread, so that a long start-up is not taken for a hang."""
        lifeline, masters_end = self.app.lifeline
        os.close(masters_end)
        while not select.select([lifeline], [], [], _TICK)[0]:
            self.notify()
        os._exit(1)  # The master was killed; its successor needs the port.

    def _accept_for(self, seconds: float) -> None:
        for key, _ in self.poller.select(seconds):
            if key.data is None:
                os.read(key.fd, 512)
            else:
                self._accept(key.fileobj, key.data)

    def _accept(self, sock: Any, listener: Listener) -> None:
        try:
            raw, client = sock.accept()
        except (BlockingIOError, ConnectionError):
            return  # Another worker took it, or the client left.
        except OSError as error:
            log.warning("cannot accept on %s: %s", listener.address, error.strerror)
            self._make_room(listener)
            time.sleep(0.1)
            return
        try:
            raw.setblocking(True)
            if listener.tls:
                context = listener.tls.context()
                raw = context.wrap_socket(raw, server_side=True, do_handshake_on_connect=False)
        except OSError:
            raw.close()
            return
        connection = Connection(raw, client, listener.address)
        if len(listener.connections) >= self.cfg.threads and not self._make_room(listener):
            log.warning("turned a client away: all threads of %s are busy", listener.address)
            connection.close()
            return
        listener.connections.add(connection)
        try:
            threading.Thread(target=self._serve, args=(connection, listener), daemon=True).start()
        except RuntimeError as error:
            log.warning("turned a client away: %s", error)
            listener.connections.discard(connection)
            connection.close()
            self._make_room(listener)

    def _make_room(self, listener: Listener) -> bool:
        """Drop the slowest client. One that is resting between requests goes last."""
        now = time.monotonic()
        waiting = [each for each in listener.connections.copy() if each.kept_waiting(now) > 0]
        if not waiting:
            return False
        slowest = max(
            waiting,
            key=lambda each: (not (each.has_served and each.is_idle), each.kept_waiting(now)),
        )
        listener.connections.discard(slowest)
        slowest.drop()
        return True

    def _connections(self) -> Iterator[Connection]:
        for listener in self.app.listeners:
            yield from listener.connections.copy()

    def _drop_overdue(self, idle: float, stalled: float) -> None:
        now = time.monotonic()
        for connection in self._connections():
            if connection.kept_waiting(now) > (idle if connection.is_idle else stalled):
                connection.drop()

    def _finish_requests(self) -> None:
        self._accept_for(0)
        for sock in self.sockets:
            self.poller.unregister(sock)
            sock.close()
        started = time.monotonic()
        # The master kills us at `graceful_timeout`; leave a moment for `on_exit`.
        while any(self._connections()):
            elapsed = time.monotonic() - started
            if elapsed > self.cfg.graceful_timeout - 2:
                log.warning("stopping with requests unfinished")
                return
            if elapsed > _IDLE_WHILE_STOPPING:
                self._drop_overdue(0, _STALL_WHILE_STOPPING)
            time.sleep(_TICK_WHILE_STOPPING)

    def _serve(self, connection: Connection, listener: Listener) -> None:
        try:
            connection.handshake()
            self._answer_requests(connection)
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
            pass
        except ssl.SSLError as error:
            cause = getattr(error, "verify_message", None) or error.reason
            log.warning("TLS failed: %s", cause, extra={"client": connection.client[0]})
        except OSError as error:
            log.debug("connection lost: %s", error, extra={"client": connection.client[0]})
        finally:
            connection.linger()
            connection.close()
            listener.connections.discard(connection)

    def _answer_requests(self, connection: Connection) -> None:
        parser = http.get_parser(self.cfg, connection, connection.client)
        while True:
            request = None
            connection.expect_request()
            try:
                request = next(parser)
                connection.is_idle = False
                if not self.handle_request(request, connection):
                    return
                if not parser.finish_body(max_bytes=_MOST_UNREAD_BODY):
                    return
            except (StopIteration, http.errors.NoMoreData):
                return
            except OSError:
                raise
            except Exception as error:
                self.handle_error(request, connection, connection.client, error)
                return
            connection.has_served = True
