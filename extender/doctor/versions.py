"""Notes Kubernetes versions that numafit has no rules for, and kubelets that stall."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations

from extender.cache.topology import declared_settings
from extender.cache.versions import newer_than_known
from extender.doctor.findings import Check, Finding
from extender.doctor.survey import Survey
from extender.output import counted
from policies.admission.masks import EXACT_ZONES
from policies.admission.stalls import stalls_on
from policies.resources import CPU, MEMORY
from policies.versions import NEWEST, OLDEST, Version
from policies.zones.machine import MachineType

_MOST_RESOURCES, _MOST_LOOKED_AT = 4, 12


def check_versions(survey: Survey) -> Iterator[Finding]:
    yield from _unknown(survey)
    yield from _stalls(survey)


def _unknown(survey: Survey) -> Iterator[Finding]:
    running: dict[Version, list[str]] = defaultdict(list)
    if control_plane := survey.cache.version.given or survey.cache.version.api_server:
        running[control_plane.release].append("the API server")
    for node, _ in survey.nodes():
        if version := declared_settings(node, None).version:
            running[version.release].append(node.name)
    for version, names in sorted(running.items()):
        if version > NEWEST:
            message = newer_than_known(version)
            fix = "upgrade numafit; until then, alert on numafit_kubelet_refusals_total"
            yield Finding(Check.VERSIONS, message, fix, names, is_problem=False)
        elif version < OLDEST:
            message = f"numafit knows Kubernetes from {OLDEST}, and takes {version} for that"
            yield Finding(Check.VERSIONS, message, "upgrade the cluster", names, is_problem=False)


def _stalls(survey: Survey) -> Iterator[Finding]:
    found: dict[Finding, list[str]] = defaultdict(list)
    for node, _, info in survey.topologies():
        if info.sample and (finding := _stall_of(info.sample.machine)):
            found[finding].append(node.name)
    for finding, names in found.items():
        message = f"the kubelet of {counted(len(names), 'node')} {finding.message}"
        yield finding._replace(message=message, objects=names)


@lru_cache(maxsize=64)
def _stall_of(machine: MachineType) -> Finding | None:
    """Names the fewest resources that are too much in one pod."""
    layout = machine.layout
    pinnable = sorted(machine.managed, key=lambda each: (each != CPU, each != MEMORY, each))[
        :_MOST_LOOKED_AT
    ]
    choices = (c for size in range(1, _MOST_RESOURCES + 1) for c in combinations(pinnable, size))
    resources = next((c for c in choices if stalls_on(c, layout, machine.settings)), None)
    if resources is None:
        return None
    pod = f"a pod that pins {' with '.join(resources)}"
    if len(layout.ids) <= EXACT_ZONES:
        message = f"can take minutes or hours to admit {pod}, and numafit does not refuse those"
        fix = "use single-numa-node, which merges no wide hints, or fewer zones"
        return Finding(Check.VERSIONS, message, fix, is_problem=False)
    return Finding(
        Check.VERSIONS,
        f"has too many zones to finish admitting {pod}, so numafit sends it none",
        "for devices, upgrade the kubelet to 1.36, or set the pool's kubeletVersion if its vendor "
        "has that fix. Otherwise pin fewer resources, or use single-numa-node or fewer zones",
    )
