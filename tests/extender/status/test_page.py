import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.status.wording import amount
from policies.quantity import parse_quantity
from tests.extender.status.scene import busy_cluster
from tests.lab import make_node, make_nrt
from tests.rig import Rig, cpus, machine, on


def page(rig, **query):
    reply = rig.http.get("/", query_string=query)
    assert reply.status_code == 200
    return reply.text


def words(rig, **query):
    body = page(rig, **query).partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())


def nodes(rig, **query):
    return re.findall(r'<article aria-label="(.*)"', page(rig, **query))


def test_the_policy_allows_no_script_and_nothing_from_outside():
    policy = Rig().http.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert not re.search(r"script|unsafe|http|\*", policy)


def test_it_says_why_it_is_not_ready():
    text = words(Rig())
    assert "Not ready: nodes are not listed yet" in text
    assert "No node is known" in text


def test_a_search_covers_pools_and_refused_pods():
    rig = busy_cluster()
    assert nodes(rig, q="radio", state="current") == ["radio-2"]
    assert "ml/trainer-0" not in words(rig, q="radio")
    assert "ml/trainer-0" in words(rig, q="trainer")
    assert "No node matches" in words(rig, node="gpu")
    rig.put(*machine("spare", 8, 8, labels={"pool": "canary"}))
    assert nodes(rig, q="canary") == ["canary-1", "spare"]


@pytest.mark.parametrize("number", [-1, 0, 10**30])
def test_a_page_that_does_not_exist_gives_the_nearest(number):
    assert nodes(Rig(*machine("n", 8, 8)), page=number) == ["n"]


@pytest.mark.parametrize(
    ("query", "complaint"),
    [({"page": "two"}, "whole number"), ({"state": "x"}, "behind"), ({"q": "x" * 400}, "at most")],
)
def test_a_bad_query_is_explained(query, complaint):
    reply = Rig().http.get("/", query_string=query)
    assert reply.status_code == 400
    assert complaint in reply.json["Error"]


def test_a_large_machine_is_cut_short_except_on_its_own_page():
    zones = [{"cpu": 8, **{f"example.com/d{number}": 1 for number in range(9)}}] * 16
    rig = Rig(make_node("n", zones), make_nrt("n", zones))
    assert page(rig).count("<svg") == 8 * 6
    assert "Show all zones" in words(rig)
    assert page(rig, node="n").count("<svg") == 16 * 10


def test_malformed_objects_are_shown_on_their_node():
    rig = Rig(*machine("n", 8, 8, annotations={"numafit.dev/allocatable": "{"}))
    rig.put(make_nrt("n", [{"cpu": "lots"}]))
    text = words(rig)
    assert re.search(r"Cannot read the NRT: .*lots", text)
    assert re.search(r"Ignoring .*numafit.dev/allocatable", text)


def test_a_refusal_is_listed_once_and_outlives_its_node():
    cap = {"numafit.dev/allocatable": json.dumps({"cpu": "4500m"})}
    objects = [*machine("split", 4, 5), *machine("capped", 8, 8, annotations=cap)]
    rig = Rig(*objects)
    for _ in range(3):
        rig.filter(cpus("a", 6), ["split", "capped"])
    assert words(rig).count("the pod needs 6 cpu; the node has 4.5") == 1
    rig.remove(*objects)
    assert words(rig).count("needs 6 cpu; zone 0 has 4, zone 1 has 5") == 1


def test_disagreements_with_the_kubelet_show_both_ways():
    rig = Rig(*machine("m", 4, 4), *machine("n", 4, 4), config={"mode": "observe"})
    rig.bound(cpus("doubted", 6), "m")
    rig.bound(cpus("trusted", 2), phase="Pending")
    rig.put(on("n", cpus("trusted", 2), "Failed", reason="SMTAlignmentError"))
    text = words(rig)
    assert "default/trusted n no refusal on record SMTAlignmentError" in text
    assert re.search(r"default/doubted m TopologyAffinityError [^/]* no refusal seen", text)


@given(st.integers(0, 2**56))
def test_bytes_are_never_rounded_up(value):
    assert 0.9 * value <= parse_quantity(amount(value, "memory")) <= value
