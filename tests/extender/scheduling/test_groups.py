"""The Kubernetes gang API: every member is filtered before any is bound."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from tests.end_to_end.test_gangs import rule
from tests.extender.scheduling.cluster import Cluster, sized

GROUPS = {
    "1.36": {"schedulingGroup": {"podGroupName": "g"}},
    "1.35": {"workloadRef": {"name": "w", "podGroup": "g"}},
}


def filter_all(cluster, pods):
    cluster.create(*pods)
    replies = (cluster.rig.filter(pod, list(cluster.kubelets)) for pod in pods)
    return [reply["NodeNames"] for reply in replies]


@pytest.mark.parametrize("version", GROUPS)
@pytest.mark.parametrize("seed", range(6))
def test_no_member_that_has_passed_is_vetoed(version, seed):
    rng, cluster = Random(seed), Cluster(3)
    pods = [sized(f"m{n}", rng.choice([2, 3, 5, 6]), **GROUPS[version]) for n in range(14)]
    passed = [each for each in zip(pods, filter_all(cluster, pods), strict=True) if each[1]]
    assert 6 <= len(passed) < len(pods)
    rng.shuffle(passed)

    def bind(pod, nodes):
        name = pod["metadata"]["name"]
        call = {"PodName": name, "PodNamespace": "default", "PodUID": name, "Node": nodes[-1]}
        return cluster.rig.http.application.test_client().post("/bind", json=call).json["Error"]

    with ThreadPoolExecutor(len(passed)) as pool:
        assert set(pool.map(bind, *zip(*passed, strict=True))) == {""}
    assert cluster.refused == []


def test_a_group_that_does_not_fit_soon_holds_nothing_and_is_tried_again_once_it_does():
    cluster = Cluster(2)
    cluster.run(sized("x", 4), sized("y", 8))
    passed = filter_all(cluster, [sized(name, 5, **GROUPS["1.36"]) for name in "abc"])
    assert passed == [["n1"], ["n1"], []]
    cluster.to_try.clear()

    for _ in range(30):
        cluster.step(0.1)
    assert (cluster.rig.cache.holds(), cluster.to_try) == ([], {})

    cluster.delete("y")
    cluster.step(0.1)
    assert list(cluster.to_try) == ["c"]


def test_a_group_is_tried_again_once_more_members_fit_though_not_all():
    cluster = Cluster(1)
    cluster.run(sized("x", 4), sized("y", 8))
    assert filter_all(cluster, [sized(name, 5, **GROUPS["1.36"]) for name in "abc"]) == [[]] * 3
    cluster.to_try.clear()

    cluster.delete("y")
    cluster.step(0.1)
    assert list(cluster.to_try) == ["a"]


@pytest.mark.parametrize("seed", range(40))
def test_a_group_is_not_tried_again_while_nothing_changes(seed):
    rng = Random(seed)
    cluster = Cluster(nodes := rng.choice([1, 2]))
    sizes = [rng.choice([2, 3, 4, 5, 6, 8]) for _ in range(rng.randint(3, 4 * nodes + 1))]
    filter_all(cluster, [sized(f"m{n}", e, **GROUPS["1.36"]) for n, e in enumerate(sizes)])
    cluster.to_try.clear()
    for _ in range(30):
        cluster.step(0.1)

    assert cluster.to_try == {}


def test_a_group_with_affinity_is_tried_again_on_a_node_whose_taint_it_tolerates():
    cluster = Cluster(1)
    cluster.run(sized("x", 8), sized("y", 8))
    cluster.change_node("n0", {"rack": "a"}, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    spec = GROUPS["1.36"] | {
        "labels": {"job": "g"},
        "affinity": rule("podAffinity", "rack", job="g"),
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
    }
    assert filter_all(cluster, [sized(name, 5, **spec) for name in "ab"]) == [[], []]
    cluster.to_try.clear()

    cluster.delete("x", "y")
    cluster.step(0.1)
    assert "a" in cluster.to_try


def test_a_group_is_tried_again_if_it_fits_with_its_launcher_on_another_node():
    cluster = Cluster(2)
    cluster.run_on("n0", sized("x", 8), sized("y", 4))
    cluster.run_on("n1", sized("z", 3))
    pods = [sized(f"m{n}", cpus, **GROUPS["1.36"]) for n, cpus in enumerate([3, 6, 6])]
    assert filter_all(cluster, pods) == [["n0"], ["n1"], []]
    cluster.to_try.clear()
    for _ in range(25):
        cluster.step(0.1)

    cluster.delete("x")
    cluster.step(0.1)
    assert list(cluster.to_try) == ["m2"]
