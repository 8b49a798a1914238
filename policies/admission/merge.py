"""Merges the providers' hints into one affinity, as each policy does.

The kubelet walks the product of all hint lists. A merged hint is preferred only when every
provider prefers the same mask, so it is enough to look for that mask.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from policies.admission.hints import Hints, masks_between
from policies.admission.masks import EXACT_ZONES, CutOffError, distance, every_zone, masks_of_width
from policies.topology import KubeletSettings, Layout, Mask, Policy

NO_MASK = 0

# A set of masks: bit m stands for mask m.
Family = int


class Affinity(NamedTuple):
    mask: Mask
    preferred: bool
    guessed: bool = False  # there are too many zones to be sure that the kubelet takes this mask


def merge(hints: Sequence[Hints], layout: Layout, settings: KubeletSettings) -> Affinity | None:
    """None if the policy refuses. Memory, if it takes part, is the last of `hints`."""
    single = settings.policy is Policy.SINGLE_NUMA_NODE
    if not hints:
        return Affinity(NO_MASK if single else every_zone(len(layout.ids)), preferred=True)
    closest = (
        layout if settings.topology_options.prefer_closest and layout.costs and not single else None
    )
    widths = [each.preferred_widths for each in hints]
    stop = 2 if single else min([each.stop for each in widths])
    for width in range(max([each.start for each in widths]), stop):
        if affinity := _best(common_preferred(hints, width), closest, preferred=True):
            return affinity
    # Memory that fits nowhere has no opinion, whereas CPUs and devices are then impossible.
    if not (hints[-1].takes_any_mask or hints[-1].narrowest()):
        return merge(hints[:-1], layout, settings)
    if settings.policy is not Policy.BEST_EFFORT:
        return None
    return _fallback(hints, len(layout.ids), closest)


def common_preferred(hints: Sequence[Hints], width: int) -> Iterable[Mask]:
    required, within = 0, every_zone(hints[0].zone_count)
    for each in hints:
        required |= each.required
        if width > 1:
            within &= each.candidates(width)
    masks = masks_between(required, within, width)
    for each in hints:
        masks = filter(each.prefers, masks)
    return masks


def _best(masks: Iterable[Mask], closest: Layout | None, *, preferred: bool) -> Affinity | None:
    """`masks` have one width and rise in value."""
    found, guessed = [], False
    try:
        for mask in masks:
            if closest is None:
                return Affinity(mask, preferred)
            found.append((distance(closest, mask), mask))
    except CutOffError:
        if not found:
            raise
        guessed = True
    return Affinity(min(found)[1], preferred, guessed) if found else None


def _fallback(hints: Sequence[Hints], count: int, closest: Layout | None) -> Affinity:
    """The best intersection of one listed mask from each resource. It need not fit any."""
    narrowest = {each: mask for each in hints if (mask := each.narrowest())}
    if not narrowest:
        return Affinity(every_zone(count), preferred=False)
    widest = max(narrowest.values(), key=int.bit_count)
    if count > EXACT_ZONES:
        needed = [mask for each, mask in narrowest.items() if not each.takes_any_mask]
        return Affinity(needed[0] if needed else widest, preferred=False, guessed=True)
    merged = 1 << every_zone(count)
    for each in narrowest:
        family = each.family()
        for _ in each.needs:  # memory gives its list once for each type
            merged = _intersections(merged, family, count)
    target = widest.bit_count()
    for width in (*range(target, 0, -1), *range(target + 1, count + 1)):
        masks = (m for m in masks_of_width(every_zone(count), width) if merged >> m & 1)
        if affinity := _best(masks, closest, preferred=False):
            return affinity
    return Affinity(every_zone(count), preferred=False)


def _intersections(ours: Family, theirs: Family, count: int) -> Family:
    """Every `a & b`, in 2^count steps and not 4^count: all of `ours` is cut down at once."""
    if ours == 1 << every_zone(count):
        return theirs
    cut = [ours]  # cut[d] is `ours` with the zones of d taken out of each mask
    for zone, having in enumerate(_masks_having(count)):
        lacking, shift = ~having, 1 << zone
        cut += [family & lacking | (family & having) >> shift for family in cut]
    merged = 0
    for mask, family in enumerate(reversed(cut)):
        if theirs >> mask & 1:
            merged |= family
    return merged


@cache
def _masks_having(count: int) -> tuple[Family, ...]:
    masks = range(1 << count)
    return tuple(sum(1 << mask for mask in masks if mask >> zone & 1) for zone in range(count))
