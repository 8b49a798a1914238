import json
from random import Random

import pytest

from tests.lab.objects import container, make_node, make_pod
from tests.rig import START, Rig, cpus, machine, on, stamp

CAPPED = "AllocatableCapped"


def capped(**cap):
    annotations = {"numafit.dev/allocatable": json.dumps(cap)}
    return make_node("n", {"cpu": 16, "memory": "64Gi"}, annotations=annotations)


def memory(name, size, **spec):
    return make_pod(name, [container("app", {}, {"memory": size})], uid=name, **spec)


def test_failures_are_sent_only_when_no_node_passes():
    rig = Rig(*machine("split", 3, 3), *machine("whole", 0, 6))

    assert rig.filter(cpus("a", 4), ["split", "whole", "unknown"]) == {
        "Error": "",
        "NodeNames": ["whole", "unknown"],
    }
    assert list(rig.filter(cpus("a", 7), ["split", "whole"])["FailedNodes"]) == ["split", "whole"]


def test_a_node_without_an_nrt_is_judged_on_its_sidecar_aware_sum():
    sidecar = container("proxy", {"cpu": 2}, sidecar=True)
    resident = make_pod("resident", {"cpu": 1}, [sidecar, container("init", {"cpu": 4})])
    rig = Rig(make_node("n", {"cpu": 8, "memory": "4Gi"}), on("n", resident))

    assert rig.refusal(cpus("a", 2)) is None
    assert rig.refusal(cpus("b", 3)) == "InsufficientAllocatable"


def test_a_change_of_allocatable_is_followed_at_once():
    rig = Rig(make_node("n", {"cpu": 2, "memory": "4Gi"}))
    assert rig.refusal(cpus("a", 3)) == "InsufficientAllocatable"

    rig.put(make_node("n", {"cpu": 4, "memory": "4Gi"}))
    assert rig.refusal(cpus("a", 3)) is None


def test_a_skipped_pod_gets_no_numa_check_but_is_counted():
    rig = Rig(*machine("n", 3, 3, pods=[]))
    rig.bound(cpus("a", 4, annotations={"numafit.dev/skip": "true"}))

    assert sum(rig.free().pop()) == 2


class TestCap:
    def test_it_binds_only_the_resources_that_the_pod_asks_for(self):
        rig = Rig(capped(memory="8Gi"), on("n", memory("resident", "9Gi")))

        assert rig.refusal(memory("a", "1Mi")) == CAPPED
        assert CAPPED in rig.bind(memory("a", "1Mi"))
        assert rig.refusal(make_pod("b", {"cpu": 1})) is None

    def test_it_never_raises_allocatable(self):
        assert Rig(capped(memory="1Ti")).refusal(memory("a", "65Gi")) == "InsufficientAllocatable"

    def test_it_ends_on_time_without_an_event(self):
        rig = Rig(capped(memory="8Gi", expires=stamp(START + 60)))
        rig.wait(59)
        assert rig.refusal(memory("a", "9Gi")) == CAPPED

        rig.wait(1)
        assert rig.refusal(memory("a", "9Gi")) is None

    def test_it_lowers_the_score(self):
        rig = Rig(capped(memory="16Gi"), make_node("free", {"cpu": 16, "memory": "64Gi"}))
        scores = rig.scores(memory("a", "12Gi"), ["n", "free"])

        assert scores["n"] < scores["free"]

    def test_pods_that_repair_a_node_are_exempt(self):
        rig = Rig(capped(memory="1Gi"))
        agent = memory("agent", "2Gi")
        agent["metadata"]["ownerReferences"] = [{"kind": "DaemonSet"}]

        assert rig.refusal(agent) is None
        assert rig.refusal(memory("dns", "2Gi", priority=2_000_000_000)) is None
        assert rig.refusal(memory("urgent", "2Gi", priority=1_000_000_000)) == CAPPED

    def test_a_malformed_one_is_reported_once_and_ignored(self, caplog):
        rig = Rig(capped(memory="1GB"))
        rig.put(capped(memory="1GB"))

        assert rig.refusal(memory("a", "9Gi")) is None
        assert caplog.text.count("'1GB' is not a quantity") == 1

    @pytest.mark.parametrize(("started", "code"), [(-100, None), (-10, CAPPED)])
    def test_probes_are_charged_unless_the_measurement_has_them(self, started, code):
        expires = stamp(START + 600)
        node = capped(memory="3Gi", expires=expires)
        state = {"version": 1, "expires": expires, "measured": stamp(START - 50)}
        node["metadata"]["annotations"]["numafit.dev/reservation"] = json.dumps(state)
        probed = memory("probed", "1Gi")
        probed["spec"]["containers"][0]["livenessProbe"] = {"exec": {}, "periodSeconds": 1}
        resident = on("n", probed, startTime=stamp(START + started))
        rig = Rig(node, resident, config={"probeOverhead": {"memory": "600Mi"}})

        assert rig.refusal({**probed, "metadata": {"name": "second"}}) == code


