import pytest
import yaml

from extender.objects.node_rules import REQUIRED
from extender.plan import drain
from tests.commands import numafit
from tests.extender.plan.clusters import budget, moved, near, node, plan, pod, run
from tests.rig import on, stamp

FULL = [pod("full", 8)]
TAINT = {"key": "gpu", "effect": "NoSchedule"}


def test_two_pods_do_not_share_one_slot(tmp_path):
    objects = node("a", [pod("x", 6)], [pod("y", 6)]) + node("b", [], [pod("z", 4)])

    answer = plan(tmp_path, objects, "drain", "a")
    assert (answer["fits"], answer["stranded"]) == (False, ["default/y"])
    assert answer["moves"] == [{"pod": "default/x", "from": "a", "to": "b"}]
    assert run(tmp_path, objects, "plan", "drain", "node/a", "a").out == (
        "Draining a: 1 of 2 pods would fit elsewhere\n\n"
        "POD        FROM  TO  REQUESTS\n"
        "default/x  a     b   6 CPUs and 1Gi of memory\n\n"
        "STRANDED   FROM  REQUESTS\n"
        "default/y  a     6 CPUs and 1Gi of memory\n"
    )


def test_nodes_that_are_drained_together_take_none_of_each_others_pods(tmp_path):
    objects = node("a", [pod("x", 2)], []) + node("b", [pod("y", 2)], [])

    assert plan(tmp_path, objects, "drain", "a")["fits"]
    assert len(plan(tmp_path, objects, "drain", "a", "b")["stranded"]) == 2


def test_what_a_drain_leaves_loses_or_waits_for_is_named(tmp_path):
    mirror = pod("static", 1, owner="", annotations={"kubernetes.io/config.mirror": "static"})
    claim = {"name": "v", "persistentVolumeClaim": {"claimName": "c"}}
    kept = pod("kept", 2, labels={"app": "db"}, volumes=[claim])
    ending = pod("ending", 1)
    ending["metadata"]["deletionTimestamp"] = stamp(0)
    here = node(
        "a", [pod("daemon", 1, owner="DaemonSet"), mirror, kept, ending], [pod("bare", 8, owner="")]
    )
    objects = [
        *here,
        on("a", pod("done", 1), "Succeeded"),
        budget(0, app="db"),
        *node("b", [], FULL),
    ]

    answer = plan(tmp_path, objects, "drain", "a")

    assert moved(answer) == {"kept": "b"}
    assert answer["leftOut"] == ["default/daemon", "default/static"]
    assert answer["notRecreated"] == answer["stranded"] == ["default/bare"]
    assert answer["blocked"] == ["default/kept"]
    assert "Not checked: the volumes of default/kept." in answer["notes"]


def with_port(each):
    each["spec"]["containers"][0]["ports"] = [{"hostPort": 80}]
    return each


WEB, RACK = {"app": "web"}, {"rack": "1"}
AVOIDS, NEEDS = near("podAntiAffinity", **WEB), near("podAffinity", **WEB)


@pytest.mark.parametrize(
    ("moving", "other", "fits"),
    [
        (pod("x", 2), node("b", [], [], unschedulable=True), False),
        (pod("x", 2), node("b", [], [], taints=[TAINT]), False),
        (pod("x", 2), node("b", [], [], taints="malformed"), False),
        (pod("x", 2, tolerations=[TAINT]), node("b", [], [], taints=[TAINT]), True),
        (pod("x", 2, nodeSelector=RACK), node("b", [], []), False),
        (pod("x", 2, 1), node("b", [], []), False),
        (with_port(pod("x", 2)), node("b", [with_port(pod("y", 1))], []), False),
        (with_port(pod("x", 2)), node("b", [pod("y", 1)], []), True),
        (pod("x", 2, affinity=AVOIDS), node("b", [pod("y", 1, labels=WEB)], []), False),
        (pod("x", 2, labels=WEB), node("b", [pod("y", 1, affinity=AVOIDS)], []), False),
        (pod("x", 2, affinity=NEEDS), node("b", [pod("y", 1)], []), False),
        (pod("x", 2, affinity=NEEDS), node("b", [pod("y", 1, labels=WEB)], []), True),
        (pod("x", 2, affinity=NEEDS, labels=WEB), node("b", [], []), True),
        (
            pod("x", 2, labels=WEB, affinity=near("podAntiAffinity", "rack", **WEB)),
            node("b", [], [], labels=RACK),
            True,
        ),
    ],
)
def test_the_schedulers_rules_apply(tmp_path, moving, other, fits):
    objects = node("a", [moving], [], gpu=1, labels=RACK) + other

    assert plan(tmp_path, objects, "drain", "a")["fits"] == fits


