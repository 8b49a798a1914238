"""`numafit zones`: which pod holds which NUMA zone."""

import argparse
import logging

from extender.cli import options, source
from extender.cli.loading import Notices, counting
from extender.cli.source import Source
from extender.output import counted, some
from extender.terminal import Progress, Style
from extender.zones.report import as_json, entries_on, render

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="default: all")
    parser.add_argument(
        "--misaligned",
        action="store_true",
        help="only pods that span more zones than they need, or whose DRA device is in another",
    )
    source.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with Progress() as progress, Notices("zones", progress):
        cluster = Source("zones", arguments)
        cluster.load(progress, with_devices=True)
        cache = cluster.cache
        infos = list(map(cluster.node, arguments.nodes)) or cache.nodes().values()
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
    shown = [each for each in entries if each.faults or not arguments.misaligned]
    if arguments.output == "json":
        options.print_json(list(map(as_json, shown)))
    else:
        print("\n".join(render(shown, entries, Style())), flush=True)
    return 0
