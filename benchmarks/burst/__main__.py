"""Bursts of pods on real kubelets, beside the stock scheduler. It needs root on Linux.

Tables go to standard output, as Markdown. The exit status is 1 if a target is missed.
"""

import sys
from collections.abc import Sequence

from benchmarks.burst.command import parse_scenarios, run_in_lab, scenario_parser
from benchmarks.burst.scenarios import SCENARIOS, Lab
from tests.lab import ControlPlane


def main(argv: Sequence[str] | None = None) -> int:
    parser = scenario_parser("python -m benchmarks.burst", __doc__, SCENARIOS)
    arguments = parse_scenarios(parser, argv, SCENARIOS)

    def run_all(control: ControlPlane) -> list[bool]:
        lab = Lab(control, arguments.seed, arguments.trace)
        return [SCENARIOS[name](lab) for name in arguments.names or SCENARIOS]

    return run_in_lab(run_all)


if __name__ == "__main__":
    sys.exit(main())
