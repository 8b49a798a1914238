"""Dispatches to the subcommands. Each is a module with `add_arguments` and `run`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from extender.cli.console import BAD_INPUT
from extender.errors import NumafitError

COMMANDS = {
    "serve": "run the scheduler extender",
    "agent": "keep this node's NRT current, with the kubelet's exact state",
    "size": "show what a pod really requests, and why",
    "explain": "show where a pod fits, and why not elsewhere",
    "plan": "see whether a drain fits, how many nodes are needed, or which pods to move",
    "zones": "show which pod holds which NUMA zone",
    "check": "find names that are too long for their pods to start",
    "webhook": "run the admission webhooks that make the same check, and opt pods in",
    "recommend": "measure what the system uses on each node, and hold it back",
    "discover": "print nodePools from the kubelets' own configuration",
    "doctor": "find set-up mistakes",
}
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="numafit", description="Send a pod only where the kubelet will really start it."
    )
    parser.add_argument("--version", action="version", version=f"numafit {version('numafit')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported, so `size` never waits for the Kubernetes client.
        if words[:1] == [name]:
            command = importlib.import_module(f"extender.cli.{name}")
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    try:
        status: int = command.run(arguments)
        sys.stdout.flush()
    except NumafitError as error:
        print(f"numafit {words[0]}: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return status
