import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from extender.kube.watch import WatchHealth
from tests.extender.status.scene import cordoned
from tests.lab import container, make_node, make_nrt, make_pod
from tests.rig import START, Rig, cpu_zones, cpus, machine, on, stamp


def gauge(rig, name, **labels):
    families = text_string_to_metric_families(rig.http.get("/metrics").text)
    (family,) = (each for each in families if each.name == f"numafit_{name}")
    (value,) = (each.value for each in family.samples if each.labels == labels)
    return round(value)


def test_a_pod_is_booked_until_an_nrt_counts_it_and_departed_until_one_does_not():
    rig = Rig(*machine("n", 8, 8, pods=[]))

    def figures():
        names = (
            "bindings_in_doubt",
            "booked_pods",
            "departed_pods",
            "longest_topology_lag_seconds",
        )
        return [gauge(rig, name) for name in names]

    assert rig.bind(cpus("a", 4)) == ""
    assert figures() == [1, 1, 0, 0]
    pod = rig.bound(cpus("a", 4))
    rig.wait(20)
    assert figures() == [0, 1, 0, 20]
    assert gauge(rig, "nodes", state="behind") == 1
    rig.put(make_nrt("n", cpu_zones(4, 8), pods=[("default", "a")]))
    assert figures() == [0, 0, 0, 0]
    assert gauge(rig, "nodes", state="current") == 1
    rig.wait(20)
    rig.remove(pod)
    rig.wait(10)
    assert figures() == [0, 0, 1, 10]
    rig.put(make_nrt("n", cpu_zones(8, 8), pods=[]))
    assert figures() == [0, 0, 0, 0]


def test_zones_are_uncertain_while_a_pod_terminates():
    rig = Rig(*machine("n", 8, 8, pods=[]))
    pod = rig.bound(cpus("a", 4))
    rig.wait(20)
    rig.put(make_nrt("n", cpu_zones(4, 8), pods=[("default", "a")]))
    rig.wait(1)
    pod["metadata"]["deletionTimestamp"] = stamp(rig.now + 30)
    rig.put(pod)
    assert gauge(rig, "nodes", state="uncertain") == 1


def test_a_pod_in_the_shared_pool_puts_no_nrt_behind():
    rig = Rig(*machine("n", 8, 8, pods=[]))
    rig.bound(cpus("a", "500m"))
    assert gauge(rig, "booked_pods") == 0


def test_the_longest_wait_is_that_of_a_pod_that_still_waits():
    rig = Rig(*machine("n", 4, 4))
    pods = [cpus(name, 6) for name in "ab"]
    for pod in pods:
        rig.put(pod)
        assert rig.refusal(pod)
        rig.wait(100)
    for pod, expected in zip(pods, [(2, 200), (1, 100)], strict=True):
        assert (gauge(rig, "waiting_pods"), gauge(rig, "longest_wait_seconds")) == expected
        rig.remove(pod)
    assert (gauge(rig, "waiting_pods"), gauge(rig, "longest_wait_seconds")) == (0, 0)


def test_every_node_is_counted_once():
    cap = {"numafit.dev/allocatable": json.dumps({"cpu": "10", "expires": stamp(START + 60)})}
    split = [each for number in range(70) for each in machine(f"n{number}", 3, 5)]
    rig = Rig(*split, make_node("plain", {"cpu": 16}, annotations=cap), config={"mode": "observe"})
    rig.put(make_nrt("n0", [{"cpu": "lots"}]))
    states = {
        each: gauge(rig, "nodes", state=each) for each in ("current", "doubted", "no_topology")
    }
    assert states == {"current": 69, "doubted": 1, "no_topology": 1}
    assert gauge(rig, "malformed_objects", kind="NodeResourceTopology") == 1
    assert gauge(rig, "observed_nodes") == 71
    assert gauge(rig, "free_capacity", resource="cpu") == 70 * 8
    assert gauge(rig, "stranded_capacity", resource="cpu") == 70 * 3
    assert gauge(rig, "capped_nodes") == 1
    rig.wait(61)
    rig.cache.catch_up()
    assert gauge(rig, "capped_nodes") == 0


