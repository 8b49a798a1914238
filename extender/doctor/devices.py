"""Tells a device that an NRT has lost from a resource that never has a zone."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from extender.doctor.findings import Check, Finding
from extender.doctor.survey import Survey
from extender.output import counted
from policies.resources import is_device
from policies.topology import Layout, Policy

# Whole accelerators, whose plugins report a NUMA node. Shares of one, such as gpumem, do not match.
_ACCELERATOR = re.compile(
    r".*/(gpu(\.shared)?|mig-.*|neuron(core|device)?|gaudi|tpu|i915|xe)|nvidia\.com/[A-Z].*"
)
_MACHINE_TYPE = "node.kubernetes.io/instance-type"


def check_devices(survey: Survey, zoneless: Collection[str]) -> Iterator[Finding]:
    """`zoneless` are the resources that the user knows to have no zone."""
    zoned, unzoned, lacking = set[str](), set[str](), defaultdict(list)
    for node, nrt, _ in survey.topologies():
        layout = nrt.report.zones.layout
        zoned |= {name for name, row in layout.row.items() if any(layout.capacity[row])}
        absent = [
            e for e, n in node.allocatable.items() if n and is_device(e) and not _has(layout, e)
        ]
        policy = nrt.report.policy or (node.pool and node.pool.kubelet.policy)
        if nrt.agent.state:  # it reads the kubelet, so what it lacks has no zone
            unzoned.update(absent)
        elif policy is not Policy.NONE and len(layout.ids) > 1:
            for resource in absent:
                lacking[resource].append(node.name)
    doubtful = {}
    for resource, names in sorted(lacking.items()):
        if resource in zoneless or resource in unzoned - zoned:
            continue
        if resource in zoned or _ACCELERATOR.fullmatch(resource):
            yield Finding(
                Check.DEVICES,
                f"{resource} is allocatable on {counted(len(names), 'node')} whose NRT lacks it, "
                "so numafit cannot align it",
                "restart the exporter, which misses a device plugin that registers after it, and "
                "check its list of excluded resources. If the plugin reports no NUMA node, the "
                f"kubelet does not align the device either: pass --zoneless {resource}",
                names,
            )
        else:
            doubtful[resource] = names
    if doubtful:
        yield Finding(
            Check.DEVICES,
            f"no NRT gives a zone for {', '.join(doubtful)}, which numafit does not align. "
            "Nor does the kubelet, if the plugin reports no NUMA node",
            "none is needed if that is so, and --zoneless RESOURCE leaves this note out; "
            "otherwise restart the exporter",
            sorted({name for names in doubtful.values() for name in names}),
            is_problem=False,
        )


def check_partly_lost(survey: Survey, zoneless: Collection[str]) -> Iterator[Finding]:
    """Some devices of a resource may have no zone by design, so only a twin shows a loss."""
    whole, by_design, short = set(), set(), defaultdict(list)
    for node, nrt, _ in survey.topologies():
        layout = nrt.report.zones.layout
        make = len(layout.ids), node.pool and node.pool.name, dict(node.labels).get(_MACHINE_TYPE)
        for resource, row in layout.row.items():
            if not (is_device(resource) and _has(layout, resource)) or resource in zoneless:
                continue
            installed, listed = node.capacity.get(resource, 0), sum(layout.capacity[row])
            twins = resource, installed, make
            if listed >= installed:
                whole.add(twins)
            elif listed < node.allocatable.get(resource, 0):  # which leaves unhealthy ones out
                short[twins].append(node.name)
                if nrt.agent.state:
                    by_design.add(twins)
    for twins, names in short.items():
        if twins in whole - by_design:
            resource, installed, _ = twins
            yield Finding(
                Check.DEVICES,
                f"the NRT of {counted(len(names), 'node')} lists only some of its {installed} "
                f"{resource}, while that of a like node lists all, so the rest are not aligned",
                "restart the exporter. If the plugin reports no NUMA node for those devices, "
                f"pass --zoneless {resource}",
                names,
            )


def _has(layout: Layout, resource: str) -> bool:
    return resource in layout.row and any(layout.allocatable[layout.row[resource]])
