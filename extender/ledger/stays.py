"""Turns what is seen of a pod into its stay on a node."""

from extender.objects.fingerprint import pod_token
from extender.objects.pods import Pod
from policies.ledger.stays import Stay

# The API server's times are cut to whole seconds.
_ROUNDING = 1.0


def booked_stay(pod: Pod, now: float) -> Stay:
    return _stay(pod, now)._replace(booked=True)


def seen_stay(pod: Pod, now: float, *, listed: bool) -> Stay:
    """A watch tells of each step as it happens. A list has only the pod's own timestamps."""
    if not listed:
        return updated_stay(_stay(pod, now), pod, now)
    record, progress = pod.record, pod.progress
    scheduled = pod.scheduled or pod.created
    # An annotation's time is finer, but only as good as whoever wrote it.
    is_timed = record is not None and abs(record.booked - scheduled) < 30 * _ROUNDING
    arrived = min(record.booked if record and is_timed else scheduled, now)
    stay = _stay(pod, arrived)._replace(
        booked=is_timed,
        bound=min(max(arrived, scheduled + _ROUNDING), now),
        recorded=record.placement if record else None,
        recorded_sure=bool(record and record.sure),
    )
    if progress.admitted:
        admitted = min(max(arrived, pod.started + _ROUNDING if pod.started else arrived), now)
        initialised = admitted if progress.initialised else stay.initialised
        stay = stay._replace(admitted=admitted, initialised=initialised, admitted_unseen=True)
    return stay._replace(leaving=min(stay.settled, now)) if progress.terminating else stay


def updated_stay(stay: Stay, pod: Pod, now: float) -> Stay:
    def first(known: float, happened: bool) -> float:
        return min(known, now) if happened else known

    progress = pod.progress
    return stay._replace(
        demand=pod.demand if pod.demand.containers != stay.demand.containers else stay.demand,
        bound=min(stay.bound, now),
        admitted=first(stay.admitted, progress.admitted),
        initialised=first(stay.initialised, progress.initialised),
        leaving=first(stay.leaving, progress.terminating),
    )


def _stay(pod: Pod, arrived: float) -> Stay:
    token = pod_token(pod.traits.namespace, pod.name)
    return Stay(pod.uid, token, pod.demand, pod.created, arrived)
