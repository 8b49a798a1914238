"""What needs the real process: start-up, the two listeners, and very large requests."""

import json
import socket

import orjson
import pytest

from extender.web.verbs import MAX_BODY
from tests.lab import Numafit, free_port, make_list, run_numafit
from tests.rig import cpus, machine


@pytest.fixture(scope="module")
def numafit(tmp_path_factory):
    snapshot = tmp_path_factory.mktemp("served") / "snapshot.json"
    snapshot.write_text(json.dumps(make_list([*machine("n-0", 3, 3), *machine("n-1", 8, 0)])))
    with Numafit("serve", "--snapshot", snapshot, status_port=True) as process:
        yield process


def whole_node(name):
    """About 20 kB: the kubelet's full list of images, and a feature discoverer's labels."""
    node = machine(name, 8, 8)[0]
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{n}": "true" for n in range(100)}
    owned = {"f:metadata": {"f:labels": {f"f:{key}": {} for key in labels}}}
    node["metadata"] |= {"labels": labels, "managedFields": [{"fieldsV1": owned}]}
    node["status"]["images"] = [
        {
            "names": [f"registry.test/app-{n}@sha256:{n:064}", f"registry.test/app-{n}:1"],
            "sizeBytes": n,
        }
        for n in range(50)
    ]
    return node


def test_5000_whole_nodes_pass(numafit):
    node = whole_node("")
    nodes = [node | {"metadata": node["metadata"] | {"name": f"n-{n}"}} for n in range(5000)]
    reply = numafit.post("/filter", orjson.dumps({"Pod": cpus("p", 4), "Nodes": {"items": nodes}}))
    assert reply.text.count('"name":"n-') == 4999
    assert '"name":"n-0"' not in reply.text


def exchange(numafit, request):
    with socket.create_connection(("127.0.0.1", numafit.port), timeout=60) as client:
        client.sendall(b"POST /filter HTTP/1.1\r\nHost: x\r\nConnection: close\r\n" + request)
        client.shutdown(socket.SHUT_WR)
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200")
    return json.loads(body)["Error"]


@pytest.mark.parametrize(
    ("request_end", "cause"),
    [
        (b"Content-Length: %d\r\n\r\n" % (MAX_BODY + 1), "larger than the limit of 256 MiB"),
        (b"Content-Length: 99\r\n\r\n{", "body was cut short"),
        (b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", "body was cut short, or wrongly chunked"),
    ],
    ids=["too-long-and-never-sent", "cut-short", "bad-chunk"],
)
def test_a_bad_transfer_gets_its_cause(numafit, request_end, cause):
    assert cause in exchange(numafit, request_end)


def test_on_a_snapshot_bind_books_in_memory(numafit):
    assert numafit.filter(cpus("first", 6), ["n-1"])["NodeNames"] == ["n-1"]
    call = {"PodName": "first", "PodNamespace": "default", "PodUID": "first", "Node": "n-1"}
    assert numafit.post("/bind", call).json() == {"Error": ""}
    assert numafit.filter(cpus("second", 6), ["n-1"])["NodeNames"] == []


def test_the_status_address_has_no_verbs(numafit):
    assert numafit.get("/readyz", status_port=True).status == 200
    assert numafit.post("/bind", {}, status_port=True).status == 404


@pytest.mark.parametrize(
    ("flag", "text", "cause"),
    [
        ("--config", "scoring:\n  stratgy: x\n", "input.yaml:2: scoring.stratgy"),
        ("--snapshot", "kind: Node\n\tbad", "input.yaml:2"),
        ("--snapshot", None, "input.yaml"),
    ],
    ids=["config", "snapshot", "no-such-snapshot"],
)
def test_a_bad_file_stops_start_up_with_one_line(tmp_path, flag, text, cause):
    file = tmp_path / "input.yaml"
    if text:
        file.write_text(text)
    result = run_numafit("serve", flag, file, f"--bind=127.0.0.1:{free_port()}")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in line
