import html
import json
import re
from functools import cache, reduce
from operator import getitem
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.status.wording import TAGS, amount
from policies.quantity import parse_quantity
from tests.extender.status.scene import GPU, busy_cluster, cordoned, unreachable
from tests.lab import container, make_node, make_nrt, make_pod
from tests.rig import Rig, cpus, machine, on

PARAMETERS = ("q", "state", "node", "page", "pool", "sort", "view", "free.cpu", "free.<x>", "free.")
VALUES = ("", "0", "1e150", "cpu", "gpu", "gpu-1", "waiting", "cordoned", '"><x>', "self")
_BUSY = cache(busy_cluster)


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


@pytest.mark.parametrize(("took", "rest"), [(0.25, 1), (20, 3)])
def test_a_page_waits_in_proportion_to_the_last_one(took, rest, monkeypatch):
    moments, slept = iter([100, 100, *[100 + took] * 4]), []
    clock = SimpleNamespace(monotonic=moments.__next__, sleep=slept.append)
    monkeypatch.setattr("extender.web.page.time", clock)
    rig = Rig()
    page(rig)
    page(rig)
    assert slept == [0, rest]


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
    [
        ({"page": "two"}, "whole number"),
        ({"state": "x"}, "behind"),
        ({"view": "x"}, "waiting"),
        ({"q": "x" * 400}, "at most"),
        ({"free.memory": "4GB"}, "write 4Gi"),
        ({"free.cpu": "-1"}, "negative"),
    ],
)
def test_a_bad_query_is_explained(query, complaint):
    reply = Rig().http.get("/", query_string=query)
    assert reply.status_code == 400
    assert complaint in reply.json["Error"]
    reply = Rig().http.get("/", query_string=query, headers={"Accept": "text/html,*/*;q=0.8"})
    assert (reply.status_code, reply.mimetype) == (400, "text/html")
    assert complaint in reply.text


@given(
    st.dictionaries(st.sampled_from(PARAMETERS), st.sampled_from(VALUES) | st.text(), max_size=3)
)
def test_no_query_breaks_the_page_or_gets_into_its_markup(query):
    reply = _BUSY().http.get("/", query_string=query, headers={"Accept": "text/html"})
    assert reply.status_code in (200, 400)
    assert "<x" not in reply.text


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
    assert words(rig).count("the pod needs 6 CPUs; the node has 4500m left") == 1
    rig.remove(*objects)
    assert words(rig).count("needs 6 CPUs in one zone; node-0 has 4, node-1 has 5") == 1


def test_disagreements_with_the_kubelet_show_both_ways():
    rig = Rig(*machine("m", 4, 4), *machine("n", 4, 4), config={"mode": "observe"})
    rig.bound(cpus("doubted", 6), "m")
    rig.bound(cpus("trusted", 2), phase="Pending")
    rig.put(on("n", cpus("trusted", 2), "Failed", reason="SMTAlignmentError"))
    text = words(rig)
    assert "default/trusted n no refusal on record SMTAlignmentError" in text
    assert re.search(r"default/doubted m TopologyAffinityError [^/]* no refusal seen", text)


def test_room_is_looked_for_in_one_zone_and_sorted_by():
    sizes = {"n1": (5, 5), "n2": (0, 6), "n10": (8, 0), "n11": (7, 7), "closed": (8, 8)}
    rig = Rig(*(each for name, free in sizes.items() for each in machine(name, *free)))
    rig.put(cordoned(machine("closed", 8, 8)[0]))
    assert nodes(rig, **{"free.cpu": 6}) == ["n2", "n10", "n11"]
    assert nodes(rig, sort="cpu") == ["n10", "n11", "n2", "n1", "closed"]
    assert nodes(rig, **{"free.cpu": 6, f"free.{GPU}": 1}) == []
    # Memory is not pinned here, and the shared pool takes no zone's CPUs. The node's totals count.
    rig.put(on("n10", make_pod("shared", {"cpu": "10500m"})))
    assert nodes(rig, **{"free.cpu": 6, "free.memory": "64Gi"}) == ["n2", "n11"]
    assert nodes(rig, **{"free.memory": "65Gi"}) == []


