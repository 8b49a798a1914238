"""What was checked, as lines or as JSON."""

from collections.abc import Iterator

from extender.check.manifests import Checked
from extender.fields import Json
from policies.hostnames.advice import cuts, describe
from policies.hostnames.faults import Fault
from policies.hostnames.names import hostnames


def as_lines(checked: Checked, domain: str) -> Iterator[str]:
    document, role, naming, (denied, tolerated) = checked
    place = document.describe(("metadata", "name")) + (f"/{role}" if role else "")
    for fault in denied:
        yield f"{place}: {describe(naming, fault, domain)}"
    for fault in tolerated:
        yield f"{place}: warning, once it has pods: {describe(naming, fault, domain)}"


def as_json(checked: Checked, domain: str) -> Json:
    document, role, naming, (denied, tolerated) = checked
    names = hostnames(naming)

    def fault_json(fault: Fault) -> Json:
        advice = {"cut": cuts(naming, fault, domain), "message": describe(naming, fault, domain)}
        return fault._asdict() | advice

    return {
        "file": document.file,
        "kind": document.kind,
        "name": document.name + (f"/{role}" if role else ""),
        "namespace": naming.namespace,
        "allowed": not denied,
        "hostname": names._asdict(),
        "faults": [fault_json(fault) for fault in (*denied, *tolerated)],
    }
