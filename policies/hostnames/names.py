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
MINUTE = Name("-<minute>", 1 + _MINUTE_DIGITS, 1 + _MINUTE_DIGITS)
RANDOM = Name("<random>", RANDOM_SUFFIX, RANDOM_SUFFIX)
NOTHING = Name("", 0, 0)


def literal(text: str) -> Name:
    return Name(text, len(text), len(text))


class Operator(NamedTuple):
    """How a custom resource's pods differ from those of the built-in kind that it is most like."""

    suffix: Name = NOTHING  # added to its name, for the last object that the operator makes
    cut: tuple[int, str] | None = None  # the two are then cut to this length, and this is added
    name_limit: int | None = None  # on the name with its suffix
    subdomain_suffix: str | None = None  # the subdomain is its name, and this
    sets_hostname: bool = False  # to the pod's name, whatever the template says
    labels_revision: bool = False  # as a StatefulSet does
    # Where the manifest has these, for advice.
    pod_field: str = ""
    subdomain_field: str = ""  # if the template's subdomain is replaced by this field
    count_field: str = ""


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
    operator: Operator | None = None  # of a custom resource

    @property
    def is_numbered(self) -> bool:
        """Then the controller sets each pod's hostname, whatever the template says."""
        return self.kind is Kind.STATEFUL_SET or self.indexed

    @property
    def sets_hostname(self) -> bool:
        return self.is_numbered or bool(self.operator and self.operator.sets_hostname)

    @property
    def last(self) -> int:
        """The highest ordinal or index. With no pods, that of the first pod to come."""
        return self.first + max(self.pods, 1) - 1

    @property
    def uses_fqdn(self) -> bool:
        return self.as_fqdn and subdomain(self).longest > 0 and not self.host_network


def object_name(naming: Naming) -> Name:
    name = literal(naming.name)
    return _generated(name) if naming.is_prefix else name


def child_name(naming: Naming) -> Name:
    """That of the object which an operator makes, or else the object's own."""
    return object_name(naming).then(naming.operator.suffix if naming.operator else NOTHING)


def subdomain(naming: Naming) -> Name:
    suffix = naming.operator.subdomain_suffix if naming.operator else None
    return literal(naming.subdomain) if suffix is None else object_name(naming).then(suffix)


def hostnames(naming: Naming) -> Name:
    """The shortest and the longest hostname, without a domain. The pattern is the longest's."""
    kind, name = naming.kind, child_name(naming)
    if naming.operator and naming.operator.cut:
        length, ending = naming.operator.cut
        name = _cut(name, length).then(ending)
    if kind is Kind.CRON_JOB:
        name = name.then(MINUTE)
    if naming.is_numbered:
        first, last = f"-{naming.first}", f"-{naming.last}"
        return name.then(Name(last, len(first), len(last)))
    if naming.sets_hostname:
        return name
    if naming.hostname:
        return _truncated(naming.hostname)
    if kind is Kind.POD:
        is_known = not (naming.is_prefix or name.pattern.endswith(RANDOM.pattern))
        return _truncated(name.pattern) if is_known else _cut(name, LABEL_LIMIT)
    if kind is Kind.DEPLOYMENT:
        name = name.then(HASH)
    return _generated(name.then("-"))


def _generated(prefix: Name) -> Name:
    """What the API server makes of a generateName."""
    return _cut(prefix, LONGEST_PREFIX).then(RANDOM)


def _cut(name: Name, length: int) -> Name:
    if name.longest <= length:
        return name
    # A placeholder that the cut goes through stays whole in the pattern.
    written = len(name.pattern.partition("-<")[0])
    pattern = name.pattern[:length] if written >= length else name.pattern
    return Name(pattern, min(name.shortest, length), min(name.longest, length))


def _truncated(hostname: str) -> Name:
    """As the kubelet does: it strips only what it has cut."""
    too_long = len(hostname) > LABEL_LIMIT
    return literal(hostname[:LABEL_LIMIT].rstrip("-.") if too_long else hostname)
