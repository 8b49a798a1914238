"""`numafit explain`: where a pod fits, and why not elsewhere."""

import argparse
from collections.abc import Iterator

from extender.cli import options, source
from extender.cli.notices import Notices
from extender.errors import InputError
from extender.explain.analysis import Explanation
from extender.explain.report import as_json
from extender.explain.text import render
from extender.loading.manifests import NO_WORKLOAD, read_manifests
from extender.output import printable
from extender.questions import explain as ask
from extender.terminal import Progress, Style

_DOES_NOT_FIT = 1
_BAD_INPUT = 2
_MOST_REPLICAS = 2**31 - 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source.add_pod(parser)
    parser.add_argument(
        "--replicas",
        type=options.whole("replicas", _MOST_REPLICAS),
        default=1,
        metavar="N",
        help="how many to place, one after another; default: %(default)s",
    )
    source.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    source.check_pod(arguments)
    errors: list[InputError] = []
    with Progress() as progress, Notices("explain", progress):
        explanations = list(_explanations(arguments, progress, errors))
    if arguments.output == "json":
        options.print_json([as_json(each, lambda: True) for each in explanations])
    elif explanations:
        print("\n\n\n".join(render(each, Style()) for each in explanations), flush=True)
    for error in dict.fromkeys(map(str, errors)):  # a manifest is read twice
        options.notice(printable(f"numafit explain: {error}"))
    if errors:
        return _BAD_INPUT
    return 0 if all(each.fits for each in explanations) else _DOES_NOT_FIT


def _explanations(
    arguments: argparse.Namespace, progress: Progress, errors: list[InputError]
) -> Iterator[Explanation]:
    documents = read_manifests(arguments.filename or (), errors.append)
    if arguments.filename and not documents:
        if not errors:
            raise InputError(NO_WORKLOAD)
        return
    cluster = source.cluster_of("explain", arguments)
    yield from ask.explanations(
        cluster, documents, arguments.pod, arguments.replicas, progress, errors.append
    )
