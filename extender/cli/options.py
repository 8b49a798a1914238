"""Flags and output that several subcommands share."""

import argparse
import json
import re
import signal
import sys
from collections.abc import Callable

from extender.address import Address, parse_address
from extender.config.values import whole_number
from extender.errors import FieldError
from extender.fields import Fields
from policies.versions import Version, parse_version

_DOMAIN = r"[\w-]{1,63}(\.[\w-]{1,63}){0,126}\.?"
_OF_THE_CLUSTER = "the API server's, or in a snapshot the newest kubelet's"


def address(text: str) -> Address:
    """The argparse type for HOST:PORT."""
    try:
        return parse_address(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    """The argparse type for text that matches `pattern`."""

    def read(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise argparse.ArgumentTypeError(f"expected {expected}, got {text!r}")
        return text

    return read


def whole(name: str, most: int) -> Callable[[str], int]:
    """The argparse type for a number from 1 to `most`."""

    def read(text: str) -> int:
        try:
            return whole_number(Fields({name: text}), name, 1, most, 1)
        except FieldError as error:
            raise argparse.ArgumentTypeError(error.problem) from error

    return read


def add_source(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "source", "By default: $KUBECONFIG, the pod's service account, or ~/.kube/config."
    )
    either = group.add_mutually_exclusive_group()
    either.add_argument(
        "--snapshot",
        action="append",
        default=[],
        metavar="PATH",
        help="read the cluster from a file or folder of `kubectl get -o json` or `-o yaml` output;"
        " repeatable",
    )
    either.add_argument("--kubeconfig", metavar="FILE", help="use the cluster in this kubeconfig")
    group.add_argument("--context", metavar="NAME", help="use this context of the kubeconfig")


def add_version(parser: argparse.ArgumentParser, default: str = _OF_THE_CLUSTER) -> None:
    parser.add_argument(
        "--kube-version",
        type=_version,
        metavar="VERSION",
        help=f"count pods as this release of Kubernetes does, such as 1.36; default: {default}",
    )


def _version(text: str) -> Version:
    if version := parse_version(text):
        return version
    raise argparse.ArgumentTypeError(f"expected a version such as 1.36 or v1.36.2, got {text!r}")


def add_files(parser: argparse.ArgumentParser, holding: str, *, required: bool = True) -> None:
    parser.add_argument(
        "-f",
        "--filename",
        action="extend",
        nargs="+",
        default=[],
        required=required,
        metavar="PATH",
        help=f"a file, a folder or - with {holding}; repeatable",
    )


def add_cluster_domain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cluster-domain",
        type=matching(_DOMAIN, "a domain such as cluster.local"),
        default="cluster.local",
        metavar="DOMAIN",
        help="the kubelets' clusterDomain, exactly as written there (default: %(default)s)",
    )


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", choices=("text", "json"), default="text", help="default: %(default)s"
    )


def add_logging(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("logging")
    group.add_argument(
        "--log-format", choices=("text", "json"), default="text", help="default: %(default)s"
    )
    group.add_argument(
        "--log-level",
        choices=("debug", "info", "warning", "error"),
        type=str.lower,
        default="info",
        help="default: %(default)s",
    )


def exit_on_signals() -> None:
    """For a command whose writes are atomic and that keeps nothing else, so it can stop at once."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))


def print_json(value: object) -> None:
    # In any other encoding, the stream's own escapes would not be JSON.
    is_utf8 = (sys.stdout.encoding or "utf-8").lower() == "utf-8"
    print(json.dumps(value, indent=2, ensure_ascii=not is_utf8), flush=True)


def notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
