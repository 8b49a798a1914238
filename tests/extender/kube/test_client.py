import json
import socket
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from extender.kube.client import ApiError, Unreachable, connect

from .scripted import Reply, answer, page, refusal, write_kubeconfig


def test_writes_carry_the_token_and_their_content_type(server, client):
    server.play(answer({"done": 1}, 201), answer({"done": 2}))
    assert client.post("/a", {"x": 1}) == {"done": 1}
    assert client.patch("/b", {"x": None}) == {"done": 2}
    assert [(each["headers"]["Content-Type"], each["body"]) for each in server.requests] == [
        ("application/json", b'{"x":1}'),
        ("application/merge-patch+json", b'{"x":null}'),
    ]
    assert server.requests[0]["headers"]["Authorization"] == "Bearer secret"


def test_a_list_is_fetched_page_by_page_as_it_is_read(server, client):
    server.play(page("a", more="next/=&"), page("b"))
    objects = client.list("/nodes", {"labelSelector": "a=b"})
    assert next(objects)["kind"] == "Node"
    assert len(server.requests) == 1
    assert [each["metadata"]["name"] for each in objects] == ["b"]
    assert server.queries("continue") == [None, "next/=&"]
    assert server.queries("labelSelector") == ["a=b", "a=b"]


def names_of(client):
    return [each["metadata"]["name"] for each in client.list("/nodes", {"labelSelector": "x"})]


def test_an_expired_list_goes_on_with_the_token_that_the_server_offers(server, client):
    expired = answer({"code": 410, "metadata": {"continue": "rest"}}, 410)
    server.play(page("a", more="old"), expired, page("b", more="new"), page("c"))
    assert names_of(client) == ["a", "b", "c"]
    assert server.queries("continue") == [None, "old", "rest", "new"]
    assert server.queries("labelSelector") == ["x"] * 4


def test_without_such_a_token_it_starts_over_and_repeats_nothing(server, client):
    server.play(page("a", "c", more="old"), refusal(410), page("b", "c", more="new"), page("d"))
    assert names_of(client) == ["a", "c", "b", "d"]
    assert server.queries("continue") == [None, "old", None, "new"]


def test_a_list_that_always_expires_fails(server, client):
    server.play(*[page("a", more="old"), refusal(410, "too old")] * 20)
    with pytest.raises(ApiError, match=r"too old \(HTTP 410\)"):
        names_of(client)


def test_a_read_is_repeated_after_a_429(server, client):
    server.play(refusal(429, headers={"Retry-After": "1"}), answer({"ok": True}))
    assert client.get("/a") == {"ok": True}


def test_a_read_does_not_wait_past_its_timeout(server, client):
    server.play(refusal(429, headers={"Retry-After": "600"}))
    with pytest.raises(ApiError) as raised:
        client.get("/a")
    assert (raised.value.status, raised.value.retry_after) == (429, 600)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        pytest.param(refusal(429, headers={"Retry-After": "1"}), ApiError, id="429"),
        pytest.param(refusal(503), ApiError, id="503"),
        pytest.param(refusal(307, headers={"Location": "/b"}), ApiError, id="redirect"),
        pytest.param(Reply([b"{"], ending="drop"), Unreachable, id="dropped"),
        pytest.param(Reply([b"<html>"]), Unreachable, id="not-json"),
    ],
)
def test_a_write_is_sent_once(server, client, reply, error):
    server.play(reply, answer({}))
    with pytest.raises(error, match="POST /binding"):
        client.post("/binding", {})
    assert len(server.requests) == 1


def test_silence_is_a_timeout(client):
    with pytest.raises(Unreachable, match="timed out"):
        client.post("/binding", {}, timeout=0.1)


def test_an_error_page_becomes_one_short_line(server, client):
    server.play(Reply([b"<h1>Bad\nGateway</h1>" + b"x" * 5000], 502))
    with pytest.raises(ApiError, match=r"^GET /a: <h1>Bad Gateway</h1>x{,600} \(HTTP 502\)$"):
        client.get("/a")


def test_a_closed_port_is_named(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        client = connect(write_kubeconfig(tmp_path / "config", url, {}))
        with pytest.raises(Unreachable, match=f"no answer from {url}: Connection refused$"):
            client.get("/a")


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.dictionaries(st.text(), st.text(), max_size=3), max_size=5), st.data())
def test_a_stream_is_the_same_however_it_is_cut(server, client, values, data):
    body = "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()
    cuts = sorted(data.draw(st.sets(st.integers(0, len(body)))) | {0, len(body)})
    server.play(Reply([body[start:end] for start, end in pairwise(cuts)]))
    assert list(client.stream("/watch", {}, 30)) == values


@pytest.mark.parametrize("skew", [-600, 0, 600])
def test_the_time_is_the_api_servers(server, client, skew):
    server.play(answer({}, headers={"Date": formatdate(time.time() + skew, usegmt=True)}))
    client.get("/a")
    assert client.server_time() - time.time() == pytest.approx(skew, abs=30)
