import pytest

from tests.extender.plan.clusters import near, node, plan, pod, run
from tests.rig import machine


def workload(each, kind="Deployment", **spec):
    template = {"metadata": {"labels": {"app": "w"}}, "spec": each["spec"]}
    metadata = {"name": each["metadata"]["name"]}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": metadata,
        "spec": {"template": template, **spec},
    }


def needed(folder, objects, manifest, *words):
    return plan(folder, objects, "nodes", "--like", "a", *words, manifest=manifest)["nodesNeeded"]


@pytest.mark.parametrize(("replicas", "nodes"), [(1, 0), (2, 1), (3, 1), (4, 2), (1001, 500)])
def test_free_zones_are_used_first(tmp_path, replicas, nodes):
    objects, manifest = node("a", [pod("x", 4)], []), workload(pod("w", 5), replicas=replicas)

    assert needed(tmp_path, objects, manifest) == nodes
    assert needed(tmp_path, objects, pod("w", 5), "--replicas", replicas) == nodes


def test_daemon_sets_take_their_share_of_each_new_node(tmp_path):
    objects = node("a", [pod("daemon", 1, owner="DaemonSet"), pod("x", 7)], [pod("y", 8)])
    more = workload(pod("second", 8), "DaemonSet")

    assert needed(tmp_path, objects, pod("w", 8), "--replicas=4") == 4
    assert needed(tmp_path, objects, [pod("w", 7), more], "--replicas=4") == 4
    assert run(tmp_path, objects, "plan", "nodes", "--like=a", manifest=pod("w", 8)).out == (
        "For 1 pod: add 1 node like a\n"
        "  0 fit the nodes that exist, and the rest the new ones\n"
        "  each new node gives 1 CPU and 1Gi of memory to 1 DaemonSet or static pod\n"
    )


@pytest.mark.parametrize("affinity", [{}, near("podAntiAffinity", app="w")])
@pytest.mark.parametrize(("old", "new", "nodes"), [(1, 6, 1), (6, 1, 0)])
def test_a_daemon_set_replaces_its_namesake_on_the_nodes_that_exist(
    tmp_path, affinity, old, new, nodes
):
    running = pod("agent", old, owner="DaemonSet", labels={"app": "w"}, affinity=affinity)
    manifest = [workload(pod("agent", new), "DaemonSet"), pod("p", 7), pod("q", 7)]

    assert needed(tmp_path, node("a", [running], []), manifest) == nodes


def test_a_namesake_keeps_its_room_where_the_new_pod_has_none(tmp_path):
    objects = node("a", [pod("agent", 4, owner="DaemonSet"), pod("x", 4)], [pod("y", 8)])

    assert needed(tmp_path, objects, [workload(pod("agent", 5), "DaemonSet"), pod("p", 4)]) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_daemon_set_that_shrinks_makes_room_for_one_that_grows(tmp_path, order):
    running = [pod("grows", 2, owner="DaemonSet"), pod("shrinks", 4, owner="DaemonSet")]
    given = [workload(pod("grows", 5), "DaemonSet"), workload(pod("shrinks", 1), "DaemonSet")]
    objects = node("a", [*running, pod("x", 2)], [pod("y", 8)])

    assert needed(tmp_path, objects, [*given[::order], pod("p", 3)]) == 1


def test_a_new_node_is_empty_and_open_whatever_its_model_is(tmp_path):
    model, topology = machine("a", 0, 1)
    model["spec"] = {"unschedulable": True}
    model["status"]["conditions"][0]["status"] = "Unknown"

    assert needed(tmp_path, [model, topology], pod("w", 8), "--replicas=4") == 2


@pytest.mark.parametrize(
    ("each", "spec", "why"),
    [
        (pod("w", 9), {}, "even on a new node, container app needs 9 CPUs in one zone"),
        (pod("w", 1, 1), {}, "the node has no example.com/gpu"),
        (pod("w", 1), {"taints": [{"key": "k", "effect": "NoSchedule"}]}, "has a taint"),
        (pod("w", 1, affinity=near("podAntiAffinity", "rack", app="w")), {}, "anti-affinity"),
    ],
)
def test_no_number_may_do(tmp_path, each, spec, why):
    objects, manifest = node("a", [], [], labels={"rack": "1"}, **spec), workload(each, replicas=2)

    assert needed(tmp_path, objects, manifest) is None
    assert why in run(tmp_path, objects, "plan", "nodes", "--like=a", manifest=manifest).out


def test_pods_that_avoid_each_other_need_a_node_each(tmp_path):
    manifest = workload(pod("w", 1, affinity=near("podAntiAffinity", app="w")), replicas=3)

    assert needed(tmp_path, node("a", [], []), manifest) == 2


def test_pods_that_only_an_existing_node_takes_get_it(tmp_path):
    objects = node("a", [pod("x", 8)], [pod("y", 8)]) + node(
        "b", [], [pod("z", 8)], labels={"k": "v"}
    )

    assert (
        needed(tmp_path, objects, [pod("large", 8), pod("picky", 2, nodeSelector={"k": "v"})]) == 1
    )


def test_the_fewest_may_need_another_order_than_the_largest_first(tmp_path):
    pods = [pod(f"w{n}", size) for n, size in enumerate((4, 3, 3, 2, 2, 2))]

    assert needed(tmp_path, node("a", [pod("x", 8)], [pod("y", 8)]), pods) == 1


def test_a_node_name_leaves_nothing_to_plan(tmp_path):
    result = run(
        tmp_path, node("a", [], []), "plan", "nodes", "--like=a", manifest=pod("w", 1, nodeName="a")
    )

    assert result == (2, "", "numafit plan: Pod w has a nodeName, so no scheduler would place it\n")


def test_too_many_pods_are_an_error(tmp_path):
    manifest = workload(pod("w", 1), replicas=50_001)
    result = run(tmp_path, node("a", [], []), "plan", "nodes", "--like=a", manifest=manifest)

    assert result == (2, "", "numafit plan: that is 50,001 pods, and the limit is 50,000\n")
