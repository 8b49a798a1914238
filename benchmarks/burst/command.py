"""What the benchmarks on real kubelets share: options, the lab, targets and the exit status."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from benchmarks.report import against
from extender.cli.options import notice
from tests.lab import ControlPlane, LabError, find_binary
from tests.lab.kubelet import isolated

Scenarios = Mapping[str, Callable[..., bool]]


def scenario_parser(prog: str, description: str, scenarios: Scenarios) -> argparse.ArgumentParser:
    summaries = (f"  {name:<12}{each.__doc__}" for name, each in scenarios.items())
    parser = argparse.ArgumentParser(
        prog=prog,
        description=description,
        epilog="scenarios:\n" + "\n".join(summaries),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--trace", type=Path, metavar="FOLDER", help="keep each run's events, as JSON lines"
    )
    return parser


def parse_scenarios(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None, scenarios: Scenarios
) -> argparse.Namespace:
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.names if name not in scenarios]:
        parser.error(f"no scenario is called {unknown[0]}; choose from {', '.join(scenarios)}")
    if arguments.trace and not arguments.trace.is_dir():
        parser.error(f"{arguments.trace} is not a folder")
    return arguments


def run_in_lab(run_all: Callable[[ControlPlane], list[bool]]) -> int:
    """`run_all` tells whether each scenario met its targets. Returns the exit status."""
    try:
        for name in ("kube-scheduler", "kube-controller-manager"):
            find_binary(name)  # nothing can be downloaded on the private network
        with isolated(), ControlPlane(runtime_classes=False) as control:
            met = run_all(control)
    except LabError as error:
        notice("\n".join([str(error), *getattr(error, "__notes__", [])]))
        return 2
    except KeyboardInterrupt:
        return 130
    return int(not all(met))


def check_targets(targets: Mapping[str, bool]) -> bool:
    print(*(f"- {against(*target)}" for target in targets.items()), "", sep="\n", flush=True)
    return all(targets.values())
