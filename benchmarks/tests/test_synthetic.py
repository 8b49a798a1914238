"""The benchmarks mean little unless their cluster is one that could exist."""

from collections import Counter

import pytest

from benchmarks.synthetic.machines import make_machines
from benchmarks.synthetic.shapes import SHAPES, pending_pod, running_pod
from extender.fields import Fields
from extender.objects.pod_spec import demand_of
from extender.objects.topology import parse_nrt
from policies.admission import admit
from policies.admission.settings import DeclaredSettings, resolve_settings
from policies.refusal import Refusal
from policies.topology import at_face_value
from tests.lab.pods import fits_totals, headroom


@pytest.fixture(scope="module")
def machines():
    return make_machines(60, pods_per_node=30, seed=1)


def pods_of(machine):
    return [running_pod(each.shape, each.name, machine.name) for each in machine.residents]


def kubelet_of(machine):
    nrt = parse_nrt(Fields(machine.nrt())).report
    return nrt.zones, resolve_settings(DeclaredSettings(), nrt.zones.layout, nrt.policy, nrt.scope)


def test_each_nrt_shows_what_the_kubelet_would_pin_for_its_pods(machines):
    for machine in machines:
        shown, settings = kubelet_of(machine)
        layout = shown.layout
        empty, pinned = at_face_value(layout, layout.allocatable), Counter()
        for pod in pods_of(machine):
            for grant in admit(demand_of(Fields(pod)), empty, settings).lasting:
                pinned[grant.resource] += grant.amount
        for resource, row in layout.row.items():
            assert sum(layout.allocatable[row]) - sum(shown.free[row]) == pinned[resource]
        assert min(headroom(machine.node(), pods_of(machine)).values()) >= 0


def test_about_half_the_nodes_refuse_a_pod(machines):
    refused = []
    for machine in machines:
        left, kubelet = headroom(machine.node(), pods_of(machine)), kubelet_of(machine)
        for pod in (pending_pod(shape, "new-0") for shape in SHAPES):
            verdict = admit(demand_of(Fields(pod)), *kubelet)
            refused.append(isinstance(verdict, Refusal) or not fits_totals(pod, left))
    assert 0.4 < sum(refused) / len(refused) < 0.6


def test_no_two_nodes_or_shapes_are_alike(machines):
    assert len({kubelet_of(machine)[0].free for machine in machines}) == len(machines)
    shapes = [*SHAPES, *(SHAPES[0].variant(number) for number in (0, 1, 997))]
    assert len({demand_of(Fields(pending_pod(shape, "new-0"))) for shape in shapes}) == 53
