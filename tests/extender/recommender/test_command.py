"""Flags, and a Prometheus that misbehaves or wants credentials."""

import json
import ssl
import time

import pytest
import trustme

from .monitoring import GIB, Machine, serving

NODES = [Machine("a").node()]
OWN_QUERIES = ["--cpu-query=cpu", "--memory-query=memory"]  # which `answer` can answer


def answer(request, **extra):
    value = 4 * GIB if "memory" in request.body else 1
    rows = [{"metric": {"node": "a"}, "value": [time.time(), str(value)]}]
    data = {"resultType": "vector", "result": [] if "range" in request.path else rows}
    return 200, json.dumps({"status": "success", "data": data, **extra})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--apply", "--once"], "--apply needs a cluster"),
        (["--interval=60"], "such as 30s"),
        (["--interval=-5s"], "such as 30s"),
        (["--interval=5mm"], "such as 30s"),
        (["--interval=0s"], "more than 0"),
        (["--expiry=999d"], "too long"),
        (["--margin=0.1"], "percentage"),
        (["--margin=nan%"], "percentage"),
        (["--memory-floor=2GB"], "write 2Gi"),
        (["--memory-floor=512m"], "under 1Mi"),
        (["--cpu-floor=-1"], "negative"),
        (["--cpu-floor=4", "--cpu-ceiling=2"], "--cpu-floor is above --cpu-ceiling"),
        (["--node-label=a) or (b"], "Prometheus label"),
        (["--tenant=a\r\nb: c"], "tenant's ID"),
        (["--prometheus=localhost:9090"], "needs a URL"),
        (["--prometheus="], "--snapshot needs --prometheus"),
        (["--token-file=/no/such"], "cannot read --token-file"),
        (["--ca-file=/no/such"], "cannot use --ca-file"),
    ],
)
def test_bad_flags(recommend, flags, message):
    with serving(answer) as url:
        result = recommend("--prometheus", url, *flags, nodes=NODES)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize(
    ("respond", "message"),
    [
        (lambda _: (502, "<html>Bad gateway"), "HTTP 502"),
        (lambda _: (401, "Unauthorized"), "--token-file"),
        (lambda _: (200, "[]"), "not as Prometheus does"),
        (lambda _: (503, '{"status": "error", "error": "timed out"}'), "timed out"),
        (lambda request: answer(request, warnings=["a store is down"]), "incomplete: a store"),
        (lambda request: answer(request, isPartial=True), "incomplete: it is marked isPartial"),
        (lambda _: (401, "no org id\n"), "--tenant"),
        (
            lambda request: answer(request, data={"resultType": "vector", "result": [{}]}),
            "cannot be read",
        ),
    ],
)
def test_bad_answers(recommend, respond, message):
    with serving(respond) as url:
        result = recommend("--prometheus", url, nodes=NODES)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_outage_is_named_without_the_password(recommend):
    with serving(answer) as url:
        pass
    result = recommend("--prometheus", url.replace("//", "//me:secret@"), nodes=NODES)
    assert result.status == 2
    assert f"cannot reach Prometheus at {url}" in result.err
    assert "secret" not in result.err


def test_token_and_ca(recommend, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca")
    token = tmp_path / "token"
    token.write_text("first\n")
    seen = []

    def rotating(request):
        seen.append(request.headers["Authorization"])
        token.write_text("second")
        return answer(request)

    with serving(rotating, tls) as url:
        flags = ["--prometheus", url, "--token-file", token, *OWN_QUERIES]
        assert "CERTIFICATE_VERIFY_FAILED" in recommend(*flags, nodes=NODES).err
        assert recommend(*flags, "--ca-file", tmp_path / "ca", nodes=NODES).status == 0
    assert seen[:2] == ["Bearer first", "Bearer second"]


def test_tenant_is_sent_with_every_query(recommend):
    seen = set()

    def respond(request):
        seen.add((request.path, request.headers["X-Scope-OrgID"]))
        return answer(request, isPartial=False, warnings=["PromQL info: not a counter"])

    with serving(respond) as url:
        assert recommend("--prometheus", url, "--tenant=a|b", *OWN_QUERIES, nodes=NODES).status == 0
    assert seen == {("/api/v1/query", "a|b"), ("/api/v1/query_range", "a|b")}


def test_queries_and_log_lines_do_not_grow_with_nodes(recommend):
    def counts(size):
        paths = []
        nodes = NODES + [Machine(f"n{index}").node() for index in range(size)]
        with serving(lambda request: paths.append(request.path) or answer(request)) as url:
            result = recommend("--prometheus", url, *OWN_QUERIES, nodes=nodes)
        return len(paths), len(result.err.splitlines())

    assert counts(1) == counts(300) == (4, 2)


def test_malformed_node_or_state_affects_no_other(recommend):
    broken = Machine("broken").node()
    broken["status"]["capacity"]["memory"] = "lots"
    garbled = Machine("a").node(annotations={"numafit.dev/reservation": '{"version": 2}'})
    with serving(answer) as url:
        result = recommend("--prometheus", url, "-ojson", *OWN_QUERIES, nodes=[broken, garbled])
    assert list(result.rows) == ["a"]
    assert result.rows["a"]["measured"]["memory"] == 4 * GIB
    assert "Node broken: status.capacity.memory" in result.err
    assert "numafit.dev/reservation: version" in result.err


def test_nothing_measured_is_a_no(recommend):
    with serving(answer) as url:
        assert recommend("--prometheus", url, nodes=[Machine("other").node()]).status == 1
        assert recommend("--prometheus", url, nodes=[]).status == 1
