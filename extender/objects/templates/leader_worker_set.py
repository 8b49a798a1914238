"""LeaderWorkerSet: a StatefulSet of leaders, and one of workers named after each leader."""

from collections.abc import Iterator

from extender.fields import Fields
from extender.objects.templates.template import Lookup, Template, named_like
from extender.objects.workload_names import count, field_name
from policies.hostnames.names import Kind, Operator, literal


def leader_worker_set(manifest: Fields, _: Lookup) -> Iterator[Template]:
    return leaders_and_workers(manifest.child("spec"))


def leaders_and_workers(spec: Fields) -> Iterator[Template]:
    group = spec.child("leaderWorkerTemplate")
    groups, size = count(spec, "replicas", 1), count(group, "size", 1)
    if size == 0:
        raise group.error("size", "counts the leader too; write 1 or more")
    last = f"-{max(groups - 1, 0)}"
    is_unique = spec.child("networkConfig").text("subdomainPolicy") == "UniquePerReplica"
    operator = Operator(subdomain_suffix=last if is_unique else "")
    leaders = named_like(
        Kind.STATEFUL_SET, groups, operator._replace(count_field=field_name(spec, "replicas"))
    )
    workers = named_like(
        Kind.STATEFUL_SET, size - 1 if groups else 0, operator._replace(suffix=literal(last))
    )
    of_workers = (workers._replace(first=1),) if size > 1 else ()
    worker = group.child("workerTemplate")
    if "leaderTemplate" in group:
        yield Template(group.child("leaderTemplate"), groups, "leader", (leaders,))
        yield Template(worker, groups * (size - 1), "worker", of_workers)
    else:
        yield Template(worker, groups * size, "worker", (leaders, *of_workers))
