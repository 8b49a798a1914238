"""A node that has room takes pods, however many have left or are leaving."""

import random

import pytest

from policies.zones.estimate import HOLD, LONGEST_HOLD
from tests.lab.objects import container, make_node, make_nrt, make_pod
from tests.rig import Rig, cpus, machine, on, stamp

AFFINITY, UNCERTAIN, WAITING = "TopologyAffinityError", "ZonesUncertain", "WaitingForKubelet"
EXITED = [{"name": "app", "state": {"terminated": {"exitCode": 0}}}]


def terminate(rig, pod):
    pod["metadata"]["deletionTimestamp"] = stamp(rig.now + 3600)
    rig.put(pod)


@pytest.mark.parametrize("seen_placed", [True, False])
def test_each_finished_pod_of_a_job_frees_exactly_one_slot(seen_placed):
    names = [f"p{i}" for i in range(32)]
    node, full = machine("n", *[0] * 8, size=16, pods=names)
    node["status"]["allocatable"]["cpu"] = "999"  # so that only the zones can refuse
    if seen_placed:
        rig = Rig(node, machine("n", *[16] * 8, size=16, pods=[])[1])
        pods = [rig.bound(cpus(name, 4)) for name in names]
        rig.put(full)
    else:
        pods = [on("n", cpus(name, 4)) for name in names]
        rig = Rig(node, full, *pods)
    random.Random(1).shuffle(pods)
    for batch in (pods[:1], pods[1:4], pods[4:20], pods[20:]):
        for pod in batch:
            rig.put(on("n", pod, "Succeeded"))
            rig.wait(0.5)
            assert rig.refusal(cpus("next", 4)) is None
        for pod in batch:
            rig.bound(cpus(f"after-{pod['metadata']['name']}", 4))
        assert rig.refusal(cpus("next", 4)) == AFFINITY


def test_terminating_pods_do_not_close_a_free_zone():
    rig = Rig(*machine("n", 16, 16, size=16, pods=[]))
    rig.bound(cpus("base", 10))
    pods = [rig.bound(cpus(f"p{i}", 1)) for i in range(6)]
    rig.put(machine("n", 0, 16, size=16, pods=["base", *(f"p{i}" for i in range(6))])[1])
    for pod in pods:
        terminate(rig, pod)

    assert rig.refusal(cpus("next", 4)) is None


def test_an_nrt_can_show_a_terminating_pod_gone():
    rig = Rig(*machine("n", 8, 8, pods=[]))
    pod = rig.bound(cpus("a", 6))
    rig.put(machine("n", 2, 8, pods="a")[1])
    terminate(rig, pod)
    rig.put(machine("n", 8, 8, pods=[])[1])
    rig.bound(cpus("b", 3))
    rig.put(pod)
    rig.remove(pod)

    assert rig.free() == {(5, 8)}


def test_a_reused_name_does_not_mirror_the_zones():
    rig = Rig(*machine("n", 8, 8, pods=[]))
    slow, web = rig.bound(cpus("slow", 6)), rig.bound(cpus("web-0", 4, uid="old"))
    rig.put(machine("n", 2, 4, pods=["slow", "web-0"])[1])
    rig.wait(100)
    terminate(rig, slow)
    terminate(rig, web)
    rig.remove(web)
    rig.bound(cpus("web-0", 4, uid="new"))
    rig.wait(20)
    rig.remove(slow)
    rig.wait(10)
    rig.put(machine("n", 8, 4, pods=["web-0"])[1])

    assert rig.free() == {(8, 4)}


def test_an_nrt_that_shows_nothing_in_use_counts_no_pinned_pod():
    node, late = machine("n", 8, 8, pods=["gone"])
    rig = Rig(node, machine("n", 8, 8, pods=[])[1])
    pods = [rig.bound(cpus(name, 6)) for name in "ab"]
    late["metadata"]["managedFields"] = [{"time": stamp(rig.now + 7)}]

    assert Rig(node, late, *pods, now=rig.now + 8).free() == {(2, 2)}


