"""Names that the API server accepts, but that keep a pod from being created or started."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from policies.hostnames.names import (
    HASH,
    LABEL_LIMIT,
    LONGEST_HASH,
    Kind,
    Name,
    Naming,
    child_name,
    hostnames,
    literal,
    object_name,
    subdomain,
)

FQDN_LIMIT = 64  # the kernel's, for a hostname
NAME_LIMIT = 253


class Rule(StrEnum):
    FQDN = "fqdn"
    HOSTNAME = "hostname"
    REVISION_LABEL = "revision-label"
    REVISION_NAME = "revision-name"
    OPERATOR_LIMIT = "operator-limit"
    DOT_IN_HOSTNAME = "dot-in-hostname"
    DOT_AT_CUT = "dot-at-cut"


class Fault(NamedTuple):
    rule: Rule
    pattern: str
    length: int  # at the longest
    limit: int
    certain: bool  # else the length of a hash decides


class Judgement(NamedTuple):
    denied: tuple[Fault, ...]
    tolerated: tuple[Fault, ...]


def judge(naming: Naming, cluster_domain: str, before: Naming | None = None) -> Judgement:
    """An object without pods, and an update that makes nothing worse, are only warned about."""
    known = {fault.rule: fault for fault in find_faults(before, cluster_domain)} if before else {}
    wakes_up = before is not None and before.pods == 0

    def is_denied(fault: Fault) -> bool:
        old = known.get(fault.rule)
        if naming.pods == 0:
            return False
        if old is None or fault.length > old.length:
            return True
        return fault.certain and (wakes_up or not old.certain)

    faults = find_faults(naming, cluster_domain)
    return Judgement(
        tuple(fault for fault in faults if is_denied(fault)),
        tuple(fault for fault in faults if not is_denied(fault)),
    )


def find_faults(naming: Naming, cluster_domain: str) -> list[Fault]:
    """The certain ones first."""
    faults = [
        Fault(rule, name.pattern, name.longest, limit, certain=name.shortest > limit)
        for rule, name, limit in _limited_names(naming, cluster_domain)
        if name.longest > limit
    ]
    return sorted([*faults, *_misplaced_dots(naming)], key=lambda fault: not fault.certain)


def _limited_names(naming: Naming, cluster_domain: str) -> Iterator[tuple[Rule, Name, int]]:
    # Only the last pod counts, so that the hash alone makes a length vary.
    hostname = hostnames(naming._replace(first=naming.last, pods=1))
    if naming.uses_fqdn:
        domain = subdomain(naming).then(f".{naming.namespace}.svc.{cluster_domain}")
        yield Rule.FQDN, hostname.then(".").then(domain), FQDN_LIMIT
    if naming.sets_hostname:
        yield Rule.HOSTNAME, hostname, LABEL_LIMIT
    if naming.kind is Kind.STATEFUL_SET:
        yield Rule.REVISION_LABEL, child_name(naming).then(HASH), LABEL_LIMIT
    if naming.operator and naming.operator.labels_revision:
        yield Rule.REVISION_LABEL, object_name(naming).then(HASH), LABEL_LIMIT
    if naming.operator and naming.operator.name_limit is not None:
        yield Rule.OPERATOR_LIMIT, child_name(naming), naming.operator.name_limit
    if naming.kind is Kind.DAEMON_SET:
        yield Rule.REVISION_NAME, object_name(naming).then(HASH), NAME_LIMIT


def _misplaced_dots(naming: Naming) -> Iterator[Fault]:
    # The API server itself refuses a dot in a StatefulSet's name.
    is_in_hostname = naming.sets_hostname if naming.operator else naming.indexed
    if is_in_hostname and "." in object_name(naming).pattern:
        hostname = hostnames(naming)
        # Its length is beside the point, so that no change of it counts as worse.
        yield Fault(Rule.DOT_IN_HOSTNAME, hostname.pattern, 0, 0, certain=True)
    if naming.kind is Kind.DEPLOYMENT and not (naming.is_prefix or naming.operator):
        # The controller cuts the name so that `name-<hash>` fits, and `.-` is not valid in a name.
        always_whole = NAME_LIMIT - 1 - LONGEST_HASH
        if "." in naming.name[always_whole - 1 : NAME_LIMIT - 2]:
            name = literal(naming.name).then(HASH)
            yield Fault(Rule.DOT_AT_CUT, name.pattern, name.longest, NAME_LIMIT, certain=False)
