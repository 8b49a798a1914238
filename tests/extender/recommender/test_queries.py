"""The default queries, on a real Prometheus that holds 13 hours of samples."""

import math
import time
from dataclasses import replace

import pytest
import yaml

from extender.fields import Fields
from extender.recommender.nodes import parse_node
from extender.recommender.prometheus import PrometheusSource
from extender.recommender.prometheus_api import Prometheus
from extender.recommender.queries import Queries
from extender.recommender.usage import Sample

from .monitoring import GIB, MIB, Machine, backfill, prometheus

HOUR = 3600
SOUND = [
    Machine("systemd"),
    Machine("cgroupfs", pods_cgroup="/kubepods"),
    Machine("kind", pods_cgroup="/kubelet.slice/kubelet-kubepods.slice"),
    Machine("other-root", pods_cgroup="/custom/kubepods"),
    Machine("dropped", pods_cgroup=None),
    Machine("containers", pods_cgroup=None, pod_cgroups=False),
    Machine("twice", scrapes=2),
    Machine("dropped-twice", pods_cgroup=None, scrapes=2),
    Machine("relabelled", exporter_names_node=True),
    Machine("hugepages", hugepages=16 * GIB),
]
BROKEN = {
    "node-exporter's series are missing": Machine("no-exporter", exporters=("cadvisor",)),
    "cAdvisor's series are missing": Machine("no-cadvisor", exporters=("node-exporter",)),
    "NaN": Machine("nan", memory=math.nan),
    "beyond any real value": Machine("huge", memory=1e200, cores=1e200),
    "negative": Machine("negative", memory=-GIB),
    "absurd": Machine("absurd", memory=900 * GIB),
}
YOUNG = [Machine("joined", cores=10), Machine("joined.dropped", cores=10, pods_cgroup=None)]
RELEASE_MEMORY_QUERY = """
    max by(node) ((node_memory_MemTotal_bytes - node_memory_MemAvailable_bytes)
      * on(namespace, pod) group_left(node) max by(namespace, pod, node) (kube_pod_info))
    - max by(node) (container_memory_working_set_bytes{id="/kubepods.slice"})"""
SMALL = Machine("small", memory=GIB, cores=0.2)
BY_INSTANCE = Machine("by-instance", cadvisor_label="instance")
PEAKED, BLIPPED, STALE = Machine("peaked"), Machine("blipped"), Machine("stale")


@pytest.fixture(scope="module")
def url(binary, tmp_path_factory):
    program = binary("prometheus")
    now = int(time.time())
    timeline = []
    for ago in range(13 * HOUR, 600, -60):
        peaked = replace(PEAKED, memory=(12 if 11.5 * HOUR < ago < 12.5 * HOUR else 4) * GIB)
        blipped = replace(BLIPPED, memory=(40 if ago % 420 == 0 and ago < 2 * HOUR else 4) * GIB)
        timeline.append((now - ago, [peaked, blipped] if ago < 2 * HOUR else [peaked]))
    # Samples reach into the future, so that they stay fresh however slowly the tests run.
    machines = [*SOUND, *BROKEN.values(), *YOUNG, SMALL, BY_INSTANCE, PEAKED, BLIPPED]
    for ago in range(600, -600, -60):
        timeline.append((now - ago, [*machines, STALE] if ago >= 120 else machines))
    with prometheus(program, tmp_path_factory.mktemp("prometheus")) as url:
        backfill(url, timeline)
        yield url


@pytest.fixture
def measure(recommend, url):
    def run(machine, *flags):
        nodes = [machine.node(), SMALL.node()]
        result = recommend("--prometheus", url, "-ojson", "--history=0", *flags, nodes=nodes)
        assert "without history" not in result.err
        return result.rows[machine.name]

    return run


@pytest.mark.parametrize("machine", SOUND, ids=lambda machine: machine.name)
def test_finds_use_outside_pods(measure, machine):
    row = measure(machine)
    assert row["problems"] == {}
    assert row["measured"] == {"cpu": 1000, "memory": 4 * GIB}
    assert row["static"] == {"cpu": 500, "memory": 2 * GIB}
    assert row["recommended"]["memory"] == 4506 * MIB
    assert row["allocatable"]["memory"] == 64 * GIB - machine.hugepages - 4506 * MIB


def test_ample_static_reservation_leaves_allocatable_as_it_is(measure):
    assert measure(SMALL)["allocatable"] == {"cpu": 31500, "memory": 62 * GIB}


