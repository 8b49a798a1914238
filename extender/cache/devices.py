"""The NUMA zones of DRA devices. Each kind has one writer, and a look-up needs no lock."""

from collections.abc import Mapping

from extender.objects.dra import Device, Pool, ResourceSlice
from extender.objects.pods import Pod

# By device. A device whose driver does not tell has none.
DeviceZones = Mapping[Device, frozenset[int]]


class DraDevices:
    def __init__(self) -> None:
        self._claims: dict[str, tuple[Device, ...]] = {}  # allocated ones, by namespace/name
        self._pool_of: dict[str, Pool] = {}  # by the slice's name
        self._slices: dict[Pool, Mapping[str, ResourceSlice]] = {}

    def claims(self) -> list[str]:
        return list(self._claims)

    def slices(self) -> list[str]:
        return list(self._pool_of)

    def set_claim(self, name: str, devices: tuple[Device, ...]) -> None:
        if devices:
            self._claims[name] = devices
        else:
            self._claims.pop(name, None)

    def set_slice(self, name: str, new: ResourceSlice | None) -> None:
        old = self._pool_of.pop(name, None)
        if new:
            self._pool_of[name] = new.pool
            self._slices[new.pool] = {**self._slices.get(new.pool, {}), name: new}
        if old and not (new and new.pool == old):
            self._slices[old] = {key: e for key, e in self._slices[old].items() if key != name}
            if not self._slices[old]:
                del self._slices[old]

    def of(self, pod: Pod) -> DeviceZones:
        """Those of its claims that have been seen allocated."""
        return {each: self._zones(each) for claim in self._claims_of(pod) for each in claim}

    def knows_all(self, pod: Pod) -> bool:
        return all(self._claims_of(pod))

    def _claims_of(self, pod: Pod) -> list[tuple[Device, ...]]:
        return [self._claims.get(f"{pod.traits.namespace}/{e}", ()) for e in pod.device_claims]

    def _zones(self, device: Device) -> frozenset[int]:
        slices = [e for e in self._slices.get(device.pool, {}).values() if device.name in e.zones]
        newest = max(slices, key=lambda each: each.generation, default=None)
        return newest.zones[device.name] if newest else frozenset()
