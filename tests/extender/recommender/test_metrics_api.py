import math
from types import SimpleNamespace

import pytest

from extender.fields import Fields
from extender.kube.client import connect
from extender.objects.cap_annotation import format_time
from extender.recommender.looks import Look, Use, system_use
from extender.recommender.metrics_api import MetricsApiSource
from extender.recommender.nodes import parse_node
from extender.recommender.usage import Sample
from tests.lab import make_pod, object_path

from .churn import Load, MetricsServer
from .monitoring import GIB, Machine

NOW = 2_000_000_000
FRESH, OLD = {"timestamp": format_time(NOW - 20)}, {"timestamp": format_time(NOW - 600)}
RUNNING = {"phase": "Running", "containerStatuses": [{"state": {"running": {}}}]}
CRASHING = {"phase": "Running", "containerStatuses": [{"state": {"waiting": {}}}]}


class Cluster:
    """Nodes a and b, each with a pod of its own name."""

    def __init__(self):
        whole = {"usage": {"cpu": "3000000000n", "memory": f"{24 * 2**20}Ki"}, **FRESH}
        halves = {"containers": [{"usage": {"cpu": "1000000u", "memory": "10Gi"}}] * 2, **FRESH}
        names = [{"name": name, "namespace": "web"} for name in "ab"]
        self.nodes = [{"metadata": {"name": name}, **whole} for name in "ab"]
        self.pod_metrics = [{"metadata": name, **halves} for name in names]
        self.pods = [
            {"metadata": name, "spec": {"nodeName": name["name"]}, "status": RUNNING}
            for name in names
        ]

    def list(self, path, params=None):
        metrics = "/apis/metrics.k8s.io/v1beta1"
        lists = {f"{metrics}/nodes": self.nodes, f"{metrics}/pods": self.pod_metrics}
        return (lists | {"/api/v1/pods": self.pods})[path]

    def read(self):
        nodes = [parse_node(Fields(Machine(name, hugepages=GIB).node())) for name in "ab"]
        return MetricsApiSource(self, max_age=180).read(nodes, NOW)


def test_node_less_its_pods_with_no_hugepages_taken_off():
    readings = Cluster().read()
    assert readings["a", "cpu"] == Sample(1000, NOW)
    assert readings["a", "memory"] == Sample(4 * GIB, NOW)


@pytest.mark.parametrize("status", [CRASHING, {"phase": "Pending"}])
def test_pod_that_runs_nothing_needs_no_metrics(status):
    cluster = Cluster()
    del cluster.pod_metrics[0]
    cluster.pods[0]["status"] = status
    assert cluster.read()["a", "memory"] == Sample(24 * GIB, NOW)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda cluster: cluster.nodes.pop(0), "the node is missing"),
        (lambda cluster: cluster.nodes[0].update(usage={"cpu": "x"}), "the node is missing"),
        (lambda cluster: cluster.nodes[0].update(OLD), "stale"),
        (lambda cluster: cluster.pod_metrics.pop(0), "a running pod is missing"),
        (lambda cluster: cluster.pod_metrics[0].update(containers=[]), "a running pod is missing"),
        (lambda cluster: cluster.pod_metrics[0].update(OLD), "stale"),
    ],
)
def test_incomplete_node_is_unknown_and_affects_no_other(spoil, cause):
    cluster = Cluster()
    spoil(cluster)
    readings = cluster.read()
    assert cause in readings["a", "memory"].cause
    assert readings["b", "memory"] == Sample(4 * GIB, NOW)


def test_pod_with_a_container_left_out_is_missing():
    cluster = Cluster()
    cluster.pods[0]["status"] = {"containerStatuses": RUNNING["containerStatuses"] * 3}
    assert "a running pod is missing" in cluster.read()["a", "cpu"].cause


@pytest.mark.parametrize("key", ["state", "lastState"])
def test_container_that_just_ended_is_not_the_system(key):
    cluster = Cluster()
    del cluster.pod_metrics[0]
    ended = {key: {"terminated": {"finishedAt": format_time(NOW - 25)}}}
    cluster.pods[0]["status"] = {"containerStatuses": [ended]}
    assert cluster.read()["a", "cpu"] == Sample(-math.inf, NOW, most=3000, rough=True)


def test_first_reading_waits_out_a_pod_that_was_just_deleted():
    cluster, waits = Cluster(), []
    del cluster.pods[0], cluster.pod_metrics[0]
    cluster.nodes[0]["window"] = "20.036s"

    def sleep(seconds):
        waits.append(seconds)
        usage = {"cpu": "1", "memory": "4Gi"}
        cluster.nodes[0] |= {"usage": usage, "timestamp": format_time(NOW - 20 + sum(waits))}

    source = MetricsApiSource(cluster, 180, sleep)
    nodes = [parse_node(Fields(Machine("a").node()))]
    assert source.read(nodes, NOW)["a", "cpu"] == Sample(1000, NOW, rough=True)
    source.read(nodes, NOW + 60)
    assert waits == [20.036] * 2


