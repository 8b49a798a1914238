"""What the kubelets really hold, and really have room for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from extender.fields import Fields
from extender.objects.pod_spec import demand_of
from extender.objects.topology import parse_nrt
from policies.admission import admit
from policies.admission.settings import DeclaredSettings, resolve_settings
from policies.placement import Placement
from tests.lab import Json, make_pod
from tests.lab.kubelet import Node
from tests.lab.pods import container_totals, fits_totals, headroom
from tests.lab.recorder.hidden import hidden_state


def nrt_hides_cause(node: Node, refused: Json, running: Sequence[Json]) -> bool:
    """Whether the kubelet has hidden state, and an NRT made just now shows room for the pod."""
    nrt = node.nrt()
    # The other tags compare two readings, which differ anyway while pods come and go.
    if not hidden_state(node, nrt, running).keys() & {"init-held", "memory-group"}:
        return False
    report = parse_nrt(Fields(nrt)).report
    settings = resolve_settings(
        DeclaredSettings(), report.zones.layout, report.policy, report.scope
    )
    return isinstance(admit(demand_of(Fields(refused)), report.zones, settings), Placement)


def slots(nodes: Iterable[Node], pod: Json) -> int:
    """How many copies of a one-container Guaranteed pod the zones have room for."""
    needs = container_totals(pod).items()
    return sum(
        min(free[zone, resource] // amount for resource, amount in needs)
        for node in nodes
        for free in [node.free()]
        for zone in range(node.machine.zones)
    )


def would_admit(node: Node, pod: Json, running: Sequence[Json]) -> bool:
    """Asks the kubelet itself, with a copy of the pod. Nothing else may be placing pods."""
    if not fits_totals(pod, headroom(node.manifest(), running)):
        return False
    name, spec = f"{pod['metadata']['name']}-on-{node.name}", pod["spec"]
    copy = node.submit(make_pod(name, spec["containers"], spec.get("initContainers", ())))
    admitted = node.verdict(copy).admitted
    node.delete(copy)
    return admitted


def holdings(node: Node) -> dict[str, dict[str, list[str | int]]]:
    """By pod UID, the IDs or the bytes for each "container resource zones" in the checkpoints."""
    state = node.checkpoints()
    held: dict[str, dict[str, list[str | int]]] = defaultdict(lambda: defaultdict(list))
    for unit in state.units:
        held[unit.uid][f"{unit.container} {unit.resource} {unit.zone}"].append(unit.id)
    for block in state.blocks:
        zones = "+".join(map(str, block.zones))
        held[block.uid][f"{block.container} {block.resource} {zones}"].append(block.size)
    return dict(held)
