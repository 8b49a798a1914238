"""Argo Rollouts."""

from collections.abc import Iterator

from extender.fields import Fields
from extender.objects.templates.built_in import POD_PATHS
from extender.objects.templates.template import (
    Lookup,
    NoTemplateError,
    Template,
    Unread,
    at,
    each_apart,
    named_like,
)
from extender.objects.workload_names import count, name_text
from policies.hostnames.names import Kind, Operator, literal


def rollout(manifest: Fields, lookup: Lookup) -> Iterator[Template]:
    spec = manifest.child("spec")
    pods = count(spec, "replicas", 1)
    namings = (named_like(Kind.DEPLOYMENT, pods, Operator()),)
    if "workloadRef" not in spec or at(spec, "template", "spec").items("containers"):
        yield Template(spec.child("template"), pods, namings=namings)
        return
    reference = spec.child("workloadRef")
    kind, name = reference.text("kind"), reference.scalar("name")
    source = lookup(kind, name) if kind in POD_PATHS else None
    if source is None:
        problem = f"{kind} {name!r} is not in the input; give its manifest with another -f"
        raise NoTemplateError(reference.path, problem)
    with source.located():
        pod = at(source.fields, *POD_PATHS[kind])
    yield Template(pod, pods, namings=namings, source=source, is_derived=True)


def experiment(manifest: Fields, _: Lookup) -> Iterator[Template | Unread]:
    """A ReplicaSet named `<name>-<template>` for each template."""

    def read(entry: Fields) -> Template:
        role, pods = name_text(entry, "name"), count(entry, "replicas", 1)
        naming = named_like(Kind.REPLICA_SET, pods, Operator(literal(f"-{role}")))
        return Template(entry.child("template"), pods, role, (naming,))

    return each_apart(manifest.child("spec").children("templates"), read)
