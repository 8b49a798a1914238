"""Which pods an NRT is taken to count. Nodes have two zones of 8 CPUs unless said otherwise."""

import pytest

from extender.scheduling.service import Service
from policies.zones.tracker import ZoneTracker
from tests.lab.objects import container, make_pod
from tests.rig import START, Rig, cpus, machine, on, stamp

AFFINITY = "TopologyAffinityError"


def nrt(*free, pods=None, method=None, written=None):
    _, topology = machine("n", *free, pods=pods)
    if method:
        topology["attributes"][-1]["value"] = method
    if written:
        topology["metadata"]["managedFields"] = [{"time": stamp(written)}]
    return topology


@pytest.fixture
def rig():
    return Rig(*machine("n", 8, 8, pods=[]))


def test_a_booking_is_charged_to_its_own_zone_only(rig):
    rig.bound(cpus("a", 6))

    assert rig.free() == {(2, 8)}


def test_a_booking_never_ends_by_the_clock(rig):
    rig.bound(cpus("a", 6))
    rig.wait(24 * 3600)

    assert rig.free() == {(2, 8)}


@pytest.mark.parametrize("counted", range(4))
def test_an_nrt_several_pods_behind_counts_nothing_twice(rig, counted):
    for name in "abc":
        rig.bound(cpus(name, 3))
    rig.put(nrt(*[(8, 8), (5, 8), (2, 8), (2, 5)][counted], pods="abc"[:counted]))

    assert rig.free() == {(2, 5)}


def test_the_nrt_corrects_a_wrong_prediction(rig):
    rig.bound(cpus("a", 6))
    rig.put(nrt(8, 2, pods="a"))

    assert rig.free() == {(8, 2)}


def test_the_kubelet_may_have_seen_a_later_pod_first(rig):
    rig.bound(cpus("a", 3), phase="Pending")
    rig.bound(cpus("b", 2), phase="Pending")
    rig.put(nrt(6, 8, pods="b"))

    assert rig.free() == {(3, 8)}


def test_a_kubelet_that_lags_may_free_a_pod_long_before_it_admits_an_earlier_one(rig):
    a, _ = rig.bound(cpus("a", 6)), rig.bound(cpus("c", 3))
    rig.put(nrt(2, 5, pods="ac"))
    b = rig.bound(cpus("b", 4), phase="Pending")
    rig.wait(40)
    rig.remove(a)
    rig.put(nrt(8, 5, pods="c"), on("n", b))

    assert rig.free() == {(4, 5)}


def test_a_deletion_seldom_overtakes_an_earlier_binding_however_late_the_kubelet_reports(rig):
    a = rig.bound(cpus("a", 6))
    b = rig.bound(cpus("b", 4), phase="Pending")
    rig.wait(0.3)
    a["metadata"]["deletionTimestamp"] = stamp(rig.now)
    rig.put(a)
    rig.remove(a)
    rig.wait(0.5)
    rig.put(on("n", b))

    assert (rig.likely(), rig.free()) == ((8, 4), {(8, 4), (4, 8)})


def test_a_forced_deletion_counts_from_the_removal_and_not_from_its_timestamp(rig):
    a = rig.bound(cpus("a", 6))
    a["metadata"]["deletionTimestamp"] = stamp(rig.now)
    rig.put(a)
    b = rig.bound(cpus("b", 4), phase="Pending")
    rig.wait(0.1)
    rig.remove(a)
    rig.wait(0.5)
    rig.put(on("n", b))

    assert rig.likely() == (8, 4)


@pytest.mark.parametrize("delay", [0.3, 0.8])
def test_a_pod_whose_removal_a_finalizer_delays_may_have_been_freed_before_it(rig, delay):
    a = rig.bound(cpus("a", 6))
    a["metadata"] |= {"deletionTimestamp": stamp(rig.now), "deletionGracePeriodSeconds": 0}
    rig.put(a)
    rig.wait(delay)
    rig.bound(cpus("b", 4))
    rig.wait(0.2)
    rig.remove(a)

    assert (rig.likely(), rig.free()) == ((8, 4), {(8, 4), (4, 8)})


