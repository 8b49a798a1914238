"""Nodes have two zones of 8 CPUs, so each takes two members of 5."""

import pytest

from tests.commands import numafit, saved
from tests.extender.scheduling.cluster import Cluster, gang, sized
from tests.extender.scheduling.test_preempting import preempt
from tests.rig import Rig, cpus, machine, on


def play(cluster, *pods, seconds=1):
    cluster.create(*pods)
    for _ in range(seconds):
        cluster.retry_vetoed()
        cluster.settle()
    assert cluster.refused == []
    return sorted(cluster.placed())


def names(pods):
    return sorted(pod["metadata"]["name"] for pod in pods)


def said(cluster):
    (message,) = {cluster.messages[name] for name in cluster.pending()}
    return message


def test_none_is_bound_until_all_exist():
    cluster, pods = Cluster(4), gang("g", 8, 5)
    assert play(cluster, *pods[:5], seconds=2) == []
    assert said(cluster).endswith("waits for its members: 5 of 8 exist (GangIncomplete)")
    assert cluster.rig.metric("numafit_gang_members", gang="default/g", state="exist") == 5

    assert play(cluster, *pods[5:]) == names(pods)
    assert cluster.rig.cache.holds() == cluster.rig.service.gangs.waits() == []


@pytest.mark.parametrize("with_agent", [True, False])
def test_one_that_does_not_fit_holds_nothing_and_starts_once_it_does(with_agent):
    cluster, pods = Cluster(4, with_agent=with_agent), gang("g", 8, 5)
    cluster.run(sized("a", 4), sized("b", 8))
    assert play(cluster, *pods, seconds=2) == ["a", "b"]
    assert said(cluster).endswith("waits for room: 6 of 8 fit (GangDoesNotFit)")
    assert cluster.rig.metric("numafit_waiting_gangs", code="GangDoesNotFit") == 1
    cluster.run(sized("small", 8))

    cluster.delete("a", "b", "small")
    assert play(cluster, sized("late", 8), seconds=2) == names(pods)


def test_a_later_pod_cannot_take_the_room_before_the_next_background_step():
    cluster = Cluster(1)
    cluster.run(sized("a", 8))
    assert play(cluster, *gang("g", 2, 5)) == ["a"]

    cluster.delete("a")
    cluster.rig.service.gangs._rests_until = 0  # a slow machine makes it rest

    assert cluster.rig.refusal(sized("late", 5), "n0") == "HeldForWaitingPod"


def test_two_gangs_do_not_split_the_room():
    cluster, first, second = Cluster(6), gang("a", 8, 5), gang("b", 8, 5)
    mixed = [pod for pair in zip(first, second, strict=True) for pod in pair]
    assert play(cluster, *mixed, seconds=2) == names(first)

    cluster.delete(*names(first))
    assert play(cluster) == names(second)


def test_unlike_members_reach_a_kubelet_in_an_order_in_which_they_fit():
    cluster = Cluster()
    cluster.run(sized("a", 2), sized("x", 6), sized("b", 4))
    cluster.delete("x")
    cluster.settle(4)

    assert play(cluster, *gang("g", 2, 4, count=1), *gang("g", 2, 6, 1, first=1))[2:] == [
        "g0",
        "g1",
    ]


def test_a_large_member_does_not_take_the_only_node_of_a_small_one():
    cluster = Cluster(2)
    cluster.allows = lambda pod, node: node == "n0" or pod["metadata"]["name"] < "g2"
    pods = *gang("g", 4, 8, count=2), *gang("g", 4, 5, 2, first=2)

    assert play(cluster, *pods, seconds=2) == names(pods)


def test_the_schedulers_choice_of_nodes_stands():
    cluster = Cluster(4)
    cluster.choose = max
    play(cluster, *gang("g", 3, 5))

    assert sorted(map(cluster.node_of, cluster.pods)) == ["n2", "n3", "n3"]


def apart(cluster):
    def allows(pod, node):
        others = (e for e in cluster.pods if e[0] == "g" and e != pod["metadata"]["name"])
        return pod["metadata"]["name"][0] != "g" or node not in map(cluster.node_of, others)

    return allows


def test_members_that_must_be_apart_are():
    cluster = Cluster(3)
    cluster.allows = apart(cluster)
    play(cluster, *gang("g", 3, 2))

    assert sorted(map(cluster.node_of, cluster.pods)) == ["n0", "n1", "n2"]


