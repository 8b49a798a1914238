"""Checks that every node has an NRT, and that it tells what numafit needs."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from extender.doctor.devices import check_devices, check_partly_lost
from extender.doctor.findings import Check, Finding
from extender.doctor.survey import Survey
from extender.objects.cap_annotation import CAP_ANNOTATION
from extender.objects.nodes import Node
from extender.output import counted
from policies.topology import Policy

_EXPORTERS = (
    "numafit's agent, node-feature-discovery's topology-updater, or resource-topology-exporter"
)
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_MALFORMED_SHOWN = 10
_MALFORMED_FIXES = {
    "NodeResourceTopology": "correct or upgrade the exporter that writes it; numafit keeps to "
    "the last one that it could read, and without one it cannot check the node's zones",
    "Node": "correct that field; until then numafit lets every pod onto this node",
}


def check_topologies(survey: Survey, zoneless: Collection[str]) -> Iterator[Finding]:
    yield from _malformed(survey)
    if survey.lacks_crd:
        yield Finding(
            Check.CRD,
            "the NodeResourceTopology CRD is not installed, so no node gets a NUMA check",
            f"install an exporter, which brings the CRD: {_EXPORTERS}",
        )
    elif survey.unread.isdisjoint(("Node", "NodeResourceTopology")):
        yield from _missing(survey)
        yield from _strays(survey)
        yield from _policies(survey)
        yield from check_devices(survey, zoneless)
        yield from check_partly_lost(survey, zoneless)


def _malformed(survey: Survey) -> Iterator[Finding]:
    for kind, feed in survey.feeds.by_kind.items():
        fix = _MALFORMED_FIXES.get(kind, "correct that field; until then numafit leaves it out")
        problems = sorted(feed.problems.items())
        for key, problem in problems[:_MALFORMED_SHOWN]:
            yield Finding(Check.MALFORMED, f"a {kind} cannot be read: {problem}", fix, [key])
        if rest := [key for key, _ in problems[_MALFORMED_SHOWN:]]:
            message = f"{counted(len(rest), f'more {kind} object')} cannot be read"
            yield Finding(Check.MALFORMED, message, fix, rest)
    by_error = defaultdict(list)
    for node, _ in survey.nodes():
        if node.cap_error:
            by_error[node.cap_error].append(node.name)
    groups = list(by_error.items())
    if rest := [name for _, names in groups[_MALFORMED_SHOWN:] for name in names]:
        groups[_MALFORMED_SHOWN:] = [(f"{CAP_ANNOTATION} has other faults", rest)]
    for error, names in groups:
        yield Finding(
            Check.MALFORMED,
            f"the allocatable cap of {counted(len(names), 'node')} is ignored: {error}",
            'write it as {"cpu": "30500m", "memory": "118Gi"}, or remove it with '
            f"kubectl annotate node NAME {CAP_ANNOTATION}-",
            names,
        )


def _missing(survey: Survey) -> Iterator[Finding]:
    nodes = list(survey.nodes())
    if not nodes and not survey.feeds.nodes.problems:
        fix = "take the snapshot with kubectl get nodes,pods,noderesourcetopologies -A -o json"
        yield Finding(Check.NRT, "no Node was found", "check --context" if survey.is_live else fix)
    unreadable = survey.feeds.topologies.problems
    bare = [node for node, info in nodes if not (info.nrt or node.name in unreadable)]
    if names := [node.name for node in bare if _may_align(node)]:
        fix = f"run an exporter there ({_EXPORTERS}): check its nodeSelector, tolerations and log"
        if len(bare) == len(nodes) and not survey.is_live:
            fix = f"check that the CRD is installed and the snapshot includes the NRTs; then {fix}"
        yield Finding(
            Check.NRT,
            f"there is no NodeResourceTopology (NRT) for {counted(len(names), 'node')}, "
            "so pods go there with no NUMA check",
            f"{fix}. Nodes that align nothing need none: give them a pool with "
            "topologyManagerPolicy: none",
            names,
            rests_on_pools=len(bare) < len(nodes),  # with no NRT at all, no exporter works
        )


def _may_align(node: Node) -> bool:
    if node.pool and node.pool.kubelet.policy:
        return node.pool.kubelet.policy is not Policy.NONE or bool(node.pool.kubelet.static_memory)
    return all(key != _CONTROL_PLANE for key, _ in node.labels)


def _strays(survey: Survey) -> Iterator[Finding]:
    nodes, unreadable = survey.cache.nodes(), survey.feeds.nodes.problems
    if names := sorted(n for n, i in nodes.items() if i.nrt and not (i.node or n in unreadable)):
        yield Finding(
            Check.NRT,
            f"there is no Node for {counted(len(names), 'NRT')}",
            "if the node is gone, kubectl delete noderesourcetopology NAME; "
            "if not, make the exporter use the Node's own name",
            names,
            is_problem=False,
        )
    if names := [node.name for node, info in survey.nodes() if info.nrt and not info.sample]:
        yield Finding(
            Check.NRT,
            f"the NRT of {counted(len(names), 'node')} is from an earlier Node of the same name, "
            "and is ignored",
            "delete the NRT, and check that the exporter runs on the new node",
            names,
        )


def _policies(survey: Survey) -> Iterator[Finding]:
    unknown, empty = [], []
    for node, nrt, _ in survey.topologies():
        policy = nrt.report.policy or (node.pool and node.pool.kubelet.policy)
        if nrt.report.foreign or (nrt.agent.state and not policy):
            continue  # each has a finding of its own
        if not policy:
            unknown.append(node.name)
        elif policy is not Policy.NONE and not any(map(any, nrt.report.zones.layout.allocatable)):
            empty.append(node.name)
    if unknown:
        yield Finding(
            Check.NRT,
            f"the NRT of {counted(len(unknown), 'node')} names no topology manager policy, "
            "so none is assumed",
            "let the exporter read the kubelet's configuration, or set topologyManagerPolicy "
            "in nodePools; numafit discover prints them",
            unknown,
            rests_on_pools=True,
        )
    if empty:
        yield Finding(
            Check.NRT,
            f"the NRT of {counted(len(empty), 'node')} has nothing allocatable in any zone, "
            "so nothing is checked there",
            "set cpuManagerPolicy: static on the kubelet, and check that the exporter "
            "can reach its pod-resources socket",
            empty,
        )
