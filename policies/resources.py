"""Resource names and amounts. An amount is an integer: millicores for CPU, else base units."""

from collections.abc import Mapping

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
HUGEPAGES_PREFIX = "hugepages-"
ONE_CPU = 1000

# Sorted by name, so that equal amounts are equal values and can key a cache.
Amounts = tuple[tuple[str, int], ...]


def freeze(amounts: Mapping[str, int]) -> Amounts:
    return tuple(sorted(amounts.items()))


def is_hugepages(resource: str) -> bool:
    return resource.startswith(HUGEPAGES_PREFIX)


def is_memory(resource: str) -> bool:
    """Whether the memory manager looks after this resource."""
    return resource == MEMORY or is_hugepages(resource)


def is_device(resource: str) -> bool:
    """Whether this is an extended resource, which a device plugin may provide."""
    return "/" in resource
