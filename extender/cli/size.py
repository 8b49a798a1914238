"""`numafit size`: what a pod really requests, and why."""

import argparse

from extender.cache.versions import dropped_pod_level, newer_than_known
from extender.cli.options import add_files, add_output, add_version, notice, print_json
from extender.config.loader import load_config
from extender.errors import InputError
from extender.files.documents import reporting
from extender.objects.pod_spec import parse_pod_spec
from extender.objects.workloads import read_workloads
from extender.output import printable
from extender.size.report import size_of
from extender.size.text import render
from policies.versions import ASSUMED, NEWEST, api_rules

_BAD_INPUT = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser, "pods, workloads and RuntimeClasses")
    parser.add_argument("--config", metavar="FILE", help="also show this file's probeOverhead")
    add_version(parser, str(ASSUMED))
    add_output(parser)


def run(arguments: argparse.Namespace) -> int:
    probe_cost = load_config(arguments.config).probe_overhead
    version = arguments.kube_version or ASSUMED
    if version.release > NEWEST:
        _notice(newer_than_known(version))
    errors: list[InputError] = []
    sizes = []
    skipped: list[str] = []
    workloads = read_workloads(arguments.filename, None, errors.append, skipped.append)
    for text in dict.fromkeys(text for each in workloads for text in each.notices):
        _notice(text)
    for workload in workloads:
        with reporting(errors.append), workload.document.located():
            sizes.append(size_of(workload, probe_cost, api_rules(version)))
            if text := dropped_pod_level(workload.name, parse_pod_spec(workload.pod), version):
                _notice(text)

    if arguments.output == "json":
        print_json([each.as_json() for each in sizes])
    elif sizes:
        print("\n\n".join(map(render, sizes)), flush=True)
    for text in skipped:
        _notice(text)
    for error in dict.fromkeys(map(str, errors)):  # objects may share a template
        notice(printable(f"numafit size: {error}"))
    if not sizes and not errors:
        _notice("the input holds no pod, and no workload with a pod template")
    return _BAD_INPUT if errors else 0


def _notice(text: str) -> None:
    notice(printable(f"numafit size: notice: {text}"))
