"""Spots slips in a hand-written pod spec that would otherwise just give a wrong size."""

from collections.abc import Iterator

from extender.errors import FieldError
from extender.fields import Fields
from policies.resources import CPU, MEMORY, is_device, is_memory

_LISTS = ("requests", "limits")
_NEAR_RESOURCES = {"resource", "resources", "request", "requests", "limit", "limits", CPU, MEMORY}


def find_slips(spec: Fields) -> Iterator[FieldError]:
    """None of these stops the sums, so they are handed back and not raised."""
    for key in spec.raw:
        if key != "initContainers" and key.lower().replace("_", "").startswith("initcontainer"):
            yield spec.error(key, "is not counted; write initContainers")
    yield from slips_in_resources(spec.child("resources"))
    for container in (*spec.children("initContainers"), *spec.children("containers")):
        for key in container.raw:
            if key != "resources" and key.lower() in _NEAR_RESOURCES:
                yield _misplaced(container, key)
        if (policy := container.text("restartPolicy")) != "Always" and policy.lower() == "always":
            yield container.error("restartPolicy", "does not make a sidecar; write Always")
        yield from slips_in_resources(container.child("resources"))


def _misplaced(holder: Fields, key: str) -> FieldError:
    return holder.error(key, "is not counted; amounts go in resources.requests or resources.limits")


def slips_in_resources(resources: Fields) -> Iterator[FieldError]:
    for key in resources.raw:
        if key not in (*_LISTS, "claims"):
            yield _misplaced(resources, key)
    for key in _LISTS:
        amounts = resources.child(key)
        for name, value in amounts.raw.items():
            if not (name in (CPU, "ephemeral-storage") or is_memory(name) or is_device(name)):
                yield amounts.error(
                    name,
                    "the API server refuses this name; write cpu, memory, ephemeral-storage, "
                    "hugepages-SIZE or a device such as nvidia.com/gpu",
                )
            elif name == MEMORY and str(value).endswith("m") and 0 < amounts.quantity(name) < 1024:
                yield amounts.error(name, f"m means thousandths of a byte; write {value[:-1]}Mi")
    limits = resources.quantities("limits")
    for name, request in resources.quantities("requests").items():
        if request > limits.get(name, request):
            problem = "is above its limit, which the API server refuses; raise the limit"
            yield resources.child("requests").error(name, problem)
