"""Gangs whose workers must be near a launcher. Nodes have two zones of 8 CPUs."""

import pytest

from extender.explain.gang import gang_wait
from extender.scheduling.calls import Call
from extender.scheduling.gangs.roll import is_needed
from tests.end_to_end.test_gangs import rule
from tests.extender.scheduling.cluster import Cluster, gang, sized
from tests.extender.scheduling.test_zone_preemption import low


class Launched(Cluster):
    """Its scheduler tries a pod with required affinity only once a pod that it needs is bound."""

    def __init__(self, nodes, *roles, size=None, **config):
        super().__init__(nodes, **config)
        for name in self.kubelets:
            self.change_node(name, {"rack": "one"})
        self.needs, self.lacking, self.size = {}, set(), size or len(roles)
        self.add(*roles)

    def add(self, *roles, cpus=5, **spec):
        """A role is a name, and perhaps after a colon the role that it must share a rack with."""
        for role, _, near in (each.partition(":") for each in roles):
            index, more = len(self.needs), {"labels": {"role": role}}
            more |= {"affinity": rule("podAffinity", "rack", role=near)} if near else {}
            self.create(*gang("g", self.size, cpus, 1, index, **more, **spec))
            self.needs[f"g{index}"] = near

    def try_pod(self, name):
        roles = {
            self.pods[each]["metadata"].get("labels", {}).get("role") for each in self.placed()
        }
        if name in self.lacking or ((near := self.needs.get(name)) and near not in roles):
            self.to_try.pop(name, None)
            self.lacking.add(name)
            self.decline(name, "2 node(s) didn't match pod affinity rules")
        else:
            super().try_pod(name)

    def wake(self):
        """What the scheduler does once it sees a bound pod, and its backoff is over."""
        self.to_try |= dict.fromkeys(sorted(self.lacking))
        self.lacking = set()
        self.retry_vetoed()
        self.settle(3)


WORKERS = ["worker:launcher"] * 3


@pytest.mark.parametrize("restarts", [False, True])
def test_the_launcher_goes_first_and_the_rest_together(restarts):
    cluster = Launched(3, "launcher", "server", *WORKERS)
    cluster.settle(3)
    assert cluster.placed() == {"g0"}

    if restarts:
        cluster.restart()
    cluster.allows = lambda pod, _: pod["metadata"]["name"] != "g4"
    cluster.wake()
    cluster.wake()
    cluster.settle(10)
    assert (cluster.placed(), cluster.rig.cache.holds()) == ({"g0"}, [])
    assert "4 of 5 fit" in cluster.messages["g2"]

    cluster.allows, cluster.lacking = lambda *_: True, {"g4"}
    cluster.wake()
    assert (cluster.pending(), cluster.refused) == ([], [])


@pytest.mark.parametrize("restarts", [False, True])
def test_the_room_of_the_rest_is_held_while_the_launcher_is_bound(restarts):
    cluster = Launched(2, "launcher", *WORKERS)
    cluster.settle(3)
    cluster.create(sized("other", 5))
    cluster.settle()
    if restarts:
        cluster.restart()
        cluster.try_pod("other")
    cluster.wake()

    assert cluster.pending() == ["other"]


def test_a_launcher_whose_binding_fails_is_tried_again():
    cluster = Launched(2, "launcher", *WORKERS)
    cluster.refuses = lambda path, _: path.endswith("/binding") and 403
    cluster.settle(3)
    assert cluster.placed() == set()

    cluster.refuses = lambda *_: None
    cluster.wake()
    cluster.wake()
    assert cluster.pending() == []


def test_members_that_need_one_another_in_a_chain_are_bound_link_by_link():
    cluster = Launched(2, "a", "b:a", "c:b", "c:b")
    cluster.allows = lambda pod, _: pod["metadata"]["name"] != "g3"
    cluster.settle(3)
    for _ in range(3):
        cluster.wake()

    assert cluster.placed() == {"g0", "g1"}


def test_nobody_is_bound_for_members_that_only_wait_for_each_other():
    cluster = Launched(2, "server", "a:b", "b:a")
    cluster.settle(3)
    cluster.wake()

    assert cluster.placed() == set()


