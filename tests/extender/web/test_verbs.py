"""The verbs on what kube-scheduler really sends, and on every kind of bad request."""

import io
import json
import socket
import threading
from pathlib import Path

import pytest

from extender.kube.client import connect
from extender.web import wire
from tests.extender.kube.scripted import write_kubeconfig
from tests.lab import container, make_node, make_nrt, make_pod
from tests.rig import Rig, cpus, on

WIRE = Path(__file__).parents[2] / "data/wire"
BIND = {"PodName": "p", "PodNamespace": "default", "PodUID": "p", "Node": "node-a"}


def captured(name):
    return json.loads((WIRE / f"{name}.json").read_text())


def two_nodes():
    """The captured pod `web` needs a NIC beside its CPUs, and only node-b has them in one zone."""
    objects = []
    for name, nics in (("node-a", (0, 2)), ("node-b", (2, 0))):
        zones = [
            {"cpu": (free, 4), "memory": "8Gi", "hugepages-1Gi": "2Gi", "example.com/nic": count}
            for free, count in zip((4, 1), nics, strict=True)
        ]
        objects += [make_node(name, zones), make_nrt(name, zones)]
    return objects


@pytest.fixture
def rig():
    return Rig(*two_nodes())


def post(rig, verb, body):
    data = body if isinstance(body, bytes) else json.dumps(body)
    response = rig.http.post(f"/{verb}", data=data)
    assert (response.status_code, response.mimetype) == (200, "application/json")
    return response.json


def test_filter_answers_names_with_names(rig):
    assert post(rig, "filter", captured("filter-names")) == {"Error": "", "NodeNames": ["node-b"]}


def test_filter_answers_whole_nodes_with_the_same_objects(rig):
    call = captured("filter-full")
    assert post(rig, "filter", call) == {
        "Error": "",
        "Nodes": {"items": call["Nodes"]["items"][1:]},
    }


def test_filter_on_the_nominated_node_alone(rig):
    call = captured("filter-nominated")
    assert post(rig, "filter", call) == {"Error": "", "NodeNames": call["NodeNames"]}


@pytest.mark.parametrize("name", ["prioritize-names", "filter-full"])
def test_prioritize_gives_each_node_a_whole_score(rig, name):
    scores = {each["Host"]: each["Score"] for each in post(rig, "prioritize", captured(name))}
    assert scores["node-a"] == 0 < scores["node-b"] <= 10
    assert {type(score) for score in scores.values()} == {int}


def test_bind_checks_again_and_creates_the_binding(rig):
    call = captured("bind")
    post(rig, "filter", captured("filter-names"))
    assert "TopologyAffinityError" in post(rig, "bind", call)["Error"]
    assert post(rig, "bind", call | {"Node": "node-b"}) == {"Error": ""}
    ((path, binding),) = rig.api.writes
    assert path == "/api/v1/namespaces/default/pods/web/binding"
    assert (binding["metadata"]["uid"], binding["target"]["name"]) == (call["PodUID"], "node-b")


def test_a_binding_that_could_not_be_sent_books_nothing(rig, tmp_path):
    post(rig, "filter", captured("filter-names"))
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        rig.api.post = connect(write_kubeconfig(tmp_path / "kubeconfig", url, {"token": "t"})).post
        error = post(rig, "bind", captured("bind") | {"Node": "node-b"})["Error"]
    assert "Connection refused" in error
    assert rig.cache.assumed_pods() == []


@pytest.mark.parametrize("name", ["preempt-names", "preempt-full"])
def test_preempt_answers_with_uids_and_drops_the_useless_node(name):
    call, objects, uids = captured(name), [], {}
    offered = call["NodeNameToVictims"] or call["NodeNameToMetaVictims"]
    for node, zones in (("node-a", [{"cpu": (2, 8)}]), ("node-b", [{"cpu": (0, 2)}] * 4)):
        (victim,) = offered[node]["Pods"]
        uids[node] = victim.get("UID") or victim["metadata"]["uid"]
        objects += [make_node(node, {"cpu": 8, "memory": "16Gi"}), make_nrt(node, zones)]
        objects.append(on(node, cpus(f"on-{node}", 6, uid=uids[node])))
    kept = {"node-a": {"Pods": [{"UID": uids["node-a"]}], "NumPDBViolations": 0}}
    assert post(Rig(*objects), "preempt", call) == {"NodeNameToMetaVictims": kept}


def asking(pod=None, **fields):
    return {"Pod": pod or cpus("p", 1), "NodeNames": ["node-a"], **fields}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def many_containers(count):
    return make_pod("p", [container(f"c{n}", {"cpu": "1m"}) for n in range(count)])


def victims(each, nodes=1):
    offered = {f"n{n}": {"Pods": each} for n in range(nodes)}
    return {"Pod": cpus("p", 1), "NodeNameToMetaVictims": offered}


