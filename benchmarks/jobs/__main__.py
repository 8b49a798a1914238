"""Real Jobs on real kubelets, beside the stock scheduler. It needs root on Linux.

numafit runs with no configuration, and each node's NRT is written every 60 s. A pod is "kept out"
while it is pending and some node would admit it, going by the kubelet's checkpoints and by the
node's totals as the scheduler counts them.

Tables go to standard output, as Markdown. The exit status is 1 if a target is missed.
benchmarks/jobs/trace.py describes the traces.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.burst.command import parse_scenarios, run_in_lab, scenario_parser
from benchmarks.jobs.run import Length
from benchmarks.jobs.scenarios import NUMAFIT, SCENARIOS, STOCK, Lab
from tests.lab import ControlPlane

_SLOWEST = 2  # seconds for each pod, after which a run that counts pods gives up


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = scenario_parser("python -m benchmarks.jobs", __doc__, SCENARIOS)
    parser.add_argument("--seconds", type=int, metavar="N", help="end each run after this long")
    parser.add_argument("--pods", type=int, metavar="N", help="or once this many were created")
    parser.add_argument(
        "--slowdown",
        type=int,
        default=1,
        choices=range(1, 5),
        help="mixed Jobs run this many times as long, for a machine that they would saturate",
    )
    parser.add_argument(
        "--checkout",
        type=Path,
        default=Path(__file__).parents[2],
        metavar="FOLDER",
        help="whose `serve` to run; default: this one",
    )
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--stock-only", action="store_true", help="leave numafit out")
    only.add_argument("--no-stock", action="store_true", help="leave the stock scheduler out")
    arguments = parse_scenarios(parser, argv, SCENARIOS)
    if any(limit is not None and limit < 1 for limit in (arguments.seconds, arguments.pods)):
        parser.error("--seconds and --pods must be 1 or more")
    # Python would fall back on an installed numafit, and say nothing.
    if not (arguments.checkout / "extender/__main__.py").is_file():
        parser.error(f"{arguments.checkout} is not a checkout of numafit")
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(argv)
    seconds, pods = arguments.seconds, arguments.pods
    length = Length(seconds or 60 + _SLOWEST * pods, pods) if seconds or pods else None
    left_out = {NUMAFIT: arguments.stock_only, STOCK: arguments.no_stock}
    schedulers = tuple(name for name, is_out in left_out.items() if not is_out)

    def run_all(control: ControlPlane) -> list[bool]:
        checkout = arguments.checkout.resolve()
        run = arguments.seed, length, arguments.trace, arguments.slowdown
        lab = Lab(control, checkout, schedulers, *run)
        return [SCENARIOS[name](lab) for name in arguments.names or SCENARIOS]

    return run_in_lab(run_all)


if __name__ == "__main__":
    sys.exit(main())
