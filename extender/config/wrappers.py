"""Finds the KubeletConfiguration in the objects with which platforms configure their kubelets."""

import reprlib
from collections.abc import Callable
from itertools import pairwise

import orjson

from extender.cpusets import format_cpuset, parse_cpuset
from extender.fields import Fields, Json
from policies.topology import Policy

_SNIPPET = "kubeletconfig.experimental"
_FLAGS = {
    "--topology-manager-policy": "topologyManagerPolicy",
    "--topology-manager-scope": "topologyManagerScope",
    "--topology-manager-policy-options": "topologyManagerPolicyOptions",
    "--cpu-manager-policy": "cpuManagerPolicy",
    "--cpu-manager-policy-options": "cpuManagerPolicyOptions",
    "--memory-manager-policy": "memoryManagerPolicy",
    "--reserved-cpus": "reservedSystemCPUs",
}


def unwrapped(pasted: Fields) -> Fields:
    """`pasted` itself, unless it is of a kind that holds a KubeletConfiguration."""
    if "kubeletconfig" in pasted:  # a reply from /configz
        return pasted.child("kubeletconfig")
    reader = WRAPPERS.get(str(pasted.raw.get("kind")))
    return reader(pasted) if reader else pasted


def _of_kubelet_config(wrapper: Fields) -> Fields:
    return wrapper.child("spec").child("kubeletConfig")


def _of_performance_profile(profile: Fields) -> Fields:
    """What OpenShift's Node Tuning Operator makes of it."""
    spec, snippet = profile.child("spec"), _snippet(profile.child("metadata").child("annotations"))
    policy = spec.child("numa").choice("topologyPolicy", Policy) or Policy.BEST_EFFORT
    implied: Json = {"cpuManagerPolicy": "static", "topologyManagerPolicy": policy.value}
    if policy.aligns:
        implied["memoryManagerPolicy"] = "Static"
    if policy is Policy.SINGLE_NUMA_NODE:
        own = snippet.child("cpuManagerPolicyOptions").raw
        implied["cpuManagerPolicyOptions"] = {"full-pcpus-only": "true", **own}
    cpu = spec.child("cpu")
    if reserved := parse_cpuset(cpu, "reserved"):
        reserved |= parse_cpuset(cpu, "ovsDpdk")
        if spec.child("workloadHints").flag("mixedCpus"):
            reserved |= parse_cpuset(cpu, "shared")
        implied["reservedSystemCPUs"] = format_cpuset(reserved)
    return Fields(snippet.raw | implied, snippet.path)


def _snippet(annotations: Fields) -> Fields:
    value = annotations.raw.get(_SNIPPET)
    try:
        decoded = orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError as error:
        raise annotations.error(_SNIPPET, f"is not valid JSON: {error}") from error
    return Fields(decoded, (*annotations.path, _SNIPPET))


def _of_node_config(wrapper: Fields) -> Fields:
    """That of EKS's nodeadm. As in the kubelet, a flag wins over the file."""
    kubelet = wrapper.child("spec").child("kubelet")
    config, flags = kubelet.child("config"), _flags(kubelet)
    return Fields(config.raw | flags, (*kubelet.path, "flags") if flags else config.path)


def _flags(kubelet: Fields) -> Json:
    # nodeadm joins the entries with spaces, so one may hold several flags, or half of one.
    words = [word for each in kubelet.items("flags") for word in str(each).split()]
    fields: Json = {}
    for word, following in pairwise([*words, ""]):
        flag, equals, value = word.partition("=")
        if not (key := _FLAGS.get(flag.replace("_", "-"))):
            continue
        value = (value if equals else following).strip("\"'")
        if not value and not equals:
            raise kubelet.error("flags", f"{flag} has no value")
        if not key.endswith("Options"):
            fields[key] = value
            continue
        for option in filter(None, value.split(",")):
            name, equals, state = option.partition("=")
            if not equals:
                raise kubelet.error("flags", f"{flag}: got {reprlib.repr(name)}; write NAME=VALUE")
            fields.setdefault(key, {})[name] = state
    return fields


WRAPPERS: dict[str, Callable[[Fields], Fields]] = {
    "KubeletConfig": _of_kubelet_config,
    "PerformanceProfile": _of_performance_profile,
    "NodeConfig": _of_node_config,
}