BAD_ANYWHERE = {
    "empty": (b"", "not valid JSON"),
    "cut-short": (b'{"Pod": {', "not valid JSON"),
    "not-utf-8": (b'{"Pod": "\xff"}', "not valid JSON"),
    "not-an-object": (b"[1]", "must be a JSON object, not [1]"),
    "bottomless": (b"[" * 100_000 + b"]" * 100_000, "depth limit exceeded"),
    "tiny-values": (b"[" + b"{}," * (wire.MAX_VALUES // 2) + b"{}]", "6,000,000 JSON values"),
}
BAD_PODS = {
    "none": (None, "Pod: is missing"),
    "text": ("web", "Pod: expected an object, got 'web'"),
    "no-spec": ({"metadata": {}}, "Pod.spec: is missing"),
    "wrong-type": ({"spec": {"containers": {}}}, "Pod.spec.containers: expected a list"),
    "bad-quantity": (cpus("p", "lots"), "resources.requests.cpu: 'lots' is not a quantity"),
    "negative": (cpus("p", -1), "resources.requests.cpu: '-1' is negative"),
    "containers": (many_containers(257), "containers: has 257 entries; the limit is 256"),
    "deep": (cpus("p", 1, extra=nested(300)), "Pod: is nested deeper than the limit of 250"),
    "large": (cpus("p", 1, labels={"a": "b" * wire.MAX_POD}), "larger than the limit of 4 MiB"),
}
DEEP_NODE = {"metadata": {"name": "new"}, "extra": nested(300)}
BAD_CALLS = {
    "no-nodes": ("filter", asking(NodeNames=None), "neither NodeNames nor Nodes"),
    "names-as-text": ("filter", asking(NodeNames="a"), "NodeNames: expected a list, got 'a'"),
    "number-as-name": ("prioritize", asking(NodeNames=["a", 7]), "NodeNames[1]: expected a string"),
    "too-many-names": ("filter", asking(NodeNames=["a"] * 100_001), "the limit is 100000"),
    "nameless-node": (
        "filter",
        asking(NodeNames=None, Nodes={"items": [{}]}),
        "Nodes.items[0].metadata.name: is missing",
    ),
    "deep-node": (
        "filter",
        asking(NodeNames=None, Nodes={"items": [DEEP_NODE]}),
        "Nodes: is nested deeper than the limit",
    ),
    "bind-to-nothing": ("bind", BIND | {"Node": ""}, "Node: is missing"),
    "bind-a-number": ("bind", BIND | {"PodName": 7}, "PodName: expected a string, got 7"),
    "bind-a-path": ("bind", BIND | {"PodName": ".."}, "'..' cannot be the name of an object"),
    "bind-a-long-name": ("bind", BIND | {"Node": "n" * 254}, "cannot be the name of an object"),
    "victim-without-uid": ("preempt", victims([{}]), "n0.Pods[0].UID: is missing"),
    "too-many-victims": ("preempt", victims([{"UID": "u"}] * 200_001), "200,000 victims"),
    "too-many-candidates": ("preempt", victims([], 100_001), "the limit is 100000"),
}


@pytest.mark.parametrize("verb", ["filter", "prioritize", "bind", "preempt"])
@pytest.mark.parametrize("case", BAD_ANYWHERE)
def test_a_bad_body_gets_its_cause(rig, verb, case):
    body, cause = BAD_ANYWHERE[case]
    assert cause in post(rig, verb, body)["Error"]
    assert rig.metric("numafit_request_errors_total", verb=verb) == 1


@pytest.mark.parametrize("verb", ["filter", "prioritize", "preempt"])
@pytest.mark.parametrize("case", BAD_PODS)
def test_a_bad_pod_gets_its_cause(rig, verb, case):
    pod, cause = BAD_PODS[case]
    assert cause in post(rig, verb, asking() | {"Pod": pod})["Error"]


@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_bad_field_gets_its_cause(rig, case):
    verb, body, cause = BAD_CALLS[case]
    assert cause in post(rig, verb, body)["Error"]


def test_what_is_just_within_the_limits_passes(rig):
    pod = many_containers(256)
    pod["spec"]["extra"] = nested(248)
    assert post(rig, "filter", asking(pod)) == {"Error": "", "NodeNames": ["node-a"]}


def test_a_candidate_without_victims_is_left_out(rig):
    assert post(rig, "preempt", victims([])) == {"NodeNameToMetaVictims": {}}


def test_a_verb_may_be_configured_with_a_slash_before_it(rig):
    call = {"Pod": cpus("p", 1), "NodeNames": ["node-a"]}
    response = rig.http.post(json=call, environ_overrides={"PATH_INFO": "//filter"})
    assert response.json == {"Error": "", "NodeNames": ["node-a"]}


def test_a_verb_says_which_methods_it_allows(rig):
    response = rig.http.options("/filter")
    assert (response.status_code, set(response.allow)) == (200, {"OPTIONS", "POST"})


@pytest.mark.parametrize(
    ("method", "path", "status"), [("GET", "/filter", 405), ("POST", "/x", 404)]
)
def test_a_wrong_route_is_answered_in_json(rig, method, path, status):
    response = rig.http.open(path, method=method)
    assert response.status_code == status
    assert response.json["Error"].startswith("numafit: ")


def test_a_call_whose_body_stalls_does_not_keep_the_watches_waiting(monkeypatch):
    monkeypatch.setattr("extender.scheduling.right_of_way._LONGEST_WAIT", 60)
    rig, held = Rig(), []

    class Body(io.BytesIO):
        def readinto(self, buffer):
            watch = threading.Thread(target=rig.service.right_of_way.give_way, daemon=True)
            watch.start()
            watch.join(10)
            held.append(watch.is_alive())
            return super().readinto(buffer)

    rig.http.post("/filter", input_stream=Body(b"{}"), content_length=2)

    assert set(held) == {False}