class TestRuntimeHandlers:
    KATA = {"kind": "RuntimeClass", "metadata": {"name": "sandbox"}, "handler": "kata"}  # noqa: RUF012

    def node(self, name, **status):
        node = make_node(name, {"cpu": 16, "memory": "64Gi"})
        node["status"] |= status
        return node

    def test_a_node_is_refused_only_if_it_reports_handlers_and_lacks_this_one(self):
        rig = Rig(
            self.KATA,
            self.node("has", runtimeHandlers=[{"name": ""}, {"name": "kata"}]),
            self.node("lacks", runtimeHandlers=[{"name": "runc"}]),
            self.node("silent"),
        )
        pod = make_pod("a", [{"name": "app"}], runtimeClassName="sandbox")

        assert rig.filter(pod, ["has", "lacks", "silent"])["NodeNames"] == ["has", "silent"]
        assert "lacks" in rig.filter(pod, ["lacks"])["FailedAndUnresolvableNodes"]

    def test_an_image_earns_nothing_for_a_handler_that_pulls_its_own(self):
        image = [{"names": ["stub:1"], "sizeBytes": 2 << 30}]
        scoring = {"imageLocality": {"weight": 50, "ignoredHandlers": ["kata"]}}
        nodes = self.node("has", images=image), self.node("lacks")
        rig = Rig(self.KATA, *nodes, config={"scoring": scoring})

        plain = rig.scores(cpus("a", 1), ["has", "lacks"])
        sandboxed = rig.scores(cpus("b", 1, runtimeClassName="sandbox"), ["has", "lacks"])
        assert plain["has"] > plain["lacks"] == sandboxed["has"] == sandboxed["lacks"]

    def test_an_image_earns_more_once_other_nodes_have_it_too(self):
        image = [{"names": ["stub:1"], "sizeBytes": 900 << 20}]
        nodes = self.node("has", images=image), self.node("other")
        rig = Rig(*nodes, config={"scoring": {"imageLocality": {"weight": 100}}})
        before = rig.scores(cpus("a", 1), ["has"])["has"]

        rig.put(self.node("other", images=image))

        assert rig.scores(cpus("a", 1), ["has"])["has"] > before


def test_observe_mode_refuses_nothing_and_counts():
    pools = [{"selector": {"trial": "yes"}, "mode": "observe"}]
    rig = Rig(
        *machine("n", 3, 3, labels={"trial": "yes"}),
        *machine("strict", 3, 3),
        config={"nodePools": pools},
    )

    assert rig.filter(cpus("a", 4), ["n", "strict"])["NodeNames"] == ["n"]
    assert rig.bind(cpus("a", 4)) == ""
    assert rig.metric("numafit_observed_refusals_total", code="TopologyAffinityError") == 1


def test_a_shortlist_keeps_the_best_nodes():
    nodes = [each for free in range(1, 9) for each in machine(f"n{free}", free, 0)]
    rig = Rig(*nodes, config={"shortlist": 2, "scoring": {"strategy": "MostAllocated"}})

    assert rig.filter(cpus("a", 3), [f"n{free}" for free in range(1, 9)])["NodeNames"] == [
        "n3",
        "n4",
    ]


SOON = "preferredDuringSchedulingIgnoredDuringExecution"
NEAR = [{"weight": 1, "podAffinityTerm": {"topologyKey": "zone", "labelSelector": {}}}]
SPREAD = {"maxSkew": 1, "topologyKey": "zone"}


