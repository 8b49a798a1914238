"""OpenKruise."""

import re
from collections.abc import Iterator

from extender.errors import FieldError
from extender.fields import Fields
from extender.objects.templates.template import Lookup, Template, at, named_like, pods_at_once
from extender.objects.workload_names import count, field_name, is_indexed, name_text
from policies.hostnames.names import LABEL_LIMIT, NOTHING, RANDOM, Kind, Name, Operator, literal

_SECOND = Name("-<second>", 11, 11)  # Unix time
_ORDINALS = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


def clone_set(manifest: Fields, _: Lookup) -> Iterator[Template]:
    spec = manifest.child("spec")
    pods = count(spec, "replicas", 1)
    operator = Operator(literal("-").then(RANDOM), labels_revision=True)
    yield Template(spec.child("template"), pods, namings=(named_like(Kind.POD, pods, operator),))


def stateful_set(manifest: Fields, _: Lookup) -> Iterator[Template]:
    spec = manifest.child("spec")
    pods, first = count(spec, "replicas", 1), count(spec.child("ordinals"), "start", 0)
    reserved = _reserved_ordinals(spec)
    operator = Operator(
        subdomain_field=field_name(spec, "serviceName"),
        count_field="" if reserved else field_name(spec, "replicas"),
    )
    end, seen = first + pods, first
    for low, high in sorted(reserved):  # each one that is passed over moves the last pod up
        if low < end and high >= seen:
            end, seen = end + high + 1 - max(low, seen), high + 1
    naming = named_like(Kind.STATEFUL_SET, end - first if pods else 0, operator)
    naming = naming._replace(first=first, subdomain=name_text(spec, "serviceName"))
    yield Template(spec.child("template"), pods, namings=(naming,))


def daemon_set(manifest: Fields, _: Lookup) -> Iterator[Template]:
    naming = named_like(Kind.DAEMON_SET, 1, Operator())
    yield Template(at(manifest, "spec", "template"), 1, namings=(naming,), per_node=True)


def broadcast_job(manifest: Fields, _: Lookup) -> Iterator[Template]:
    yield _broadcast(manifest.child("spec"), NOTHING)


def advanced_cron_job(manifest: Fields, _: Lookup) -> Iterator[Template]:
    kinds = at(manifest, "spec", "template")
    if "broadcastJobTemplate" in kinds:
        yield _broadcast(at(kinds, "broadcastJobTemplate", "spec"), _SECOND)
    if "jobTemplate" in kinds:
        job = at(kinds, "jobTemplate", "spec")
        operator = Operator(_SECOND, name_limit=LABEL_LIMIT)  # a Job's name is a label's value
        naming = named_like(Kind.JOB, count(job, "completions", 1), operator)
        naming = naming._replace(indexed=is_indexed(job))
        yield Template(job.child("template"), pods_at_once(job), namings=(naming,))


def united_deployment(manifest: Fields, _: Lookup) -> Iterator[Template]:
    spec = manifest.child("spec")
    kinds = spec.child("template")
    note = spec.error("topology", "the subsets' node selectors and patches are not applied")
    for key in kinds.raw:
        pod = at(kinds, key, "spec", "template")
        yield Template(pod, count(spec, "replicas", 1), notes=(note,))


def _broadcast(spec: Fields, suffix: Name) -> Template:
    naming = named_like(Kind.JOB, 1, Operator(suffix))
    return Template(spec.child("template"), 1, namings=(naming,), per_node=True)


def _reserved_ordinals(spec: Fields) -> list[tuple[int, int]]:
    ranges = []
    for index, each in enumerate(spec.items("reserveOrdinals")):
        match = _ORDINALS.fullmatch(str(each)) if isinstance(each, int | str) else None
        if not match or int(match[1]) > int(match[2] or match[1]):
            path = (*spec.path, "reserveOrdinals", index)
            raise FieldError(path, "expected an ordinal, or a range such as 3-5")
        ranges.append((int(match[1]), int(match[2] or match[1])))
    return ranges
