"""A loopback proxy in front of the lab's API server that breaks the requests you choose.

    with FaultProxy(control) as proxy:       # give proxy.kubeconfig to the program under test
        fault = proxy.inject(lose_reply, "POST .*/binding", times=1)
        proxy.inject(refuse(429, retry_after=1), "GET /api/v1/pods")
        proxy.hang_watches("nodes")
        proxy.heal()

A pattern is a regular expression, searched for in "METHOD /path?query".
"""

import http.client
import json
import re
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from .control_plane import ControlPlane

Action = Callable[["_Exchange", "Fault"], None]


@dataclass
class Fault:
    action: Action
    pattern: str
    times: int | None
    hits: int = 0
    lifted: threading.Event = field(default_factory=threading.Event)

    def lift(self) -> None:
        """Stop matching, and let go of the requests that it holds."""
        self.lifted.set()

    def matches(self, line: str) -> bool:
        spent = self.lifted.is_set() or self.hits == self.times
        return not spent and re.search(self.pattern, line) is not None


def drop(exchange: "_Exchange", fault: Fault) -> None:
    """Close the connection. The API server never sees the request."""
    exchange.close_connection = True


def hang(exchange: "_Exchange", fault: Fault) -> None:
    """Say nothing until the fault is lifted, then drop."""
    fault.lifted.wait()
    drop(exchange, fault)


def lose_reply(exchange: "_Exchange", fault: Fault) -> None:
    """The request takes effect, and then the connection closes."""
    exchange.forward(before_reply=exchange.cut)


def expire(exchange: "_Exchange", fault: Fault) -> None:
    """Answer a watch as the API server does when the version is too old: a 410 inside a 200."""
    exchange.answer(200, {"type": "ERROR", "object": _status(410, "too old resource version")})


def refuse(status: int, *, retry_after: int | None = None, message: str = "injected") -> Action:
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return lambda exchange, _: exchange.answer(status, _status(status, message), headers)


def slow_request(seconds: float | None = None) -> Action:
    """Pass the request on after `seconds`, or when the fault is lifted."""

    def action(exchange: _Exchange, fault: Fault) -> None:
        fault.lifted.wait(seconds)
        exchange.forward()

    return action


def slow_reply(seconds: float | None = None) -> Action:
    """The request takes effect at once; the reply waits for `seconds`, or the fault's lifting."""
    return lambda exchange, fault: exchange.forward(lambda: fault.lifted.wait(seconds))


def _status(code: int, message: str) -> dict[str, object]:
    return {"kind": "Status", "status": "Failure", "code": code, "message": message}


class FaultProxy(ThreadingHTTPServer):
    """Context manager. It passes on the client's own token, so RBAC applies as usual."""

    request_queue_size = 256

    def __init__(self, control: ControlPlane) -> None:
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.control = control
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.kubeconfig = self.reroute(control.kubeconfig)
        self.requests: list[str] = []  # every "METHOD /path?query" so far
        self.watches: set[_Exchange] = set()
        self.upstream_tls = ssl.create_default_context(cafile=control.ca_file)
        self._faults: list[Fault] = []
        self._lock = threading.Lock()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(control.cert_file, control.key_file)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.heal()
        self.drop_watches()
        self.server_close()

    def reroute(self, kubeconfig: Path) -> Path:
        """A copy of one of the control plane's kubeconfigs that points at the proxy."""
        copy = kubeconfig.with_stem(f"{kubeconfig.stem}-via-{self.server_port}")
        copy.write_text(kubeconfig.read_text().replace(self.control.url, self.url))
        return copy

    def inject(self, action: Action, pattern: str = "", *, times: int | None = None) -> Fault:
        """Applies to new requests. The first fault that matches wins."""
        self._faults.append(fault := Fault(action, pattern, times))
        return fault

    def heal(self) -> None:
        """Lift every fault. A watch that hangs stays so: the client has to notice."""
        for fault in self._faults:
            fault.lift()

    def open_watches(self, pattern: str = "") -> list["_Exchange"]:
        return [each for each in self.watches.copy() if re.search(pattern, each.line)]

    def drop_watches(self, pattern: str = "") -> None:
        for watch in self.open_watches(pattern):
            watch.cut()

    def hang_watches(self, pattern: str = "") -> None:
        """The open watches fall silent for good, and stay open."""
        for watch in self.open_watches(pattern):
            watch.muted = True

    def seen(self, pattern: str) -> list[str]:
        return [line for line in self.requests if re.search(pattern, line)]

    def fault_for(self, line: str) -> Fault | None:
        with self._lock:
            self.requests.append(line)
            fault = next((each for each in self._faults if each.matches(line)), None)
            if fault:
                fault.hits += 1
            return fault


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: FaultProxy
    muted = False

    def handle(self) -> None:
        with suppress(OSError, http.client.HTTPException):  # either side hung up
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def dispatch(self) -> None:
        self.line = f"{self.command} {self.path}"
        self._body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if fault := self.server.fault_for(self.line):
            fault.action(self, fault)
        else:
            self.forward()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = dispatch  # noqa: N815

    def answer(self, status: int, value: object, headers: dict[str, str] | None = None) -> None:
        body = json.dumps(value).encode() + b"\n"
        self._start_reply(status, {"Content-Type": "application/json", **(headers or {})})
        self._write_chunk(body)
        self._write_chunk(b"")

    def forward(self, before_reply: Callable[[], object] = lambda: None) -> None:
        upstream = http.client.HTTPSConnection(
            self.server.control.url.removeprefix("https://"), context=self.server.upstream_tls
        )
        with closing(upstream):
            upstream.request(self.command, self.path, self._body, dict(self.headers))
            response = upstream.getresponse()
            before_reply()
            kept = ("Content-Type", "Content-Encoding", "Retry-After")
            headers = {name: value for name, value in response.getheaders() if name in kept}
            self._start_reply(response.status, headers)
            if "watch=true" in self.path:
                self.server.watches.add(self)
            try:
                self._relay(response)
            finally:
                self.server.watches.discard(self)

    def cut(self) -> None:
        self.server.watches.discard(self)
        with suppress(OSError):
            socket.socket.shutdown(self.connection, socket.SHUT_RDWR)

    def _relay(self, response: http.client.HTTPResponse) -> None:
        while data := response.read1(1 << 16):
            if not self.muted:
                self._write_chunk(data)
        if self.muted:
            self.rfile.read()  # until the client gives up
        else:
            self._write_chunk(b"")

    def _start_reply(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()

    def _write_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