def test_if_the_scheduler_has_no_node_for_one_none_is_bound_and_the_room_is_let_go():
    cluster = Cluster(2)
    cluster.allows = apart(cluster)
    assert play(cluster, *gang("g", 3, 5), seconds=60) == []

    assert "found no node for one of its members" in cluster.messages["g0"]
    assert cluster.rig.cache.holds() == []
    assert cluster.rig.metric("numafit_gang_attempts_total", result="declined") == 3


def test_a_member_beyond_the_size_is_placed_alone():
    cluster = Cluster(2)

    assert play(cluster, *gang("g", 2, 5, count=5), seconds=2) == ["g0", "g1", "g2", "g3"]


def test_a_member_that_another_scheduler_has_placed_does_not_start_the_gang():
    cluster = Cluster(1)
    master, *workers = gang("g", 4, 5)
    master["spec"] |= {"schedulerName": "default-scheduler", "nodeName": "elsewhere"}

    assert play(cluster, master, *workers, seconds=2) == ["g0"]
    assert "3 of 4 fit" in said(cluster)


def test_of_more_members_than_the_size_any_will_do():
    pods = *gang("g", 2, 9, count=1), *gang("g", 2, 5, first=1)

    assert play(Cluster(1), *pods, seconds=3) == ["g1", "g2"]


def test_another_schedulers_gang_is_left_alone():
    running = [on("n", pod) for pod in gang("g", 2, 5)]
    rig = Rig(*machine("n", 3, 3, pods=["g0", "g1"]), *running)
    rig.remove(running[0])
    rig.put(*gang("g", 2, 5, 1, first=2))

    assert (rig.nudges(), rig.cache.holds()) == ([], [])


def test_a_deleted_members_room_is_kept_for_its_replacement():
    cluster = Cluster(2)
    play(cluster, *gang("g", 4, 5))
    cluster.delete("g0")
    assert play(cluster, sized("other", 5), seconds=10) == ["g1", "g2", "g3"]

    assert play(cluster, *gang("g", 4, 5, 1, first=4)) == ["g1", "g2", "g3", "g4"]
    assert cluster.rig.cache.holds() == []


def test_a_gang_that_is_deleted_keeps_no_room():
    cluster = Cluster(1)
    play(cluster, *gang("g", 2, 5))
    cluster.delete("g0", "g1")

    assert play(cluster, sized("a", 5), sized("b", 5)) == ["a", "b"]


def test_a_member_that_is_deleted_while_the_others_wait_lets_none_through():
    cluster = Cluster(2)
    cluster.create(*gang("g", 3, 5))
    for name in ("g0", "g1"):
        cluster.try_pod(name)
    assert len(cluster.calls) == 2
    cluster.delete("g2")

    assert play(cluster, seconds=2) == []
    assert "2 of 3 exist" in said(cluster)


@pytest.mark.parametrize("restarts", [False, True])
def test_after_a_binding_fails_half_way_the_rest_keep_their_room(restarts):
    cluster, pods = Cluster(2), gang("g", 4, 5)
    cluster.refuses = lambda path, _: path.split("/")[-2] in ("g1", "g3") and 500
    cluster.create(*pods)
    cluster.settle()
    assert cluster.placed() == {"g0", "g2"}
    if restarts:
        cluster.restart()
    cluster.create(*gang("rival", 2, 5))
    for name in ("rival0", "rival1"):
        cluster.try_pod(name)

    cluster.refuses = lambda *_: None
    assert play(cluster) == names(pods)


def test_after_a_restart_a_waiting_gang_is_still_retried():
    cluster = Cluster(1)
    cluster.run(sized("a", 4))
    play(cluster, *gang("g", 2, 5))
    cluster.restart()
    cluster.delete("a")

    assert play(cluster) == ["g0", "g1"]


def test_an_urgent_pod_that_takes_the_room_first_lets_none_through():
    cluster = Cluster(1)
    cluster.create(*gang("g", 2, 5))
    cluster.try_pod("g0")
    cluster.create(sized("urgent", 8, priority=9))
    cluster.try_pod("urgent")

    assert play(cluster, seconds=2) == ["urgent"]


