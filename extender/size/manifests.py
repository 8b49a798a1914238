"""Sizes the workloads in manifests."""

from collections.abc import Callable, Iterable

from extender.cache.versions import dropped_pod_level, newer_than_known
from extender.files.documents import OnError, reporting
from extender.objects.pod_spec import parse_pod_spec
from extender.objects.workloads import read_workloads
from extender.size.report import Size, size_of
from policies.resources import Amounts
from policies.versions import NEWEST, Version, api_rules


def size_files(
    paths: Iterable[str],
    probe_cost: Amounts,
    version: Version,
    say: Callable[[str], None],
    on_error: OnError,
) -> tuple[list[Size], list[str]]:
    """The sizes, and the sentences that name what was skipped."""
    if version.release > NEWEST:
        say(newer_than_known(version))
    sizes, skipped = [], list[str]()
    workloads = read_workloads(paths, None, on_error, skipped.append)
    for text in dict.fromkeys(text for each in workloads for text in each.notices):
        say(text)
    for workload in workloads:
        with reporting(on_error), workload.document.located():
            sizes.append(size_of(workload, probe_cost, api_rules(version)))
            if text := dropped_pod_level(workload.name, parse_pod_spec(workload.pod), version):
                say(text)
    return sizes, skipped