def test_more_room_can_refuse_a_pod_with_an_init_container():
    """The init container would take the zone that is freed, and pin the app container there."""
    rig = Rig(*machine("n", 8, 8, pods=[]))
    _, small = rig.bound(cpus("large", 6)), rig.bound(cpus("small", 2))
    fetch = [container("fetch", {"cpu": 2, "memory": "1Gi"})]
    trainer = make_pod("train", {"cpu": 8, "memory": "1Gi"}, fetch)
    assert rig.refusal(trainer) is None

    terminate(rig, small)
    assert rig.refusal(trainer) == WAITING
    assert rig.refusal(cpus("plain", 8)) is None

    rig.remove(small)
    assert rig.refusal(trainer) == AFFINITY


class TestAPodWhoseContainersHaveExited:
    def exited(self, policy="Never", statuses=EXITED, other=6):
        rig = Rig(*machine("n", 8, 8, pods=[]))
        rig.bound(cpus("other", other, restartPolicy=policy))
        job = rig.bound(cpus("job", 2, restartPolicy=policy))
        rig.put(on("n", job, containerStatuses=statuses))
        rig.wait(0.6)
        return rig, job

    def test_holds_a_pod_whose_zone_would_depend_on_the_race(self):
        rig, job = self.exited()
        assert [rig.refusal(cpus("next", size)) for size in (2, 4)] == [WAITING, None]

        rig.put(on("n", job, "Succeeded"))
        assert rig.refusal(cpus("next", 2)) is None

    @pytest.mark.parametrize(("policy", "code"), [("Always", 0), ("OnFailure", 1)])
    def test_is_not_leaving_if_they_will_be_restarted(self, policy, code):
        rig, _ = self.exited(policy, [{"name": "app", "state": {"terminated": {"exitCode": code}}}])

        assert rig.refusal(cpus("next", 2)) is None


@pytest.mark.parametrize(
    ("exited", "answer", "late", "may_have_been_first"),
    [
        (0.6, 0.05, 0.6, False),
        (0.6, 0.6, 0.6, True),
        (0.6, 2, 2.1, False),
        (1.2, 0.05, 1.1, True),
        (1.2, 0.6, 2.1, False),
    ],
)
def test_an_end_may_precede_an_admission_by_longer_if_reports_are_slow_or_it_is_overdue(
    exited, answer, late, may_have_been_first
):
    """These are the seconds between the old pod's exit, the Binding, the answer and the end."""
    rig = Rig(*machine("n", 8, 8, pods=[]))
    old, new = rig.bound(cpus("old", 5, restartPolicy="Never")), cpus("new", 6)
    rig.put(on("n", old, containerStatuses=EXITED))
    rig.wait(exited)
    rig.put(on("n", new, "Pending"))
    rig.wait(answer)
    rig.put(on("n", new, "Pending", startTime=stamp(rig.now)))
    rig.wait(late)
    rig.put(on("n", old, "Succeeded"))

    assert rig.free() == ({(8, 2), (2, 8)} if may_have_been_first else {(8, 2)})


