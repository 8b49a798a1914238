"""Places the same pods with kube-scheduler alone, and then with numafit beside it."""

import argparse
import signal
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence

from extender.cli.options import notice
from tests.lab import BinaryUnavailableError, LabError
from tests.lab.kubelet import IsolationUnavailableError

from .kubelets import FAILS, STARTS, WAITS, Fate
from .real import on_real_kubelets
from .runs import on_control_plane, on_snapshot
from .story import BUSY, PODS, ZONE_CPUS

_RUNS = ("scheduler alone", "with numafit")
_MODELLED = "No kubelet ran: starts and failures come from numafit's model of it."
_WIDTH = 100
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def print_story(runs: Sequence[list[Fate]], setting: str) -> None:
    print(f"\n{len(BUSY)} nodes whose kubelets want each pod in one NUMA zone. Free CPUs (.):\n")
    for node, zones in BUSY.items():
        bars = (
            f"node-{zone} [{'#' * busy:.<{ZONE_CPUS}}] {ZONE_CPUS - busy:>2}"
            for zone, busy in enumerate(zones)
        )
        print(f"  {node}   {'   '.join(bars)}")
    for index, (asks, pod) in enumerate(PODS.items()):
        print(f"\n{pod['metadata']['name']}: {asks}")
        for label, fates in zip(_RUNS, runs, strict=True):
            node, result, why = fates[index]
            start = f"  {label:<17}{node or '-':<10}{result:<8}"
            indent = " " * len(start)
            print(textwrap.fill(why, _WIDTH, initial_indent=start, subsequent_indent=indent))
    print()
    for label, fates in zip(_RUNS, runs, strict=True):
        count = Counter(fate.result for fate in fates)
        print(
            f"{label + ':':<17}{count[STARTS]} started, {count[FAILS]} rejected by the kubelet,"
            f" {count[WAITS]} left pending until there is room"
        )
    print(f"\n{setting}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.lab.demo", description=__doc__)
    parser.add_argument("--snapshot", action="store_true", help="start no control plane")
    parser.add_argument("--no-kubelets", action="store_true", help="start no kubelets")
    arguments = parser.parse_args(argv)
    if not (arguments.snapshot or arguments.no_kubelets):
        try:
            print_story(on_real_kubelets(), "The control plane and the kubelets were real.")
            return 0
        except (BinaryUnavailableError, IsolationUnavailableError) as error:
            notice(f"No kubelet can run here, so the demo models them: {error}")
    if not arguments.snapshot:
        try:
            setting = "etcd, kube-apiserver and kube-scheduler were real."
            print_story(on_control_plane(), f"{setting}\n{_MODELLED}")
            return 0
        except BinaryUnavailableError as error:
            notice(f"No control plane can run here, so the demo uses a snapshot: {error}")
    setting = "numafit served a snapshot, and the scheduler was imitated."
    print_story(on_snapshot(), f"{setting}\n{_MODELLED}")
    return 0


def _stop(number: int, _frame: object) -> None:
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
    sys.exit(128 + number)


if __name__ == "__main__":
    for each in _STOP_SIGNALS:
        signal.signal(each, _stop)
    try:
        sys.exit(main())
    except LabError as error:
        notice("\n".join([f"The demo failed: {error}", *getattr(error, "__notes__", [])]))
        sys.exit(2)
