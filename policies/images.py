"""How much of a pod's images a node already holds, by the stock ImageLocality formula."""

from collections.abc import Callable, Mapping, Sequence

_MIB = 2**20
_SMALLEST = 23 * _MIB  # anything less is pulled too quickly to matter
_LARGEST_PER_CONTAINER = 1000 * _MIB


def normalize_image(name: str) -> str:
    """Add `:latest` to an untagged name. Like the scheduler, add no registry."""
    return name if name.rfind(":") > name.rfind("/") else f"{name}:latest"


def image_score(
    images: Sequence[str], sizes_on_node: Mapping[str, int], spread: Callable[[str], float]
) -> float:
    """From 0 to 1. `images` has one name for each container and init container, repeats included.

    `sizes_on_node` is keyed by the names in `status.images`, and `spread` gives the share of all
    nodes that hold such a name. A rare image earns less, so that replicas don't pile onto the
    first node that pulled it.
    """
    present = (name for name in map(normalize_image, images) if name in sizes_on_node)
    total = sum(int(sizes_on_node[name] * spread(name)) for name in present)
    if total <= _SMALLEST:
        return 0.0
    return min(1.0, (total - _SMALLEST) / (_LARGEST_PER_CONTAINER * len(images) - _SMALLEST))
