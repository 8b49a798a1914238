"""A kubelet's true state, and what an exporter makes of it.

Its verdicts are those of `admit`, which the recordings from real kubelets hold to account. What
is under test here is whether numafit knows the state.
"""

from extender.fields import Fields
from extender.objects.pod_spec import demand_of
from extender.objects.topology import parse_nrt
from policies.admission import admit, hold_startup, occupy, release
from policies.placement import Placement
from policies.quantity import format_amount
from policies.topology import KubeletSettings, Policy, Scope, vacant
from policies.versions import kubelet_rules, parse_version
from tests.lab.agent_nrt import agent_nrt
from tests.lab.objects import make_node, make_nrt
from tests.policies.admission.cases import exported

GPU = "example.com/gpu"


class SimulatedKubelet:
    def __init__(self, zones, policy, scope, version="1.34"):
        self._kind = policy, scope
        self.node = make_node("n", zones)
        self.node["status"]["nodeInfo"] = {"kubeletVersion": version}
        self.zones = parse_nrt(Fields(make_nrt("n", zones))).report.zones
        rules = kubelet_rules(parse_version(version), {})
        self._settings = KubeletSettings(
            Policy(policy), Scope(scope), static_cpu=True, static_memory=True, rules=rules
        )
        self.pods = {}  # UID -> name and placement
        self.starting = set()  # UIDs of those whose init containers run

    def _while_starting(self):
        zones = self.zones
        for uid in sorted(self.starting & self.pods.keys()):
            zones = hold_startup(zones, self.pods[uid][1])
        return zones

    def verdict(self, pod):
        return admit(demand_of(Fields(pod)), self._while_starting(), self._settings)

    def would_admit(self, pod):
        return isinstance(self.verdict(pod), Placement)

    def admit(self, pod):
        """The reason for a refusal, or None."""
        verdict, uid = self.verdict(pod), pod["metadata"]["uid"]
        if not isinstance(verdict, Placement):
            return verdict.code
        self.pods[uid] = pod["metadata"]["name"], verdict
        self.zones = occupy(self.zones, verdict)
        self.starting.add(uid)
        return None

    def free(self, uid):
        if uid in self.pods:
            self.zones = release(self.zones, self.pods.pop(uid)[1])
        if not self.pods:  # memory counters can drift under `best-effort`, and no NRT shows that
            self.zones = vacant(self.zones.layout)

    def agents_nrt(self):
        layout, free, *_ = self._while_starting()
        ids, rows = range(len(layout.ids)), layout.row.items()
        zones = [{name: layout.allocatable[row][zone] for name, row in rows} for zone in ids]
        used = {(z, "memory"): zones[z]["memory"] - free[layout.row["memory"]][z] for z in ids}
        pods = {uid: (("default", name), each) for uid, (name, each) in self.pods.items()}
        kubelet = dict(
            zip(("topologyManagerPolicy", "topologyManagerScope"), self._kind, strict=True)
        )
        return agent_nrt("n", zones, pods, kubelet, starting=self.starting, memory_used=used)

    def nrt(self, method, *, in_full=False, in_admission=None, grants=0):
        """Of the pod that is `in_admission`, the figures have only so many `grants`."""
        layout = self.zones.layout
        placements = [
            Placement(placement.lasting[:grants]) if uid == in_admission else placement
            for uid, (_, placement) in self.pods.items()
        ]
        free = exported(layout, placements, in_full=in_full).free
        zones = [
            {
                name: tuple(format_amount(name, n[row][zone]) for n in (free, layout.allocatable))
                for name, row in layout.row.items()
            }
            for zone in range(len(layout.ids))
        ]
        names = [
            ("default", name)
            for name, placement in self.pods.values()
            if placement.lasting or method == "all"
        ]
        nrt = make_nrt("n", zones, *self._kind, pods=names if method else None)
        if method:
            nrt["attributes"][-1]["value"] = method
        return nrt