def test_a_binding_most_likely_comes_before_the_forced_removal_of_a_terminating_pod(rig):
    a = rig.bound(cpus("a", 6))
    a["metadata"] |= {"deletionTimestamp": stamp(rig.now + 30), "deletionGracePeriodSeconds": 30}
    rig.put(a)
    rig.wait(10)
    b = rig.bound(cpus("b", 4), phase="Pending")
    rig.wait(0.2)
    rig.remove(a)
    rig.put(on("n", b))

    assert rig.likely() == (8, 4)


def test_a_list_does_not_tell_when_a_missing_pod_was_removed():
    rig = Rig(*machine("n", 8, 6, pods=[]))
    rig.bound(cpus("a", 6))
    rig.wait(60)
    assert rig.bind(cpus("b", 4)) == ""
    rig.wait(3)
    rig.service.feeds.pods.replace([on("n", cpus("b", 4))])

    assert rig.free() == {(8, 2), (4, 6)}
    assert rig.refusal(cpus("c", 8)) == "ZonesUncertain"


def test_totals_alone_prove_no_far_reordering():
    rig = Rig(*machine("n", 8, 8))
    b = rig.bound(cpus("b", 6))
    rig.wait(10)
    c = rig.bound(cpus("c", 3))
    rig.wait(16)
    rig.bound(cpus("d", 3))
    rig.wait(6)
    rig.remove(b)
    rig.put(nrt(8, 5))  # it shows that c has gone, before the watch does
    rig.wait(0.5)
    rig.remove(c)

    assert rig.free() == {(8, 5)}


def test_the_exclusive_method_leaves_out_pods_that_pin_nothing(rig):
    rig.bound(make_pod("shared", {"cpu": "500m", "memory": "1Gi"}, uid="shared"))
    rig.bound(cpus("a", 6))
    rig.put(nrt(8, 2, pods="a", method="with-exclusive-resources"))

    assert rig.free() == {(8, 2)}


def test_an_old_kubelet_still_lists_finished_pods(rig):
    job = rig.bound(cpus("job", 2))
    rig.put(on("n", job, "Succeeded"))
    rig.bound(cpus("a", 6))
    rig.put(nrt(8, 2, pods=["job", "a"]))

    assert rig.free() == {(8, 2)}


def test_a_pod_that_is_listed_but_has_nothing_yet_stays_charged(rig):
    rig.bound(cpus("a", 6), phase="Pending")
    rig.put(nrt(8, 8, pods="a"))

    assert rig.free() == {(2, 8)}


def test_pods_bound_by_others_are_charged(rig):
    rig.put(on("n", cpus("foreign", 6), "Pending"))

    assert rig.free() == {(2, 8)}


def test_an_nrt_can_tell_of_a_pod_before_the_watch_does(rig):
    rig.put(nrt(2, 8, pods=["static"]))
    rig.put(on("n", cpus("static", 6)))

    assert rig.free() == {(2, 8)}


@pytest.mark.parametrize("pods", [None, ["stranger"]], ids=["no-fingerprint", "never-matches"])
class TestWithoutAMatch:
    def test_totals_tell_which_pods_are_counted(self, pods):
        rig = Rig(*machine("n", 8, 8, pods=None))
        rig.bound(cpus("a", 3))
        rig.bound(cpus("b", 4))
        rig.put(nrt(5, 8, pods=pods))

        assert rig.free() == {(1, 8)}

    @pytest.mark.parametrize("delay", [0, 10, 600])
    @pytest.mark.parametrize("shown", [7, 4], ids=["before-the-pod", "with-the-pod"])
    def test_a_pod_is_charged_once_however_late_the_nrt_is(self, pods, delay, shown):
        rig = Rig(*machine("n", 7, 8, pods=pods))  # something holds a CPU that no pod explains
        rig.bound(cpus("a", 3))
        rig.wait(delay)
        rig.put(nrt(shown, 8, pods=pods))

        assert rig.free() == {(4, 8)}

    def test_figures_that_add_up_are_not_taken_to_overlook_pods_that_have_left(self, pods):
        rig = Rig(*machine("n", 8, 8, pods=None))
        first, _ = rig.bound(cpus("a", 6)), rig.bound(cpus("b", 5))
        rig.wait(100)
        rig.remove(first)
        rig.wait(100)
        rig.put(nrt(3, 8, pods=pods))  # `b` is not in the zone that was predicted

        assert rig.free() == {(3, 8)}

    def test_a_pod_that_the_exporter_skips_keeps_its_zone_when_totals_agree_by_chance(self, pods):
        rig = Rig(*machine("n", 8, 8, pods=None))
        rig.bound(cpus("skipped", 6))
        rig.wait(70)
        rig.bound(cpus("small", 1))
        rig.wait(100)
        rig.put(nrt(7, 8, pods=pods))
        brief = rig.bound(cpus("brief", 6))
        rig.wait(30)
        rig.remove(brief)
        rig.put(nrt(7, 2, pods=pods))  # read before `brief` left

        assert rig.free() == {(1, 8)}

    def test_a_pod_bound_after_the_write_is_never_counted_by_it(self, pods):
        rig = Rig(*machine("n", 7, 8, pods=pods))
        rig.wait(1)
        rig.bound(cpus("a", 3))
        rig.wait(3600)

        assert rig.free() == {(4, 8)}


