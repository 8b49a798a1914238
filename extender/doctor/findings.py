"""What a check has found, and how it is printed."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from extender.fields import Json
from extender.output import counted, some
from extender.terminal import DIM, GREEN, RED, YELLOW, Style

_OBJECTS_SHOWN = 5


class Check(StrEnum):
    SERVE = "serve"
    CONFIG = "config"
    BYPASS = "bypass"
    CRD = "crd"
    NRT = "nrt"
    AGENT = "agent"
    FINGERPRINT = "fingerprint"
    DEVICES = "devices"
    POOLS = "pools"
    MALFORMED = "malformed"
    RBAC = "rbac"
    SCHEDULER = "scheduler"
    VERSIONS = "versions"
    LIMITS = "limits"


class Finding(NamedTuple):
    check: Check
    message: str
    fix: str
    objects: Sequence[str] = ()
    is_problem: bool = True  # otherwise a note, which leaves the exit status at 0
    is_gap: bool = False  # a note that something could not be checked
    rests_on_pools: bool = False  # an entry of nodePools could explain it

    @property
    def level(self) -> str:
        return "problem" if self.is_problem else "note"

    def without_pools(self) -> "Finding":
        """What is left of it when nodePools is not known."""
        if not self.rests_on_pools:
            return self
        message = f"unless nodePools, which is not known, says otherwise: {self.message}"
        return unchecked(
            self.check, message, f"pass --config; if it stays, {self.fix}", self.objects
        )

    def as_json(self) -> Json:
        return {
            "level": self.level,
            "check": self.check,
            "message": self.message,
            "fix": self.fix,
            "objects": list(self.objects),
        }


def unchecked(check: Check, message: str, fix: str, objects: Sequence[str] = ()) -> Finding:
    return Finding(check, message, fix, objects, is_problem=False, is_gap=True)


def render(
    findings: Sequence[Finding], ignored: Sequence[Finding], examined: Sequence[str], style: Style
) -> Iterator[str]:
    for each in findings:
        heading = f"{each.level} ({each.check}): {each.message}"
        yield from style.wrap(heading, 0, RED if each.is_problem else YELLOW)
        if each.objects:
            yield from style.wrap(some(each.objects, _OBJECTS_SHOWN), 2, DIM, hanging=0)
        yield from style.wrap(f"fix: {each.fix}", 2, hanging=5)
        yield ""
    verdict, colour = "All is well", GREEN
    if problems := sum(each.is_problem for each in findings):
        verdict, colour = f"{counted(problems, 'problem')} found", RED
    elif hidden := sum(each.is_problem for each in ignored):
        verdict, colour = f"Nothing found but {counted(hidden, 'ignored problem')}", YELLOW
    elif any(each.is_gap for each in (*findings, *ignored)):
        verdict, colour = "No problem found, but not everything could be checked", YELLOW
    yield from style.wrap(f"{verdict}. Examined: {'; '.join(examined)}.", 0, colour)
