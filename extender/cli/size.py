"""`numafit size`: what a pod really requests, and why."""

import argparse

from extender.cli.console import BAD_INPUT, Console
from extender.cli.options import add_files, add_output, add_version, print_json
from extender.config.loader import load_config
from extender.errors import InputError
from extender.loading.manifests import NO_WORKLOAD
from extender.size.manifests import size_files
from extender.size.text import render
from policies.versions import ASSUMED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser, "pods, workloads and RuntimeClasses")
    parser.add_argument("--config", metavar="FILE", help="also show this file's probeOverhead")
    add_version(parser, str(ASSUMED))
    add_output(parser)


def run(arguments: argparse.Namespace) -> int:
    probe_cost = load_config(arguments.config).probe_overhead
    version = arguments.kube_version or ASSUMED
    console, errors = Console("size"), list[InputError]()
    sizes, skipped = size_files(
        arguments.filename, probe_cost, version, console.notice, errors.append
    )
    if arguments.output == "json":
        print_json([each.as_json() for each in sizes])
    elif sizes:
        print("\n\n".join(map(render, sizes)), flush=True)
    for text in skipped:
        console.notice(text)
    console.errors(errors)
    if not sizes and not errors:
        console.notice(NO_WORKLOAD)
    return BAD_INPUT if errors else 0
