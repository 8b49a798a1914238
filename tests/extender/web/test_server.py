import http.client
import json
import os
import signal
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
import trustme

from extender.errors import InputError
from extender.web.tls import Tls
from tests.lab import Daemon, free_port, wait_for

HALF_A_HANDSHAKE = b"\x16\x03\x01\x02\x00\x01"
HALF_A_REQUEST = (b"", b"POST / HT", b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")


class Probe:
    """A server with a main listener and a plain one, and the connections made to it."""

    def __init__(self, stack, folder, port=None, **options):
        self.port, self.plain_port = port or free_port(), free_port()
        self._stack = stack
        options["binds"] = [f"127.0.0.1:{self.port}"]
        options["plain_binds"] = [f"127.0.0.1:{self.plain_port}"]
        command = [sys.executable, "-m", f"{__package__}.probe_server", json.dumps(options)]
        env = {"PYTHONPATH": str(Path(__file__).parents[3]), "HOME": str(folder)}
        self.daemon = stack.enter_context(Daemon(command, folder / "log", env=env))

    def wait_for_log(self, text, times=1):
        wait_for(lambda: self.daemon.log_text().count(text) >= times, text)
        return self

    def connect(self, port=None, tls=None):
        self.wait_for_log("listening on")
        place = {"host": "127.0.0.1", "port": port or self.port, "timeout": 20}
        if tls:
            connection = http.client.HTTPSConnection(**place, context=tls)
        else:
            connection = http.client.HTTPConnection(**place)
        return self._stack.enter_context(closing(connection))

    def stall(self, port, data):
        connection = self.connect(port)
        connection.connect()
        connection.sock.sendall(data)
        return connection.sock


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda **options: Probe(stack, tmp_path, **options)


def ask(connection, path="/", body=None, headers=None):
    connection.request("POST" if body else "GET", path, body, headers or {})
    return json.load(connection.getresponse())


def is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


class Certificates:
    def __init__(self, folder):
        self.cert, self.key, self.ca = (folder / name for name in ("crt", "key", "ca"))
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(self.ca)
        self.install(self.authority.issue_cert("127.0.0.1"))
        self.paths = [str(self.cert), str(self.key), str(self.ca)]

    def install(self, leaf):
        leaf.cert_chain_pems[0].write_to_path(self.cert)
        leaf.private_key_pem.write_to_path(self.key)

    def client(self, issuer=None):
        context = ssl.create_default_context(cafile=self.ca)
        if issuer:
            issuer.issue_cert("scheduler").configure_cert(context)
        return context


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path)


def test_one_worker_tells_its_listeners_apart_whatever_the_headers_say(start):
    probe = start()
    main_address = f"127.0.0.1:{probe.port}"
    main = ask(probe.connect())
    headers = {"Host": main_address, "Server-Port": str(probe.port), "X-Forwarded-Port": "1"}
    plain = ask(probe.connect(probe.plain_port), headers=headers)
    assert (main["listener"], plain["listener"]) == (main_address, f"127.0.0.1:{probe.plain_port}")
    assert main["pid"] == plain["pid"]


def test_a_connection_is_kept_across_large_and_unread_bodies(start):
    connection = start().connect()
    assert ask(connection, body=b"x" * 5_000_000)["bytes"] == 5_000_000
    first = connection.sock
    connection.request("POST", "/nowhere", b"unread")
    assert b"Not Found" in connection.getresponse().read()
    assert ask(connection, body=iter([b"ab", b"c"]))["bytes"] == 3
    assert connection.sock is first


def test_only_the_tls_listener_wants_a_client_certificate(start, certificates):
    probe = start(tls=certificates.paths)
    assert ask(probe.connect(tls=certificates.client(certificates.authority)))
    assert ask(probe.connect(probe.plain_port))
    for context in (certificates.client(), certificates.client(trustme.CA()), None):
        with pytest.raises((OSError, http.client.HTTPException)):
            ask(probe.connect(tls=context))
    probe.wait_for_log("TLS failed", 3)