class TestDepartures:
    def test_a_zone_is_free_only_once_its_pod_is_really_gone(self, rig):
        first, _ = rig.bound(cpus("a", 6)), rig.bound(cpus("b", 5))
        rig.put(nrt(2, 3, pods="ab"))
        first["metadata"]["deletionTimestamp"] = stamp(START + 30)
        rig.put(first)
        assert rig.refusal(cpus("c", 4)) == AFFINITY

        rig.remove(first)
        assert rig.free() == {(8, 3)}

        rig.put(nrt(8, 3, pods="b"))
        assert rig.free() == {(8, 3)}

    def test_the_nrts_sums_can_give_away_where_an_old_pod_was(self):
        pods = [on("n", cpus(name, size)) for name, size in {"a": 6, "b": 4, "c": 4}.items()]
        rig = Rig(*machine("n", 0, 2, pods="abc"), *pods)
        rig.remove(pods[0])

        assert rig.free() == {(0, 8)}

    def test_an_old_pod_that_could_be_anywhere_frees_what_all_cases_free(self):
        pods = [on("n", cpus(name, size)) for name, size in {"a": 4, "b": 4, "c": 3}.items()]
        rig = Rig(*machine("n", 1, 4, pods="abc"), *pods)
        rig.remove(pods[0])

        assert rig.free() == {(5, 4), (1, 8)}
        assert rig.refusal(cpus("fits-both", 5)) is None
        assert rig.refusal(cpus("fits-one", 6)) in (AFFINITY, "ZonesUncertain")

    def test_a_pod_recreated_under_its_name_is_not_taken_for_the_old_one(self, rig):
        old = rig.bound(cpus("web-0", 2))
        rig.bound(cpus("other", 4))
        stale = nrt(2, 8, pods=["web-0", "other"])
        rig.put(stale)
        rig.remove(old)
        rig.bound(cpus("web-0", 6, uid="new"))
        rig.put(stale)
        assert rig.free() == {(4, 2)}

        rig.put(nrt(4, 2, pods=["web-0", "other"]))
        assert rig.free() == {(4, 2)}

    def test_a_resize_that_was_never_granted_takes_and_frees_nothing(self, rig):
        pod = rig.bound(cpus("a", 2))
        had = {"cpu": "2", "memory": "1Gi"}
        pod["spec"] = on("n", cpus("a", 7))["spec"]
        pod["status"]["conditions"] = [{"type": "PodResizePending", "reason": "Infeasible"}]
        pod["status"]["containerStatuses"] = [
            {"name": "app", "resources": {"requests": had}, "allocatedResources": had}
        ]
        rig.put(pod)
        rig.bound(cpus("b", 6))
        assert rig.free() == {(0, 8)}

        rig.remove(pod)
        assert rig.free() == {(2, 8)}

    def test_history_stays_bounded_when_the_exporter_is_dead(self, rig):
        rig.bound(cpus("resident", 5))
        for index in range(600):
            rig.remove(rig.bound(cpus(f"job-{index}", 1 + index % 7)))
            rig.wait(1)

        assert len(rig.cache.node("n").zones.pods) < 300
        assert rig.free() == {(3, 8)}


def doubted(pod):
    notes, key = pod["metadata"]["annotations"], "numafit.dev/placement"
    notes[key] = notes[key].replace('"sure":true', '"sure":false')
    return pod


