"""Checks `nodePools` against the nodes and their NRTs."""

from collections import defaultdict
from collections.abc import Iterator

from extender.config.model import NodePool
from extender.doctor.findings import Check, Finding
from extender.doctor.survey import Survey
from extender.objects.topology import Report
from extender.output import counted
from policies.admission.settings import DeclaredSettings
from policies.resources import CPU, MEMORY


def check_pools(survey: Survey) -> Iterator[Finding]:
    if "Node" in survey.unread:
        return
    nodes = [node for node, _ in survey.nodes()]
    used = {node.pool.name for node in nodes if node.pool}
    for pool in survey.cache.config.node_pools:
        if pool.name not in used:
            earlier = {n.pool.name for n in nodes if n.pool and pool.matches(dict(n.labels))}
            yield _unused(pool, sorted(earlier))
        if pool.kubelet.cpu_options.full_pcpus_only and pool.kubelet.cpus.threads_per_core == 1:
            yield Finding(
                Check.POOLS,
                f"pool {pool.name} has full-pcpus-only and one thread a core, so it is moot",
                "if these machines have SMT, set threadsPerCore; numafit discover finds it",
                is_problem=False,
            )
    contradicted = defaultdict(list)
    for node, nrt, _ in survey.topologies():
        if node.pool and not nrt.agent.state:
            for contradiction in contradictions(node.pool.kubelet, nrt.report):
                contradicted[node.pool.name, contradiction].append(node.name)
    for (name, (key, said, shown)), names in contradicted.items():
        yield Finding(
            Check.POOLS,
            f"pool {name} in nodePools has {key}: {said}, "
            f"but the NRT of {counted(len(names), 'node')} {shown}",
            "correct the pool or its selector; numafit discover prints what the kubelets run with. "
            "If the pool is right, restart the exporter, which reads the kubelet's settings once",
            names,
        )


def _unused(pool: NodePool, earlier: list[str]) -> Finding:
    if earlier:
        return Finding(
            Check.POOLS,
            f"pool {pool.name} in nodePools gets no node: the first match wins, "
            f"and {', '.join(earlier)} comes before it",
            "put the narrower pool first",
        )
    selector = ",".join(f"{key}={value}" for key, value in pool.selector.items())
    return Finding(
        Check.POOLS,
        f"pool {pool.name} in nodePools matches no node (selector: {selector or 'empty'})",
        "compare its selector with kubectl get nodes --show-labels, or remove the pool. "
        "For one that is only scaled to zero, pass --ignore pools",
    )


def contradictions(declared: DeclaredSettings, report: Report) -> Iterator[tuple[str, str, str]]:
    """A setting, what the pool says, and what the NRT shows instead."""
    for key, said, shown in (
        ("topologyManagerPolicy", declared.policy, report.policy),
        ("topologyManagerScope", declared.scope, report.scope),
    ):
        if said and shown and said != shown:
            yield key, said, f"says {shown}, which wins"
    layout, free, *_ = report.zones
    for key, is_on, resource, on, off in (
        ("cpuManagerPolicy", declared.static_cpu, CPU, "static", "none"),
        ("memoryManagerPolicy", declared.static_memory, MEMORY, "Static", "None"),
    ):
        row = layout.row.get(resource)
        if is_on and (row is None or not any(layout.allocatable[row])):
            yield key, on, f"has no {resource} in its zones, so it is not checked"
        elif is_on is False and row is not None and any(layout.allocatable[row]):
            pinned = "pinned" if free[row] != layout.allocatable[row] else "allocatable"
            yield key, off, f"has {pinned} {resource} in its zones, which is not checked"
    if len(layout.ids) % (declared.cpus.zones_per_socket or 1):
        yield (
            "zonesPerSocket",
            str(declared.cpus.zones_per_socket),
            f"has {counted(len(layout.ids), 'zone')}",
        )