def test_members_that_wait_in_their_bind_calls_give_way_before_a_running_pod_does():
    cluster, urgent = Cluster(2), sized("urgent", 8, priority=9)
    cluster.run(sized("low", 8))
    cluster.create(*gang("g", 2, 4), urgent)
    cluster.try_pod("g0")
    assert (cluster.node_of("g0"), cluster.has_totals(urgent, "n0")) == ("n0", False)

    assert preempt(cluster.rig, urgent, n0=["low"]) == {}
    cluster.step(0.1)
    assert cluster.has_totals(urgent, "n0")


def pod_group(size):
    metadata = {"name": "g", "namespace": "default"}
    return {"kind": "PodGroup", "metadata": metadata, "spec": {"minMember": size}}


def member(name="a", labels=None, **annotations):
    return cpus(name, 5, labels=labels, annotations=annotations)


def ours(size, name="a"):
    return member(name, **{"numafit.dev/gang": "g", "numafit.dev/gang-size": size})


KUEUE = {"kueue.x-k8s.io/pod-group-name": "g"}
TOTAL = {"kueue.x-k8s.io/pod-group-total-count": "3"}
GROUP = {"scheduling.x-k8s.io/pod-group": "g"}


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([member(labels=KUEUE, **TOTAL)], "1 of 3 exist"),
        (
            [member(labels=KUEUE, **TOTAL, **{"kueue.x-k8s.io/pod-group-fast-admission": "true"})],
            "",
        ),
        ([member(labels=GROUP), pod_group(2)], "1 of 2 exist"),
        ([member(labels=GROUP)], ""),
        ([member(labels={"scheduling.x-k8s.io/pod-group": "x"}), pod_group(2)], "x does not exist"),
        ([member(labels=GROUP), pod_group(5000)], "the limit is 4096"),
        ([ours("1")], ""),
        ([ours(" 2 ")], "1 of 2 exist"),
        *(([ours(bad)], "write a whole number from 1 to 4096") for bad in ("0", "-1", "²", "4097")),
        ([member(**{"numafit.dev/gang": "g"})], "numafit.dev/gang-size is missing"),
        ([member(**{"numafit.dev/gang-size": "2"})], "numafit.dev/gang is missing"),
        ([member(labels={"numafit.dev/gang": "g"})], "must be an annotation"),
        ([ours("2"), ours("3", "b")], "disagree on its size: 2 or 3"),
        (
            [ours("2"), ours("2", "b") | {"spec": cpus("b", 5, schedulingGates=[{}])["spec"]}],
            "1 of",
        ),
    ],
)
def test_the_marks_that_are_read(objects, message):
    reply = Rig(*machine("n", 8, 8), *objects).filter(objects[0], ["n"])

    assert message in reply.get("FailedNodes", {"n": ""})["n"]
    assert reply["NodeNames"] == ([] if message else ["n"])


def test_observe_mode_keeps_no_member_waiting():
    assert play(Cluster(mode="observe"), *gang("g", 3, 5, count=2)) == ["g0", "g1"]


def test_a_bind_call_alone_lets_no_member_through():
    assert "1 of 2 exist" in Rig(*machine("n", 8, 8)).bind(ours("2"))


@pytest.mark.parametrize(("size", "kept"), [(2, 1), (3, 0)])
def test_the_scheduler_evicts_for_a_member_only_if_the_whole_gang_then_fits(size, kept):
    cluster = Cluster(1)
    cluster.run(sized("a", 8), sized("b", 8))
    pods = gang("g", size, 5, priority=9)
    cluster.create(*pods)

    replies = [preempt(cluster.rig, pod, n0="a") for pod in pods]

    assert [sorted(victims) for each in replies for victims in each.values()] == [["a", "b"]] * kept


@pytest.mark.parametrize(("count", "reason"), [(2, "2 of 3 exist"), (3, "2 of 3 fit")])
def test_explain_says_what_it_waits_for(tmp_path, count, reason):
    pods = [ours("3", name) for name in "abc"[:count]]
    snapshot = saved(tmp_path / "cluster.json", [*machine("n", 8, 8), *pods])
    text, data = (numafit("explain", "a", "--snapshot", snapshot, *o) for o in ([], ["-o", "json"]))

    assert (text.status, reason in text.out, reason in data.json[0]["gang"]["reason"]) == (1, 1, 1)