def test_a_launcher_is_among_the_first_members_though_it_is_the_youngest():
    cluster = Launched(2, *WORKERS, "launcher", size=3)
    cluster.settle(3)
    cluster.wake()

    assert cluster.pending() == []


def test_a_worker_of_a_running_gang_is_replaced_alone():
    cluster = Launched(2, "launcher", *WORKERS)
    cluster.settle(3)
    cluster.wake()
    cluster.delete("g1", "g2")
    cluster.add(WORKERS[0])
    cluster.settle()

    assert cluster.placed() == {"g0", "g3", "g4"}


def test_workers_are_replaced_in_their_own_room_though_none_is_left():
    cluster = Launched(3, size=4, zonePreemption=True)
    cluster.add("launcher", *WORKERS, priority=100)
    cluster.settle(3)
    cluster.wake()
    cluster.run(low("a", 5), low("b", 5))
    cluster.delete("g1", "g2", "g3")
    cluster.add(*WORKERS, priority=100)
    cluster.settle(3)

    assert (cluster.pending(), cluster.evicted) == ([], [])


def test_after_a_restart_ending_workers_show_that_the_gang_has_run():
    cluster = Launched(3, "launcher", *WORKERS)
    cluster.settle(3)
    cluster.wake()
    for name in ("g1", "g2", "g3"):
        cluster.terminate(name)
    cluster.restart()
    cluster.add(WORKERS[0])
    cluster.settle(3)

    assert cluster.pending() == []


@pytest.mark.parametrize("ends", ["terminate", "delete"])
@pytest.mark.parametrize("new_launcher", [False, True])
def test_one_worker_comes_back_alone_to_a_gang_that_has_run(new_launcher, ends):
    cluster = Launched(3, "launcher", *WORKERS)
    cluster.settle(3)
    cluster.wake()
    if new_launcher:
        cluster.delete("g0")
        cluster.add("launcher")
        cluster.settle(3)
    for name in ("g1", "g2", "g3"):
        getattr(cluster, ends)(name)
    cluster.add(WORKERS[0])
    cluster.settle(3)

    assert cluster.pending() == []


def test_a_worker_is_replaced_alone_though_the_launcher_that_needs_it_cannot_be():
    cluster = Launched(2, *["worker"] * 3, "launcher:worker")
    cluster.settle(3)
    cluster.wake()
    cluster.delete("g0", "g3")
    cluster.add("launcher:worker", cpus=9)
    cluster.add("worker")
    cluster.settle(3)

    assert cluster.pending() == ["g4"]


def test_a_member_beyond_the_size_has_no_claim_though_all_that_run_are_leaders():
    cluster = Launched(1, "launcher", "launcher")
    cluster.settle(3)
    cluster.add(WORKERS[0])
    cluster.settle(3)

    assert not is_needed(cluster.rig.cache, cluster.parsed("g2"))


def test_a_second_run_under_one_name_starts_as_the_first_did():
    cluster = Launched(2, "launcher", *WORKERS)
    cluster.settle(3)
    cluster.wake()
    cluster.delete("g0", "g1", "g2", "g3")
    cluster.add("launcher", *WORKERS)
    cluster.settle(3)
    cluster.allows = lambda pod, _: pod["metadata"]["name"] != "g7"
    cluster.wake()

    assert cluster.placed() == {"g4"}


def test_workers_that_are_made_anew_before_any_has_run_are_still_bound_together():
    cluster = Launched(2, "launcher", *WORKERS)
    cluster.settle(3)
    cluster.delete("g1", "g2", "g3")
    cluster.allows = lambda pod, _: pod["metadata"]["name"] != "g6"
    cluster.add(*WORKERS)
    cluster.settle(3)

    assert cluster.placed() == {"g0"}


@pytest.mark.parametrize("hangs_up", [False, True])
def test_a_refusal_beside_the_launcher_stands_though_far_nodes_still_lack_it(monkeypatch, hangs_up):
    cluster = Launched(2, "launcher", *WORKERS)
    cluster.settle(3)
    cluster.needs["g3"] = "nobody"  # so the scheduler's message stays the same
    for _ in range(10):
        cluster.wake()
        if hangs_up:  # a short httpTimeout ends each try first
            with monkeypatch.context() as patch:
                patch.setattr(Call, "left_at_most", lambda _: 0)
                cluster.settle(0.1)

    assert (cluster.placed(), cluster.rig.cache.holds()) == ({"g0"}, [])
    assert "3 of 4 fit" in cluster.messages["g1"]