class TestADoubtAboutTheState:
    """A pod of 2 CPUs has left zone 0, with its three like it, or zone 1, with its one."""

    def doubtful(self, in_zone_0=3):
        pods = [on("n", cpus(f"p{i}", 2)) for i in range(in_zone_0 + 1)]
        names = [each["metadata"]["name"] for each in pods]
        rig = Rig(*machine("n", 16 - 2 * in_zone_0, 14, size=16, pods=names), *pods)
        rig.remove(pods[0])
        return rig

    def pair(self, first, second):
        sizes = {"a": first, "b": second}
        return make_pod(
            "pair", [container(c, {"cpu": n, "memory": "1Gi"}) for c, n in sizes.items()]
        )

    def keep_changing(self, rig, seconds):
        for step in range(seconds):
            rig.remove(rig.bound(cpus(f"passer-{rig.now}-{step}", 1)))
            rig.wait(1)

    def test_says_so_and_then_gives_way_to_the_likeliest_state(self):
        rig, likely, unlikely = self.doubtful(), self.pair(12, 14), cpus("whole", 16)
        assert rig.free() == {(12, 14), (10, 16)}
        assert [rig.refusal(each) for each in (likely, unlikely)] == [UNCERTAIN] * 2

        rig.wait(HOLD)
        assert [rig.refusal(each) for each in (likely, unlikely)] == [None, AFFINITY]

    def test_lowers_the_score(self):
        rig = self.doubtful()
        rig.put(*machine("sure", 12, 14, size=16))
        rig.wait(HOLD)

        scores = rig.scores(self.pair(12, 14), ["n", "sure"])

        assert 0 < scores["n"] < scores["sure"] / 2

    @pytest.mark.parametrize(
        ("in_zone_0", "sizes", "hold"), [(5, (8, 14), HOLD), (3, (12, 14), LONGEST_HOLD)]
    )
    def test_ends_on_a_node_that_keeps_changing_too(self, in_zone_0, sizes, hold):
        rig, pod = self.doubtful(in_zone_0), self.pair(*sizes)
        rig.put(pod)
        assert rig.refusal(pod) == UNCERTAIN
        self.keep_changing(rig, int(hold) - 1)
        assert (rig.nudges(), rig.refusal(pod)) == ([], UNCERTAIN)

        self.keep_changing(rig, 1)
        assert (rig.nudges(), rig.refusal(pod)) == (["pair"], None)
        assert rig.bind({**pod, "metadata": {**pod["metadata"], "uid": "pair"}}) == ""

    def test_is_not_cut_short_by_one_that_ended_long_ago(self):
        rig = self.doubtful()
        assert rig.refusal(self.pair(12, 14)) == UNCERTAIN
        rig.wait(600)
        self.keep_changing(rig, 1)

        assert rig.refusal(self.pair(12, 14)) == UNCERTAIN

    def test_a_kubelets_refusal_rules_a_state_out(self):
        rig = self.doubtful()
        rig.wait(HOLD)
        pod = self.pair(12, 14)
        pod = rig.bound({**pod, "metadata": {**pod["metadata"], "uid": "pair"}}, phase="Pending")
        rig.put(on("n", pod, "Failed", reason=AFFINITY))
        rig.wait(HOLD)

        assert rig.refusal(cpus("whole", 16)) is None


def test_a_pod_that_the_figures_have_no_place_for_still_frees_its_amounts():
    """No zone has six CPUs in use, as happens once an earlier departure was guessed wrong."""
    old = on("n", cpus("a", 6))
    rig = Rig(*machine("n", 4, 4, pods="ab"), old, on("n", cpus("b", 2)))

    rig.remove(old)

    assert sum(rig.likely()) == 14


def test_a_memory_group_outlasts_its_wide_pod_and_an_nrt_that_contradicts_the_predictions():
    """Charged to the lowest zone first, what is left of the group looks like one zone's."""

    def nrt(cpu, memory, pods):
        zones = [
            {"cpu": (n, 8), "memory": (f"{m}Gi", "8Gi")} for n, m in zip(cpu, memory, strict=True)
        ]
        return make_nrt("n", zones, "best-effort", pods=[("default", each) for each in pods])

    rig = Rig(make_node("n", {"cpu": 16, "memory": "16Gi"}), nrt((8, 8), (8, 8), ""))
    wide = rig.bound(make_pod("w", {"cpu": 2, "memory": "10Gi"}, uid="w"))
    rig.bound(cpus("a", 2))
    rig.wait(10)
    rig.remove(wide)
    rig.wait(10)
    assert rig.likely() == (6, 8)

    rig.put(nrt((8, 6), (7, 8), "a"))

    assert rig.likely() == (8, 6)
    assert rig.cache.view("n").estimate.likely.memory_groups == (0b11, 0b11)