@pytest.mark.parametrize(
    ("shared", "free", "most", "whole"), [("500m", 15.5, 8, 2), ("5", 11, 8, 1), ("15", 1, 1, 0)]
)
def test_pool_figures_and_the_sort_heed_what_the_node_has_left(shared, free, most, whole):
    pod = make_pod("shared", [container("a", {}, {"cpu": shared})])
    rig = Rig(*machine("a", 8, 8), on("a", pod))
    pool = {"pool": "(none)"}
    assert rig.metric("numafit_pool_free_capacity", **pool, resource="cpu") == free
    assert rig.metric("numafit_pool_most_free_in_zone", **pool, resource="cpu") == most
    assert rig.metric("numafit_pool_whole_zones_free", **pool) == whole
    assert rig.metric("numafit_free_capacity", resource="cpu") == 16
    rig.put(*machine("b", 4, 4))
    assert nodes(rig, sort="cpu") == (["a", "b"] if most > 4 else ["b", "a"])


def test_a_narrowed_page_does_not_deny_what_it_leaves_out():
    rig = busy_cluster()
    for query in ({"q": "nothing"}, {"node": "gpu-2"}):
        assert words(rig, **query).count("No recent refusal matches") == 2
    assert "ml/trainer-0" in words(rig, pool="gpu", q="trainer", view="waiting")
    assert "ml/trainer-0" not in words(rig, pool="radio", q="trainer", view="waiting")


def test_links_keep_the_search():
    rig = Rig(*(each for number in range(30) for each in machine(f"n{number}", number % 8, 1)))
    query = {"q": "N", "free.cpu": "1", "sort": "cpu", "state": "current"}
    (link,) = re.findall(r'href="(.*)">Next<', page(rig, **query))
    assert dict(parse_qsl(html.unescape(link)[1:])) == query | {"page": "2"}


def test_a_nodes_page_and_a_search_name_the_pods_in_each_zone():
    rig = Rig(*machine("n", 8, 8, pods=[]), *machine("other", 8, 8))
    for name, size in (("first", 6), ("second", 5), ("shared", "500m")):
        rig.bound(cpus(name, size))
    zones = r"node-0 .* default/first cpu 6 · predicted node-1 .* default/second cpu 5 · predicted"
    assert re.search(f"{zones} Other pods here: default/shared", words(rig, node="n"))
    assert nodes(rig, q="default/sec") == nodes(rig, q="shared") == ["n"]
    assert re.search("node-1 .* default/second", words(rig, q="default/sec"))
    assert "default/first" not in words(rig, q="default/sec") + words(rig)


def _spoilt(document, *path):
    reduce(getitem, path, document)["cpu"] = "lots"
    return document


@pytest.mark.parametrize(
    ("mark", "change"),
    [
        ("cordoned", cordoned(machine("bad", 8, 8)[0])),
        ("not_ready", unreachable(machine("bad", 8, 8)[0])),
        ("no_zones", make_nrt("bad", [])),
        ("no_zones", make_nrt("bad", [{}, {}])),
        ("unreadable_nrt", make_nrt("bad", [{"cpu": "lots"}])),
        ("unreadable_node", _spoilt(machine("bad", 8, 8)[0], "status", "allocatable")),
        ("unreadable_pod", on("bad", make_pod("p", {"cpu": "lots"}, uid="p"))),
    ],
)
def test_a_node_whose_room_is_no_use_is_marked_counted_and_left_out(mark, change):
    sound = (*machine("bad", 8, 8), on("bad", cpus("p", "500m")))
    rig = Rig(*sound, *machine("good", 3, 8))
    rig.put(change)
    rig.wait(3600)  # long after any doubt
    rig.cache.catch_up()
    assert nodes(rig, state=mark) == ["bad"]
    assert nodes(rig, state="current") == nodes(rig, **{"free.cpu": 1}) == ["good"]
    assert f"{TAGS[mark]} 1" in words(rig)
    assert "Stranded cpu0 of 11 free" in words(rig)
    assert rig.metric("numafit_marked_nodes", cause=mark) == 1
    assert rig.metric("numafit_pool_free_capacity", pool="(none)", resource="cpu") == 11
    rig.put(*sound)
    assert nodes(rig, state=mark) == []


def test_objects_that_were_never_readable_are_shown_too():
    node = _spoilt(machine("n", 8, 8)[0], "status", "allocatable")
    rig = Rig(node, *machine("m", 8, 8), on("m", make_pod("p", {"cpu": "plenty"}, uid="its-uid")))
    assert nodes(rig, state="unreadable_node") == ["n"]
    assert nodes(rig, state="unreadable_pod") == ["m"]
    assert "Cannot read the pod default/p" in words(rig, node="m")
    assert re.search("cannot read 2 objects.*Node.*lots.*Pod.*plenty", words(rig))


@given(st.integers(0, 2**56))
def test_bytes_are_never_rounded_up(value):
    assert 0.9 * value <= parse_quantity(amount(value, "memory")) <= value
