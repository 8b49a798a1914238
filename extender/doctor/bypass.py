"""Finds the pods that reach an aligning node without numafit's check."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from extender.cache.lifecycles import KUBELET_REASONS
from extender.doctor.findings import Check, Finding
from extender.doctor.survey import DEFAULT_SCHEDULER, Survey
from extender.objects.pods import SKIP_ANNOTATION, Pod
from extender.output import counted

_OPT_IN = (
    ". With the chart's optIn.enabled, the label numafit.dev/schedule=true on their namespaces "
    "does it for new pods, while the API server can reach the webhook"
)


def check_bypass(survey: Survey, schedulers: Collection[str]) -> Iterator[Finding]:
    """`schedulers` are the profiles that ask numafit."""
    by_scheduler, skipping, preassigned = defaultdict(list), [], []
    for pod in _at_risk(survey):
        if pod.traits.skips_numa:
            skipping.append(pod.full_name)
        elif not pod.record and pod.uid in survey.preassigned:
            preassigned.append(pod)
        elif not pod.record:
            by_scheduler[survey.scheduler_of[pod.uid]].append(pod)
    ours = min(schedulers, default="numafit")
    for stated, pods in sorted(by_scheduler.items()):
        if (name := stated or DEFAULT_SCHEDULER) in schedulers:
            continue
        fix = f"set schedulerName: {ours} in their workloads, or attach numafit to {name}"
        yield Finding(
            Check.BYPASS,
            f"{name} {_harm(pods)}",
            fix + _OPT_IN * (name == DEFAULT_SCHEDULER),
            sorted(pod.full_name for pod in pods),
            is_problem=bool(stated),  # a file without the field may only have been trimmed
        )
    if preassigned:
        yield Finding(
            Check.BYPASS,
            f"spec.nodeName {_harm(preassigned)}",
            "replace nodeName with a nodeSelector on kubernetes.io/hostname, "
            f"and set schedulerName: {ours}",
            sorted(pod.full_name for pod in preassigned),
        )
    if skipping:
        yield Finding(
            Check.BYPASS,
            f"{SKIP_ANNOTATION} lets {counted(len(skipping), 'pod')} with pinned resources "
            "bypass numafit on aligning nodes",
            "remove the annotation from their workloads once it is no longer needed",
            sorted(skipping),
            is_problem=False,
        )


def _harm(pods: Sequence[Pod]) -> str:
    refused = sum(pod.progress.finished for pod in pods)
    return (
        f"bypasses numafit, and has put {counted(len(pods), 'pod')} with pinned resources on "
        f"{counted(len({pod.node for pod in pods}), 'aligning node')}. "
        + (f"The kubelet refused {refused:,}" if refused else "The kubelet may refuse the next")
    )


def _at_risk(survey: Survey) -> Iterator[Pod]:
    """DaemonSet and static pods are left out, as there is no other node to choose for them."""
    machines = {
        node.name: info.sample.machine
        for node, info in survey.nodes()
        if info.sample and info.sample.machine.settings.policy.aligns
    }
    for pod in survey.cache.pods():
        machine = machines.get(pod.node)
        if not (machine and pod.uid in survey.scheduler_of and machine.pins(pod.demand)):
            continue
        has_choice = len(machine.layout.ids) > 1  # in one zone, whatever fits is aligned
        if pod.progress.failure in KUBELET_REASONS or (has_choice and not pod.progress.finished):
            yield pod
