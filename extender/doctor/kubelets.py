"""Sets the settings that numafit goes by beside those that the kubelets run with."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest
from time import monotonic
from typing import NamedTuple

from extender.cache.node_info import NodeInfo
from extender.cache.topology import declared_settings
from extender.config.kubelet import parse_kubelet
from extender.config.model import Numbering
from extender.cpusets import format_cpuset
from extender.doctor.findings import Check, Finding, unchecked
from extender.doctor.pools import contradictions
from extender.doctor.survey import Survey
from extender.errors import ClusterError
from extender.fields import Fields
from extender.kube.configz import Answer, Machine, ask, ask_all
from extender.kube.node_proxy import NodeProxy
from extender.objects.nodes import Node
from extender.output import counted
from extender.terminal import Progress
from policies.admission.cpus import reserved_siblings
from policies.admission.settings import DeclaredSettings, resolve_settings
from policies.refusal import Code
from policies.topology import CPU_OPTION_NAMES, KubeletSettings, Layout, Policy

_TIMEOUT = 5.0  # seconds, for one kubelet
_PATIENCE = 30.0  # seconds, after which no further one is asked
_REDISCOVER = "put what numafit discover prints into nodePools, or run the agent"

Answers = Mapping[str, Answer | ClusterError]


class _Difference(NamedTuple):
    setting: str
    ours: object
    theirs: object


def ask_kubelets(
    proxy: NodeProxy, survey: Survey, progress: Progress, patience: float = _PATIENCE
) -> Answers:
    """Those whose settings no agent tells. The pools take turns, so that time is left for each."""
    by_pool = defaultdict(list)
    for node, info in survey.nodes():
        if node.name in survey.addressed and not _of_agent(info):
            labels = dict(node.labels)
            zones = len(info.nrt.report.zones.layout.ids) if info.nrt else 0
            machine = Machine(node.name, labels, labels.get("kubernetes.io/arch", ""), zones)
            by_pool[node.pool and node.pool.name].append(machine)
    machines = list(filter(None, chain.from_iterable(zip_longest(*by_pool.values()))))
    deadline = monotonic() + patience

    def ask_one(machine: Machine) -> Answer:
        if monotonic() >= deadline:
            raise ClusterError(f"doctor asks kubelets for {patience:g} s at most")
        return ask(proxy, machine, _TIMEOUT, briefly=True)

    answers: dict[str, Answer | ClusterError] = {}
    progress.begin("asking the kubelets")
    try:
        for machine, answer in ask_all(ask_one, machines):
            answers[machine.name] = answer
            progress.step()
    except ClusterError:
        denied = ClusterError("this user may not get nodes/proxy")
        answers = {each.name: answers.get(each.name, denied) for each in machines}
    return answers


def check_kubelets(survey: Survey, answers: Answers) -> Iterator[Finding]:
    """`answers` is empty for a snapshot."""
    found: dict[Finding, list[str]] = defaultdict(list)
    for node, info in survey.nodes():
        for finding in _findings(node, info, answers.get(node.name)):
            found[finding].append(node.name)
    for finding, names in found.items():
        message = f"on {counted(len(names), 'node')}, {finding.message}"
        yield finding._replace(message=message, objects=names)
    if failed := {name: e for name, e in answers.items() if isinstance(e, ClusterError)}:
        yield unchecked(
            Check.POOLS,
            f"nodePools was not compared with the kubelet of {counted(len(failed), 'node')}: "
            f"{next(iter(failed.values()))}",
            "the API server must reach the kubelets, and you need the right to get nodes/proxy. "
            "Nodes with the agent need neither",
            sorted(failed),
        )
    yield from _whole_cores(survey, answers)


def _findings(
    node: Node, info: NodeInfo, answer: Answer | ClusterError | None
) -> Iterator[Finding]:
    pool = node.pool
    if (told := _of_agent(info)) and pool:
        overruled = list(_contrary(pool.kubelet, told))
        if pool.kubelet.cpu_options.full_pcpus_only and not told.cpu_options.full_pcpus_only:
            overruled.append(_Difference("full-pcpus-only", "true", "false"))
        for each in overruled:
            message = f"{_said(each, f'pool {pool.name} has')}. The agent's word wins"
            yield Finding(Check.POOLS, message, "correct or remove the pool", is_problem=False)
    if not isinstance(answer, Answer):
        return
    ours = declared_settings(node, info.nrt)
    theirs = _of_answer(answer, ours)
    contrary = list(_contrary(ours, theirs))
    if info.nrt and info.sample:
        seen = {each[0] for each in contradictions(ours, info.nrt.report)}  # in a finding already
        named = {each.setting for each in contrary} | seen
        contrary = [each for each in contrary if each.setting not in seen]
        used = info.sample.machine.settings
        for each in _of_managers(used, theirs):
            if each.setting not in named:
                yield Finding(
                    Check.POOLS,
                    _said(each, "the NRT makes numafit assume"),
                    "restart the exporter, which reads the kubelet's settings once, and check "
                    "that it leaves no resource out",
                )
        contrary += _of_options(used, ours, theirs, info.sample.zones.layout)
    holder = f"pool {pool.name} has" if pool else "no pool matches, so numafit assumes"
    for each in contrary:
        yield Finding(Check.POOLS, _said(each, holder), _REDISCOVER)


def _said(difference: _Difference, holder: str) -> str:
    setting, ours, theirs = (str(e).lower() if isinstance(e, bool) else e for e in difference)
    return f"{holder} {setting}: {ours}, but the kubelet has {theirs}"


def _of_agent(info: NodeInfo) -> DeclaredSettings | None:
    return info.nrt.agent.state.settings if info.nrt and info.nrt.agent.state else None


def _of_answer(answer: Answer, ours: DeclaredSettings) -> DeclaredSettings:
    """What the kubelet does not tell of its hardware stays as it is declared."""
    entry = answer.entry
    is_adjacent = entry.get("threadNumbering") == Numbering.ADJACENT
    theirs = parse_kubelet(Fields(entry["kubelet"]))
    cpus = theirs.cpus._replace(
        threads_per_core=entry.get("threadsPerCore", ours.cpus.threads_per_core),
        zones_per_socket=entry.get("zonesPerSocket", ours.cpus.zones_per_socket),
        adjacent_threads=ours.cpus.adjacent_threads or is_adjacent,
    )
    return theirs._replace(cpus=cpus, version=ours.version)


def _managers(settings: DeclaredSettings | KubeletSettings) -> dict[str, str | None]:
    """In the kubelet's words; None where nothing is declared."""
    return {
        "topologyManagerPolicy": settings.policy,
        "topologyManagerScope": settings.scope,
        "cpuManagerPolicy": {True: "static", False: "none", None: None}[settings.static_cpu],
        "memoryManagerPolicy": {True: "Static", False: "None", None: None}[settings.static_memory],
    }


