"""Checks each NRT's figures against the node's pods, and its devices against the Node."""

from collections import defaultdict
from collections.abc import Iterator

from extender.cache.node_info import NodeInfo
from extender.cache.trust import DOUBT_PERIODS
from extender.doctor.findings import Check, Finding
from extender.doctor.fingerprints import ran_before, unseen_pods
from extender.doctor.survey import Survey
from extender.output import counted
from policies.quantity import format_amount
from policies.zones.devices import overcounted
from policies.zones.machine import shown_total


def check_figures(survey: Survey) -> Iterator[Finding]:
    if survey.unread.isdisjoint(("Node", "NodeResourceTopology")):
        yield from _writers(survey)
        yield from _devices(survey)
        if "Pod" not in survey.unread:
            yield from _shortfalls(survey)


def _writers(survey: Survey) -> Iterator[Finding]:
    by_writer = defaultdict(list)
    for node, nrt, _ in survey.topologies():
        if nrt.report.foreign:
            by_writer[nrt.report.foreign.writer].append(node.name)
    for writer, names in sorted(by_writer.items()):
        yield Finding(
            Check.NRT,
            f"the NRT of {counted(len(names), 'node')} is written by {writer}, whose figures are "
            "not the kubelet's, so they prove nothing about its CPU and memory managers",
            "if those managers are on, say so in nodePools (numafit discover prints them), "
            "or run an exporter that reads the kubelet",
            names,
            is_problem=False,
        )


def _devices(survey: Survey) -> Iterator[Finding]:
    shared, unhealthy = defaultdict(list), defaultdict(list)
    for node, nrt, info in survey.topologies():
        if nrt.agent.state:
            continue  # it tells each device's zones and health
        for resource in overcounted(nrt.report.zones.layout, node.capacity):
            shared[resource].append(node.name)
        for resource, _ in info.sample.unhealthy if info.sample else ():
            unhealthy[resource].append(node.name)
    for resource, names in sorted(shared.items()):
        yield Finding(
            Check.DEVICES,
            f"on {counted(len(names), 'node')}, the zones list more {resource} than the Node has, "
            "so each is attached to several zones. numafit takes those to be neighbours",
            "none is needed if that is so; otherwise restart the exporter",
            names,
            is_problem=False,
        )
    for resource, names in sorted(unhealthy.items()):
        yield Finding(
            Check.DEVICES,
            f"on {counted(len(names), 'node')}, the NRT shows unhealthy {resource} as available, "
            "so a pod is sent there only if it fits whichever zone they are in",
            "mend or remove the devices, and restart the exporter",
            names,
        )


def _shortfalls(survey: Survey) -> Iterator[Finding]:
    period = survey.cache.config.exporter_period
    overdue = survey.taken_at() - DOUBT_PERIODS * period
    found = {
        n.name: _shortfall(i, overdue)
        for n, nrt, i in survey.topologies()
        if not (nrt.report.foreign or i.exact)
    }
    if short := {name: each for name, each in found.items() if each}:
        name, example = next(iter(short.items()))
        yield Finding(
            Check.NRT,
            f"the NRT of {counted(len(short), 'node')} shows less in use than the running pods "
            f"that it counts must pin: on {name} it lacks {example}. numafit charges the rest "
            "itself, and has to infer the zones",
            "an exporter that reads while a pod is being admitted does this too, so look again in "
            f"{period:g} s. If it stays, upgrade the exporter and check that it leaves no pods out",
            list(short),
        )


def _shortfall(info: NodeInfo, overdue: float) -> str:
    baseline, sample = info.zones.baseline, info.sample
    if baseline is None or sample is None:
        return ""
    # A pod that is starting or stopping may hold nothing just now.
    moving = [e for e in info.pods.values() if e.progress.terminating or not e.progress.admitted]
    unseen = unseen_pods(info)
    excused = [shown_total(sample.machine, pod.demand) for pod in moving if pod not in unseen]
    # Without a fingerprint, old pods that the figures lack would pass for newcomers.
    old = [pod for pod in unseen if sample.matches is None and ran_before([pod], overdue)]
    lacking = [shown_total(sample.machine, pod.demand) for pod in old]
    amounts = {
        resource: baseline.gap[row] + sum(e[row] for e in lacking) - sum(e[row] for e in excused)
        for resource, row in sample.zones.layout.row.items()
    }
    return ", ".join(f"{format_amount(name, n)} {name}" for name, n in amounts.items() if n > 0)
