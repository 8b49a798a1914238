"""A `single-numa-node` kubelet for CPUs and GPUs, written apart from `policies`."""

GPU = "example.com/gpu"
ZONES = 3
SIZE = {"cpu": 8, GPU: 2}


def needs_of(pod):
    """What each container pins."""
    for each in pod["spec"]["containers"]:
        limits = each["resources"].get("limits", {})
        needs = {name: int(limits[name]) for name in SIZE if limits.get(name, "").isdigit()}
        if needs:
            yield needs


class SimulatedKubelet:
    def __init__(self):
        self.pods = {}  # UID -> name, and the zone and amounts of each container

    def free(self):
        zones = [dict(SIZE) for _ in range(ZONES)]
        for _, held in self.pods.values():
            for zone, needs in held:
                for resource, amount in needs.items():
                    zones[zone][resource] -= amount
        return zones

    def place(self, pod):
        """The lowest zone with room for each container in turn; None if one has none."""
        zones, held = self.free(), []
        for needs in needs_of(pod):
            fitting = [i for i, z in enumerate(zones) if all(z[r] >= n for r, n in needs.items())]
            if not fitting:
                return None
            held.append((fitting[0], needs))
            for resource, amount in needs.items():
                zones[fitting[0]][resource] -= amount
        return held

    def admit(self, pod):
        held = self.place(pod)
        if held is not None:
            self.pods[pod["metadata"]["uid"]] = pod["metadata"]["name"], held
        return held is not None

    def names(self, *, exclusive_only):
        return [
            ("default", name) for name, held in self.pods.values() if held or not exclusive_only
        ]