@pytest.mark.parametrize("cause", BROKEN)
def test_bad_sample_is_named_and_not_used(measure, cause):
    row = measure(BROKEN[cause])
    assert cause in row["problems"]["memory"]
    assert "memory" not in row["recommended"] | row["allocatable"]


def test_stale_series_are_not_used_though_prometheus_looks_back(measure):
    row = measure(STALE, "--max-age=90s")
    assert row["recommended"] == {}
    assert "stale" in row["problems"]["memory"]


def test_history_brings_back_a_peak(measure):
    assert 6 * GIB < measure(PEAKED, "--history=13h")["recommended"]["memory"] < 7.5 * GIB
    assert measure(PEAKED)["recommended"]["memory"] == 4506 * MIB


def test_history_leaves_out_a_bad_scrape(measure):
    assert measure(BLIPPED, "--history=2h")["recommended"]["memory"] == 4506 * MIB


def test_history_that_takes_too_long_is_cut_at_its_old_end(url, caplog):
    source = PrometheusSource(Prometheus(url), Queries(), 180, 24 * HOUR, history_time_limit=0)
    now = time.time()
    history = dict(source.history([parse_node(Fields(PEAKED.node()))], now))
    assert history["peaked", "memory"] == [Sample(4 * GIB, now - 300)]
    assert "without history older than 5 minutes" in caplog.text


def test_own_query_of_the_release_keeps_its_history(measure):
    flags = ["--history=13h", "--memory-query", RELEASE_MEMORY_QUERY]
    row = measure(PEAKED, *flags)
    assert row["measured"]["memory"] == 4 * GIB
    assert 6 * GIB < row["recommended"]["memory"] < 7.5 * GIB


@pytest.mark.parametrize("machine", YOUNG, ids=lambda machine: machine.name)
def test_young_series_give_the_true_use_or_none(url, machine):
    source = PrometheusSource(Prometheus(url), Queries(), 180, 0)
    nodes = [parse_node(Fields(machine.node()))]
    (joined,) = Prometheus(url).query(f'kube_pod_info{{node="{machine.name}"}}[1h]')
    born = joined.points[0][0]
    readings = [source.read(nodes, born + age)[machine.name, "cpu"] for age in range(1, 480, 30)]
    assert "too young" in readings[1].cause
    assert {round(each.use) for each in readings if isinstance(each, Sample)} == {10_000}
    assert isinstance(readings[10], Sample)


def test_another_node_label(measure):
    row = measure(BY_INSTANCE, "--node-label=instance")
    assert row["measured"] == {"cpu": 1000, "memory": 4 * GIB}


def test_own_query_with_and_without_hugepages(measure):
    query = f'--memory-query=label_replace(vector({20 * GIB}), "node", "hugepages", "", "") # note'
    assert measure(SOUND[-1], query)["measured"]["memory"] == 4 * GIB
    row = measure(SOUND[-1], query, "--memory-query-excludes-hugepages")
    assert row["measured"]["memory"] == 20 * GIB


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("sum(", "parse error"),
        ("1", "not a scalar"),
        ("no_such_metric", "missing"),
        ("container_cpu_usage_seconds_total", "several rows"),
    ],
)
def test_bad_query_spoils_only_its_resource(recommend, url, query, cause):
    result = recommend(
        "--prometheus", url, "-ojson", "--history=0", "--cpu-query", query, nodes=[SMALL.node()]
    )
    assert cause in result.rows["small"]["problems"]["cpu"]
    assert cause in result.err
    assert result.rows["small"]["measured"] == {"memory": GIB}


def test_table_and_a_snippet_for_each_pool(recommend, url, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("nodePools: [{name: gpu, selector: {pool: gpu}}]")
    gpu = {"pool": "gpu"}
    nodes = [SOUND[0].node(labels=gpu), SMALL.node(labels=gpu), Machine("new").node()]
    nodes.append(SOUND[1].node(labels={"node.kubernetes.io/instance-type": "m7"}))
    result = recommend("--prometheus", url, "--history=0", "--config", config, nodes=nodes)
    table, *snippets = result.out.split("---\n")
    lines = [" ".join(line.split()) for line in table.splitlines()]
    assert "systemd gpu memory 2.00Gi 4.00Gi 4.40Gi under by 2.40Gi" in lines
    assert "small gpu memory 2.00Gi 1.00Gi 1.10Gi over by 921Mi" in lines
    assert "new default cpu 500m - - unknown: node-exporter's series are missing" in lines
    assert [snippet.split('"')[1] for snippet in snippets] == ["gpu", "m7"]
    assert yaml.safe_load(snippets[0])["systemReserved"]["memory"] == "4506Mi"
    assert result.status == 0
