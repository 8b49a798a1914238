"""What explain says, checked against the verbs on the same cache."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.quantity import format_amount
from tests.lab.objects import container, make_node, make_nrt, make_pod
from tests.rig import START, Rig, cpus, machine, on, stamp

GPU = "example.com/gpu"
CAP = "numafit.dev/allocatable"


def ask(rig, pod, replicas=1):
    reply = rig.http.post(f"/explain?replicas={replicas}", json=pod)
    assert reply.status_code == 200, reply.text
    return reply.json[0]


def codes(answer):
    return {node["name"]: node["code"] for node in answer["nodes"]}


def zoned(*zones, policy="single-numa-node", scope="container"):
    return make_node("n", zones), make_nrt("n", zones, policy, scope)


def test_a_refusal_has_its_figures_and_a_checked_change():
    answer = ask(Rig(*machine("a", 6, 7), *machine("b", 5, 5)), cpus("p", 8))

    assert answer["replicasThatFit"] == 0
    assert answer["nodes"][0] == {
        "name": "a",
        "fits": False,
        "reason": "container app needs 8 CPUs in one zone; node-0 has 6, node-1 has 7",
        "code": "TopologyAffinityError",
        "container": "app",
        "resource": "cpu",
        "needed": 8000,
        "freeByZone": {"node-0": 6000, "node-1": 7000},
    }
    resize, unpin, more = answer["suggestions"]
    assert (more["action"], more["count"], more["nodes"]) == ("addNodes", 1, ["a"])
    assert (resize["text"], resize["nodes"]) == ("lower cpu of container app from 8 to 7", ["a"])
    assert (unpin["action"], unpin["nodes"]) == ("unpin", ["a", "b"])
    assert any("autoscaler" in note for note in answer["notes"])


def two(first, second):
    return [container(n, {"cpu": c, "memory": "1Gi"}) for n, c in (("a", first), ("b", second))]


ROOMY = {"cpu": 8, "memory": "16Gi"}
WHOLE_CORES = {
    "threadsPerCore": 2,
    "kubelet": {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}},
}


@pytest.mark.parametrize(
    ("objects", "pod", "pool", "expected"),
    [
        (zoned(ROOMY, ROOMY, scope="pod"), make_pod("p", two(5, 5)), {}, "the pod needs 10 CPUs"),
        (
            machine("n", 8, 4),
            make_pod("p", two(5, 5)),
            {},
            "b needs 5 CPUs in one zone; node-0 has 3, node-1 has 4 after the earlier containers",
        ),
        (
            machine("n", 4, 8),
            make_pod("p", two(2, 6)[1:], two(2, 6)[:1]),
            {},
            "node-1 has 8; but what the earlier containers hold or leave behind ties it",
        ),
        (
            zoned({"cpu": 8, GPU: (0, 1)}, {"cpu": (1, 8), GPU: 1}),
            make_pod("p", {"cpu": 4, "memory": "1", GPU: 1}, overhead={}),
            {},
            "the pod needs 1 of memory; the node has none",
        ),
        (
            zoned({**ROOMY, GPU: (0, 1)}, {**ROOMY, "cpu": (1, 8), GPU: 1}),
            make_pod("p", {"cpu": 4, "memory": "1Gi", GPU: 1}),
            {},
            f"1 {GPU} and 4 CPUs in one zone; node-0 has 0 + 8, node-1 has 1 + 1",
        ),
        (zoned(ROOMY, ROOMY, policy="restricted"), cpus("p", 10), {}, "numbers of zones (1 and 2)"),
        (machine("n", 8, 8), cpus("p", 3), WHOLE_CORES, "only whole cores of 2 threads"),
        (machine("n", 8, 8), cpus("p", 17), {}, "needs 17 CPUs; the node has 16 left in all"),
    ],
)
def test_each_kind_of_miss_is_put_in_words(objects, pod, pool, expected):
    answer = ask(Rig(*objects, config={"nodePools": [pool]}), pod)
    assert expected in answer["nodes"][0]["reason"]


def test_node_selector_and_node_name_are_honoured():
    rig = Rig(*machine("a", 2, 2, labels={"pool": "gpu"}), *machine("b", 8, 8))

    selecting = ask(rig, cpus("p", 4, nodeSelector={"pool": "gpu"}))
    assert codes(selecting) == {"a": "TopologyAffinityError", "b": "NodeSelector"}
    assert ("dropNodeSelector", ["b"]) in [
        (s["action"], s["nodes"]) for s in selecting["suggestions"]
    ]

    named = ask(rig, cpus("p", 4, nodeName="a"))
    assert codes(named) == {"a": "TopologyAffinityError", "b": "NodeName"}
    assert "There is no node c." in ask(rig, cpus("p", 4, nodeName="c"))["notes"]


@pytest.mark.parametrize("phase", ["Pending", "Running"])
def test_a_bound_pod_is_not_counted_against_itself(phase):
    rig = Rig(*machine("n", 8, 0), *machine("other", 8, 0))
    pod = rig.bound(cpus("p", 8), phase=phase)

    answer = ask(rig, pod, replicas=2)

    assert codes(answer) == {"n": "", "other": "NodeName"}
    assert answer["replicasThatFit"] == 1
    assert "Without nodeName it would fit on 1 other node." in answer["notes"]


def test_a_doubt_is_told_apart_and_not_dodged():
    failed = on("n", cpus("old", 4), "Failed", reason="TopologyAffinityError")
    failed["metadata"]["creationTimestamp"] = stamp(START - 100)
    answer = ask(Rig(*machine("n", 8, 8), failed), cpus("p", 4))

    assert codes(answer) == {"n": "KubeletRefused"}
    assert "ends by itself within 200 s" in answer["nodes"][0]["reason"]
    assert answer["suggestions"] == []


def test_observe_mode_says_what_it_lets_through():
    rig = Rig(*machine("n", 3, 3), config={"mode": "observe"})
    answer = ask(rig, cpus("p", 4))

    assert rig.refusal(cpus("p", 4)) is None
    assert answer["nodes"][0]["reason"].endswith("(observe mode lets it through)")
    assert not any("autoscaler" in note for note in answer["notes"])


def test_room_that_is_held_for_a_nominee_is_not_offered():
    nominee = cpus("vip", 6, priority=10) | {"status": {"nominatedNodeName": "n"}}
    rig = Rig(*machine("n", 8, 0), nominee)

    assert codes(ask(rig, cpus("p", 4))) == {"n": "HeldForNominatedPod"}
    assert ask(rig, cpus("p", 1), replicas=8)["replicasThatFit"] == 2


def test_the_cap_counts_and_the_limits_are_said_where_they_apply():
    pod = cpus("p", 2, resourceClaims=[{"name": "gpu"}])
    capped = ask(Rig(*machine("n", 8, 8, annotations={CAP: '{"cpu": "7"}'})), pod, replicas=9)

    assert capped["replicasThatFit"] == 3
    assert "1 left under its allocatable cap" in capped["nearestMisses"][0]["reason"]
    assert all(word in " ".join(capped["notes"]) for word in ("DRA", "another scheduler"))
    assert ask(Rig(*machine("n", 8, 8)), cpus("p", 2))["notes"] == []


def test_replicas_stop_at_the_pod_limit_and_a_daemon_set_at_one_a_node():
    rig = Rig(
        make_node("a", {"cpu": 8, "pods": 3}),
        make_node("full", {"cpu": 8, "pods": 1}),
        on("full", make_pod("there", {})),
    )
    pod = make_pod("p", {})
    daemons = {"kind": "DaemonSet", "metadata": {"name": "d"}, "spec": {"template": pod}}

    assert codes(ask(rig, pod)) == {"a": "", "full": "TooManyPods"}
    assert ask(rig, pod, replicas=10)["replicasThatFit"] == 3
    assert ask(rig, daemons, replicas=10)["replicasThatFit"] == 1


def test_a_change_is_found_that_lets_all_replicas_fit():
    answer = ask(Rig(*machine("n", 8, 8)), cpus("p", 5), replicas=4)
    assert answer["replicasThatFit"] == 2
    assert answer["suggestions"][0]["text"] == "lower cpu of container app from 5 to 4"


@st.composite
def clusters(draw):
    objects = []
    for name in ("a", "b", "c")[: draw(st.integers(1, 3))]:
        zones = [
            {"cpu": (draw(st.integers(0, 12)), 12), "memory": "8Gi", GPU: draw(st.integers(1, 3))}
            for _ in range(draw(st.integers(2, 3)))
        ]
        policy = draw(st.sampled_from(["single-numa-node", "restricted", "best-effort", "none"]))
        cap = draw(st.sampled_from([None, {CAP: json.dumps({"cpu": "11"})}]))
        scope = draw(st.sampled_from(["container", "pod"]))
        objects += [make_node(name, zones, annotations=cap), make_nrt(name, zones, policy, scope)]
    return objects


@st.composite
def pods(draw):
    def part(name):
        amounts = {"cpu": draw(st.integers(1, 13)), "memory": f"{draw(st.integers(1, 9))}Gi"}
        return container(name, amounts | draw(st.sampled_from([{}, {GPU: 1}, {GPU: 2}])))

    apps = [part(f"app{index}") for index in range(draw(st.integers(1, 2)))]
    return make_pod("p", apps, [part("init")] if draw(st.booleans()) else [], uid="p")


@settings(max_examples=60)
@given(clusters(), pods())
def test_verdicts_and_suggestions_agree_with_filter(objects, pod):
    rig = Rig(*objects)
    answer = ask(rig, pod)
    assert codes(answer) == {name: rig.refusal(pod, name) or "" for name in codes(answer)}

    for suggestion in [e for e in answer["suggestions"] if e["action"] in ("resize", "unpin")][:1]:
        changed = copy.deepcopy(pod)
        parts = changed["spec"]["containers"] + changed["spec"].get("initContainers", [])
        resources = {each["name"]: each["resources"] for each in parts}
        for change in suggestion["changes"]:
            for side in resources[change["container"]].values():
                side[change["resource"]] = format_amount(change["resource"], change["to"])
        if suggestion["action"] == "unpin":
            parts[0]["resources"]["limits"]["cpu"] = "99"
        assert suggestion["nodes"]
        assert rig.filter(changed, list(codes(answer)))["NodeNames"] == suggestion["nodes"]


@settings(max_examples=40)
@given(clusters(), st.integers(1, 7), st.integers(1, 5))
def test_as_many_replicas_fit_as_the_verbs_then_place(objects, cpu, gibibytes):
    rig, amounts = Rig(*objects), {"cpu": cpu, "memory": f"{gibibytes}Gi"}
    views = rig.cache.nodes()
    answer = ask(rig, make_pod("p", amounts), replicas=12)
    assert rig.cache.nodes() == views

    placed = 0
    while placed < 12:
        pod = make_pod(f"p{placed}", amounts, uid=f"p{placed}")
        if not (passing := rig.filter(pod, list(views))["NodeNames"]):
            break
        rig.bound(pod, passing[placed % len(passing)])
        rig.wait(1)
        placed += 1
    assert answer["replicasThatFit"] == placed
