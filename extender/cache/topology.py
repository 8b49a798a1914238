"""A node's NRT: what it is worth as a source, and for how long it has been off."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from extender.objects.fingerprint import fingerprint
from extender.objects.nodes import Node
from extender.objects.topology import Nrt
from policies.admission.settings import DeclaredSettings, resolve_settings
from policies.zones.devices import square
from policies.zones.exact_state import ExactState
from policies.zones.lifecycle import NEVER
from policies.zones.machine import machine_type
from policies.zones.nrt_sample import NrtSample
from policies.zones.source import Baseline
from policies.zones.tracker import OVERDUE

# A mismatch has lasted after this many of the exporter's periods.
LASTING_PERIODS = 2


class Topology(NamedTuple):
    nrt: Nrt
    received: float
    listed: bool  # a listed NRT may be of any age; one from a watch has just been written
    expects_more: bool  # False for one look at a cluster, where no later NRT comes
    is_early: bool  # whether it may have been read before this process listed the pods
    outlived_its_node: bool = False

    def sample(self, node: Node, period: float) -> NrtSample | None:
        """None if a deleted node of the same name has left this NRT behind."""
        if self._is_of_another_node(node, period):
            return None
        report, state = self.nrt.report, self.nrt.agent.state
        declared = declared_settings(node, self.nrt)
        if foreign := report.foreign:
            # Its figures list CPUs and memory whatever the kubelet's managers are.
            declared = declared._replace(
                static_cpu=foreign.static_cpu
                if declared.static_cpu is None
                else declared.static_cpu,
                static_memory=bool(declared.static_memory),
            )
        settings = resolve_settings(declared, report.zones.layout, report.policy, report.scope)
        zones, unhealthy = square(
            report.zones,
            report.available,
            node.capacity,
            node.allocatable,
            settings.policy,
            state.machine.units if state else None,
        )
        # A live exporter would replace an outdated NRT within a period, or two if it is late.
        until = self.received + 2 * period if self.expects_more and self.is_early else -NEVER
        return NrtSample(
            zones,
            machine_type(zones.layout, settings),
            self.received,
            period,
            self.nrt.written,
            partial(_gives, report.fingerprint) if report.fingerprint else None,
            report.exclusive_only,
            unhealthy,
            suspect_until=until,
        )

    def exact_state(self, sample: NrtSample) -> ExactState | None:
        state = self.nrt.agent.state
        if not (state and state.holdings):
            return None
        zones = state.holdings.zones._replace(layout=sample.zones.layout)
        holdings = state.holdings._replace(zones=zones)
        times, written = (sample.received, sample.period), sample.written or NEVER
        is_old = self.expects_more and self.listed and written + OVERDUE < self.received
        return ExactState(holdings, sample.machine, *times, sample.matches, written, is_old)

    def _is_of_another_node(self, node: Node, period: float) -> bool:
        nrt = self.nrt
        if nrt.owner_uid and node.uid:
            return nrt.owner_uid != node.uid
        is_older = self.listed and (nrt.written or NEVER) + 2 * period < (node.created or 0)
        return self.outlived_its_node or is_older


def declared_settings(node: Node, nrt: Nrt | None) -> DeclaredSettings:
    """The node's pool fills in only what the agent does not tell."""
    declared = node.pool.kubelet if node.pool else DeclaredSettings()
    version = declared.version or node.version
    if nrt is None or (state := nrt.agent.state) is None:
        return declared._replace(version=version)
    declared = state.settings or declared
    cpus = declared.cpus._replace(
        threads_per_core=state.machine.threads_per_core,
        zones_per_socket=state.machine.zones_per_socket,
        reserved_cpus=frozenset(),
        reserved_siblings=state.reserved_siblings if declared.cpu_options.full_pcpus_only else None,
    )
    # The zones show which managers are on.
    return declared._replace(version=version, static_cpu=None, static_memory=None, cpus=cpus)


class Mismatch(NamedTuple):
    """Since when a node's NRTs have not agreed with its pods."""

    figures: float = NEVER
    fingerprint: float = NEVER
    baseline: Baseline | None = None  # the last that was seen

    def after(self, baseline: Baseline | None, now: float) -> "Mismatch":
        if baseline is self.baseline:
            return self
        if baseline is None:
            return Mismatch()
        # An exporter that always reads in mid-admission is right about all the older pods.
        since = now if baseline.in_admission else min(self.figures, now)
        return Mismatch(
            NEVER if baseline.adds_up else since,
            NEVER if baseline.identified else min(self.fingerprint, now),
            baseline,
        )


def _gives(wanted: str, tokens: Iterable[int]) -> bool:
    return fingerprint(tokens) == wanted
