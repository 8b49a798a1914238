"""JobSet: a Job named `<name>-<replicated job>-<index>` for each replica."""

from collections.abc import Iterator

from extender.fields import Fields
from extender.objects.templates.template import (
    Lookup,
    Template,
    Unread,
    at,
    each_apart,
    named_like,
    pods_at_once,
)
from extender.objects.workload_names import count, field_name, is_indexed, name_text
from policies.hostnames.names import LABEL_LIMIT, LONGEST_PREFIX, Kind, Operator, literal


def job_set(manifest: Fields, _: Lookup) -> Iterator[Template | Unread]:
    spec = manifest.child("spec")
    return each_apart(spec.children("replicatedJobs"), lambda each: replicated_job(spec, each))


def replicated_job(spec: Fields, replicated: Fields, pods: int | None = None) -> Template:
    """`pods` replaces both parallelism and completions."""
    role, jobs = name_text(replicated, "name"), count(replicated, "replicas", 1)
    job, network = at(replicated, "template", "spec"), spec.child("network")
    completions = count(job, "completions", 1) if pods is None else pods
    indexed = is_indexed(job, default=True)
    suffix = f"-{role}-{max(jobs - 1, 0)}"
    # JobSet wants room for the whole of a pod's name, which the API server would cut.
    index = f"-{max(completions - 1, 0)}-"
    keeps_room = indexed and (pods is not None or "completions" in job)
    limit = LONGEST_PREFIX - len(index) if keeps_room else LABEL_LIMIT
    operator = Operator(
        literal(suffix),
        name_limit=limit,
        count_field=field_name(job, "completions") if pods is None else "",
    )
    subdomain = ""
    if network.flag("enableDNSHostnames", default=True):
        if subdomain := name_text(network, "subdomain"):
            operator = operator._replace(subdomain_field=field_name(network, "subdomain"))
        else:
            operator = operator._replace(subdomain_suffix="")
    naming = named_like(Kind.JOB, completions if jobs else 0, operator)
    return Template(
        job.child("template"),
        jobs * (pods_at_once(job) if pods is None else pods),
        role,
        (naming._replace(indexed=indexed, subdomain=subdomain),),
    )
