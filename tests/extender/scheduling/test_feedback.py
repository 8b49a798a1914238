"""What `serve` logs and records of binds, vetoes, victims and the kubelets' refusals."""

import logging

import pytest

from tests.extender.scheduling.cluster import gang
from tests.extender.scheduling.test_preempting import URGENT, cluster, preempt
from tests.rig import Rig, cpus, machine, on


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO)
    return caplog


def test_each_bind_and_veto_has_a_line(log):
    rig = Rig(*machine("n", 0, 8, pods=[]))
    for pod in (cpus("a", 6), cpus("b", 6), gang("g", 2, 1)[0]):
        rig.bind(pod)
    assert log.messages[:2] == [
        "bound default/a to n",
        "default/b vetoed at bind on n: TopologyAffinityError",
    ]
    assert log.records[0].zones == "1"
    (of_gang,) = log.messages[2:]
    assert "vetoed at bind on n: the pod's gang waits for its members" in of_gang


def test_a_victim_that_numafit_adds_has_a_line(log):
    rig, _ = cluster(a=4, b=4, c=4, d=4)
    log.clear()
    preempt(rig, URGENT, n="d")
    preempt(rig, URGENT, n="cd")
    assert log.messages == ["the scheduler may also evict default/c on n for default/urgent"]


@pytest.mark.parametrize(
    ("mode", "size", "sequel"),
    [
        ("enforce", 2, "keeps pods of this shape off"),
        ("observe", 2, "may be sent there again"),
        ("observe", 6, "In enforce mode it would have kept this pod off"),
    ],
)
def test_a_kubelets_refusal_gets_an_event_in_either_mode(mode, size, sequel):
    rig = Rig(*machine("n", 4, 4), config={"mode": mode})
    rig.bound(cpus("p", size), phase="Pending")
    rig.put(on("n", cpus("p", size), "Failed", reason="TopologyAffinityError"))
    rig.service.events.send(rig.api)
    _, event = rig.api.writes[-1]
    assert (event["reason"], event["type"]) == ("KubeletRefused", "Warning")
    assert sequel in event["message"]
