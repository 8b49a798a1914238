"""Finds the pods that no scheduler looks at."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from extender.doctor.findings import Check, Finding
from extender.doctor.survey import Survey
from extender.fields import folded, nearest
from extender.output import counted

_FAILOVER = 20.0  # seconds
_PROVISIONING = 600.0  # seconds for which a scheduler waits for a volume or a device, in silence
_NEAR = 0.7


def check_untried(
    survey: Survey, ours: Collection[str], explained: Collection[str]
) -> Iterator[Finding]:
    """`ours` are the profiles that ask numafit. Another finding tells why `explained` stall."""
    now, waiting = survey.taken_at(), defaultdict(list)
    for pod in survey.cache.pods():
        name = survey.untried.get(pod.full_name)
        if not (name and pod.created and pod.is_pending) or name in explained:
            continue
        patience = _FAILOVER + survey.cache.config.http_timeout * (name in ours)  # for its gang
        if pod.pending.claims or pod.device_claims:
            patience = _PROVISIONING
        # A scheduler that has just dealt with another pod only has a long queue.
        if max(pod.created, survey.last_tried.get(name, 0)) < now - patience:
            waiting[name].append(pod.full_name)
    for name, pods in sorted(waiting.items()):
        fix = "read kube-scheduler's log in the replica that holds the Lease"
        meant = _meant(name, ours)
        if name not in ours:
            other = meant or min(ours, default="numafit")
            fix = f"check that a scheduler of that name runs, or set schedulerName: {other}"
        # Another kind of scheduler may hold pods back on purpose.
        is_problem = name in ours or bool(meant and name not in survey.last_tried)
        if name in ours and survey.ungated.issuperset(pods):
            # Removing a field leaves no time in managedFields.
            is_problem = False
            fix = f"their gates may only just have gone, so look again. If it stays, {fix}"
        yield Finding(
            Check.SERVE,
            f"no scheduler has tried {counted(len(pods), 'pod')} with schedulerName: {name}",
            fix,
            sorted(pods),
            is_problem=is_problem,
            is_gap=not is_problem,
        )


def _meant(name: str, ours: Collection[str]) -> str | None:
    """The profile that `name` is a near miss of."""
    by_stem = {_stem(each): each for each in sorted(ours)}
    stem = nearest(_stem(name), by_stem, _NEAR)
    return None if stem is None else by_stem[stem]


def _stem(name: str) -> str:
    """Unrelated names look alike if both end in -scheduler."""
    return re.sub("sched[a-z]{0,5}", "", folded(name))
