"""Reads what bears on the names of an object's pods."""

from functools import reduce

from extender.fields import Fields
from policies.hostnames.names import LONGEST_PREFIX, RANDOM_SUFFIX, Kind, Naming

_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")
_KINDS = {kind.value: kind for kind in Kind}
_INT32_MAX = 2**31 - 1
_LONGEST_TEXT = 1024  # far over what the API server takes; it bounds the work for one object


def built_in_kind(group: str, kind: str) -> Kind | None:
    """None also for a custom resource that shares a built-in kind's name."""
    return _KINDS.get(kind) if group in _BUILT_IN_GROUPS else None


def group_of(manifest: Fields) -> str:
    return manifest.scalar("apiVersion").rpartition("/")[0]


def parse_naming(kind: Kind, manifest: Fields, namespace: str, name: str = "") -> Naming:
    """`name` stands in when the manifest has none."""
    metadata = manifest.child("metadata")
    spec = reduce(Fields.child, kind.spec_path, manifest)
    pod = reduce(Fields.child, kind.pod_spec_path, manifest)
    name, prefix = _text(metadata, "name") or name, _text(metadata, "generateName")
    if not (name or prefix):
        raise metadata.error("name", "is missing; give a name or a generateName")
    is_prefix = not name or _was_generated(name, prefix)
    naming = Naming(
        kind,
        prefix if is_prefix else name,
        namespace,
        is_prefix,
        hostname=_text(pod, "hostname"),
        subdomain=_text(pod, "subdomain"),
        as_fqdn=pod.flag("setHostnameAsFQDN"),
        host_network=pod.flag("hostNetwork"),
    )
    match kind:
        case Kind.POD | Kind.DAEMON_SET:
            return naming
        case Kind.JOB | Kind.CRON_JOB:
            return naming._replace(indexed=_is_indexed(spec), pods=count(spec, "completions", 1))
        case Kind.STATEFUL_SET:
            first = count(spec.child("ordinals"), "start", 0)
            naming = naming._replace(subdomain=_text(spec, "serviceName"), first=first)
    return naming._replace(pods=count(spec, "replicas", 1))


def namespace_of(manifest: Fields) -> str:
    return _text(manifest.child("metadata"), "namespace")


def count(spec: Fields, key: str, default: int) -> int:
    value = spec.integer(key, default)
    if not 0 <= value <= _INT32_MAX:
        raise spec.error(key, f"is out of range; write a whole number from 0 to {_INT32_MAX}")
    return value


def _text(fields: Fields, key: str) -> str:
    text = fields.scalar(key)
    if len(text) > _LONGEST_TEXT:
        raise fields.error(key, f"has {len(text)} characters, which is more than any name may")
    return text


def _is_indexed(job: Fields) -> bool:
    mode = job.text("completionMode")
    if mode not in ("", "NonIndexed", "Indexed"):
        raise job.error("completionMode", f"expected Indexed or NonIndexed, got {mode[:40]!r}")
    return mode == "Indexed"


def _was_generated(name: str, prefix: str) -> bool:
    """A webhook sees the final name, but the prefix is what its author can shorten."""
    stem, suffix = name[:-RANDOM_SUFFIX], name[-RANDOM_SUFFIX:]
    return bool(prefix) and stem == prefix[:LONGEST_PREFIX] and suffix.isalnum()
