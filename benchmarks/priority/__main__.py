"""Zone preemption and gangs, through a real scheduler. It needs root on Linux.

Tables go to standard output, as Markdown. The exit status is 1 if a target is missed.
"""

import sys
from collections.abc import Sequence

from benchmarks.burst.command import parse_scenarios, run_in_lab, scenario_parser
from benchmarks.priority.gangs import gangs, large
from benchmarks.priority.urgent import urgent

SCENARIOS = {each.__name__: each for each in (urgent, gangs, large)}


def main(argv: Sequence[str] | None = None) -> int:
    parser = scenario_parser("python -m benchmarks.priority", __doc__, SCENARIOS)
    parser.add_argument(
        "--members", type=int, default=256, metavar="N", help="for large; default: %(default)s"
    )
    arguments = parse_scenarios(parser, argv, SCENARIOS)
    names = arguments.names or SCENARIOS
    return run_in_lab(lambda control: [SCENARIOS[name](control, arguments) for name in names])


if __name__ == "__main__":
    sys.exit(main())
