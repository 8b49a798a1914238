import pytest

from extender.errors import ClusterError
from extender.kube.client import ApiError, connect

from .scripted import answer, refusal, write_kubeconfig


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


def tokens_sent(server):
    return [each["headers"]["Authorization"].split()[1] for each in server.requests]


def test_no_configuration_is_an_error_with_the_fix():
    with pytest.raises(ClusterError, match=r"no cluster is configured.*--kubeconfig.*--snapshot"):
        connect(None)


def test_the_flag_wins_over_the_variable_and_that_over_the_home_folder(
    server, tmp_path, monkeypatch
):
    (tmp_path / ".kube").mkdir()
    write_kubeconfig(tmp_path / ".kube/config", f"{server.url}/home", {})
    assert connect(None).server.endswith("/home")
    monkeypatch.setenv("KUBECONFIG", write_kubeconfig(tmp_path / "a", f"{server.url}/env", {}))
    assert connect(None).server.endswith("/env")
    flag = write_kubeconfig(tmp_path / "b", f"{server.url}/flag", {})
    assert connect(flag).server.endswith("/flag")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "no such file"),
        ("", "empty"),
        ("a: [", "line 1"),
        ("just words", "not laid out as a kubeconfig"),
        ("clusters: []", "current-context"),
        (
            "{current-context: x, contexts: [{name: x, context: {cluster: c}}],"
            " clusters: [{name: c, cluster: {}}]}",
            "no `server`",
        ),
    ],
)
def test_a_bad_kubeconfig_is_named_in_one_line(tmp_path, text, problem):
    file = tmp_path / "bad"
    if text is not None:
        file.write_text(text)
    with pytest.raises(ClusterError, match=f"{file}.*{problem}") as raised:
        connect(str(file))
    assert "\n" not in str(raised.value)


def test_an_unknown_context_is_named(server, tmp_path):
    with pytest.raises(ClusterError, match="elsewhere"):
        connect(write_kubeconfig(tmp_path / "config", server.url, {}), "elsewhere")


def test_a_rotated_token_file_is_picked_up_without_a_failed_call(server, tmp_path):
    token = tmp_path / "token"
    token.write_text("old\n")
    client = connect(write_kubeconfig(tmp_path / "config", server.url, {"tokenFile": str(token)}))
    token.write_text("new\n")
    server.play(refusal(401), answer({"ok": True}))
    assert client.post("/binding", {}) == {"ok": True}
    assert tokens_sent(server) == ["old", "new"]


def test_a_token_that_stays_wrong_is_reported(server, client):
    server.play(refusal(401), refusal(401))
    with pytest.raises(ApiError, match=r"HTTP 401.*expired"):
        client.get("/a")


def test_a_pod_uses_its_service_account(control, tmp_path, monkeypatch):
    token = tmp_path / "token"
    token.write_text("stale")
    loader = "kubernetes.config.incluster_config"
    monkeypatch.setattr(f"{loader}.SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(f"{loader}.SERVICE_CERT_FILENAME", str(control.ca_file))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", control.url.rpartition(":")[2])
    client = connect(None)
    token.write_text(control.token)
    assert client.get("/api/v1/namespaces/default")["kind"] == "Namespace"


def test_an_untrusted_server_is_refused(control, tmp_path):
    client = connect(write_kubeconfig(tmp_path / "config", control.url, {"token": control.token}))
    with pytest.raises(ClusterError, match="certificate verify failed"):
        client.get("/version")