def test_a_certificate_is_rotated_without_a_failed_request(start, certificates):
    probe = start(tls=certificates.paths[:2])

    def serial():
        connection = probe.connect(tls=certificates.client())
        ask(connection)
        return connection.sock.getpeercert()["serialNumber"]

    kept = probe.connect(tls=certificates.client())
    ask(kept)
    old, leaf = serial(), certificates.authority.issue_cert("127.0.0.1")
    for half_written in (leaf.cert_chain_pems[0].bytes()[:200], leaf.cert_chain_pems[0].bytes()):
        certificates.cert.write_bytes(half_written)
        assert serial() == serial() == old
    certificates.install(leaf)
    assert serial() != old
    assert ask(kept)
    assert probe.daemon.log_text().count("keeping the previous certificate") == 2


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda files: files.key.unlink(), "cannot read the TLS key .*key: No such file"),
        (lambda files: files.cert.write_text("junk"), "not a PEM certificate and key"),
        (lambda files: files.ca.write_text("junk"), "client CA .* is not a PEM certificate"),
        (lambda files: trustme.CA().private_key_pem.write_to_path(files.key), "do not belong"),
    ],
)
def test_bad_tls_files_are_named(certificates, spoil, problem):
    spoil(certificates)
    with pytest.raises(InputError, match=problem):
        Tls(*certificates.paths).context()


def test_more_stalled_clients_than_threads_hold_up_nobody(start, certificates):
    probe = start(tls=certificates.paths[:2], threads=8, stall_timeout=600)
    scheduler = probe.connect(tls=certificates.client())
    ask(scheduler)
    ask(scheduler)
    for data in HALF_A_REQUEST * 10:
        probe.stall(probe.plain_port, data)
        probe.stall(probe.port, HALF_A_HANDSHAKE)
    assert ask(probe.connect(tls=certificates.client()))
    assert ask(probe.connect(probe.plain_port))
    assert ask(scheduler)


def test_a_stalled_client_is_dropped_and_an_idle_one_is_not(start):
    probe = start(stall_timeout=0.5)
    idle = probe.connect()
    ask(idle)
    assert probe.stall(probe.port, HALF_A_REQUEST[1]).recv(100) == b""
    assert ask(idle)


def test_sigterm_finishes_slow_requests_which_hold_up_nobody(start, tmp_path):
    probe = start()
    idle = probe.connect()
    with ThreadPoolExecutor(40) as pool:
        path = f"/wait?file={tmp_path}/go"
        slow = [pool.submit(ask, probe.connect(), path) for _ in range(40)]
        probe.wait_for_log("a request is waiting", 40)
        assert ask(idle)
        os.kill(probe.daemon.pid, signal.SIGTERM)
        assert idle.sock.recv(100) == b""
        (tmp_path / "go").touch()
        assert [each.result() for each in slow] == [{"waited": True}] * 40
    assert probe.daemon.wait() == 0
    messages = [json.loads(line)["message"] for line in probe.daemon.log_text().splitlines()]
    assert messages[-2:] == ["stopping", "on_exit ran"]
    assert {each.name for each in tmp_path.iterdir()} == {"go", "log"}, "nothing is left in $HOME"


def test_sigterm_does_not_wait_for_a_slow_start(start):
    probe = start(start="slow").wait_for_log("loading")
    assert probe.daemon.terminate() == 0
    assert "SIGKILL" not in probe.daemon.log_text()


@pytest.mark.parametrize(("phase", "sign"), [("slow", "loading"), ("", "listening on")])
def test_a_killed_master_leaves_no_worker_on_the_port(start, phase, sign):
    probe = start(start=phase).wait_for_log(sign)
    assert phase or ask(probe.connect())
    os.kill(probe.daemon.pid, signal.SIGKILL)
    assert wait_for(lambda: is_free(probe.port), "the port to be free")


def test_a_killed_worker_is_replaced(start):
    probe = start()
    first = ask(probe.connect())["pid"]
    os.kill(first, signal.SIGKILL)
    probe.wait_for_log("SIGKILL")
    assert ask(probe.connect())["pid"] != first


def test_a_port_in_use_is_one_line(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        daemon = start(port=port).daemon
        assert daemon.wait() == 2
    assert daemon.log_text() == f"cannot listen on 127.0.0.1:{port}: Address already in use\n"


@pytest.mark.parametrize("how", ["fail", "fail in turn"])
def test_an_input_error_in_the_worker_reaches_the_caller(start, how):
    daemon = start(start=how, workers=2).daemon
    assert daemon.wait() == 2
    assert daemon.log_text() == "the snapshot is broken\n"
