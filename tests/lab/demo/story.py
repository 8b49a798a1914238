"""Three nodes with fragmented zones, and four pods to place on them."""

from tests.lab import Json, container, make_node, make_nrt, make_pod

ZONE_CPUS = 16
# The CPUs of the pod that already runs in each zone.
BUSY = {"worker-a": (9, 9), "worker-b": (6, 16), "worker-c": (14, 7)}
ZONE_GIB = 64
_GIB_PER_CPU = 2


def _cpus(count: int) -> dict[str, int | str]:
    return {"cpu": count, "memory": f"{count * _GIB_PER_CPU}Gi"}


def _zones(node: str) -> list[dict]:
    return [
        {
            "cpu": (ZONE_CPUS - busy, ZONE_CPUS),
            "memory": (f"{ZONE_GIB - busy * _GIB_PER_CPU}Gi", f"{ZONE_GIB}Gi"),
        }
        for busy in BUSY[node]
    ]


def _resident(node: str, zone: int) -> Json:
    pod = make_pod(f"{node}-{zone}", _cpus(BUSY[node][zone]), uid=f"{node}-{zone}", nodeName=node)
    return pod | {"status": {"phase": "Running", "startTime": "2024-01-01T00:00:00Z"}}


NODES = {name: make_node(name, _zones(name)) for name in BUSY}
RESIDENTS = {name: [_resident(name, zone) for zone in range(len(BUSY[name]))] for name in BUSY}
TOPOLOGIES = {
    name: make_nrt(
        name,
        _zones(name),
        scope="pod",
        pods=[("default", pod["metadata"]["name"]) for pod in RESIDENTS[name]],
    )
    for name in BUSY
}

_SIDECARS = [container(name, _cpus(1), sidecar=True) for name in ("proxy", "logs")]
PODS = {
    "10 CPUs": make_pod("database", _cpus(10), uid="database"),
    "6 CPUs, and two sidecars of 1": make_pod("gateway", _cpus(6), _SIDECARS, uid="gateway"),
    "12 CPUs": make_pod("solver", _cpus(12), uid="solver"),
    "4 CPUs": make_pod("cache", _cpus(4), uid="cache"),
}
