"""Checks that the exporters' pod fingerprints match the pods on their nodes.

One look cannot tell lag from a lasting fault, so this allows for the pods that have come or are
going, and takes a few mismatches among many nodes for pods that have just been deleted.
"""

from collections.abc import Iterator

from extender.cache.node_info import NodeInfo
from extender.cache.trust import DOUBT_PERIODS
from extender.doctor.findings import Check, Finding
from extender.doctor.survey import Survey, arrival
from extender.objects.pods import Pod
from extender.output import counted
from policies.zones.machine import shown_total

_SHARE_DUE_TO_LAG = 0.1


def check_fingerprints(survey: Survey) -> Iterator[Finding]:
    if survey.unread & {"Node", "Pod", "NodeResourceTopology"}:
        return
    period = survey.cache.config.exporter_period
    overdue = survey.taken_at() - DOUBT_PERIODS * period
    absent, wrong, behind, total = [], [], [], 0
    for node, nrt, info in survey.topologies():
        if info.exact:
            continue
        if not nrt.report.fingerprint:
            absent += [node.name] if info.pods else []
            continue
        total += 1
        baseline, unseen = info.zones.baseline, unseen_pods(info)
        if not (baseline and baseline.identified) or ran_before(
            unseen, (nrt.written or 0) - period
        ):
            wrong.append(node.name)
        elif ran_before(unseen, overdue):
            behind.append(node.name)
    if wrong:
        yield Finding(
            Check.FINGERPRINT,
            f"the pod fingerprint matches no set of the node's pods on {len(wrong):,} of "
            f"{counted(total, 'node')}, so numafit goes by totals and time, and pods wait longer",
            f"a pod that has just been deleted does this too, so look again in {period:g} s. "
            "If it stays, check that the exporter runs, watches all namespaces and leaves no pods "
            f"out{'' if survey.is_live else ', and that the snapshot was taken with -A'}",
            wrong,
            is_problem=len(wrong) >= total * _SHARE_DUE_TO_LAG,
        )
    if behind:
        yield Finding(
            Check.FINGERPRINT,
            f"on {counted(len(behind), 'node')}, the fingerprint lacks pods that started more than "
            f"{DOUBT_PERIODS * period:g} s ago, so the exporter seems to have stopped",
            "read the exporter's log and restart it; if it only writes less often, "
            "set exporterPeriod",
            behind,
        )
    if absent:
        yield Finding(
            Check.FINGERPRINT,
            f"the NRT of {counted(len(absent), 'node')} has no pod fingerprint, "
            "so numafit goes by totals and time",
            "turn on the exporter's --pods-fingerprint",
            absent,
            is_problem=False,
        )


def unseen_pods(info: NodeInfo) -> list[Pod]:
    """The pods on a node that its NRT is taken not to count."""
    pods = [info.pods[uid] for uid in info.zones.uncounted() & info.pods.keys()]
    sample = info.sample
    if sample and sample.exclusive_only:
        return [pod for pod in pods if any(shown_total(sample.machine, pod.demand))]
    return pods


def ran_before(pods: list[Pod], moment: float) -> bool:
    """A running pod of no known age cannot be taken for a newcomer."""
    return any(pod.progress.admitted and arrival(pod) < max(moment, 1) for pod in pods)
