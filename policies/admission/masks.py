"""Sets of zones, and the orders in which the kubelet prefers them."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from policies.topology import Layout, Mask

# The kubelet's own default limit. Up to here, nothing is ever cut off.
EXACT_ZONES = 8
# The most masks that one search looks at. Every pair of 64 zones is within it.
MAX_MASKS = 2048


class CutOffError(Exception):
    """The answer needs more masks than can be looked at promptly."""


def every_zone(count: int) -> Mask:
    return (1 << count) - 1


@lru_cache(maxsize=8192)
def members(mask: Mask) -> tuple[int, ...]:
    return tuple(zone for zone in range(mask.bit_length()) if mask >> zone & 1)


def masks_of_width(within: Mask, width: int) -> Iterator[Mask]:
    """The subsets of `within`, by rising value. Raises `CutOffError` after `MAX_MASKS`."""
    if within.bit_count() <= EXACT_ZONES:
        return iter(_listed(within, width))
    return _bounded(_subsets(members(within), width))


@lru_cache(maxsize=4096)
def _listed(within: Mask, width: int) -> tuple[Mask, ...]:
    return tuple(_subsets(members(within), width))


def _subsets(zones: tuple[int, ...], width: int) -> Iterator[Mask]:
    if width > len(zones):
        return
    chosen = [*range(width), len(zones)]
    mask = sum(1 << zone for zone in zones[:width])
    while True:
        yield mask
        # The lowest member that can move up does, and those below it start over.
        for place in range(width):
            mask ^= 1 << zones[chosen[place]]
            moves = chosen[place] + 1 < chosen[place + 1]
            chosen[place] = chosen[place] + 1 if moves else place
            mask ^= 1 << zones[chosen[place]]
            if moves:
                break
        else:
            return


def _bounded(masks: Iterator[Mask]) -> Iterator[Mask]:
    yield from islice(masks, MAX_MASKS)
    if next(masks, None) is not None:
        raise CutOffError


@lru_cache(maxsize=8192)
def distance(layout: Layout, mask: Mask) -> int:
    """The sum of costs over all ordered pairs. It ranks masks of one width as their mean does."""
    zones = members(mask)
    return sum(layout.costs[a][b] for a in zones for b in zones) if layout.costs else 0


def whole_sockets(mask: Mask, zones_per_socket: int) -> Mask:
    """`mask`, and every zone that shares a socket with one of its zones."""
    socket = every_zone(zones_per_socket)
    for zone in members(mask):
        mask |= socket << zone - zone % zones_per_socket
    return mask
