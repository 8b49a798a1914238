"""Lists the pods that hold zones, and warns of what is left out."""

import logging
from collections.abc import Iterable

from extender.loading.cluster import Cluster
from extender.loading.objects import counting
from extender.output import counted, some
from extender.terminal import Progress
from extender.zones.report import Entry, entries_on

log = logging.getLogger(__name__)


def list_entries(cluster: Cluster, names: Iterable[str], progress: Progress) -> list[Entry]:
    """Loads the cluster. No names stand for all nodes."""
    cluster.load(progress, with_devices=True)
    cache = cluster.cache
    infos = list(map(cluster.node, names)) or cache.nodes().values()
    nodes = dict(sorted({e.node.name: e for e in infos if e.node}.items()))
    entries = [
        entry
        for info in counting(nodes.values(), "finding the pods' zones", progress)
        for entry in entries_on(info, cache.devices)
    ]
    blind = [
        name
        for name, info in nodes.items()
        if not info.sample and any(pod.demand.pins_anything for pod in info.pods.values())
    ]
    if blind:
        nodes_left_out = counted(len(blind), "node")
        log.warning("left out %s with no usable NRT: %s", nodes_left_out, some(blind))
    if unknown := [each.placed.pod.full_name for each in entries if each.lacks_devices]:
        log.warning(
            "the zones of DRA devices are not known for %s; that takes their ResourceClaims, "
            "and ResourceSlices with a NUMA attribute",
            some(unknown),
        )
    return entries
