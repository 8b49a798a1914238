"""Bursts of pods on real kubelets, beside the stock scheduler. It needs root on Linux.

Tables go to standard output, as Markdown. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.burst.scenarios import SCENARIOS, Lab
from extender.cli.options import notice
from tests.lab import ControlPlane, LabError, find_binary
from tests.lab.kubelet import isolated


def main(argv: Sequence[str] | None = None) -> int:
    summaries = (f"  {name:<12}{each.__doc__}" for name, each in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.burst",
        description=__doc__,
        epilog="scenarios:\n" + "\n".join(summaries),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--trace", type=Path, metavar="FOLDER", help="keep each run's events, as JSON lines"
    )
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.names if name not in SCENARIOS]:
        parser.error(f"no scenario is called {unknown[0]}; choose from {', '.join(SCENARIOS)}")
    if arguments.trace and not arguments.trace.is_dir():
        parser.error(f"{arguments.trace} is not a folder")
    try:
        for name in ("kube-scheduler", "kube-controller-manager"):
            find_binary(name)  # nothing can be downloaded on the private network
        with isolated(), ControlPlane(runtime_classes=False) as control:
            lab = Lab(control, arguments.seed, arguments.trace)
            met = [SCENARIOS[name](lab) for name in arguments.names or SCENARIOS]
    except LabError as error:
        notice("\n".join([str(error), *getattr(error, "__notes__", [])]))
        return 2
    except KeyboardInterrupt:
        return 130
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
