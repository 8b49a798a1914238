"""Judges one pod on many nodes, quickly where each container fits a single zone.

`Admitter` gives the same answers as `admit`, and hands over to it whenever masks wider than one
zone could matter.
"""

from collections.abc import Sequence

from policies.admission.requests import requests_of
from policies.admission.scope import admit_requests
from policies.placement import Placement
from policies.pods.demand import Demand
from policies.refusal import Code, Refusal
from policies.topology import KubeletSettings, Layout, Zones


class Admitter:
    def __init__(self, demand: Demand, layout: Layout, settings: KubeletSettings) -> None:
        self._pod = requests_of(demand, layout, settings)
        self._settings = settings

    def refuses(self, zones: Zones) -> Code | None:
        verdict = self.admit(zones)
        return verdict.code if isinstance(verdict, Refusal) else None

    def admit(self, zones: Zones) -> Placement | Refusal:
        return admit_requests(self._pod, zones, self._settings)

    def in_any_order(self, zones: Zones, others: Sequence[Demand]) -> bool:
        return False


def prepare(demand: Demand, layout: Layout, settings: KubeletSettings) -> Admitter:
    return Admitter(demand, layout, settings)