class TestRestart:
    def survivors(self, rig):
        first, second = rig.bound(cpus("a", 6)), rig.bound(cpus("b", 5))
        rig.remove(first)
        return second

    def test_the_annotation_says_what_prediction_no_longer_could(self, rig):
        restarted = Rig(*machine("n", 8, 8, pods=[]), self.survivors(rig), now=START + 5)

        assert restarted.likely() == (8, 3)

    def test_annotations_that_overfill_a_zone_leave_no_cpu_uncharged(self):
        def bound_alone(name):
            return Rig(*machine("n", 8, 8, pods=[])).bound(cpus(name, 6))

        restarted = Rig(*machine("n", 8, 8, pods=[]), *map(bound_alone, "ab"), now=START + 5)

        assert restarted.free() == {(2, 2)}

    def unsure(self, rig):
        """The annotations leave 1 and 8 CPUs free, but a race may have put `b` in zone 1."""
        first, second = rig.bound(cpus("a", 4)), doubted(rig.bound(cpus("b", 3)))
        return Rig(*machine("n", 8, 8, pods=[]), first, second, now=START + 5)

    def test_one_unsure_annotation_raises_no_doubt(self, rig):
        assert self.unsure(rig).free() == {(1, 8)}

    @pytest.mark.parametrize(
        ("reason", "free", "code"),
        [
            (AFFINITY, (4, 5), AFFINITY),
            ("UnexpectedAdmissionError", (1, 8), None),  # as when a device plugin fails
            ("SMTAlignmentError", (1, 8), None),
        ],
    )
    def test_a_refusal_corrects_it_if_the_zones_are_its_cause(self, rig, reason, free, code):
        restarted = self.unsure(rig)
        refused = restarted.bound(cpus("c", 7), phase="Pending")
        refused["status"] |= {"phase": "Failed", "reason": reason}
        restarted.put(refused)
        restarted.wait(5)

        assert (restarted.likely(), restarted.refusal(cpus("d", 6))) == (free, code)

    def test_two_pods_bound_beside_a_terminating_one_leave_its_zone_open(self, rig):
        leaver = rig.bound(cpus("a", 8))
        leaver["metadata"]["deletionTimestamp"] = stamp(rig.now + 30)
        rig.put(leaver)
        rig.wait(5)
        pods = [rig.bound(cpus(name, 2)) for name in "bc"]
        restarted = Rig(*machine("n", 0, 4, pods="abc"), *pods, now=START + 10)
        restarted.wait(9)

        assert restarted.refusal(cpus("d", 8)) is None

    def test_many_unsure_annotations_tip_no_verdict(self):
        node = machine("n", 40, 40, size=40, pods=[])
        rig = Rig(*node)
        pods = [doubted(rig.bound(cpus(f"p{index}", 1))) for index in range(40)]
        restarted = Rig(*node, *pods, now=START + 5)
        restarted.wait(5)

        assert restarted.refusal(cpus("whole", 40)) is None

    def test_a_pod_deleted_meanwhile_frees_its_zone_though_the_nrt_counts_it(self, rig):
        restarted = Rig(*machine("n", 2, 3, pods="ab"), self.survivors(rig), now=START + 5)
        assert restarted.likely() == (8, 3)
        assert (2, 3) in restarted.free()

        restarted.bound(cpus("c", 3))  # the stale figures would put it in zone 1
        assert restarted.likely() == (5, 3)

        restarted.put(nrt(5, 3, pods="bc"))
        assert restarted.free() == {(5, 3)}

    def test_an_nrt_written_just_after_the_restart_may_count_a_deleted_pod_too(self, rig):
        restarted = Rig(*machine("n", 8, 8, pods=[]), self.survivors(rig), now=START + 5)
        restarted.wait(1)
        restarted.put(nrt(2, 3, pods="ab"))

        assert restarted.likely() == (8, 3)
        assert (2, 3) in restarted.free()

    def test_so_may_one_that_the_first_list_did_not_have(self, rig):
        restarted = Rig(machine("n", 8, 8)[0], self.survivors(rig), now=START + 5)
        restarted.wait(1)
        restarted.put(nrt(2, 3, pods="ab"))

        assert restarted.likely() == (8, 3)

    def test_so_may_one_that_arrives_while_the_first_lists_take_long(self, rig):
        service = Service(rig.cache.config, rig.api, lambda: rig.now)
        service.feeds.nodes.replace([machine("n", 8, 8)[0]])
        service.feeds.topologies.replace([nrt(8, 8, pods=[])])
        survivor = self.survivors(rig)
        rig.wait(12)
        service.feeds.topologies.put(nrt(2, 3, pods="ab"))
        service.feeds.pods.replace([survivor])
        service.finish_loading()

        assert service.cache.view("n").estimate.likely.free[0] == (8000, 3000)

    def test_a_pod_bound_since_does_not_pass_for_that_deleted_pod(self, rig):
        survivor = rig.bound(cpus("a", 1))
        restarted = Rig(*machine("n", 7, 8, pods="a"), survivor, now=START + 5)
        restarted.bound(cpus("c", 6))
        restarted.wait(1)
        restarted.put(nrt(7, 2, pods="ab"))  # `b` had six CPUs of zone 1

        assert restarted.likely() == (1, 8)

        restarted.remove(survivor)  # a departure has the NRT counted again
        assert restarted.likely() == (2, 8)

    def test_an_early_nrt_is_no_evidence_that_a_pod_overtook_a_departure(self, rig):
        survivor = rig.bound(cpus("a", 6))
        restarted = Rig(*machine("n", 2, 8, pods="a"), survivor, now=START + 5)
        restarted.remove(survivor)
        restarted.wait(0.2)
        restarted.bound(cpus("c", 6))
        restarted.put(nrt(2, 2, pods="ab"))

        assert restarted.likely() == (2, 8)

    def test_the_doubt_outlasts_the_departure_of_a_pod_that_pins_nothing(self, rig):
        pods = rig.bound(cpus("a", 1)), rig.bound(make_pod("s", {}, uid="s"))
        restarted = Rig(*machine("n", 7, 8, pods="as"), *pods, now=START + 5)
        restarted.bound(cpus("c", 6))
        restarted.wait(1)
        restarted.put(nrt(7, 2, pods="abs"))
        assert restarted.likely() == (1, 8)

        restarted.remove(pods[1])
        assert restarted.likely() == (1, 8)

    def test_an_early_nrt_is_believed_if_the_pods_have_no_annotation(self):
        pods = (on("n", cpus(*each), startTime=stamp(START)) for each in (("a", 1), ("d", 5)))
        restarted = Rig(*machine("n", 7, 8, pods="a"), *pods, now=START + 5)
        restarted.wait(1)
        restarted.put(nrt(3, 3, pods="abd"))  # `b` filled zone 0, so `d` got zone 1
        restarted.wait(4)

        assert restarted.refusal(cpus("e", 8)) is not None

    def test_an_early_nrt_settles_a_race_though_its_fingerprint_never_matches(self, rig):
        first, second = rig.bound(cpus("a", 6)), rig.bound(cpus("b", 4))
        restarted = Rig(*machine("n", 2, 4, pods="abx"), first, second, now=START + 5)
        third = restarted.bound(cpus("c", 3), phase="Pending")
        restarted.wait(0.1)
        restarted.put(on("n", first, "Succeeded"), on("n", third, startTime=stamp(restarted.now)))
        assert restarted.free() == {(5, 4), (8, 1)}

        restarted.wait(3)
        restarted.put(nrt(8, 1, pods="bcx"))
        assert restarted.free() == {(8, 1)}

    def test_a_pod_bound_since_is_charged_once_if_an_early_nrt_did_count_it(self, rig):
        restarted = Rig(*machine("n", 7, 8, pods="ax"), rig.bound(cpus("a", 1)), now=START + 5)
        restarted.bound(cpus("c", 6))
        restarted.wait(1)
        restarted.put(nrt(1, 8, pods="acx"))  # a fingerprint that never matches

        for _ in range(4):
            assert restarted.free() == {(1, 8)}
            restarted.wait(50)
            restarted.cache.catch_up()

    def test_an_early_nrt_that_is_ahead_of_the_watch_holds_a_pod_until_that_catches_up(self, rig):
        restarted = Rig(*machine("n", 7, 8, pods="a"), rig.bound(cpus("a", 1)), now=START + 5)
        restarted.wait(5)
        restarted.put(nrt(1, 2, pods="acd"))
        assert "ZonesUncertain" in restarted.bind(cpus("e", 6))

        restarted.wait(1)
        for name in "cd":
            restarted.put(on("n", cpus(name, 6), startTime=stamp(restarted.now)))
        assert restarted.free() == {(1, 2)}

    def test_a_later_list_does_not_make_an_nrt_early(self, rig):
        known = rig.bound(cpus("a", 1))
        restarted = Rig(*machine("n", 7, 8, pods="a"), known, now=START + 5)
        restarted.wait(1000)
        missed = on("n", cpus("b", 1), startTime=stamp(restarted.now - 20))
        restarted.service.feeds.pods.replace([known, missed])
        restarted.wait(1)
        restarted.put(nrt(0, 2, pods="abcd"))

        assert restarted.free() == {(0, 2)}

    @pytest.mark.parametrize("is_recreated", [False, True], ids=["rewritten", "recreated"])
    def test_an_nrt_that_soon_follows_another_is_not_early(self, rig, is_recreated):
        restarted = Rig(*machine("n", 7, 8, pods="a"), rig.bound(cpus("a", 1)), now=START + 5)
        restarted.wait(1000)
        if is_recreated:
            restarted.remove(nrt(7, 8))
        restarted.put(nrt(7, 8, pods="a"))
        restarted.wait(2)
        restarted.put(nrt(1, 2, pods="acd"))

        assert restarted.free() == {(1, 2)}

    def test_a_change_of_the_machine_is_no_restart(self):
        restarted = Rig(*machine("n", 8, 8, pods="sx"), on("n", make_pod("s", {}, uid="s")))
        self.survivors(restarted)
        restarted.wait(1000)
        restarted.put(nrt(8, 3, pods="bsx"))
        restarted.put(machine("n", 8, 3, pods="bsx", policy="restricted")[1])

        assert restarted.free() == {(8, 3)}

    def test_a_survivor_does_not_pass_for_the_deleted_pod_that_the_nrt_counts(self, rig):
        """`b` is in zone 1, and a little larger than what the figures show in zone 0."""
        restarted = Rig(*machine("n", 4, 8, pods="a"), self.survivors(rig), now=START + 5)

        assert restarted.likely() == (8, 3)

    def test_nor_if_that_nrt_is_written_just_after_the_restart(self, rig):
        restarted = Rig(*machine("n", 8, 8, pods=[]), self.survivors(rig), now=START + 5)
        restarted.wait(1)
        restarted.put(nrt(4, 8, pods="a"))

        assert restarted.likely() == (8, 3)

    @pytest.mark.parametrize("size", [5, 3])
    def test_nor_for_one_of_its_own_size(self, rig, size):
        survivor = self.survivors(rig)
        rig.wait(5)
        successor = rig.bound(cpus("c", size))
        restarted = Rig(*machine("n", 3, 8, pods="x"), survivor, successor, now=START + 10)
        restarted.wait(4)

        assert restarted.likely() == (8 - size, 3)
        assert restarted.refusal(cpus("d", 9 - size)) == AFFINITY

    def test_a_pod_that_needs_that_zone_is_held_as_by_any_other_doubt(self, rig):
        restarted = Rig(*machine("n", 2, 3, pods="ab"), self.survivors(rig), now=START + 5)
        assert restarted.refusal(cpus("c", 7)) == "ZonesUncertain"

        restarted.wait(3)
        assert restarted.refusal(cpus("c", 7)) is None

    def test_the_figures_stand_once_no_other_nrt_has_come_for_two_periods(self, rig):
        restarted = Rig(*machine("n", 2, 3, pods="xb"), self.survivors(rig), now=START + 5)
        restarted.wait(119)
        assert restarted.likely() == (8, 3)

        restarted.wait(2)
        assert restarted.free() == {(2, 3)}

    @pytest.mark.parametrize(("pods", "written"), [("ab", START + 2), ("abx", None)])
    def test_a_pod_that_replaces_its_deleted_namesake_is_charged_once(self, rig, pods, written):
        """Names and figures are as before, so the exporter has nothing to write."""
        topology = nrt(2, 3, pods=pods, written=written)
        restarted = Rig(machine("n", 8, 8)[0], topology, self.survivors(rig), now=START + 5)
        restarted.wait(10)
        restarted.bound(cpus("a", 6, uid="a-again"))
        for _ in range(30):
            restarted.wait(10)
            restarted.cache.catch_up()

        assert restarted.free() == {(2, 3)}

    def test_a_later_change_of_the_node_does_not_revive_the_doubt(self, rig):
        restarted = Rig(*machine("n", 2, 3, pods="xb"), self.survivors(rig), now=START + 5)
        restarted.wait(1000)
        upgraded, _ = machine("n", 8, 8)
        upgraded["status"]["nodeInfo"] = {"kubeletVersion": "v1.33.0"}
        restarted.put(upgraded)

        assert restarted.likely() == (2, 3)

    def test_nor_is_an_nrt_doubted_that_has_stood_through_very_long_first_lists(self, rig):
        service = Service(rig.cache.config, rig.api, lambda: rig.now)
        service.feeds.nodes.replace([machine("n", 8, 8)[0]])
        service.feeds.topologies.replace([nrt(2, 3, pods="xb")])
        service.feeds.pods.replace([self.survivors(rig)])
        rig.wait(121)
        service.finish_loading()

        assert service.cache.view("n").estimate.likely.free[0] == (2000, 3000)

    def test_the_next_nrt_is_believed_though_its_fingerprint_never_matches(self, rig):
        restarted = Rig(*machine("n", 2, 3, pods="xb"), self.survivors(rig), now=START + 5)
        restarted.wait(10)
        restarted.put(nrt(1, 3, pods="xb"))

        assert restarted.free() == {(1, 3)}

    def test_figures_that_add_up_are_believed_whatever_pod_is_missing(self, rig):
        pods = rig.bound(cpus("a", 6)), rig.bound(cpus("b", 4))  # a race has swapped their zones
        restarted = Rig(*machine("n", 4, 2, pods=["a", "b", "shared"]), *pods, now=START + 5)

        assert restarted.free() == {(4, 2)}

    def test_one_look_at_a_cluster_goes_by_the_figures(self, rig):
        service = Service(rig.cache.config, clock=lambda: START + 5)
        objects = *machine("n", 2, 3, pods="xb"), self.survivors(rig)
        for kind, feed in service.feeds.by_kind.items():
            feed.replace(each for each in objects if each["kind"] == kind)
        service.finish_loading()

        assert service.cache.view("n").estimate.likely.free[0] == (2000, 3000)

    @pytest.mark.parametrize("pods", ["b", None], ids=["same-pods", "no-fingerprint"])
    def test_unexplained_use_stays_charged_if_the_nrt_names_no_other_pod(self, rig, pods):
        restarted = Rig(*machine("n", 2, 3, pods=pods), self.survivors(rig), now=START + 5)

        assert restarted.free() == {(2, 3)}

    @pytest.mark.parametrize(
        ("old", "new"),
        [('"uid":"b"', '"uid":"a"'), ('"n"', '"m"'), ("5000", "1000"), ("{", "["), (":1,", ":2,")],
        ids=["other-pod", "other-node", "other-amount", "not-json", "other-version"],
    )
    def test_an_annotation_that_does_not_match_is_ignored(self, rig, old, new):
        pod = self.survivors(rig)
        annotations = pod["metadata"]["annotations"]
        annotations["numafit.dev/placement"] = annotations["numafit.dev/placement"].replace(
            old, new
        )

        assert Rig(*machine("n", 8, 8, pods=[]), pod, now=START + 5).free() == {(3, 8)}

    def test_version_1_of_the_annotation_stays_readable(self):
        stored = (
            '{"version":1,"uid":"b","node":"n","bookedAtMs":2000000000000,"sure":true,"aligned":true,'
            '"lasting":[{"container":"app","resource":"cpu","zone":1,"amount":5000}]}'
        )
        pod = on("n", cpus("b", 5, annotations={"numafit.dev/placement": stored}))

        assert Rig(*machine("n", 8, 8, pods=[]), pod).likely() == (8, 3)

    def test_a_pod_newer_than_the_nrt_is_not_counted_by_its_name(self):
        created = {"type": "PodScheduled", "lastTransitionTime": stamp(START - 5)}
        pod = on("n", cpus("web-0", 4), conditions=[created], startTime=stamp(START - 5))
        rig = Rig(machine("n", 8, 8)[0], nrt(2, 8, pods=["web-0"], written=START - 30), pod)

        assert rig.free() == {(2, 4)}