def test_the_rules_hold_among_the_drained_pods_too(tmp_path):
    apart = [pod(name, 1, labels=WEB, affinity=AVOIDS) for name in "xy"]
    objects = node("a", apart[:1], [pod("follower", 2, affinity=NEEDS)]) + node("b", apart[1:], [])

    answer = plan(tmp_path, objects + node("c", [], []), "drain", "a", "b")

    assert (moved(answer), answer["stranded"]) == ({"x": "c", "follower": "c"}, ["default/y"])


def test_room_that_is_held_is_taken_and_a_terminating_pods_is_not(tmp_path):
    ending, nominee = pod("ending", 8), pod("vip", 8) | {"status": {"nominatedNodeName": "b"}}
    ending["metadata"]["deletionTimestamp"] = stamp(0)
    objects = node("a", [pod("x", 8)], []) + node("b", [ending], FULL)

    assert plan(tmp_path, objects, "drain", "a")["fits"]
    assert not plan(tmp_path, [*objects, nominee], "drain", "a")["fits"]


def test_it_says_when_the_order_decides(tmp_path):
    objects = node("a", [pod("small", 2), pod("large", 6)], [])
    objects += node("b", [pod("y", 2)], [pod("z", 6)])

    answer = plan(tmp_path, objects, "drain", "a")

    assert (answer["fits"], answer["strandedAtWorst"]) == (True, 1)
    assert "In some orders it would strand 1 pod." in answer["notes"][0]


def test_the_best_order_need_not_be_the_largest_first(tmp_path):
    objects = node("a", [pod("x", 3), pod("y", 2), pod("z", 2)], [])
    answer = plan(tmp_path, objects + node("b", [pod("u", 4)], [pod("v", 5)]), "drain", "a")

    assert (answer["stranded"], answer["strandedAtWorst"], answer["complete"]) == ([], 1, True)


def test_a_stranded_pod_blocks_the_others_of_its_budget(tmp_path):
    objects = [*node("a", *([pod(name, 8, labels=WEB)] for name in "xy")), budget(1, **WEB)]

    assert plan(tmp_path, objects + node("b", [], []), "drain", "a")["blocked"] == []
    assert plan(tmp_path, objects + node("b", [], FULL), "drain", "a")["blocked"] == ["default/x"]


def anywhere(affinity):
    ((term,),) = affinity["podAffinity"].values()
    return {"podAffinity": {REQUIRED: [term | {"namespaceSelector": {"matchLabels": RACK}}]}}


@pytest.mark.parametrize(
    ("moving", "more", "note"),
    [
        (pod("x", 2, owner="Workflow", restartPolicy="Never"), [], "run to completion"),
        (pod("x", 2, labels=WEB, affinity=anywhere(NEEDS)), [], "the namespace selector of"),
        (pod("x", 2, 1), [on("b", pod("y", 0.5, 1))], "on nodes that do not list example.com/gpu"),
        (pod("x", 2), [on("a", pod("y", "banana"))], "1 Pod object could not be read"),
    ],
)
def test_what_makes_the_answer_less_sure_is_in_it(tmp_path, moving, more, note):
    answer = plan(tmp_path, node("a", [moving], [], gpu=1) + node("b", [], []) + more, "drain", "a")

    assert [note in each for each in answer["notes"]] == [True]


def test_a_wrong_placing_does_not_survive_the_replay(tmp_path, monkeypatch):
    monkeypatch.setattr(drain, "by_score", lambda copy, *_: ["c" if copy.closed > {"a"} else "b"])
    objects = node("a", [pod("x", 6)], []) + node("b", [pod("y", 4)], [pod("z", 4)])

    answer = plan(tmp_path, objects + node("c", [], []), "drain", "a")

    assert (moved(answer), answer["complete"]) == ({"x": "c"}, False)


def test_a_node_whose_zones_are_not_known_is_named(tmp_path):
    objects = node("a", [pod("x", 6)], []) + node("b", [], [])[:1]
    note = "No zone was checked on b, for want of a usable NodeResourceTopology."

    assert plan(tmp_path, objects, "drain", "a")["notes"] == [note]
    assert plan(tmp_path, objects, "moves", manifest=pod("w", 9))["notes"] == [note]
    assert plan(tmp_path, objects, "nodes", "--like=a", manifest=pod("w", 9))["notes"] == [note]


