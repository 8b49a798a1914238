"""Says which of numafit's limits this cluster runs into."""

from collections import Counter
from collections.abc import Iterator

from extender.doctor.findings import Check, Finding
from extender.doctor.survey import DEFAULT_SCHEDULER, Survey
from extender.output import counted
from policies.explain.limits import AUTOSCALER_LIMIT, CAP_LIMIT, DRA_LIMIT


def check_limits(survey: Survey, schedulers: set[str]) -> Iterator[Finding]:
    """`schedulers` are the profiles that are known to ask numafit."""
    # A provider's autoscaler runs out of sight, so this is said even if none is seen.
    yield Finding(
        Check.LIMITS,
        AUTOSCALER_LIMIT,
        "if you run one, keep spare nodes in the pools that align, and alert on pods that stay "
        "refused",
        survey.autoscalers,
        is_problem=False,
    )
    if pods := survey.claiming_pods:
        yield Finding(
            Check.LIMITS,
            f"{DRA_LIMIT} That concerns {counted(len(pods), 'pod')} here.",
            "offer the devices that must be near a pod's CPUs through a device plugin",
            sorted(pods),
            is_problem=False,
        )
    now = survey.cache.now()
    if capped := [node.name for node, _ in survey.nodes() if node.cap and node.cap.in_force(now)]:
        nodes = survey.cache.nodes()
        uids = (uid for name in capped for uid in nodes[name].pods)
        placed = Counter(
            survey.scheduler_of[uid] or DEFAULT_SCHEDULER
            for uid in uids
            if uid in survey.scheduler_of
        )
        others = [
            f"{counted(count, 'pod')} of {name}"
            for name, count in placed.most_common()
            if name not in schedulers
        ]
        yield Finding(
            Check.LIMITS,
            CAP_LIMIT + (f" The capped nodes run {', '.join(others)}." if others else ""),
            "attach numafit to every scheduler that uses these nodes, or taint them for its pods",
            capped,
            is_problem=False,
        )
