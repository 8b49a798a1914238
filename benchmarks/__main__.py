"""Runs the speed and memory benchmarks. Tables go to standard output, as Markdown.

The others run one at a time, and take options of their own: `burst mixed --seed 2`.
"""

import argparse
import os
import platform
import runpy
import sys

from benchmarks import latency, load, memory, scaling, throughput
from benchmarks.rig import ROOT, Options
from extender.cli.options import notice
from tests.lab import LabError

BENCHMARKS = {
    "latency": latency,
    "memory": memory,
    "scaling": scaling,
    "load": load,
    "throughput": throughput,
}
STANDALONE = (
    "accuracy",
    "admission_cost",
    "agent",
    "burst",
    "cache",
    "churn",
    "explain",
    "jobs",
    "many_zones",
    "plan",
    "priority",
    "reservation",
    "startup",
    "status",
)


def main() -> int:
    if sys.argv[1:] and sys.argv[1] in STANDALONE:
        runpy.run_module(f"benchmarks.{sys.argv.pop(1)}", run_name="__main__", alter_sys=True)
        return 0
    summaries = (f"  {name:<12}{each.__doc__.splitlines()[0]}" for name, each in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["benchmarks:", *summaries, "", f"others: {', '.join(STANDALONE)}"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--quick", action="store_true", help="short runs on small clusters")
    parser.add_argument(
        "--nodes", type=int, action="append", default=[], metavar="N", help="size; repeatable"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--rounds", type=int, metavar="N", help="of throughput; default: 3, or 1 with --quick"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        if unknown[0] in STANDALONE:
            parser.error(f"{unknown[0]} runs on its own; name it first, before its options")
        known = ", ".join([*BENCHMARKS, *STANDALONE])
        parser.error(f"no benchmark is called {unknown[0]}; choose from {known}")
    if any(nodes < 10 for nodes in arguments.nodes):
        parser.error("--nodes must be 10 or more")
    rounds = (1 if arguments.quick else 3) if arguments.rounds is None else arguments.rounds
    if rounds < 1:
        parser.error("--rounds must be 1 or more")
    reports = ROOT / "build/benchmarks"
    # Only a standard run replaces the published plots.
    is_standard = not (arguments.quick or arguments.nodes) and rounds >= 3
    images = ROOT / "docs/images" if is_standard else reports
    options = Options(arguments.quick, arguments.seed, arguments.nodes, rounds, reports, images)
    machine = f"{os.cpu_count()} cores, {platform.system()} on {platform.machine()}"
    print(f"{machine}, Python {platform.python_version()}, seed {options.seed}.\n")
    try:
        for name in arguments.names or BENCHMARKS:
            BENCHMARKS[name].run(options)
    except LabError as error:
        notice("\n".join([str(error), *getattr(error, "__notes__", [])]))
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
