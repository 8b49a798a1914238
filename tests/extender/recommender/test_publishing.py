"""Rounds against a real API server, with scripted measurements and a clock moved by hand."""

import logging
import math
from contextlib import suppress
from functools import partial

import pytest

from extender.errors import ClusterError
from extender.kube.client import Unreachable, connect
from extender.objects.cap_annotation import CAP_ANNOTATION, STATE_ANNOTATION, parse_cap
from extender.recommender.advisor import Advisor
from extender.recommender.nodes import nodes_in_cluster
from extender.recommender.publisher import Publisher
from extender.recommender.rounds import Recommender
from extender.recommender.usage import Sample
from policies.reservation import DEFAULT_TUNINGS
from tests.lab import wait_for

from .monitoring import GIB, MIB, Machine

MINUTE = 60
PATH = "/api/v1/nodes/a"


class Rig:
    window = 5 * MINUTE

    def __init__(self, control):
        self.control = control
        self.now = 2_000_000_000
        self.use = {"cpu": 1000, "memory": 4 * GIB}
        self.rough = False
        control.create(Machine("a").node())
        self.restart()

    def restart(self, kubeconfig=None):
        client = connect(str(kubeconfig or self.control.kubeconfig))
        self.recommender = Recommender(
            partial(nodes_in_cluster, client),
            Advisor(self, DEFAULT_TUNINGS),
            Publisher(client, 30 * MINUTE, self.window),
            lambda: self.now,
        )

    def read(self, nodes, now):
        if not self.use:
            raise ClusterError("Prometheus is down")
        return {
            (node.name, name): Sample(use, now, rough=self.rough)
            for node in nodes
            for name, use in self.use.items()
        }

    def history(self, nodes, now):
        return []

    def round(self, after=MINUTE, **use):
        """Whether it wrote."""
        self.now += after
        self.use |= use
        before = self.control.api.get(PATH)
        self.recommender.run_once()
        return self.control.api.get(PATH) != before

    @property
    def cap(self):
        annotations = self.control.api.get(PATH)["metadata"]["annotations"]
        return parse_cap(annotations[CAP_ANNOTATION], annotations[STATE_ANNOTATION])

    @property
    def memory(self):
        return dict(self.cap.amounts)["memory"]


@pytest.fixture
def rig(control):
    rig = Rig(control)
    assert rig.round()
    return rig


def test_caps_by_the_excess_over_the_static_reservation(rig):
    assert dict(rig.cap.amounts) == {"cpu": 30900, "memory": 64 * GIB - 4506 * MIB}
    assert (rig.cap.expires, rig.cap.measured) == (rig.now + 30 * MINUTE, rig.now - 5 * MINUTE)
    assert rig.control.api.get(PATH)["status"]["allocatable"]["cpu"] == "31500m"


def test_writes_only_on_a_real_change_or_to_renew(rig):
    assert not rig.round(memory=4.1 * GIB)
    rig.restart()
    assert not rig.round(memory=3.9 * GIB)
    assert rig.round(memory=6 * GIB)
    amounts = rig.cap.amounts
    assert not rig.round(19 * MINUTE)
    assert rig.round(2 * MINUTE)
    assert (rig.cap.amounts, rig.cap.expires) == (amounts, rig.now + 30 * MINUTE)


def test_restart_remembers_the_peak(rig):
    rig.round(memory=8 * GIB)
    rig.restart()
    rig.round(6 * 60 * MINUTE, memory=2 * GIB)
    assert rig.memory == pytest.approx((64 - 5 * 1.1) * GIB, abs=MIB)


def test_cap_runs_out_when_nothing_is_measured(rig, caplog):
    assert not rig.round(25 * MINUTE, cpu=-1, memory=math.nan)
    assert not rig.round(25 * MINUTE)
    assert not rig.cap.in_force(rig.now)
    assert caplog.text.count("no memory measurement for a: the sample is NaN") == 1


def test_log_says_once_when_a_figure_becomes_rough_and_when_that_ends(rig, caplog):
    caplog.set_level(logging.INFO)
    for rig.rough in (False, True, True, False, True, False, False, False, False):
        rig.round(20 * MINUTE)
    assert [line for line in caplog.messages if line.startswith("cpu")] == [
        "cpu is rough on a: pods' use is in doubt",
        "cpu is no longer rough on a",
    ]


def test_one_resource_runs_out_while_the_other_is_renewed(rig):
    assert rig.round(25 * MINUTE, cpu=math.inf)
    assert dict(rig.cap.amounts)["cpu"] == 30900
    assert rig.round(6 * MINUTE)
    assert list(dict(rig.cap.amounts)) == ["memory"]


def test_follows_a_change_of_allocatable(rig):
    status = {"capacity": {"memory": "128Gi"}, "allocatable": {"memory": "126Gi"}}
    rig.control.api.patch(f"{PATH}/status", {"status": status})
    assert rig.round()
    assert rig.memory == 128 * GIB - 4506 * MIB


def test_mends_malformed_annotations(rig):
    cap = rig.cap.amounts
    garbage = dict.fromkeys((CAP_ANNOTATION, STATE_ANNOTATION), "{")
    rig.control.api.patch(PATH, {"metadata": {"annotations": garbage}})
    rig.restart()
    assert rig.round()
    assert rig.cap.amounts == cap


def test_needs_only_list_and_patch_on_nodes(rig, caplog):
    control, rbac = rig.control, {"apiVersion": "rbac.authorization.k8s.io/v1"}
    named = {"metadata": {"name": "recommender"}}
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}
    role = {**rbac, **named, "kind": "ClusterRole", "rules": [rule]}
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "recommender"},
        "subjects": [{"kind": "ServiceAccount", "name": "recommender", "namespace": "default"}],
    }
    control.apply(role)
    control.apply({**rbac, **named, **binding, "kind": "ClusterRoleBinding"})
    control.create({"apiVersion": "v1", "kind": "ServiceAccount", **named})
    rig.restart(control.kubeconfig_for_service_account("recommender"))
    rig.use["memory"] = 6 * GIB

    def outcome():
        with suppress(ClusterError):  # until the authorizer has seen the role
            return rig.recommender.run_once()

    assert not wait_for(outcome, "the right to list").ok
    assert "cannot annotate a" in caplog.text
    rule["verbs"].append("patch")
    control.apply(role)
    wait_for(lambda: outcome().ok, "the right to patch")
    assert rig.memory < 58 * GIB


def test_loop_outlives_outages(rig, caplog):
    list_nodes = rig.recommender.list_nodes

    def api_is_down():
        raise Unreachable("the API server is down")

    def script():
        rig.recommender.list_nodes = api_is_down
        yield
        rig.recommender.list_nodes, rig.use = list_nodes, {"cpu": 1000, "memory": 6 * GIB}
        yield

    rig.use, steps = {}, script()
    with pytest.raises(StopIteration):
        rig.recommender.run_forever(MINUTE, sleep=lambda _: next(steps))
    assert "Prometheus is down" in caplog.text
    assert "the API server is down" in caplog.text
    assert rig.memory < 58 * GIB


def test_without_prometheus_or_metrics_server_it_says_what_to_do(recommend, rig):
    result = recommend("--kubeconfig", rig.control.kubeconfig)
    assert result.status == 2
    assert "give --prometheus URL, or install metrics-server" in result.err
