"""When the agent writes, on a real API server and with a clock to move."""

import pytest

from extender.agent.publisher import LONGEST_SILENCE, Publisher
from extender.kube.client import connect
from policies.placement import Placement
from tests.lab import make_nrt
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
