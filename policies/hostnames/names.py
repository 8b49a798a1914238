"""The hostnames that an object's pods can get."""

from enum import StrEnum
from typing import NamedTuple

LABEL_LIMIT = 63
LONGEST_HASH = 10  # a 32-bit number in decimal, re-lettered
RANDOM_SUFFIX = 5
LONGEST_PREFIX = LABEL_LIMIT - RANDOM_SUFFIX
_MINUTE_DIGITS = 8  # Unix time in minutes, until the year 2160


class Kind(StrEnum):
    POD = "Pod"
    REPLICA_SET = "ReplicaSet"
    REPLICATION_CONTROLLER = "ReplicationController"
    DEPLOYMENT = "Deployment"
    DAEMON_SET = "DaemonSet"
    STATEFUL_SET = "StatefulSet"
    JOB = "Job"
    CRON_JOB = "CronJob"

    @property
    def spec_path(self) -> tuple[str, ...]:
        """To the spec that counts the pods."""
        return ("spec", "jobTemplate", "spec") if self is Kind.CRON_JOB else ("spec",)

    @property
    def pod_spec_path(self) -> tuple[str, ...]:
        return self.spec_path if self is Kind.POD else (*self.spec_path, "template", "spec")


class Naming(NamedTuple):
    """All that bears on the names of one object's pods."""

    kind: Kind
    name: str
    namespace: str = "default"
    is_prefix: bool = False  # `name` is a generateName
    hostname: str = ""
    subdomain: str = ""  # of a StatefulSet: its serviceName
    as_fqdn: bool = False
    host_network: bool = False
    indexed: bool = False  # a Job's or CronJob's completion mode
    first: int = 0  # ordinal
    pods: int = 1  # replicas or completions

    @property
    def is_numbered(self) -> bool:
        """Then the controller sets each pod's hostname, whatever the template says."""
        return self.kind is Kind.STATEFUL_SET or self.indexed

    @property
    def last(self) -> int:
        """The highest ordinal or index. With no pods, that of the first pod to come."""
        return self.first + max(self.pods, 1) - 1

    @property
    def uses_fqdn(self) -> bool:
        return self.as_fqdn and bool(self.subdomain) and not self.host_network


class Name(NamedTuple):
    """A name with parts that are not known yet, such as `web-<hash>`, and its possible lengths."""

    pattern: str
    shortest: int
    longest: int

    def then(self, suffix: "Name | str") -> "Name":
        tail = literal(suffix) if isinstance(suffix, str) else suffix
        return Name(
            self.pattern + tail.pattern, self.shortest + tail.shortest, self.longest + tail.longest
        )


HASH = Name("-<hash>", 2, 1 + LONGEST_HASH)
_MINUTE = Name("-<minute>", 1 + _MINUTE_DIGITS, 1 + _MINUTE_DIGITS)
_RANDOM = Name("<random>", RANDOM_SUFFIX, RANDOM_SUFFIX)


def literal(text: str) -> Name:
    return Name(text, len(text), len(text))


def object_name(naming: Naming) -> Name:
    name = literal(naming.name)
    return _generated(name) if naming.is_prefix else name


def hostnames(naming: Naming) -> Name:
    """The shortest and the longest hostname, without a domain. The pattern is the longest's."""
    kind, name = naming.kind, object_name(naming)
    if kind is Kind.CRON_JOB:
        name = name.then(_MINUTE)
    if naming.is_numbered:
        first, last = f"-{naming.first}", f"-{naming.last}"
        return name.then(Name(last, len(first), len(last)))
    if naming.hostname:
        return _truncated(naming.hostname)
    if kind is Kind.POD:
        return name if naming.is_prefix else _truncated(naming.name)
    if kind is Kind.DEPLOYMENT:
        name = name.then(HASH)
    return _generated(name.then("-"))


def _generated(prefix: Name) -> Name:
    """What the API server makes of a generateName."""
    # A placeholder that the cut goes through stays whole in the pattern.
    written = len(prefix.pattern.partition("-<")[0])
    pattern = prefix.pattern[:LONGEST_PREFIX] if written >= LONGEST_PREFIX else prefix.pattern
    kept = Name(pattern, min(prefix.shortest, LONGEST_PREFIX), min(prefix.longest, LONGEST_PREFIX))
    return kept.then(_RANDOM)


def _truncated(hostname: str) -> Name:
    """As the kubelet does: it strips only what it has cut."""
    too_long = len(hostname) > LABEL_LIMIT
    return literal(hostname[:LABEL_LIMIT].rstrip("-.") if too_long else hostname)
