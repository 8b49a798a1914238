"""`numafit explain`: where a pod fits, and why not elsewhere."""

import argparse

from extender.cli import options, source
from extender.cli.console import BAD_INPUT, Console
from extender.errors import InputError
from extender.explain.analysis import Explanation
from extender.explain.report import as_json
from extender.explain.text import render
from extender.loading.manifests import read_manifests
from extender.questions import explain as ask
from extender.terminal import Style

_DOES_NOT_FIT = 1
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
    explanations: list[Explanation] = []
    with Console("explain") as console:
        documents = read_manifests(arguments.filename, errors)
        if documents or arguments.pod:
            cluster = source.cluster_of(arguments, console)
            explanations += ask.explanations(
                cluster,
                documents,
                arguments.pod,
                arguments.replicas,
                console.progress,
                errors.append,
            )
    if arguments.output == "json":
        options.print_json([as_json(each, lambda: True) for each in explanations])
    elif explanations:
        print("\n\n\n".join(render(each, Style()) for each in explanations), flush=True)
    console.errors(errors)
    if errors:
        return BAD_INPUT
    return 0 if all(each.fits for each in explanations) else _DOES_NOT_FIT
