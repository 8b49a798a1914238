"""The agent's `/healthz`, `/readyz` and `/metrics`. gunicorn would double its memory."""

import socket
import threading
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from extender.address import Address
from extender.agent.loop import Loop
from extender.errors import InputError


def serve_probes(address: Address, loop: Loop) -> None:
    checks = {"/healthz": loop.why_unhealthy, "/readyz": loop.why_not_ready}

    class Handler(MetricsHandler):
        registry, timeout = loop.registry, 10

        def do_GET(self) -> None:  # noqa: N802
            path = self.path.partition("?")[0]
            if path == "/metrics":
                return super().do_GET()
            if path not in checks:
                return self.send_error(HTTPStatus.NOT_FOUND)
            problem = checks[path]()
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{problem or 'ok'}\n".encode(errors="replace"))
            return None

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, args=(60,), name="probes", daemon=True).start()