@pytest.mark.parametrize(("preempts", "placed"), [(False, {"b"}), (True, {"g0", "g1"})])
def test_the_plan_knows_that_a_small_launcher_gets_its_zone_first(preempts, placed):
    cluster = Launched(1, size=2, zonePreemption=preempts)
    cluster.run(low("a", 8), low("b", 6))
    cluster.delete("a")
    cluster.add("launcher", cpus=2, priority=100)
    cluster.add(WORKERS[0], cpus=8, priority=100)
    cluster.settle(3)
    cluster.finish_terminating()
    cluster.settle(3)
    cluster.wake()

    assert cluster.placed() == placed


def test_the_launcher_of_a_large_gang_takes_no_node_that_a_worker_needs():
    cluster = Launched(34, size=68)
    cluster.run_on("n9", sized("x", 6))
    cluster.add("launcher", cpus=2)
    cluster.add(*WORKERS[:1] * 67, cpus=8)
    cluster.settle(3)
    cluster.wake()

    assert (cluster.node_of("g0"), cluster.pending()) == ("n9", [])


def test_explain_looks_for_the_workers_room_beside_their_launcher():
    cluster = Launched(2, "launcher", *WORKERS)
    cluster.settle(3)
    other = ({*cluster.kubelets} - {cluster.node_of("g0")}).pop()
    cluster.change_node(other, {"rack": "two"})
    cluster.restart()

    assert gang_wait(cluster.rig.cache, cluster.parsed("g1"), 1).detail == "2 of 4 fit"


def test_members_in_an_observed_pool_count_once_towards_having_run():
    pool = {"name": "o", "selector": {"kubernetes.io/hostname": "n0"}, "mode": "observe"}
    cluster = Launched(5, size=6, nodePools=[pool])
    cluster.allows = lambda _, node: node == "n0"
    cluster.add(*["server"] * 3, cpus=2)
    cluster.settle(1)
    cluster.allows = lambda _, node: node != "n0"
    cluster.add("launcher", *WORKERS[:2])
    cluster.settle(3)
    before = cluster.placed()
    assert before == {"g0", "g1", "g2", "g3"}

    cluster.allows = lambda pod, node: node != "n0" and pod["metadata"]["name"] != "g5"
    cluster.wake()
    cluster.wake()
    assert cluster.placed() == before


def test_after_a_restart_members_without_a_placement_count_towards_having_run():
    pool = {"name": "o", "selector": {"kubernetes.io/hostname": "n0"}, "mode": "observe"}
    cluster = Launched(5, size=4, nodePools=[pool])
    cluster.allows = lambda _, node: node == "n0"
    cluster.add("server")
    cluster.settle(1)
    cluster.allows = lambda _, node: node != "n0"
    cluster.add("launcher", *WORKERS[:2])
    cluster.settle(3)
    cluster.wake()
    del cluster.pods["g0"]["metadata"]["annotations"]["numafit.dev/placement"]
    cluster.restart()

    cluster.delete("g2", "g3")
    cluster.add(WORKERS[0])
    cluster.wake()
    assert cluster.placed() == {"g0", "g1", "g4"}


def test_a_launchers_replacement_counts_once_while_the_watch_is_late(monkeypatch):
    cluster = Launched(6, *["launcher"] * 3, *WORKERS[:2])
    cluster.settle(3)
    cluster.allows = lambda pod, _: pod["metadata"]["name"] != "g4"
    cluster.delete("g0", "g1")
    cluster.settle(20)
    late, put = [], cluster.rig.put

    def put_bound_pods_late(*objects):
        for each in objects:
            (late.append if each.get("spec", {}).get("nodeName") else put)(each)

    with monkeypatch.context() as patch:
        patch.setattr(cluster.rig, "put", put_bound_pods_late)
        cluster.add("launcher", "launcher")
        cluster.settle(0.3)
        cluster.to_try |= dict.fromkeys(sorted(cluster.lacking))
        cluster.lacking = set()
        cluster.settle(0.1)
    put(*late)
    cluster.wake()

    assert cluster.pending() == ["g3", "g4"]
