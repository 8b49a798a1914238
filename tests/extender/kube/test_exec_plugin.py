import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from extender.errors import ClusterError
from extender.kube.client import NotSent, connect
from extender.kube.credentials import Credentials

from .scripted import answer, refusal, write_kubeconfig

VERSION = "client.authentication.k8s.io/v1beta1"
FAIL = "printf 'your session\\nhas expired\\n' >&2; exit 3"


def giving(minutes=None, **status):
    if minutes:
        expiry = datetime.now(UTC) + timedelta(minutes=minutes)
        status["expirationTimestamp"] = f"{expiry:%Y-%m-%dT%H:%M:%SZ}"
    output = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
    return f"echo '{json.dumps(output)}'"


@pytest.fixture
def plugin(tmp_path):
    """Writes the plugin's script, and returns a user who logs in with it."""

    def write(script, mode=0o755):
        (tmp_path / "login").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "login").chmod(mode)
        return {"exec": {"apiVersion": VERSION, "command": "./login", "provideClusterInfo": True}}

    return write


@pytest.fixture
def kubeconfig(server, tmp_path):
    return lambda user: write_kubeconfig(tmp_path / "config", server.url, user)


def tokens_sent(server):
    return [each["headers"]["Authorization"].split()[1] for each in server.requests]


def test_the_api_server_accepts_a_plugins_token(control, plugin, tmp_path):
    user, ca = plugin(giving(token=control.token)), {"certificate-authority": str(control.ca_file)}
    client = connect(write_kubeconfig(tmp_path / "config", control.url, user, **ca))
    assert client.get("/api/v1/namespaces/default")["kind"] == "Namespace"


def test_a_plugins_certificate_is_used(plugin, kubeconfig):
    user = plugin(giving(clientCertificateData="certificate", clientKeyData="key"))
    settings = Credentials(kubeconfig(user), None).route().pool.connection_pool_kw
    files = [Path(settings[key]).read_text() for key in ("cert_file", "key_file")]
    assert files == ["certificate", "key"]


def test_a_missing_plugin_is_named_with_its_hint(kubeconfig):
    missing = {"apiVersion": VERSION, "command": "no-such-login", "installHint": "Get it\nhere."}
    with pytest.raises(ClusterError, match=r"plugin 'no-such-login' was not found. Get it here.$"):
        connect(kubeconfig({"exec": missing}))


@pytest.mark.parametrize(
    ("script", "mode", "cause"),
    [
        (FAIL, 0o755, "failed: process returned 3. your session has expired$"),
        (FAIL, 0o644, "cannot be run: Permission denied$"),
        ("echo Log in first", 0o755, "failed: failed to decode process output"),
        (giving(), 0o755, "failed: it gave neither a token nor"),
        (giving(clientCertificateData="x"), 0o755, "failed: it gave neither a token nor"),
        (giving(token="x").replace("v1beta1", "v9"), 0o755, "failed: .*v9 does not match"),
    ],
    ids=["exits", "not executable", "no JSON", "no token", "no key", "another version"],
)
def test_a_failing_plugin_is_named_with_the_cause(plugin, kubeconfig, caplog, script, mode, cause):
    with pytest.raises(ClusterError, match=f"config: its exec plugin './login' {cause}"):
        connect(kubeconfig(plugin(script, mode)))
    assert not caplog.text


def test_on_a_terminal_the_plugin_speaks_for_itself(plugin, kubeconfig, capfd, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(ClusterError, match=r"failed: see its own message above$"):
        connect(kubeconfig(plugin(FAIL)))
    assert "has expired" in capfd.readouterr().err


def test_a_user_with_other_credentials_needs_no_plugin(server, plugin, kubeconfig):
    server.play(answer({}))
    connect(kubeconfig(plugin(FAIL) | {"username": "a", "password": "b"})).get("/a")
    assert tokens_sent(server) == ["YTpi"]


def test_a_token_serves_until_it_expires_though_its_renewal_fails(server, plugin, kubeconfig):
    client = connect(kubeconfig(plugin(giving(token="old", minutes=2))))
    for script in (FAIL, giving(token="new", minutes=60), FAIL):
        plugin(script)
        server.play(answer({}))
        client.get("/a")
    assert tokens_sent(server) == ["old", "new", "new"]


@pytest.mark.parametrize(("minutes", "requests"), [(-1, 0), (60, 1)], ids=["expired", "revoked"])
def test_a_write_fails_for_sure_without_a_token(server, plugin, kubeconfig, minutes, requests):
    client = connect(kubeconfig(plugin(giving(token="old", minutes=minutes))))
    plugin(FAIL)
    server.play(refusal(401))
    with pytest.raises(NotSent, match=r"exec plugin './login' failed: .* has expired$"):
        client.post("/binding", {})
    assert len(server.requests) == requests
