"""`numafit size`: what a pod really requests, and why."""

import argparse

from extender.cli.options import add_files, add_output, notice, print_json
from extender.config.loader import load_config
from extender.errors import InputError
from extender.files.documents import reporting
from extender.objects.workloads import read_workloads
from extender.size.report import size_of
from extender.size.text import render

_BAD_INPUT = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser, "pods, workloads and RuntimeClasses")
    parser.add_argument("--config", metavar="FILE", help="also show this file's probeOverhead")
    add_output(parser)


def run(arguments: argparse.Namespace) -> int:
    probe_cost = load_config(arguments.config).probe_overhead
    errors: list[InputError] = []
    sizes = []
    for workload in read_workloads(arguments.filename, on_error=errors.append):
        for text in workload.notices:
            notice(f"numafit size: notice: {text}")
        with reporting(errors.append), workload.document.located():
            sizes.append(size_of(workload, probe_cost))

    if arguments.output == "json":
        print_json([each.as_json() for each in sizes])
    elif sizes:
        print("\n\n".join(map(render, sizes)), flush=True)
    for error in errors:
        notice(f"numafit size: {error}")
    if not sizes and not errors:
        notice("numafit size: notice: the input holds no pod, and no workload with a pod template")
    return _BAD_INPUT if errors else 0
