import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import count, islice

import pytest
import yaml

from extender import pace
from extender.address import Address
from extender.web import explain
from extender.web.app import create_app
from tests.lab.objects import make_list, make_pod
from tests.rig import Rig, cpus, machine

POD = cpus("p", 8, namespace="ml")


@pytest.fixture
def rig():
    return Rig(*machine("a", 6, 7), *machine("b", 8, 8), POD)


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("?replicas=3", {"json": POD}),
        ("?replicas=3", {"data": yaml.safe_dump(POD).encode("utf-16")}),
        ("", {"json": {"pod": POD, "replicas": 3}}),
        ("", {"json": {"namespace": "ml", "name": "p", "replicas": 3}}),
        ("?namespace=ml&name=p&replicas=3", {}),
    ],
    ids=["json", "yaml", "wrapped", "by-name", "by-query"],
)
def test_each_form_of_request_is_answered_on_the_status_listener(rig, query, body):
    http = create_app(rig.service, status_bind=Address("localhost", 80)).test_client()
    (answer,) = http.post(f"/explain{query}", **body).json

    assert (answer["kind"], answer["name"], answer["replicasThatFit"]) == ("Pod", "p", 2)
    assert [node["fits"] for node in answer["nodes"]] == [False, True]
    assert answer["suggestions"]
    assert rig.api.writes == []
    assert not rig.cache.assumed_pods()


@pytest.mark.parametrize(
    ("query", "body", "status", "message"),
    [
        ("", {"data": b""}, 400, "send a pod"),
        ("", {"data": b'{"kind": '}, 400, "ends too early"),
        ("", {"json": {"pod": 3}}, 400, "expected an object"),
        ("", {"json": make_pod("p", {"memory": "1GB"})}, 400, "write 1Gi"),
        ("", {"json": make_list([POD] * 9)}, 400, "the limit is 8"),
        ("?replicas=10001", {"json": POD}, 400, "from 1 to 10000"),
        ("", {"json": {"name": "p"}}, 404, "not found in namespace 'default'"),
        ("", {"data": b" " * (explain.MAX_BODY + 1)}, 413, "1 MiB"),
    ],
    ids=["empty", "cut", "type", "quantity", "many", "replicas", "unknown", "large"],
)
def test_a_bad_request_is_told_why(rig, query, body, status, message):
    reply = rig.http.post(f"/explain{query}", **body)
    assert reply.status_code == status
    assert message in reply.json["Error"]


def test_figures_beyond_64_bits_are_sent(rig):
    (answer,) = rig.http.post("/explain", json=make_pod("p", {"cpu": "1e30"})).json
    assert answer["requests"] == {"cpu": 10**33}


def test_there_is_no_answer_before_the_cache_is_ready(rig):
    rig.service.ready.clear()
    assert rig.http.post("/explain", json=POD).status_code == 503


@pytest.mark.parametrize(("steps", "status"), [(2, 503), (12, 200)])
def test_the_work_ends_at_its_deadline(rig, monkeypatch, steps, status):
    monkeypatch.setattr(pace, "monotonic", count(step=explain.MAX_SECONDS / steps).__next__)
    reply = rig.http.post("/explain?replicas=29", json=cpus("p", 1))

    assert reply.status_code == status
    if status == 200:
        assert not reply.json[0]["complete"]
        assert 2 <= reply.json[0]["replicasThatFit"] < 29


def test_scheduling_goes_on_and_a_crowd_is_turned_away(rig, monkeypatch):
    paused, resume = threading.Event(), threading.Event()

    def give_way():
        paused.set()
        assert resume.wait(60)

    def post():
        return create_app(rig.service).test_client().post("/explain", json=POD).status_code

    monkeypatch.setattr(rig.service.right_of_way, "give_way", give_way)
    monkeypatch.setattr(explain, "MAX_SECONDS", 60)
    with ThreadPoolExecutor(8) as threads:
        calls = [threads.submit(post) for _ in range(explain.MAX_WAITING + 3)]
        try:
            assert paused.wait(60)
            assert [each.result() for each in islice(as_completed(calls, 60), 2)] == [429, 429]
            assert rig.refusal(POD, "b") is None
        finally:
            resume.set()
    assert [each.result() for each in calls].count(200) == explain.MAX_WAITING + 1