def test_a_snapshot_that_was_typed_without_quotes_reads_like_a_clean_one(tmp_path):
    objects, path = node("n", [pod("x", 6)], []) + node("y", [], []), tmp_path / "typed.yaml"
    path.write_text(yaml.safe_dump_all(objects).replace("controller: true", "controller: 'True'"))

    answer = numafit("plan", "drain", "n", "--snapshot", path, "-o", "json").json

    assert (moved(answer), answer["notRecreated"]) == ({"x": "y"}, [])


def test_an_unknown_node_is_an_error(tmp_path):
    result = run(tmp_path, node("worker-1", [], []), "plan", "drain", "worker1")

    assert result == (
        2,
        "",
        "numafit plan: node 'worker1' was not found; did you mean 'worker-1'?\n",
    )


def test_a_node_that_lists_a_device_as_0_takes_no_pod_that_needs_it(tmp_path):
    emptied = node("b", [], [])
    for amounts in ("capacity", "allocatable"):
        emptied[0]["status"][amounts]["example.com/gpu"] = "0"
    objects = node("a", [pod("x", 2, 1)], [], gpu=1) + emptied

    assert plan(tmp_path, objects, "drain", "a")["stranded"] == ["default/x"]
    assert run(tmp_path, emptied, "explain", manifest=pod("w", 2, 1)).status == 1


def claimed(resource):
    claim = {"resourceClaimName": "c", "requestMappings": [{"resourceName": resource}]}
    return {"extendedResourceClaimStatus": claim}


@pytest.mark.parametrize(
    "status",
    [{}, {"resourceClaimStatuses": [{"resourceClaimName": "nic"}]}, claimed("example.com/nic")],
)
def test_a_pod_that_outlasts_its_devices_does_not_prove_them_ignored(tmp_path, status):
    restarted = node("a", [pod("x", 2, 1)], [], gpu=1)
    restarted[-1]["status"] |= status
    if "resourceClaimStatuses" in status:
        restarted[-1]["spec"]["resourceClaims"] = [{"name": "nic"}]
    for amounts in ("capacity", "allocatable"):
        restarted[0]["status"][amounts]["example.com/gpu"] = "0"
    objects = restarted + node("cpu-only", [], [])

    assert plan(tmp_path, objects, "drain", "a")["stranded"] == ["default/x"]
    assert run(tmp_path, objects, "explain", manifest=pod("w", 2, 1)).status == 1


def test_one_that_has_them_through_dra_does(tmp_path):
    objects = node("a", [pod("x", 2)], []) + node("b", [], [])
    for each in objects:
        if each["kind"] == "Node":
            each["status"]["allocatable"]["example.com/gpu"] = "0"
        elif each["kind"] == "Pod":
            each["spec"] = pod("x", 2, 1)["spec"] | {"nodeName": "a"}
            each["status"] |= claimed("example.com/gpu")

    assert moved(plan(tmp_path, objects, "drain", "a")) == {"x": "b"}
    assert run(tmp_path, objects, "explain", manifest=pod("w", 2, 1)).status == 0


def test_a_daemonsets_pod_is_left_out_though_it_has_another_owner(tmp_path):
    daemon = pod("daemon", 1, owner="DaemonSet")
    daemon["metadata"]["ownerReferences"].append({"kind": "ConfigMap", "name": "c"})

    assert plan(tmp_path, node("a", [daemon], []), "drain", "a")["leftOut"] == ["default/daemon"]


def test_the_anti_affinity_of_a_daemonsets_pod_keeps_others_away(tmp_path):
    daemon = pod("daemon", 1, owner="DaemonSet", affinity=near("podAntiAffinity", app="web"))
    objects = node("a", [pod("web", 2, labels={"app": "web"})], []) + node("b", [daemon], [])

    assert plan(tmp_path, objects, "drain", "a")["stranded"] == ["default/web"]


def test_an_owner_that_is_not_the_controller_leaves_no_pod_out(tmp_path):
    owned = pod("x", 1)
    owned["metadata"]["ownerReferences"] = [
        {"kind": "DaemonSet", "name": "d"},
        {"kind": "ReplicaSet", "name": "r", "controller": True},
    ]

    assert plan(tmp_path, node("a", [owned], []), "drain", "a")["stranded"] == ["default/x"]
