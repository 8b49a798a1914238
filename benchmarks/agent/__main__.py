"""The agent on real kubelets, with `serve` given no configuration. It needs root on Linux.

Tables go to standard output, as Markdown. The exit status is 1 if a target is missed.
For Jobs with the agent, run `python -m benchmarks.jobs agent`.
"""

import sys
from collections.abc import Sequence

from benchmarks.agent.costs import cluster, delay, idle
from benchmarks.agent.verdicts import verdicts
from benchmarks.burst.command import parse_scenarios, run_in_lab, scenario_parser

SCENARIOS = {each.__name__: each for each in (verdicts, delay, idle, cluster)}


def main(argv: Sequence[str] | None = None) -> int:
    parser = scenario_parser("python -m benchmarks.agent", __doc__, SCENARIOS)
    parser.add_argument(
        "--kubelets", type=int, default=60, metavar="N", help="for verdicts; default: %(default)s"
    )
    arguments = parse_scenarios(parser, argv, SCENARIOS)
    names = arguments.names or SCENARIOS
    return run_in_lab(lambda control: [SCENARIOS[name](control, arguments) for name in names])


if __name__ == "__main__":
    sys.exit(main())