@pytest.mark.parametrize("pods", ["b", None], ids=["fingerprint", "none"])
class TestAnNrtAheadOfThePods:
    """The kubelet has freed a, and given its zone to b."""

    def test_when_a_departure_is_reported_late(self, pods):
        rig = Rig(*machine("n", 8, 8, pods=pods and []))
        old = rig.bound(cpus("a", 6))
        rig.wait(30)
        rig.bound(cpus("b", 4))
        rig.put(nrt(4, 8, pods=pods))
        rig.wait(2.5)
        rig.put(on("n", old, "Succeeded"))

        assert rig.free() == {(4, 8)}

    def test_when_a_list_brings_what_the_watch_has_missed(self, pods):
        rig = Rig(*machine("n", 8, 8, pods=pods and []))
        rig.bound(cpus("a", 6))
        rig.put(nrt(4, 8, pods=pods))
        rig.wait(20)
        rig.service.feeds.pods.replace([on("n", cpus("b", 4))])
        rig.wait(0 if pods else 130)
        rig.cache.catch_up()
        rig.wait(0 if pods else 130)

        assert rig.free() == {(4, 8)}


def test_an_admission_that_only_a_departure_can_explain_came_after_it():
    rig = Rig(*machine("n", 8, 4))
    old = rig.bound(cpus("old", 6))
    rig.wait(10)
    rig.put(on("n", cpus("foreign", 6)))
    rig.wait(0.9)
    rig.put(on("n", old, "Succeeded"))

    assert rig.likely() == (2, 4)


