"""Which requests take a proxy. Versions of the `kubernetes` package before 37 fail some of it."""

import os
import select
import socket
import sys
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from extender.errors import ClusterError
from extender.kube.client import NotSent, connect

from .scripted import write_kubeconfig


class Tunnel(BaseRequestHandler):
    """An HTTP proxy that leads to the lab's API server alone."""

    def handle(self):
        self.server.asked.append(self.request.recv(4096).split()[:2])
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.request: upstream, upstream: self.request}
            while ready := select.select(list(other), [], [], 10)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                other[ready[0]].sendall(data)


@pytest.fixture(autouse=True)
def _no_ambient_proxy(monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def tunnel(control):
    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.asked = True, []
        server.upstream = ("127.0.0.1", int(control.url.rpartition(":")[2]))
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("setting", "exempt", "is_taken"),
    [
        ("proxy-url", "", True),
        ("HTTPS_PROXY", "", True),
        ("HTTPS_PROXY", "localhost", True),
        ("HTTPS_PROXY", "127.0.0.1", False),
        ("HTTPS_PROXY", "localhost,127.0.0.0/8", False),
        ("HTTP_PROXY", "", False),
    ],
)
def test_a_proxy_is_taken_where_it_applies(
    control, tunnel, tmp_path, monkeypatch, setting, exempt, is_taken
):
    cluster = {"certificate-authority": str(control.ca_file)}
    if setting == "proxy-url":
        cluster[setting] = tunnel.url
    else:
        monkeypatch.setenv(setting, tunnel.url)
    monkeypatch.setenv("NO_PROXY", exempt)
    file = write_kubeconfig(tmp_path / "config", control.url, {"token": control.token}, **cluster)

    assert connect(file).get("/api/v1/namespaces/default")["kind"] == "Namespace"
    request = [b"CONNECT", control.url.removeprefix("https://").encode()]
    assert tunnel.asked == [request] * is_taken


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("socks5://127.0.0.1:{}", r"socks5://127.0.0.1:\d+: a SOCKS proxy needs `pip install"),
        ("socks5h://me:secret@127.0.0.1:{}", r"socks5h://127.0.0.1:\d+: a SOCKS proxy needs"),
        ("socks://127.0.0.1:{}", r"socks://127.0.0.1:\d+: it must be http://"),
        ("me:secret@127.0.0.1:{}", r"127.0.0.1:\d+: it must be http://"),
        ("http://me:secret@127.0.0.1:port", r"http://127.0.0.1:port: it must be http://"),
    ],
)
def test_an_unusable_proxy_is_named_without_its_password(
    server, tmp_path, monkeypatch, url, message
):
    monkeypatch.setitem(sys.modules, "socks", None)
    monkeypatch.setenv("ALL_PROXY", url.format(server.server_port))
    with pytest.raises(ClusterError, match=f"^cannot use the proxy {message}") as raised:
        connect(write_kubeconfig(tmp_path / "config", server.url, {}))
    assert "secret" not in str(raised.value)


def test_a_proxy_that_is_down_is_named(control, tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        client = connect(write_kubeconfig(tmp_path / "c", control.url, {}, **{"proxy-url": url}))
        with pytest.raises(NotSent, match=f"through the proxy {url}: Connection refused$"):
            client.post("/binding", {})