def test_capacity_by_pool():
    pools = [{"name": name, "selector": {"pool": name}} for name in ("a", "closed")]
    node, nrt = machine("n3", 8, 8, labels={"pool": "closed"})
    rig = Rig(
        *machine("n1", 6, 7, labels={"pool": "a"}),
        *machine("n2", 8, 8, pods=[], labels={"pool": "a"}),
        *(cordoned(node), nrt),
        *machine("n4", 2, 0),
        config={"nodePools": pools},
    )

    def figures(pool):
        names = ("capacity", "free_capacity", "stranded_capacity", "most_free_in_zone")
        cores = [gauge(rig, f"pool_{name}", pool=pool, resource="cpu") for name in names]
        return cores + [gauge(rig, f"pool_{e}", pool=pool) for e in ("zones", "whole_zones_free")]

    assert figures("a") == [32, 29, 6, 8, 4, 2]
    assert figures("closed") == [0] * 6
    assert figures("(none)") == [16, 2, 0, 2, 2, 0]
    assert gauge(rig, "free_capacity", resource="cpu") == 29 + 16 + 2
    rig.bound(cpus("p", 1), "n2")
    assert figures("a") == [32, 28, 6, 8, 4, 1]


@pytest.mark.parametrize(
    ("listed", "in_zone", "requested", "whole"),
    [
        pytest.param({"a.io/nic": 1}, {"a.io/nic": 1}, "1Gi", 2, id="one device in both zones"),
        pytest.param({}, {"a.io/nic": 2}, "1Gi", 2, id="a device that the node does not list"),
        pytest.param({}, {}, "32Gi", 1, id="half of the unpinned memory"),
        pytest.param({}, {}, "64Gi", 0, id="all of the unpinned memory"),
    ],
)
def test_wholly_free_zones(listed, in_zone, requested, whole):
    rig = Rig(
        make_node("n", {"cpu": 16, "memory": "64Gi"} | listed),
        make_nrt("n", [{"cpu": 8} | in_zone] * 2),
        on("n", make_pod("p", [container("a", {}, {"memory": requested})], uid="p")),
    )
    assert gauge(rig, "pool_whole_zones_free", pool="(none)") == whole


@pytest.mark.parametrize(("zones", "state"), [([], "no_topology"), ([{}, {}], "current")])
def test_a_marked_node_still_counts_in_its_state(zones, state):
    rig = Rig(make_node("n", {"cpu": 16, "memory": "64Gi"}), make_nrt("n", zones))
    assert gauge(rig, "nodes", state=state) == gauge(rig, "marked_nodes", cause="no_zones") == 1


def test_a_pod_is_counted_as_misaligned_while_it_spans_too_many_zones():
    rig = Rig(*machine("n", 8, 8, pods=[], policy="best-effort"))
    for name in "ab":
        rig.bound(cpus(name, 5))
    assert gauge(rig, "misaligned_pods", cause="span") == 0
    spanning = rig.bound(cpus("c", 5))
    assert [gauge(rig, "misaligned_pods", cause=e) for e in ("span", "dra_device")] == [1, 0]
    rig.remove(spanning)
    assert gauge(rig, "misaligned_pods", cause="span") == 0


def test_watches():
    rig = Rig()
    rig.service.watches = lambda: [
        WatchHealth("pods", listed=True, alive=True, missing=False, age=400, error=""),
        WatchHealth("nodes", listed=True, alive=False, missing=True, age=2, error=""),
    ]
    names = ("watch_age_seconds", "watch_stale", "watch_alive", "watch_missing")
    assert [gauge(rig, name, resource="pods") for name in names] == [400, 1, 1, 0]
    assert [gauge(rig, name, resource="nodes") for name in names] == [2, 0, 0, 1]
    assert gauge(rig, "ready") == 0