def test_a_resized_pod_whose_zone_was_inferred_frees_it():
    def pod(memory):
        fetch = [container("fetch", {"cpu": 6, "memory": "1Gi"})]
        return on("n", make_pod("a", {"cpu": 4, "memory": memory}, fetch, uid="a"))

    rig = Rig(*machine("n", 4, 8, pods="a"), pod("1Gi"))
    rig.put(pod("2Gi"))
    rig.remove(pod("2Gi"))

    assert rig.free() == {(8, 8)}


@pytest.mark.parametrize("count", [8, 16])
def test_a_pod_of_many_containers_is_found_beside_the_others(count):
    halves = [container(f"c{i}", {"cpu": 16 // count, "memory": "1Gi"}) for i in range(count)]
    many = on("n", make_pod("a", halves, uid="a"))
    rig = Rig(*machine("n", 1, 8, size=16, pods="ab"), on("n", cpus("b", 7)), many)
    rig.remove(many)

    assert (9, 16) in rig.free() <= {(9, 16), (16, 9)}


def test_a_pod_that_an_nrt_counted_while_its_binding_failed_is_charged_when_it_is_bound():
    rig = Rig(*machine("n", 8, 8))
    assert rig.bind(cpus("a", 6)) == ""
    rig.put(nrt(2, 8))
    rig.cache.forget("a", "n")
    rig.bound(cpus("a", 6))

    assert rig.free() == {(2, 8)}


def test_a_dead_exporter_frees_no_terminating_pod():
    old = on("n", cpus("a", 4))
    rig = Rig(*machine("n", 4, 8), old)
    old["metadata"]["deletionTimestamp"] = stamp(START)
    rig.put(old)
    rig.bound(cpus("b", 4))
    for _ in range(3):
        rig.wait(61)
        assert rig.likely() == (0, 8)


def test_a_kubelets_clock_does_not_get_its_pod_charged_twice():
    rig = Rig(machine("n", 8, 8)[0], nrt(7, 8, pods=[], written=START - 10))
    ahead = {"type": "PodScheduled", "lastTransitionTime": stamp(rig.now + 300)}
    rig.put(on("n", cpus("direct", 4), conditions=[ahead]))
    rig.wait(20)
    rig.put(nrt(3, 8, pods=["direct"], written=rig.now))

    assert rig.free() == {(3, 8)}


def test_a_later_pod_does_not_explain_the_use_in_an_nrt_whose_fingerprint_has_not_changed():
    rig = Rig(*machine("n", 4, 8, pods=["ghost"]))
    rig.wait(100)
    rig.bound(cpus("b", 4))
    for _ in range(3):
        rig.wait(61)
        assert rig.free() == {(0, 8)}


def test_a_departure_that_comes_while_an_nrt_is_counted_is_set_against_it(rig, monkeypatch):
    old = rig.bound(cpus("a", 6))
    rig.wait(60)
    rig.bound(cpus("b", 4))
    rig.wait(3)
    count_ahead = ZoneTracker.count_ahead

    def with_a_departure(tracker, now):
        counted = count_ahead(tracker, now)
        rig.put(on("n", old, "Succeeded"))
        return counted

    monkeypatch.setattr(ZoneTracker, "count_ahead", with_a_departure)
    rig.put(nrt(4, 8, pods="b"))

    assert rig.free() == {(4, 8)}
