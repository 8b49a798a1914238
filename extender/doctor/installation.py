"""Reads and checks the configurations of the releases that are installed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from extender.config.model import Config
from extender.doctor.findings import Check, Finding
from extender.doctor.scheduler import Scheduler, examine_scheduler, scheduler_configs_in
from extender.errors import InputError
from extender.kube.releases import Release

_IN_RELEASE = "in the release's values or manifests, and upgrade"


class Installation(NamedTuple):
    release: Release
    schedulers: list[Scheduler]
    findings: list[Finding]


def examine_release(release: Release) -> Installation:
    findings: list[Finding] = []
    config, schedulers = Config(), []
    try:
        config = release.config()
    except InputError as error:
        message = f"numafit serve cannot start with the installed configuration: {error}"
        findings.append(Finding(Check.CONFIG, message, f"correct it {_IN_RELEASE}", [str(release)]))
    findings += check_config(config)
    try:
        documents = scheduler_configs_in(str(release), release.files)
        schedulers = [examine_scheduler(each, config.http_timeout) for each in documents]
    except InputError as error:
        message = f"the installed scheduler's configuration cannot be read: {error}"
        fix = f"correct it {_IN_RELEASE}"
        findings.append(Finding(Check.SCHEDULER, message, fix, [str(release)]))
    return Installation(release, schedulers, findings)


def check_config(config: Config) -> Iterator[Finding]:
    for warning in config.ignored:
        yield Finding(
            Check.CONFIG,
            f"a setting has no effect: {warning}",
            "correct or remove it; docs/configuration.md lists the fields that are read",
        )


def asking_numafit(schedulers: Sequence[Scheduler], placed_by: set[str]) -> set[str]:
    """The names of the profiles that ask it. `placed_by` are those seen on pods that it bound."""
    known = {name: each.asks_numafit for each in schedulers for name in each.profiles}
    assumed = placed_by if known else placed_by | {"numafit"}
    return {name for name in (*known, *assumed) if known.get(name, True)}
