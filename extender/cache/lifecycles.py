"""Turns what is seen of a pod into its lifecycle on a node."""

from extender.objects.fingerprint import pod_token
from extender.objects.pods import Pod
from policies.refusal import Code
from policies.zones.lifecycle import NEVER, PodLifecycle

KUBELET_REASONS = (
    Code.TOPOLOGY_AFFINITY,
    Code.SMT_ALIGNMENT,
    Code.UNEXPECTED_ADMISSION,
    Code.EMPTY_SHARED_POOL,
    Code.POD_LEVEL_UNSUPPORTED,
)


def new_lifecycle(pod: Pod, now: float) -> PodLifecycle:
    return PodLifecycle(
        pod.uid,
        pod_token(pod.traits.namespace, pod.name),
        pod.demand,
        pod.created,
        pod.scheduled,
        now,
        pod.traits.static_uid,
    )


def listed_running(pod: Pod, now: float) -> PodLifecycle:
    """`seen`, in one step, for an admitted and unfinished pod that a list is first to show."""
    progress, record, traits = pod.progress, pod.record, pod.traits
    return PodLifecycle(
        pod.uid,
        pod_token(traits.namespace, pod.name),
        traits.demand,
        pod.created,
        pod.scheduled and min(pod.scheduled, now),
        now,
        traits.static_uid,
        listed=True,
        recorded=record.placement if record else None,
        recorded_sure=bool(record and record.sure),
        bound=now,
        admitted=now,
        initialised=now if progress.initialised else NEVER,
        terminating=now if progress.terminating else NEVER,
        exited=now if progress.exited else NEVER,
    )


def seen(known: PodLifecycle | None, pod: Pod, now: float, *, listed: bool) -> PodLifecycle:
    """The lifecycle once the API server has shown the pod on its node."""
    progress, record = pod.progress, pod.record
    is_unwatched = known is None and listed and progress.admitted
    life = known or new_lifecycle(pod, now)._replace(listed=is_unwatched)

    def first(moment: float, *, happened: bool) -> float:
        return min(moment, now) if happened else moment

    # After a reboot the kubelet can refuse a pod that was running, and that did hold zones.
    refused = life.admitted == NEVER and progress.failure in KUBELET_REASONS
    new, old = pod.demand, life.demand
    if (new.containers, new.pod_level) != (old.containers, old.pod_level):
        life = life._replace(demand=new, resized_from=(old, *life.resized_from[-7:]))
    return life._replace(
        # For a pod that no scheduler has placed, that is by the kubelet's clock.
        scheduled=pod.scheduled and min(pod.scheduled, life.bound, now),
        recorded=life.recorded or (record.placement if record else None),
        recorded_sure=life.recorded_sure or bool(record and record.sure),
        bound=min(life.bound, now),
        admitted=first(life.admitted, happened=progress.admitted or refused),
        refused=life.refused or refused,
        failure=life.failure or progress.failure,
        may_lack_cpus=progress.may_lack_cpus,
        initialised=first(life.initialised, happened=progress.initialised),
        terminating=first(life.terminating, happened=progress.terminating),
        exited=first(life.exited, happened=progress.exited),
        gone=first(life.gone, happened=progress.finished),
    )
