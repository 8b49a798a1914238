"""Reads verdicts recorded from real kubelets. `tests/data/kubelet-verdicts.md` has the fields."""

import lzma
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import orjson

from extender.config.kubelet import parse_kubelet
from extender.objects.fields import Fields
from extender.objects.pod_spec import parse_pod_spec
from extender.objects.topology import parse_nrt
from policies.admission.settings import resolve_settings
from policies.pods.demand import pod_demand

DATA = Path(__file__).parent / "data"
RECORDINGS = sorted(DATA.glob("kubelet-verdicts*.jsonl.xz"), key=lambda path: len(path.name))

_demands = {}


def read_lines(path=RECORDINGS[0]):
    """The lines of a recording whose pod fits the node's totals: no scheduler sends the others."""
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        for text in lines:
            raw = orjson.loads(text)
            if raw["fitsNodeTotals"]:
                yield Line(raw)


class Line:
    """One verdict: `raw` as recorded, and the values that `policies` works on."""

    def __init__(self, raw):
        self.raw = raw
        self.id = raw["id"]
        self.reason = raw["reason"]  # empty when admitted
        self.hidden = raw["hidden"]

    @property
    def pool(self):
        """The `nodePools` entry that describes this line's kubelet, without name or selector."""
        keys = ("kubelet", "threadsPerCore", "zonesPerSocket")
        return {key: self.raw[key] for key in keys if key in self.raw}

    @cached_property
    def report(self):
        return parse_nrt(Fields(self.raw["nrt"])).report

    @cached_property
    def settings(self):
        raw, report = self.raw, self.report
        declared = parse_kubelet(
            Fields(raw["kubelet"]), raw["threadsPerCore"], raw.get("zonesPerSocket", 1)
        )
        return resolve_settings(declared, report.zones.layout, report.policy, report.scope)

    @cached_property
    def demand(self):
        return _demand(self.raw["pod"])

    @cached_property
    def running(self):
        return [_demand(pod) for pod in self.raw["running"]]

    @property
    def zones_used(self):
        """The zones of each (container, resource), as the kubelet chose them."""
        return {
            (container, resource): {int(zone) for zone in zones}
            for container, resources in self.raw["placement"].items()
            for resource, zones in resources.items()
        }


def zones_used(placement):
    """A placement in the form of `Line.zones_used`."""
    zones = defaultdict(set)
    for grant in placement.grants:
        zones[grant.container, grant.resource].add(grant.zone)
    return dict(zones)


def _demand(pod):
    uid = pod["metadata"]["uid"]
    if uid not in _demands:
        _demands[uid] = pod_demand(parse_pod_spec(Fields(pod)))
    return _demands[uid]
