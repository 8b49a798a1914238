"""`numafit check`: the webhook's check, on files."""

import argparse
import re

from extender.check.manifests import check_files
from extender.check.report import as_json, as_lines
from extender.cli.domain_options import add_cluster_domain
from extender.cli.notices import notices_of
from extender.cli.options import add_files, add_output, notice, print_json
from extender.output import printable

_DENIED = 1
_BAD_INPUT = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser, "pods and workloads")
    add_cluster_domain(parser)
    parser.add_argument(
        "-n",
        "--namespace",
        type=_namespace,
        metavar="NS",
        help="for objects that name none (default: default)",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="exit with 1 also if something that may have pods could not be checked",
    )
    add_output(parser)


def run(arguments: argparse.Namespace) -> int:
    domain, say = arguments.cluster_domain, notices_of("check")
    outcome = check_files(arguments.filename, domain, arguments.namespace, say)
    checked, unchecked, without_pods, errors = outcome
    if arguments.output == "json":
        print_json([as_json(each, domain) for each in checked])
    else:
        for line in (line for each in checked for line in as_lines(each, domain)):
            print(printable(line), flush=True)
    for text in filter(None, dict.fromkeys((*unchecked, without_pods))):
        say(text)
    if checked or unchecked:
        rest = f", {len(unchecked)} not checked" if unchecked else ""
        notice(f"numafit check: {len(checked)} checked, {outcome.denials} denied{rest}")
    elif not errors:
        say("the input holds no pod and no workload")
    for error in errors:
        notice(printable(f"numafit check: {error}"))
    if errors:
        return _BAD_INPUT
    return _DENIED if outcome.denials or (unchecked and arguments.strict) else 0


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(
            f"expected up to 63 lower-case letters, digits and dashes, got {text!r}"
        )
    return text
