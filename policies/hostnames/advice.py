"""What to change so that a fault goes away, and the sentences that say so."""

from collections.abc import Callable

from policies.hostnames.faults import NAME_LIMIT, Fault, Rule, find_faults
from policies.hostnames.names import LONGEST_HASH, Kind, Naming

_LONGEST_QUOTE = 300
_SUBJECTS = {
    Rule.FQDN: "the FQDN",
    Rule.HOSTNAME: "the hostname",
    Rule.REVISION_LABEL: "the controller-revision-hash label",
    Rule.REVISION_NAME: "the ControllerRevision name",
    Rule.OPERATOR_LIMIT: "the name",
    Rule.DOT_AT_CUT: "the ReplicaSet name",
}


def describe(naming: Naming, fault: Fault, cluster_domain: str) -> str:
    """One line: what is wrong, and the ways out."""
    pattern = quote(fault.pattern)
    if fault.rule is Rule.DOT_IN_HOSTNAME:
        return (
            f"the hostname {pattern} may not hold a dot, so no pod can be created. "
            f"Take the dots out of {_name_field(naming)}."
        )
    outcome = "start" if fault.rule is Rule.FQDN else "be created"
    text = (
        f"{_SUBJECTS[fault.rule]} {pattern} has {'' if fault.certain else 'up to '}"
        f"{fault.length} characters and the limit is {fault.limit}, so "
    )
    if fault.rule is Rule.DOT_AT_CUT:
        text += "it is cut; if the cut ends on a dot, no pod can be created. The hash's length "
        text += "decides where it ends, and every rollout draws a new hash."
    elif fault.certain:
        text += f"a pod can never {outcome}."
    else:
        text += (
            f"pods may never {outcome}. Only the hash's length decides, but most hashes have "
            f"the full {LONGEST_HASH} characters, and every rollout draws a new one."
        )
    ways = ", or ".join(_ways_out(naming, fault, cluster_domain))
    return f"{text} {ways[:1].upper()}{ways[1:]}."


def quote(text: str) -> str:
    """A user's text, bounded and on one line: the API server drops a warning with a newline."""
    if len(text) > _LONGEST_QUOTE:
        text = f"{text[: _LONGEST_QUOTE // 2]}...{text[-_LONGEST_QUOTE // 2 :]}"
    return text if text.isprintable() else ascii(text)


def cuts(naming: Naming, fault: Fault, cluster_domain: str) -> dict[str, int]:
    """For each field that can end the fault by itself, the fewest characters to cut from it.

    That can be more than the excess: a name that is truncated anyway must first get under the cut.
    """
    if fault.rule is Rule.DOT_AT_CUT:
        return {_name_field(naming): fault.length - fault.limit}
    subdomain = _subdomain_field(naming)
    fields: dict[str, tuple[str, Callable[[str], Naming]]] = {
        _name_field(naming): (naming.name, lambda text: naming._replace(name=text)),
        _pod_field(naming, "hostname"): (naming.hostname, lambda t: naming._replace(hostname=t)),
        subdomain: (naming.subdomain, lambda text: naming._replace(subdomain=text)),
        "the namespace": (naming.namespace, lambda text: naming._replace(namespace=text)),
    }
    found = {}
    for field, (text, change) in fields.items():
        # Plain letters, so that the advice holds whichever characters are cut.
        for length in range(min(len(text) - 1, NAME_LIMIT), 0, -1):
            if _is_free(change("x" * length), fault, cluster_domain):
                found[field] = len(text) - length
                break
    return found


def _ways_out(naming: Naming, fault: Fault, cluster_domain: str) -> list[str]:
    by_size: dict[int, list[str]] = {}
    for field, size in cuts(naming, fault, cluster_domain).items():
        by_size.setdefault(size, []).append(field)
    ways = [
        f"cut {size} character{'s' * (size != 1)} from {' or '.join(fields)}"
        for size, fields in by_size.items()
    ]
    if not ways:
        ways.append(f"cut {fault.length - fault.limit} characters in all from its parts")
    if (field := _count_field(naming)) and (count := _most_pods(naming, fault, cluster_domain)):
        ways.append(f"keep {field} at {count} or fewer")
    if fault.rule is Rule.FQDN:
        if not naming.hostname and _is_free(naming._replace(hostname="x"), fault, cluster_domain):
            ways.append(f"set a short {_pod_field(naming, 'hostname')}")
        ways.append("turn off setHostnameAsFQDN")
    return ways


def _most_pods(naming: Naming, fault: Fault, cluster_domain: str) -> int:
    """How many pods are free of the fault, because their numbers have fewer digits."""
    counts = (10**digits - naming.first for digits in range(1, len(str(naming.last))))
    free = (n for n in counts if n > 0 and _is_free(naming._replace(pods=n), fault, cluster_domain))
    return max(free, default=0)


def _is_free(changed: Naming, fault: Fault, cluster_domain: str) -> bool:
    return all(each.rule is not fault.rule for each in find_faults(changed, cluster_domain))


def _name_field(naming: Naming) -> str:
    return "metadata.generateName" if naming.is_prefix else "metadata.name"


def _pod_field(naming: Naming, key: str) -> str:
    if naming.operator:
        return f"{naming.operator.pod_field}.{key}"
    return ".".join((*naming.kind.pod_spec_path, key))


def _subdomain_field(naming: Naming) -> str:
    if naming.operator:
        return naming.operator.subdomain_field or _pod_field(naming, "subdomain")
    is_set = naming.kind is Kind.STATEFUL_SET
    return "spec.serviceName" if is_set else _pod_field(naming, "subdomain")


def _count_field(naming: Naming) -> str:
    if naming.operator:
        return naming.operator.count_field
    return ".".join((*naming.kind.spec_path, "completions" if naming.indexed else "replicas"))
