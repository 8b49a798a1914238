"""`plan moves --apply` on a real API server. The tests play the controllers and kubelets."""

import sys

import pytest

from tests.extender.plan.clusters import budget, pod
from tests.lab import Daemon, object_path, wait_for
from tests.rig import machine


class Scene:
    """`w` needs a whole zone of `a`, and so both pods must leave zone 0."""

    def __init__(self, control, folder):
        self.control, self._folder = control, folder
        control.create(*machine("a", 3, 0), *machine("b", 7, 0))
        for each in (pod("x", 3), pod("y", 2), pod("full", 8, owner="")):
            self.create(each, "a")
        self.create(pod("w", 8, owner=""))

    def create(self, each, node="", phase="Running", name=""):
        del each["metadata"]["uid"]
        each["metadata"] |= {"name": name or each["metadata"]["name"], "labels": {"app": "db"}}
        for owner in each["metadata"].get("ownerReferences", []):
            owner |= {"apiVersion": "apps/v1", "uid": owner["name"]}
        each["spec"] |= {"nodeName": node, "terminationGracePeriodSeconds": 0}
        self.control.create(each)
        if node:
            status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
            self.control.api.patch(f"{object_path(each)}/status", {"status": status})

    def apply(self, *words):
        words = (
            "plan",
            "moves",
            "w",
            "--apply",
            *words,
            "--kubeconfig",
            str(self.control.kubeconfig),
        )
        return Daemon([sys.executable, "-m", "extender", *words], self._folder / "log")

    def names(self):
        return {pod["metadata"]["name"] for pod in self.control.api.get("/api/v1/pods")["items"]}

    def is_cordoned(self):
        return self.control.api.get("/api/v1/nodes/a")["spec"].get("unschedulable", False)

    def wait_evicted(self, name):
        wait_for(lambda: name not in self.names(), f"the eviction of {name}", 60)
        assert self.is_cordoned()


@pytest.fixture
def scene(control, tmp_path):
    return Scene(control, tmp_path)


def fails(scene, _):
    scene.create(pod("x", 3), "b", "Failed", "x2")


def loses_its_room(scene, _):
    scene.create(pod("other", 3), "b")
    scene.create(pod("x", 3), "b", name="x2")


def preempts(scene, _):
    scene.control.api.patch(
        f"{object_path(pod('w', 8))}/status", {"status": {"nominatedNodeName": "b"}}
    )
    scene.create(pod("x", 3), "b", name="x2")


def is_not_wanted(scene, _):
    scene.control.delete(pod("w", 8))
    scene.create(pod("x", 3), "b", name="x2")


@pytest.mark.parametrize(
    ("event", "status", "said"),
    [
        (fails, 1, "stopped after 1 eviction: default/x2 has failed on b"),
        (loses_its_room, 1, "the rest of the plan no longer fits"),
        (preempts, 1, "default/w is preempting on b"),
        (is_not_wanted, 1, "default/w has ended or has been deleted"),
        (lambda _, command: command.terminate(), 130, "uncordoned a"),
    ],
    ids=["fails", "loses its room", "preempts", "is not wanted", "is ended"],
)
def test_a_surprise_stops_it_and_ends_the_cordon(scene, event, status, said):
    with scene.apply() as command:
        scene.wait_evicted("x")
        event(scene, command)

        assert command.wait() == status
    assert said in command.log_text()
    assert ("y" in scene.names(), scene.is_cordoned()) == (True, False)


def test_the_next_pod_stays_until_the_last_is_replaced(scene):
    with scene.apply("--timeout=2") as command:
        assert command.wait() == 1

    assert "waited 2 s for a replacement of default/x to be ready" in command.log_text()
    assert (scene.names(), scene.is_cordoned()) == ({"y", "full", "w"}, False)


def test_an_eviction_that_would_be_refused_changes_nothing(scene):
    """The budget's status is out of date, which only the API server minds."""
    stale = budget(2, app="db")
    scene.control.create(stale)
    scene.control.api.patch(f"{object_path(stale)}/status", {"status": stale["status"]})

    with scene.apply() as command:
        assert command.wait() == 1

    assert "stopped after 0 evictions: cannot evict default/x" in command.log_text()
    assert (scene.names(), "cordon" in command.log_text()) == ({"x", "y", "full", "w"}, False)


@pytest.mark.parametrize("has_room", [False, True])
def test_an_obstacle_changes_nothing(scene, has_room):
    if has_room:
        scene.control.create(*machine("c", 8, 8))
    said = 'persistentvolumeclaim "missing" not found'
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": said,
    }
    scene.control.api.patch(
        f"{object_path(pod('w', 8))}/status", {"status": {"conditions": [condition]}}
    )

    with scene.apply() as command:
        assert command.wait() == 1

    assert "stopped after 0 evictions: the scheduler refuses default/w" in command.log_text()
    assert "fits on" not in command.log_text()
    assert scene.names() == {"x", "y", "full", "w"}
