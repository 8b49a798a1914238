"""Notes Kubernetes versions that numafit has no rules for, and kubelets that stall."""

from collections import defaultdict
from collections.abc import Iterator

from extender.cache.versions import newer_than_known
from extender.doctor.findings import Check, Finding
from extender.doctor.survey import Survey
from extender.output import counted
from policies.admission.stalls import stalling_resources
from policies.versions import NEWEST, OLDEST, Version


def check_versions(survey: Survey) -> Iterator[Finding]:
    yield from _unknown(survey)
    yield from _stalls(survey)


def _unknown(survey: Survey) -> Iterator[Finding]:
    running: dict[Version, list[str]] = defaultdict(list)
    if control_plane := survey.cache.version.given or survey.cache.version.api_server:
        running[control_plane.release].append("the API server")
    for node, _ in survey.nodes():
        if node.version:
            running[node.version.release].append(node.name)
    for version, names in sorted(running.items()):
        if version > NEWEST:
            message = newer_than_known(version)
            fix = "upgrade numafit; until then, alert on numafit_kubelet_refusals_total"
            yield Finding(Check.VERSIONS, message, fix, names, is_problem=False)
        elif version < OLDEST:
            message = f"numafit knows Kubernetes from {OLDEST}, and takes {version} for that"
            yield Finding(Check.VERSIONS, message, "upgrade the cluster", names, is_problem=False)


def _stalls(survey: Survey) -> Iterator[Finding]:
    found = defaultdict(list)
    for node, _, info in survey.topologies():
        machine = info.sample and info.sample.machine
        if machine and (resources := stalling_resources(machine.layout, machine.settings)):
            found[resources].append(node.name)
    for resources, names in found.items():
        yield Finding(
            Check.VERSIONS,
            f"the kubelet of {counted(len(names), 'node')} has too many zones to finish admitting "
            f"a pod that pins {' or '.join(resources)}, so numafit sends it none",
            "for devices, upgrade the kubelet to 1.36, or set the pool's kubeletVersion if its "
            "vendor has that fix. Otherwise switch that manager off, or use fewer zones",
            names,
        )
