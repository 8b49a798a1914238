"""Volcano's Job: pods named `<name>-<task>-<index>`."""

from collections.abc import Iterator

from extender.fields import Fields
from extender.objects.templates.template import Lookup, Template, Unread, at, each_apart, named_like
from extender.objects.workload_names import count, name_text
from policies.hostnames.names import Kind, Operator, literal

# `svc` fills in a pod's hostname and subdomain, and the others turn it on.
_SERVICE_PLUGINS = {"svc", "tensorflow", "mpi", "pytorch", "ray"}


def volcano_job(manifest: Fields, _: Lookup) -> Iterator[Template | Unread]:
    spec = manifest.child("spec")
    has_service = not _SERVICE_PLUGINS.isdisjoint(spec.child("plugins").raw)

    def read(task: Fields) -> Template:
        index = task.path[-1]
        role, pods = name_text(task, "name") or f"default{index}", count(task, "replicas", 0)
        pod = at(task, "template", "spec")
        operator = Operator(
            literal(f"-{role}-{max(pods - 1, 0)}"),
            subdomain_suffix="" if has_service and not pod.scalar("subdomain") else None,
            sets_hostname=has_service and not pod.scalar("hostname"),
        )
        return Template(task.child("template"), pods, role, (named_like(Kind.POD, pods, operator),))

    return each_apart(spec.children("tasks"), read)
