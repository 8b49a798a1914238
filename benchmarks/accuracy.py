"""Compares predictions with verdicts recorded from real kubelets.

    python -m benchmarks.accuracy [RECORDING ...]

The exit status is 1 if numafit misses a target on any recording, as it was recorded.
"""

import argparse
import sys
from pathlib import Path

from policies.admission import admit
from policies.admission.requests import requests_of
from policies.refusal import Code
from policies.topology import Policy, Scope
from tests.corpus import RECORDINGS, Line, Tally, predict, read_lines

FIRST_FIT, FACE_VALUE, NUMAFIT = "first fit", "NRT at face value", "numafit"
LOWEST_FIRST = "numafit, lowest-first exporter"


def first_fit(line: Line) -> bool:
    """The usual rule of thumb: each container, or the whole pod, takes the first zone with room."""
    zones, settings = line.report.zones, line.settings
    if settings.policy in (Policy.NONE, Policy.BEST_EFFORT):
        return True
    pod = requests_of(line.demand, zones.layout, settings)
    free = [list(row) for row in zones.free]
    for request in [pod.whole] if settings.scope is Scope.POD else pod.containers:
        for zone in range(len(zones.layout.ids)):
            if all(free[row][zone] >= need for row, need in request.needs):
                break
        else:
            return False
        for row, need in () if request.is_init else request.needs:
            free[row][zone] -= need
    return True


def measure(path: Path) -> dict[str, Tally]:
    tallies = {model: Tally() for model in (FIRST_FIT, FACE_VALUE, NUMAFIT, LOWEST_FIRST)}
    for line in read_lines(path):
        tallies[FIRST_FIT].add(line, "" if first_fit(line) else Code.TOPOLOGY_AFFINITY)
        tallies[FACE_VALUE].add_verdict(line, admit(line.demand, line.report.zones, line.settings))
        tallies[NUMAFIT].add_verdict(line, predict(line))
        tallies[LOWEST_FIRST].add_verdict(line, predict(line, line.charged_lowest_first))
    return tallies


def report(name: str, tallies: dict[str, Tally]) -> None:
    ours = tallies[NUMAFIT]
    print(
        f"{name}: {ours.plain.total()} verdicts with nothing hidden, {ours.hidden.total()} others"
    )
    print("Cells are false admits / false rejects / wrong reasons.\n")
    print(f"{'':32}{'nothing hidden':>16}{'others':>16}{'wrong':>8}{'zones right':>13}")
    for model, tally in tallies.items():
        plain, hidden = (
            f"{each['false admit']} / {each['false reject']} / {each['wrong reason']}"
            for each in (tally.plain, tally.hidden)
        )
        placed = tally.placed.total()
        zones = f"{tally.placed_right.total() / placed:.1%}" if placed else "-"
        print(f"{model:32}{plain:>16}{hidden:>16}{tally.share_wrong:>8.2%}{zones:>13}")
    by_policy = (f"{p} {ours.placed_right[p]}/{ours.placed[p]}" for p in Policy if ours.placed[p])
    print(f"\nZones right: {', '.join(by_policy)}")
    print(f"Targets missed: {', '.join(ours.missed_targets()) or 'none'}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("recordings", nargs="*", type=Path, default=RECORDINGS)
    missed = False
    for path in parser.parse_args().recordings:
        if not path.is_file():
            parser.error(f"{path} is not a file")
        tallies = measure(path)
        report(path.name, tallies)
        missed |= bool(tallies[NUMAFIT].missed_targets())
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
