"""Checks what the agents have published."""

from collections import defaultdict
from collections.abc import Iterator

from extender.cache.node_info import NodeInfo
from extender.doctor.findings import Check, Finding
from extender.doctor.fingerprints import ran_before, unseen_pods
from extender.doctor.survey import Survey
from extender.objects.state_annotation import KUBELET_STATE, Missing
from extender.output import counted
from policies.zones.tracker import OVERDUE

_CAUSES_SHOWN = 10
_MISSING = {
    Missing.SETTINGS: (
        "so its policies come from nodePools",
        "let the agent get nodes/configz (Kubernetes 1.33 or later) and trust the kubelet's "
        "certificate (--kubelet-ca), or declare the settings in nodePools",
    ),
    Missing.HOLDINGS: (
        "so numafit goes by the NRT's figures alone",
        "mount the whole of the kubelet's folder, and upgrade numafit if the kubelet is newer",
    ),
}


def check_agents(survey: Survey) -> Iterator[Finding]:
    found: dict[Finding, list[str]] = defaultdict(list)
    for node, _, info in survey.topologies():
        for finding in _findings(info, survey):
            found[finding].append(node.name)
    # Causes name addresses, so every node can have one of its own.
    for finding, names in sorted(found.items(), key=lambda e: -len(e[1]))[:_CAUSES_SHOWN]:
        message = f"on {counted(len(names), 'node')}, {finding.message}"
        yield finding._replace(message=message, objects=names)


def _findings(info: NodeInfo, survey: Survey) -> Iterator[Finding]:
    assert info.nrt
    agent = info.nrt.agent
    if agent.stood_down_for:
        yield Finding(
            Check.AGENT,
            f"the agent has stood down for another exporter ({agent.stood_down_for})",
            "run only one of them on a node. After removing the other, restart the agent; after "
            f"removing the agent, remove the NRT's annotation {KUBELET_STATE}",
        )
    if agent.problem:
        yield Finding(
            Check.AGENT,
            f"{KUBELET_STATE} is ignored, and numafit goes by the NRT's figures: {agent.problem}",
            "check that the agent runs, that no other exporter does, and that it is no newer "
            "than numafit serve",
        )
    is_declared = bool(info.node and info.node.pool and info.node.pool.kubelet.policy)
    for part, cause in agent.state.missing if agent.state else ():
        effect, fix = _MISSING[part]
        is_blind = part is Missing.SETTINGS and not is_declared
        if is_blind:
            effect = "and no pool gives its topology policy, so pods are not checked for alignment"
        message = f"the agent cannot read the kubelet's {part}, {effect}: {cause}"
        yield Finding(Check.AGENT, message, fix, is_problem=is_blind, rests_on_pools=is_blind)
    if (exact := info.exact) and "Pod" not in survey.unread:
        unseen = [pod for pod in unseen_pods(info) if exact.machine.pins(pod.demand)]
        zones, long_ago = info.zones, survey.taken_at() - OVERDUE
        if ran_before(unseen, long_ago) or exact.lists_departed(
            zones.pods, zones.finished, long_ago
        ):
            yield Finding(
                Check.AGENT,
                "the agent's state lacks running pods or has deleted ones, so the agent seems to "
                "have stopped, and numafit follows pods as with a plain NRT",
                "read the agent's log, and restart it",
            )
