"""Checks that the exporters' pod fingerprints match the pods on their nodes.

One look cannot tell lag from a lasting fault, so this allows for the pods that have come or are
going, and takes a few mismatches among many nodes for pods that have just been deleted.
"""

from collections.abc import Iterator

from extender.doctor.findings import Check, Finding
from extender.doctor.survey import Survey
from extender.ledger.node_book import DOUBT_PERIODS, NodeBook
from extender.objects.fingerprint import fingerprint, pod_token
from extender.objects.pods import Pod
from extender.objects.topology import Report
from extender.output import counted
from policies.ledger.models import shown_total

_SHARE_DUE_TO_LAG = 0.1


def check_fingerprints(survey: Survey) -> Iterator[Finding]:
    if survey.unread & {"Node", "Pod", "NodeResourceTopology"}:
        return
    period = survey.cluster.config.exporter_period
    # A snapshot is as old as the last thing that happened in it.
    latest = max(map(_arrival, survey.cluster.pods.values()), default=0)
    overdue = (survey.cluster.now() if survey.is_live else latest) - DOUBT_PERIODS * period
    absent, wrong, behind, total = [], [], [], 0
    for node, nrt, book in survey.topologies():
        if not nrt.report.fingerprint:
            absent += [node.name] if book.pods else []
            continue
        total += 1
        unseen = _unseen_pods(nrt.report, book)
        if unseen is None or _ran_before(unseen, (nrt.written or 0) - period):
            wrong.append(node.name)
        elif _ran_before(unseen, overdue):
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


def _unseen_pods(report: Report, book: NodeBook) -> list[Pod] | None:
    """The newest pods, which the fingerprint lacks. None if no such set explains it."""
    model, finished = book.zones.model, set(book.zones.finished.values())
    pods = sorted(book.pods.values(), key=lambda pod: (not pod.progress.admitted, _arrival(pod)))
    if report.exclusive_only and model:
        pods = [pod for pod in pods if any(shown_total(model, pod.demand))]
    for listed in (pods, [pod for pod in pods if not pod.progress.terminating]):
        tokens = [pod_token(pod.traits.namespace, pod.name) for pod in listed]
        for seen in range(len(listed), -1, -1):
            if seen < len(listed) and not _may_be_unseen(listed[seen]):
                break
            if report.fingerprint in (
                fingerprint(tokens[:seen]),
                fingerprint({*tokens[:seen], *finished}),  # as kubelets before 1.34 list them
            ):
                return listed[seen:]
    return None


def _ran_before(pods: list[Pod], moment: float) -> bool:
    return any(pod.progress.admitted and _arrival(pod) < moment for pod in pods)


def _may_be_unseen(pod: Pod) -> bool:
    """A running pod of no known age cannot be taken for a newcomer."""
    return bool(_arrival(pod)) or not pod.progress.admitted


def _arrival(pod: Pod) -> float:
    return pod.started or pod.scheduled or pod.created
