"""Reads verdicts recorded from real kubelets. `tests/data/kubelet-verdicts.md` has the fields."""

import lzma
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path

import orjson

from extender.config.kubelet import parse_kubelet
from extender.fields import Fields
from extender.objects.pod_spec import parse_pod_spec
from extender.objects.topology import parse_nrt
from policies.admission import admit
from policies.admission.settings import resolve_settings
from policies.pods.demand import pod_demand
from policies.pods.spec import Role
from policies.refusal import Refusal
from policies.resources import is_memory
from policies.topology import at_face_value
from policies.versions import parse_version
from policies.zones.inference import Resident, infer
from policies.zones.machine import machine_type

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
        version = raw["node"]["status"].get("nodeInfo", {}).get("kubeletVersion", "1.34")
        declared = declared._replace(version=parse_version(version))
        return resolve_settings(declared, report.zones.layout, report.policy, report.scope)

    @cached_property
    def demand(self):
        return _demand(self.raw["pod"])

    @cached_property
    def running(self):
        return [_demand(pod) for pod in self.raw["running"]]

    def residents(self, machine):
        return [Resident(str(i), each) for i, each in enumerate(self.running) if machine.pins(each)]

    @property
    def zones_used(self):
        """The zones of each (container, resource), as the kubelet chose them."""
        return {
            (container, resource): {int(zone) for zone in zones}
            for container, resources in self.raw["placement"].items()
            for resource, zones in resources.items()
        }

    @property
    def charged_lowest_first(self):
        """The zones as node-feature-discovery would publish them; `nrt` is as the other kind."""
        layout, free, *_ = self.report.zones
        rows = [
            list(layout.allocatable[row] if row in layout.memory_rows else free[row])
            for row in range(len(free))
        ]
        for pod, demand in zip(self.raw["running"], self.running, strict=True):
            placed = self.raw["runningPlacement"][pod["metadata"]["name"]]
            for container in (each for each in demand.containers if each.role is not Role.INIT):
                for resource, size in container.pinned:
                    zones = placed[container.name].get(resource, ()) if is_memory(resource) else ()
                    for zone in sorted(map(int, zones)):
                        charged = min(size, rows[layout.row[resource]][zone])
                        rows[layout.row[resource]][zone] -= charged
                        size -= charged
        return at_face_value(layout, tuple(map(tuple, rows)))


def predict(line, zones=None):
    """numafit's verdict: the likeliest, over the explanations of the NRT. Even odds refuse."""
    zones, settings = zones or line.report.zones, line.settings
    machine = machine_type(zones.layout, settings)
    states = infer(line.residents(machine), zones, machine)
    verdicts = [(admit(line.demand, each.zones, settings), n) for each, n in states.items()]
    refuses = sum(n for each, n in verdicts if isinstance(each, Refusal)) > 0.499
    return next(each for each, _ in verdicts if isinstance(each, Refusal) == refuses)


class Tally:
    """Counts outcomes, apart for the lines with and without hidden state."""

    def __init__(self):
        self.plain, self.hidden = Counter(), Counter()
        self.placed, self.placed_right = Counter(), Counter()  # by policy

    def add(self, line, reason, placement=None):
        """`reason` is the predicted one, and empty for an admission."""
        if bool(reason) != bool(line.reason):
            outcome = "false reject" if reason else "false admit"
        else:
            outcome = "right" if reason == line.reason else "wrong reason"
        (self.hidden if line.hidden else self.plain)[outcome] += 1
        if placement and not line.reason and line.zones_used:
            self.placed[line.settings.policy] += 1
            self.placed_right[line.settings.policy] += zones_used(placement) == line.zones_used

    def add_verdict(self, line, verdict):
        if isinstance(verdict, Refusal):
            self.add(line, verdict.code)
        else:
            self.add(line, "", verdict)

    @property
    def share_wrong(self):
        both = self.plain + self.hidden
        return (both["false admit"] + both["false reject"]) / both.total()

    def missed_targets(self):
        strictest = "single-numa-node"
        targets = {
            "exact where nothing is hidden": self.plain["right"] == self.plain.total(),
            "at most 0.3% wrong": self.share_wrong <= 0.003,
            f"every {strictest} zone": self.placed_right[strictest] == self.placed[strictest],
            "95% of all zones": self.placed_right.total() >= 0.95 * self.placed.total(),
        }
        return [name for name, met in targets.items() if not met]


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
