"""Finds the smallest cut to a pod's resources that makes it fit.

A cut's size is the share of each request that it takes away, summed. Whatever is returned has
passed `fits`. Fitting is not quite monotonic, so a smaller cut may exist.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from policies.pods.spec import PodSpec, Qos, Quantities, Requirements
from policies.pods.sums import peaks
from policies.quantity import QuantityError, from_amount, parse_quantity, to_amount
from policies.resources import CPU, HUGEPAGES_PREFIX, ONE_CPU, is_device, is_hugepages

_MEBIBYTE = 2**20
_SHARED_CPU_STEP = 10
_SCALE_STEPS = 256
_MOST_TRIED_ALONE = 16


class Change(NamedTuple):
    container: str | None  # None for pod-level resources
    resource: str
    before: int
    after: int


class Cut(NamedTuple):
    pod: PodSpec
    changes: tuple[Change, ...]


class _Knob(NamedTuple):
    """One request, and the values that make sense for it."""

    holder: int | None  # the container's position
    resource: str
    amount: int
    step: int
    least: int

    def at_most(self, amount: int) -> int:
        return max(amount - amount % self.step, self.least)


_Setting = Mapping[_Knob, int]
_Fits = Callable[[_Setting], bool]


def smallest_cut(
    pod: PodSpec,
    fits: Callable[[PodSpec], bool],
    cores: Collection[int] = (),
    *,
    pins_pod_level: bool = False,
) -> Cut | None:
    """`pod` is defaulted, and keeps its QoS class. None if no cut helps, or none is needed.

    `cores` are the threads in a core, on nodes that hand out whole cores only.
    `pins_pod_level` is whether some kubelet pins CPUs of a pod with pod-level resources.
    """

    @cache
    def passes(changed: frozenset[tuple[_Knob, int]]) -> bool:
        return fits(_adjusted(pod, dict(changed)))

    def works(setting: _Setting) -> bool:
        return passes(frozenset(each for each in setting.items() if each[1] != each[0].amount))

    if works({}):
        return None
    is_pinned = pod.qos is Qos.GUARANTEED and (pins_pod_level or not pod.pod_level)
    found = [
        setting
        for core in sorted({1, *cores})
        for setting in _candidates(list(_knobs(pod, core, is_pinned)), works)
    ]
    if not found:
        return None
    best = {k: amount for k, amount in min(found, key=_size).items() if amount != k.amount}
    changes = (Change(_name(pod, k), k.resource, k.amount, best[k]) for k in best)
    return Cut(_adjusted(pod, best), tuple(changes))


def unpinned(pod: PodSpec) -> PodSpec:
    """The pod as Burstable, with the same requests: it gets no exclusive CPUs or memory."""
    return pod._replace(qos=Qos.BURSTABLE)


def _candidates(knobs: list[_Knob], works: _Fits) -> Iterator[_Setting]:
    for knob in sorted(knobs, key=lambda each: each.step / each.amount)[:_MOST_TRIED_ALONE]:
        if works({knob: knob.least}):
            yield {knob: _highest(knob, {knob: knob.least}, works)}
    whole_cores = {k: k.at_most(k.amount + k.step - 1) for k in knobs if k.resource == CPU}
    if whole_cores and works(whole_cores):
        yield whole_cores

    def scaled(steps: int) -> dict[_Knob, int]:
        return {knob: knob.at_most(knob.amount * steps // _SCALE_STEPS) for knob in knobs}

    if len(knobs) > 1 and works(scaled(0)):
        setting = scaled(_bisect(0, _SCALE_STEPS, lambda steps: works(scaled(steps))))
        for knob in knobs:
            if works({**setting, knob: knob.amount}):
                setting[knob] = knob.amount
        for knob in knobs:
            setting[knob] = _highest(knob, setting, works)
        yield setting


def _highest(knob: _Knob, setting: _Setting, works: _Fits) -> int:
    """How far one knob of a working setting can go back up."""

    def at(steps: int) -> int:
        return max(knob.at_most(steps * knob.step), setting[knob])

    low, high = setting[knob] // knob.step, knob.amount // knob.step
    return at(_bisect(low, high, lambda steps: works({**setting, knob: at(steps)})))


def _bisect(low: int, high: int, works: Callable[[int], bool]) -> int:
    """The highest number found that works. `low` does."""
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if works(middle) else (low, middle - 1)
    return low


def _size(setting: _Setting) -> tuple[Fraction, int, int]:
    cuts = [Fraction(knob.amount - amount, knob.amount) for knob, amount in setting.items()]
    return sum(map(abs, cuts), Fraction(0)), sum(map(bool, cuts)), sum(cut < 0 for cut in cuts)


def _knobs(pod: PodSpec, core: int, is_pinned: bool) -> Iterator[_Knob]:
    holders: dict[int | None, Quantities] = {i: c.requests for i, c in enumerate(pod.containers)}
    if pod.pod_level:
        holders[None] = pod.pod_level.requests
    of_containers = peaks(pod.containers, lambda each: each.requests)
    for holder, requests in holders.items():
        for resource, value in sorted(requests.items()):
            if is_device(resource):  # with fewer, it would be another workload
                continue
            amount = to_amount(resource, value)
            exclusive = is_pinned and value.denominator == 1
            step = core * ONE_CPU if resource == CPU and exclusive else _step(resource)
            least = step
            if holder is None and resource in of_containers:
                least = max(least, to_amount(resource, of_containers[resource].total))
            if amount > least or (amount and resource == CPU and exclusive and core > 1):
                yield _Knob(holder, resource, amount, step, least)


def _step(resource: str) -> int:
    if is_hugepages(resource):
        try:
            return max(1, int(parse_quantity(resource.removeprefix(HUGEPAGES_PREFIX))))
        except QuantityError:
            return _MEBIBYTE
    return _SHARED_CPU_STEP if resource == CPU else _MEBIBYTE


def _name(pod: PodSpec, knob: _Knob) -> str | None:
    return None if knob.holder is None else pod.containers[knob.holder].name


def _adjusted(pod: PodSpec, setting: _Setting) -> PodSpec:
    containers, pod_level = list(pod.containers), pod.pod_level
    for knob, amount in setting.items():
        if knob.holder is not None:
            old = containers[knob.holder]
            requests, limits = _set(Requirements(old.requests, old.limits), knob.resource, amount)
            containers[knob.holder] = old._replace(requests=requests, limits=limits, granted=None)
        elif pod_level:
            pod_level = _set(pod_level, knob.resource, amount)
    return pod._replace(containers=tuple(containers), pod_level=pod_level)


def _set(old: Requirements, resource: str, amount: int) -> Requirements:
    """A limit that equals the request moves with it."""
    requests, limits = dict(old.requests), dict(old.limits)
    for side in (requests, limits):
        if side.get(resource) == old.requests[resource]:
            side[resource] = from_amount(resource, amount)
    return Requirements(requests, limits)
