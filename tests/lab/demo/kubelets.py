"""Where no kubelet can run, numafit's model of their admission says what they would do."""

from typing import NamedTuple

from extender.fields import Fields
from extender.objects.placement_annotation import PLACEMENT_ANNOTATION, parse_record
from extender.objects.pod_spec import demand_of
from extender.objects.topology import parse_nrt
from policies.admission import admit, occupy
from policies.admission.settings import DeclaredSettings, resolve_settings
from policies.quantity import format_amount
from policies.refusal import Refusal
from policies.resources import CPU
from tests.lab import Json

from .story import TOPOLOGIES

STARTS, FAILS, WAITS = "starts", "FAILS", "waits"


class Fate(NamedTuple):
    node: str
    result: str
    why: str


class Kubelets:
    def __init__(self) -> None:
        self._nrts = {name: parse_nrt(Fields(nrt)).report for name, nrt in TOPOLOGIES.items()}
        self._zones = {name: nrt.zones for name, nrt in self._nrts.items()}

    def receive(self, pod: Json, node: str) -> Fate:
        nrt, zones, demand = self._nrts[node], self._zones[node], demand_of(Fields(pod))
        settings = resolve_settings(DeclaredSettings(), zones.layout, nrt.policy, nrt.scope)
        verdict = admit(demand, zones, settings)
        if isinstance(verdict, Refusal):
            needed, *free = (
                format_amount(verdict.resource, each) for each in (verdict.needed, *verdict.free)
            )
            why = f"needs {needed} {verdict.resource}; the zones have {' and '.join(free)}"
            return Fate(node, FAILS, f"{verdict.code}: {why}")
        self._zones[node] = occupy(zones, verdict)

        metadata = pod["metadata"]
        text = metadata.get("annotations", {}).get(PLACEMENT_ANNOTATION, "")
        record = parse_record(text, metadata["uid"], node, demand)
        zone = zones.layout.ids.index((record.placement if record else verdict).lasting[0].zone)
        free = format_amount(CPU, zones.free[zones.layout.row[CPU]][zone])
        why = f"zone {zones.layout.names[zone]}, which had {free} CPUs free"
        return Fate(node, STARTS, f"booked in {why}" if record else f"in {why}")
