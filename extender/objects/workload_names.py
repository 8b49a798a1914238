"""Reads what bears on the names of an object's pods."""

from functools import reduce

from extender.fields import Fields
from policies.hostnames.names import LONGEST_PREFIX, RANDOM_SUFFIX, Kind, Naming

_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")
_KINDS = {kind.value: kind for kind in Kind}
INT32_MAX = 2**31 - 1
_LONGEST_TEXT = 1024  # far over what the API server takes; it bounds the work for one object


def built_in_kind(group: str, kind: str) -> Kind | None:
    """None also for a custom resource that shares a built-in kind's name."""
    return _KINDS.get(kind) if group in _BUILT_IN_GROUPS else None


def group_of(manifest: Fields) -> str:
    return manifest.scalar("apiVersion").rpartition("/")[0]


def parse_naming(kind: Kind, manifest: Fields, namespace: str, name: str = "") -> Naming:
    """`name` stands in when the manifest has none."""
    spec = reduce(Fields.child, kind.spec_path, manifest)
    pod = reduce(Fields.child, kind.pod_spec_path, manifest)
    naming = filled_in(Naming(kind, name, namespace), manifest, pod)
    match kind:
        case Kind.POD | Kind.DAEMON_SET:
            return naming
        case Kind.JOB | Kind.CRON_JOB:
            return naming._replace(indexed=is_indexed(spec), pods=count(spec, "completions", 1))
        case Kind.STATEFUL_SET:
            first = count(spec.child("ordinals"), "start", 0)
            naming = naming._replace(subdomain=name_text(spec, "serviceName"), first=first)
    return naming._replace(pods=count(spec, "replicas", 1))


def filled_in(naming: Naming, manifest: Fields, pod: Fields) -> Naming:
    """With the object's name, and what the pod spec `pod` says."""
    metadata = manifest.child("metadata")
    name, prefix = name_text(metadata, "name") or naming.name, name_text(metadata, "generateName")
    if not (name or prefix):
        raise metadata.error("name", "is missing; give a name or a generateName")
    is_prefix = not name or _was_generated(name, prefix)
    operator = naming.operator
    is_replaced = operator and (operator.subdomain_field or operator.subdomain_suffix is not None)
    return naming._replace(
        name=prefix if is_prefix else name,
        is_prefix=is_prefix,
        hostname=name_text(pod, "hostname"),
        subdomain=naming.subdomain if is_replaced else name_text(pod, "subdomain"),
        as_fqdn=pod.flag("setHostnameAsFQDN"),
        host_network=pod.flag("hostNetwork"),
        operator=operator and operator._replace(pod_field=field_name(pod)),
    )


def field_name(fields: Fields, *keys: str) -> str:
    """Such as `spec.tasks[0].replicas`."""
    steps = (*fields.path, *keys)
    return "".join(f"[{each}]" if isinstance(each, int) else f".{each}" for each in steps)[1:]


def namespace_of(manifest: Fields) -> str:
    return name_text(manifest.child("metadata"), "namespace")


def count(spec: Fields, key: str, default: int) -> int:
    value = spec.integer(key, default)
    if not 0 <= value <= INT32_MAX:
        raise spec.error(key, f"got {value}; write a whole number from 0 to {INT32_MAX}")
    return value


def name_text(fields: Fields, key: str) -> str:
    text = fields.scalar(key)
    if len(text) > _LONGEST_TEXT:
        raise fields.error(key, f"has {len(text)} characters, which is more than any name may")
    return text


def is_indexed(job: Fields, *, default: bool = False) -> bool:
    mode = job.text("completionMode")
    if mode not in ("", "NonIndexed", "Indexed"):
        raise job.error("completionMode", f"expected Indexed or NonIndexed, got {mode[:40]!r}")
    return mode == "Indexed" if mode else default


def _was_generated(name: str, prefix: str) -> bool:
    """A webhook sees the final name, but the prefix is what its author can shorten."""
    stem, suffix = name[:-RANDOM_SUFFIX], name[-RANDOM_SUFFIX:]
    return bool(prefix) and stem == prefix[:LONGEST_PREFIX] and suffix.isalnum()
