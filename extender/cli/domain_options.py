"""The flag that `check` and `webhook` share."""

import argparse
import re

_DOMAIN = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63}){0,126}\.?", re.ASCII)


def add_cluster_domain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cluster-domain",
        type=_domain,
        default="cluster.local",
        metavar="DOMAIN",
        help="the kubelets' clusterDomain, exactly as written there (default: %(default)s)",
    )


def _domain(text: str) -> str:
    if not _DOMAIN.fullmatch(text):
        raise argparse.ArgumentTypeError(f"expected a domain such as cluster.local, got {text!r}")
    return text