def test_first_sample_of_a_node_that_joins_later_is_not_believed():
    cluster = Cluster()
    cluster.nodes[0]["window"] = "15s"
    source = MetricsApiSource(cluster, 180, sleep=lambda _: None)
    a, b = (parse_node(Fields(Machine(name).node())) for name in "ab")
    source.read([a], NOW)
    assert "only one sample" in source.read([a, b], NOW + 60)["b", "cpu"].cause
    cluster.nodes[1]["timestamp"] = format_time(NOW + 100)
    assert source.read([a, b], NOW + 120)["b", "cpu"] == Sample(1000, NOW + 120)


def test_real_api_server_leaves_out_unplaced_and_finished_pods(control):
    ended = {"state": {"terminated": {"exitCode": 0, "finishedAt": format_time(NOW - 600)}}}
    for name, status in (
        ("a", RUNNING),
        ("b", {"phase": "Succeeded", "containerStatuses": [ended]}),
    ):
        pod = make_pod(name, {}, nodeName=name)
        control.create(pod)
        control.api.patch(f"{object_path(pod)}/status", {"status": status})
    control.create(make_pod("unplaced", {}))
    cluster, client = Cluster(), connect(str(control.kubeconfig))
    metrics = cluster.list
    cluster.list = lambda path, *rest: (metrics if "metrics" in path else client.list)(path, *rest)
    readings = cluster.read()
    assert "a running pod is missing" in readings["a", "memory"].cause
    assert readings["b", "memory"] == Sample(24 * GIB, NOW)


def test_pod_that_fills_its_memory_and_is_in_one_look_only_is_not_the_system():
    def look(at, job=None):
        pods = {job: Use(0, 40 * GIB, at - 10)} if job else {}
        return Look(Use(0, (54 if job else 4) * GIB, at), pods, frozenset(), frozenset())

    looks = [look(0), look(60), look(120, "a"), look(180, "b"), look(240, "c")]
    assert system_use(looks, "memory", 256 * GIB, 240).use == 4 * GIB


def cpu_of(*looks):
    """Each look is the node's cores, its steady pods' cores by name, and its changing pods."""
    made = []
    for number, (cores, steady, changing) in enumerate(looks):
        pods = {name: Use(1000 * each, 0, 60 * number - 5) for name, each in steady.items()}
        made.append(Look(Use(1000 * cores, 0, 60 * number), pods, frozenset(changing), frozenset()))
    return system_use(made, "cpu", 64_000, 300)


def test_looks_with_large_errors_do_not_vouch_for_a_pod_without_metrics():
    restarting = [(51, {"a": 25}, "b"), (51, {"b": 25}, "a"), (46, {}, "ab")]
    sample = cpu_of(*restarting, (9, {}, "c"), (9, {}, "c"))
    assert sample.use < 1150


def test_pod_that_is_alike_in_its_last_looks_by_chance_is_not_the_system():
    pod, node = (30, 10, 30, 10, 10, 10), (31, 11, 31, 11, 21, 21)
    sample = cpu_of(*((whole, {"a": own}, "") for whole, own in zip(node, pod, strict=True)))
    assert sample.use < 1150


def test_two_high_looks_do_not_make_their_own_errors_look_small():
    pod, node = (4, 10, 13, 16), (5, 11, 19, 22)
    sample = cpu_of(*((whole, {"a": own}, "") for whole, own in zip(node, pod, strict=True)))
    assert sample.use - 3 * sample.error < 1150


def test_looks_cannot_tell_pods_that_are_deleted_between_them():
    """One such pod was listed once, so the figure is rough."""

    def world(system_cores, unlisted):
        listed = Load([(295, 0.1, 0), (305, 0, 0)])
        whole = Load.total([Load([(0, system_cores, GIB)]), listed, *unlisted])
        server = MetricsServer(SimpleNamespace(name="a", seed=0, pods=[listed], whole=whole), NOW)
        source = MetricsApiSource(server, 180, server.sleep)
        for server.now in range(NOW + 60, NOW + 361, 60):
            readings = source.read([parse_node(Fields(Machine("a").node()))], server.now)
        return readings["a", "cpu"]

    unlisted = [Load([(at, 0.5, 0), (at + 5, 0, 0)]) for at in range(0, 400, 5)]
    busy, quiet = world(1.5, []), world(1, unlisted)
    assert busy == quiet
    assert quiet.rough
