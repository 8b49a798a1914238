import pytest

from extender.fields import Fields
from extender.objects.topology import parse_nrt
from policies.placement import Grant, Placement
from policies.zones.state import ZoneState
from tests.lab.objects import make_nrt

GIB = 1 << 30


def cpu(zone, cores):
    return Grant("app", "cpu", zone, cores * 1000)


def memory(zone, size):
    return Grant("app", "memory", zone, size * GIB)


@pytest.mark.parametrize(
    ("known", "grants", "has_room"),
    [
        ([cpu(0, 6)], [cpu(0, 2)], True),
        ([cpu(0, 6)], [cpu(0, 3)], False),
        ([cpu(0, 6)], [cpu(1, 8)], True),
        ([memory(0, 12)], [memory(0, 6)], False),
        ([memory(0, 12)], [memory(0, 6), memory(1, 1)._replace(container="other")], False),
        ([memory(0, 16), memory(1, 2)], [memory(0, 6), memory(1, 0)], True),
        ([cpu(0, 6), memory(0, 16), memory(1, 2)], [cpu(0, 3), memory(0, 1), memory(1, 1)], False),
    ],
)
def test_only_known_placements_take_room_from_an_annotation(known, grants, has_room):
    full = {"cpu": (0, 8), "memory": (0, "16Gi")}
    zones = parse_nrt(Fields(make_nrt("n", [full, full]))).report.zones
    state = ZoneState(zones).noting("known", Placement(tuple(known)))

    assert state.has_room_for(Placement(tuple(grants))) == has_room
