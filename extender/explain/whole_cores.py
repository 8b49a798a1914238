"""What an `SMTAlignmentError` says of a setting that numafit has not been told."""

from extender.cache.node_info import NodeInfo
from policies.pods.demand import Demand
from policies.refusal import Code


def missing_setting(info: NodeInfo, demand: Demand | None = None) -> str:
    """Empty unless the kubelet has refused a pod, of this demand if given, against the model."""
    failed = (pod for pod in info.zones.finished.values() if pod.failure == Code.SMT_ALIGNMENT)
    if not any(demand in (None, pod.demand) for pod in failed):
        return ""
    settings = info.sample.machine.settings if info.sample else None
    state = info.nrt.agent.state if info.nrt else None
    if state and state.settings:
        return ""
    lacking = []
    if not (settings and settings.cpu_options.full_pcpus_only):
        lacking.append('kubelet.cpuManagerPolicyOptions.full-pcpus-only: "true"')
    if not (state or (settings and settings.cpus.threads_per_core > 1)):
        lacking.append("threadsPerCore")
    doubts = info.view.doubts if info.view else ()
    if not (lacking or state) and demand and any(each.demand == demand for each in doubts):
        lacking.append("the right threadsPerCore, threadNumbering or kubelet.reservedSystemCPUs")
    return " and ".join(lacking)