def auto_rig(**tainted):
    """Ten nodes that a pod of 3 CPUs fills, and twenty that it does not."""
    machines = [machine(f"n{n}", 3 if n < 10 else 8, 0) for n in range(30)]
    for node, _ in machines:
        if effect := tainted.get(node["metadata"]["name"]):
            node["spec"] = {"taints": [{"key": "soon-gone", "effect": effect}]}
    rig = Rig(*(each for pair in machines for each in pair), config={"shortlist": "auto"})
    return lambda pod: set(rig.filter(pod, [f"n{n}" for n in range(30)])["NodeNames"])


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ({}, 8),
        ({"topologySpreadConstraints": [SPREAD | {"whenUnsatisfiable": "DoNotSchedule"}]}, 8),
        ({"affinity": {"nodeAffinity": {SOON: []}}}, 8),
        ({"topologySpreadConstraints": [SPREAD | {"whenUnsatisfiable": "ScheduleAnyway"}]}, 30),
        ({"affinity": {"nodeAffinity": {SOON: [{"weight": 1, "preference": {}}]}}}, 30),
        ({"affinity": {"podAffinity": {SOON: NEAR}}}, 30),
        ({"affinity": {"podAntiAffinity": {SOON: NEAR}}}, 30),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}, 30),
    ],
)
def test_an_automatic_shortlist_leaves_a_pods_preferences_to_the_scheduler(spec, count):
    assert len(auto_rig()(cpus("a", 3, **spec))) == count


def test_an_automatic_shortlist_has_the_best_nodes_in_turn():
    passed = auto_rig()

    assert set().union(*(passed(cpus(f"p{n}", 3)) for n in range(200))) == {
        f"n{n}" for n in range(10)
    }


def test_an_automatic_shortlist_does_not_force_a_node_that_the_scheduler_avoids():
    tainted = {f"n{n}": "PreferNoSchedule" for n in range(10)}

    assert len(auto_rig(**tainted)(cpus("a", 3))) == 30
    assert len(auto_rig(n29="PreferNoSchedule")(cpus("a", 3))) == 8


def test_observe_mode_refuses_nothing_with_a_shortlist():
    rig = Rig(*machine("a", 3, 3), *machine("b", 8, 8), config={"mode": "observe", "shortlist": 1})

    assert sorted(rig.filter(cpus("p", 4), ["a", "b"])["NodeNames"]) == ["a", "b"]


def test_remembered_verdicts_follow_nodes_that_change_come_and_go():
    rng, free = Random(1), {f"n{index}": index % 9 for index in range(300)}
    rig = Rig(*(each for name, cpu in free.items() for each in machine(name, cpu, 0)))
    names = [*free, "late"]
    for step in range(60):
        name = rng.choice(names)
        if step % 3 == 0:
            free[name] = rng.randint(0, 8)
            rig.put(*machine(name, free[name], 0))
        elif step % 20 == 1 and free.pop(name, None) is not None:
            rig.remove(*machine(name, 0, 0))
        offer = [each for each in rng.sample(names, len(names)) if step % 7 == 0 or each in free]
        size = rng.choice([3, 6])

        passed = rig.filter(cpus("a", size), offer)["NodeNames"]
        scores = rig.scores(cpus("a", size), offer)

        assert sorted(passed) == sorted(each for each in offer if free.get(each, 8) >= size)
        assert scores.keys() == set(offer)
        assert {name for name in offer if scores[name]} == set(passed) & free.keys()


def test_a_pod_that_needs_nothing_passes_everywhere_and_prefers_no_node():
    rig, pod = Rig(*machine("full", 0, 0)), make_pod("idle", [{"name": "app"}])
    names = ["full", 'un"known']

    assert rig.filter(pod, names)["NodeNames"] == names
    assert rig.scores(pod, names) == dict.fromkeys(names, 0)


def test_a_change_is_followed_even_once_the_log_has_dropped_it(monkeypatch):
    monkeypatch.setattr("extender.cache.changes._KEPT", 2)
    rig = Rig(*machine("n", 8, 8), *machine("busy", 8, 8))
    assert rig.refusal(cpus("a", 6)) is None

    rig.put(*machine("n", 3, 3))
    for asks in (False, True):  # first the cache's log overflows, and then that of the tables
        for free in range(8):
            rig.put(*machine("busy", free, 0))
            assert not asks or rig.refusal(cpus("other", 1)) is None

    assert rig.refusal(cpus("a", 6)) == "TopologyAffinityError"
