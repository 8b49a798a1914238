"""`numafit check`: the webhook's check, on files."""

import argparse

from extender.check.manifests import check_files
from extender.check.report import as_json, as_lines
from extender.cli import options
from extender.cli.console import BAD_INPUT, Console

_DENIED = 1
_NAMESPACE = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser, "pods and workloads")
    options.add_cluster_domain(parser)
    parser.add_argument(
        "-n",
        "--namespace",
        type=options.matching(_NAMESPACE, "up to 63 lower-case letters, digits and dashes"),
        metavar="NS",
        help="for objects that name none (default: default)",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="exit with 1 also if something that may have pods could not be checked",
    )
    options.add_output(parser)


def run(arguments: argparse.Namespace) -> int:
    domain, console = arguments.cluster_domain, Console("check")
    outcome = check_files(arguments.filename, domain, arguments.namespace, console.notice)
    checked, unchecked, without_pods, errors = outcome
    if arguments.output == "json":
        options.print_json([as_json(each, domain) for each in checked])
    else:
        for line in (line for each in checked for line in as_lines(each, domain)):
            console.print(line)
    for text in filter(None, dict.fromkeys((*unchecked, without_pods))):
        console.notice(text)
    if checked or unchecked:
        rest = f", {len(unchecked)} not checked" if unchecked else ""
        console.say(f"{len(checked)} checked, {outcome.denials} denied{rest}")
    elif not errors:
        console.notice("the input holds no pod and no workload")
    console.errors(errors)
    if errors:
        return BAD_INPUT
    return _DENIED if outcome.denials or (unchecked and arguments.strict) else 0
