"""`numafit zones`: which pod holds which NUMA zone."""

import argparse

from extender.cli import options, source
from extender.cli.console import Console
from extender.terminal import Style
from extender.zones.listing import list_entries
from extender.zones.report import as_json, render


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="default: all")
    parser.add_argument(
        "--misaligned",
        action="store_true",
        help="only pods that span more zones than they need, or whose DRA device is in another",
    )
    source.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with Console("zones") as console:
        cluster = source.cluster_of(arguments, console)
        entries = list_entries(cluster, arguments.nodes, console.progress)
    shown = [each for each in entries if each.faults or not arguments.misaligned]
    if arguments.output == "json":
        options.print_json(list(map(as_json, shown)))
    else:
        print("\n".join(render(shown, entries, Style())), flush=True)
    return 0