def _contrary(
    ours: DeclaredSettings | KubeletSettings, theirs: DeclaredSettings
) -> Iterator[_Difference]:
    stated = _managers(theirs)
    for setting, value in _managers(ours).items():
        if value and stated[setting] not in (None, value):
            yield _Difference(setting, value, stated[setting])


def _of_managers(used: KubeletSettings, theirs: DeclaredSettings) -> Iterator[_Difference]:
    """A kubelet that aligns nothing has a scope all the same."""
    for each in _contrary(used, theirs):
        if each.setting != "topologyManagerScope" or Policy.NONE not in (
            used.policy,
            theirs.policy,
        ):
            yield each


def _of_options(
    used: KubeletSettings, ours: DeclaredSettings, theirs: DeclaredSettings, layout: Layout
) -> Iterator[_Difference]:
    """No NRT has these. Only those that can move a verdict are compared."""
    pairs: list[tuple[str, object, object]] = []
    if theirs.policy in (Policy.BEST_EFFORT, Policy.RESTRICTED):
        pairs += [
            (
                "prefer-closest-numa-nodes",
                used.topology_options.prefer_closest,
                theirs.topology_options.prefer_closest,
            )
        ]
    if theirs.static_cpu:
        pairs += zip(CPU_OPTION_NAMES, used.cpu_options, theirs.cpu_options, strict=True)
    if theirs.rules != used.rules:
        pairs += [("featureGates", _gates(ours), _gates(theirs))]
    real = resolve_settings(theirs, layout, None, None)
    if used.cpu_options.align_by_socket and theirs.cpu_options.align_by_socket:
        pairs += [("zonesPerSocket", used.cpus.zones_per_socket, real.cpus.zones_per_socket)]
    if used.cpu_options.full_pcpus_only and theirs.cpu_options.full_pcpus_only:
        pairs += [("threadsPerCore", used.cpus.threads_per_core, theirs.cpus.threads_per_core)]
        if reserved_siblings(layout, used) != reserved_siblings(layout, real):
            cpus = (format_cpuset(each.cpus.reserved_cpus) or "none" for each in (used, real))
            pairs += [("reservedSystemCPUs", next(cpus), next(cpus))]
    return (_Difference(*each) for each in pairs if each[1] != each[2])


def _gates(settings: DeclaredSettings) -> str:
    return ",".join(f"{name}={str(on).lower()}" for name, on in settings.gates) or "none"


def _whole_cores(survey: Survey, answers: Answers) -> Iterator[Finding]:
    """Only `full-pcpus-only`, on cores with several threads, makes a kubelet give this reason."""
    refused = defaultdict(list)
    for pod in survey.cache.pods():
        if pod.progress.failure == Code.SMT_ALIGNMENT:
            refused[pod.node].append(pod.full_name)
    lacking = defaultdict(list)
    for node, info in survey.nodes():
        if node.name not in refused or _of_agent(info):
            continue
        ours = declared_settings(node, info.nrt)
        answer = answers.get(node.name)
        if isinstance(answer, Answer) and not _of_answer(answer, ours).cpu_options.full_pcpus_only:
            continue  # the option has been turned off since
        missing = ['cpuManagerPolicyOptions: {full-pcpus-only: "true"}'] * (
            not ours.cpu_options.full_pcpus_only
        )
        missing += ["threadsPerCore"] * (ours.cpus.threads_per_core == 1)
        if missing:
            lacking[node.pool.name if node.pool else "", " and ".join(missing)].append(node.name)
    for (pool, settings), names in lacking.items():
        pods = sorted(pod for name in names for pod in refused[name])
        yield Finding(
            Check.POOLS,
            f"the kubelet of {counted(len(names), 'node')} refused {counted(len(pods), 'pod')} "
            f"with {Code.SMT_ALIGNMENT}, such as {pods[0]}, and no pool explains it, "
            "so numafit will pass the next one too",
            f"set {settings} in {f'pool {pool}' if pool else 'a pool for them'}; or {_REDISCOVER}",
            names,
        )
