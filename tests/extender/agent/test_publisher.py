"""When the agent writes, on a real API server and with a clock to move."""

import pytest

from extender.agent.publisher import LONGEST_SILENCE, Publisher
from extender.agent.snapshots import NotYetError
from extender.errors import ClusterError
from extender.kube.client import ApiError, KubeClient, Unreachable, connect
from policies.placement import Placement
from tests.lab import make_node, make_nrt
from tests.lab.agent_nrt import agent_nrt
from tests.lab.crd import NRT_PATH


class Scene:
    def __init__(self, control):
        self.control, self.now = control, 1000.0
        self.publisher = Publisher(connect(str(control.kubeconfig)), "n", lambda: self.now)

    def publish(self, *pods):
        """The watch has brought what is stored. Returns whether the agent wrote."""
        stored = self.control.api.find(f"{NRT_PATH}/n")
        if stored != getattr(self, "seen", ()):
            self.publisher.replace([stored] if stored else [])
        running = {name: (("default", name), Placement()) for name in pods}
        wrote = self.publisher.publish(agent_nrt("n", [{"cpu": 8000}], running, {}))
        self.seen = self.control.api.find(f"{NRT_PATH}/n")
        return wrote

    def rival_writes(self, free):
        self.control.api.patch(f"{NRT_PATH}/n", make_nrt("n", [{"cpu": (free, 8)}]))


@pytest.fixture
def scene(control):
    return Scene(control)


def test_it_writes_only_what_differs_even_after_a_restart(scene):
    assert [scene.publish(), scene.publish(), scene.publish("a")] == [True, False, True]
    assert not Scene(scene.control).publish("a")


def test_it_stands_down_until_the_other_exporter_fails_to_follow_a_change(scene):
    scene.publish()
    scene.rival_writes(7)
    assert scene.publish()  # only its note
    scene.now += 10 * LONGEST_SILENCE
    assert [scene.publish(), scene.publish("a")] == [False, False]
    scene.now += LONGEST_SILENCE - 1
    scene.rival_writes(6)
    scene.publish("a")
    scene.now += LONGEST_SILENCE - 1
    assert not scene.publish("a", "b")
    assert scene.seen["zones"][0]["resources"][0]["available"] == "6"

    scene.now += LONGEST_SILENCE + 1

    assert scene.publish("a", "b")
    assert (scene.publisher.rival, scene.seen["zones"][0]["resources"][0]["available"]) == ("", "8")


def test_two_agents_on_a_node_do_not_take_turns(scene):
    other = Scene(scene.control)
    scene.publish("a")
    other.publish("b")

    assert [each.publish(pod) for each, pod in [(scene, "a"), (other, "b")] * 2] == [False] * 4
    scene.now += 61
    assert scene.publish("a")


def test_a_write_that_has_timed_out_cannot_land_after_a_newer_one(scene, monkeypatch):
    def time_out(*call):
        late.append(call)
        raise Unreachable("timed out")

    late = []
    scene.publish()
    monkeypatch.setattr(KubeClient, "patch", time_out)
    with pytest.raises(Unreachable):
        scene.publish("a")
    monkeypatch.undo()
    assert scene.publish("a", "b")

    with pytest.raises(ApiError, match="has been modified"):
        KubeClient.patch(*late[0])


def test_a_change_that_the_watch_has_not_brought_delays_a_write_by_one_look(scene):
    scene.publish()
    scene.seen = scene.control.api.patch(f"{NRT_PATH}/n", {"metadata": {"labels": {"a": "b"}}})
    with pytest.raises(NotYetError):
        scene.publish("a")

    assert scene.publish("a")


def test_an_annotation_that_is_removed_by_hand_is_written_again(scene):
    scene.publish()
    scene.control.api.patch(f"{NRT_PATH}/n", {"metadata": {"annotations": None}})

    assert (scene.publish(), scene.publisher.rival) == (True, "")
    assert "figures" in scene.seen["metadata"]["annotations"]["numafit.dev/state"]


def test_the_nrt_of_a_deleted_node_is_not_made_again(scene):
    scene.publish()
    node = scene.control.create(make_node("n", {"cpu": 8}))
    scene.publish("a")
    assert scene.seen["metadata"]["ownerReferences"][0]["uid"] == node["metadata"]["uid"]

    scene.control.delete(node)
    scene.control.api.delete(f"{NRT_PATH}/n")

    with pytest.raises(ClusterError, match="the Node n has been deleted"):
        scene.publish("a")
