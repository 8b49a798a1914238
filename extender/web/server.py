"""gunicorn, embedded: the user types no gunicorn command."""

import logging
import mmap
import os
import resource
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from wsgiref.types import WSGIApplication

from gunicorn import glogging
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.errors import HaltServer

from extender.address import Address
from extender.errors import InputError, NumafitError
from extender.web.tls import Tls
from extender.web.worker import STOP_SIGNALS, Listener, Worker

__all__ = ["Tls", "listener_of", "run_server", "temporary_folder"]

log = logging.getLogger(__name__)

_OPEN_FILES = 8192
_BACKLOG = 2048
_LONGEST_FAILURE = 4096
_SETTINGS = {
    "worker_class": Worker,
    "keepalive": 3600,  # Longer than any client's: a POST that meets our close is not sent again.
    "timeout": 120,  # For a frozen interpreter only; the heartbeat has a thread of its own.
    "graceful_timeout": 25,  # Inside a pod's default grace period of 30 s.
    "control_socket_disable": True,
    "forwarded_allow_ips": "",
    "sendfile": False,
}


def run_server(
    make_app: Callable[[], WSGIApplication],
    binds: Sequence[Address],
    *,
    workers: int = 1,
    threads: int = 512,
    tls: Tls | None = None,
    plain_binds: Sequence[Address] = (),
    on_exit: Callable[[], None] | None = None,
    stall_timeout: float = 30.0,
) -> None:
    """Serve until a signal says to stop.

    `tls` applies to `binds`, and never to `plain_binds`. `make_app` runs in each worker after the
    fork, and `on_exit` runs there after its last request. `threads` bounds the connections of
    each listener in each worker; past it, the slowest client is dropped. So is any client that
    keeps one request waiting for `stall_timeout` seconds in all.
    """
    if tls:
        tls.context()
    listeners = [Listener(address, tls) for address in binds]
    listeners += [Listener(address, None) for address in plain_binds]
    if len({listener.address for listener in listeners}) < len(listeners):
        raise InputError("each listener needs an address of its own")
    _allow_open_files()
    settings = _SETTINGS | {
        "bind": [f"fd://{sock.detach()}" for sock in [_listen(each) for each in listeners]],
        "workers": workers,
        "threads": threads,
        "worker_connections": 2 * threads,
        "logger_class": _Logger,
        "worker_tmp_dir": temporary_folder(),
    }
    _Application(make_app, on_exit or (lambda: None), listeners, stall_timeout, settings).run()


def listener_of(environ: Mapping[str, Any]) -> Address:
    """The address, as given to `run_server`, that a request came in on. No header changes it."""
    return Address(environ["SERVER_NAME"], int(environ["SERVER_PORT"]))


def _listen(listener: Listener) -> socket.socket:
    """Bound here, because gunicorn would try for five seconds and log each attempt."""
    host = listener.address.host
    try:
        return socket.create_server(
            listener.address,
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            backlog=_BACKLOG,
            dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
        )
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(f"cannot listen on {listener.address}: {cause}") from error


def temporary_folder() -> str:
    os.environ.setdefault("TMP", "/dev/shm")  # after $TMPDIR; a container's root may be read-only
    try:
        return tempfile.gettempdir()
    except OSError as error:
        raise InputError("the server needs one writable folder: /dev/shm or $TMPDIR") from error


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@dataclass
class _Application(BaseApplication):  # type: ignore[misc]
    make_app: Callable[[], WSGIApplication]
    on_exit: Callable[[], None]
    listeners: list[Listener]
    stall_timeout: float
    settings: Mapping[str, object]
    # Only the master keeps the writing end, so a worker sees at once when it is gone.
    lifeline: tuple[int, int] = field(default_factory=os.pipe)
    # Shared memory, in which a worker tells the master why it could not start.
    failure: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, _LONGEST_FAILURE))

    def __post_init__(self) -> None:
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.settings.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        try:
            return self.make_app()
        except NumafitError as error:
            cause = str(error).encode(errors="replace")[:_LONGEST_FAILURE]
            self.failure[:] = cause.ljust(_LONGEST_FAILURE, b"\0")  # over another worker's
            sys.exit(Arbiter.APP_LOAD_ERROR)

    def run(self) -> None:
        master = os.getpid()
        # When a worker has said why it failed, gunicorn's own account only hides that.
        _Logger.target.addFilter(lambda _: not self.failure[0])
        try:
            _Master(self).run()
        except (SystemExit, Exception) as stop:
            if os.getpid() != master:
                raise
            if self.failure[0]:
                raise NumafitError(self.failure[:].rstrip(b"\0").decode(errors="replace")) from None
            if not isinstance(stop, SystemExit) or stop.code:
                raise


class _Master(Arbiter):  # type: ignore[misc]
    def spawn_worker(self) -> Any:
        # A signal that reached the worker before it had its own handlers would be lost.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            return super().spawn_worker()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def reap_workers(self) -> None:
        try:
            super().reap_workers()
        except HaltServer:
            # The listeners close first. A worker that fails after that must not cut the stop short.
            if self.LISTENERS:
                raise

    def handle_term(self) -> None:
        log.info("stopping")
        super().handle_term()

    def _ignore(self) -> None:
        """gunicorn would add or replace workers, and two caches must never run side by side."""

    handle_hup = handle_term
    handle_ttin = handle_ttou = handle_usr2 = _ignore


class _Logger(glogging.Logger):  # type: ignore[misc]
    """Hands gunicorn's messages to our handlers. Its routine ones count as debugging."""

    target = logging.getLogger("gunicorn")

    def setup(self, cfg: Any) -> None:
        self.error_log = self.target

    def info(self, message: str, *args: object, **kwargs: Any) -> None:
        self.debug(message, *args, **kwargs)

    def access(self, *_: object) -> None:
        """Requests are counted in metrics, not logged."""
