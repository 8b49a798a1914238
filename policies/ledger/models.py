"""Kinds of machine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from policies.pods.demand import ContainerDemand, Demand
from policies.pods.spec import Role
from policies.resources import CPU, Amounts, is_memory
from policies.topology import KubeletSettings, Layout


class Model:
    """What machines of one make and configuration share, though each has its own memory sizes.

    Alike nodes share one, so that it keys caches by identity.
    """

    __slots__ = ("layout", "managed", "settings")

    def __init__(self, layout: Layout, settings: KubeletSettings) -> None:
        self.layout = layout  # with amounts for CPUs only
        self.settings = settings
        self.managed = frozenset(
            resource
            for resource in layout.resources
            if (settings.static_cpu or resource != CPU)
            and (settings.static_memory or not is_memory(resource))
        )

    def pins(self, demand: Demand) -> bool:
        """Whether a pod takes anything from the zones."""
        return any(name in self.managed for each in demand.containers for name, _ in each.pinned)

    def shown(self, demand: Demand) -> Iterator[tuple[ContainerDemand, Amounts]]:
        """What each container holds that an exporter can see."""
        for container in demand.containers:
            held = tuple(each for each in container.pinned if each[1] and each[0] in self.managed)
            if held and container.role is not Role.INIT:
                yield container, held


def model_of(layout: Layout, settings: KubeletSettings) -> Model:
    nothing = (0,) * len(layout.ids)
    capacity, allocatable = (
        tuple(
            row if name == CPU else nothing
            for name, row in zip(layout.resources, rows, strict=True)
        )
        for rows in (layout.capacity, layout.allocatable)
    )
    return _shared_model(replace(layout, capacity=capacity, allocatable=allocatable), settings)


_shared_model = lru_cache(maxsize=1024)(Model)


@lru_cache(maxsize=4096)
def shown_total(model: Model, demand: Demand) -> tuple[int, ...]:
    """What a pod adds to an NRT's use, for each of the layout's resources."""
    total = [0] * len(model.layout.resources)
    for _, held in model.shown(demand):
        for resource, amount in held:
            total[model.layout.row[resource]] += amount
    return tuple(total)
