"""Finds the KubeletConfiguration in the objects with which platforms configure their kubelets."""

import reprlib
from collections.abc import Callable
from itertools import pairwise

import orjson

from extender.config.values import SURELY_A_TYPO, Warn, warn_of_typos
from extender.cpusets import format_cpuset, parse_cpuset
from extender.fields import Fields, Json, nearest
from policies.topology import Policy

_SNIPPET = "kubeletconfig.experimental"
_SHORT_TYPO = 0.75  # one slip in a key of four letters
_FLAGS = {
    "--topology-manager-policy": "topologyManagerPolicy",
    "--topology-manager-scope": "topologyManagerScope",
    "--topology-manager-policy-options": "topologyManagerPolicyOptions",
    "--cpu-manager-policy": "cpuManagerPolicy",
    "--cpu-manager-policy-options": "cpuManagerPolicyOptions",
    "--memory-manager-policy": "memoryManagerPolicy",
    "--reserved-cpus": "reservedSystemCPUs",
    "--feature-gates": "featureGates",
}


def _of_kubelet_config(wrapper: Fields, _: Warn) -> Fields:
    return wrapper.child("spec").child("kubeletConfig")


def _of_performance_profile(profile: Fields, warn: Warn) -> Fields:
    """What OpenShift's Node Tuning Operator makes of it."""
    spec, annotations = profile.child("spec"), profile.child("metadata").child("annotations")
    for section, known in (
        (profile, ("spec", "metadata")),
        (annotations, (_SNIPPET,)),
        (spec, ("cpu", "numa", "workloadHints")),
        (spec.child("numa"), ("topologyPolicy",)),
        (spec.child("cpu"), ("reserved", "shared", "ovsDpdk")),
        (spec.child("workloadHints"), ("mixedCpus",)),
    ):
        warn_of_typos(section, known, warn, _SHORT_TYPO)
    snippet = _snippet(annotations)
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


def _of_node_config(wrapper: Fields, warn: Warn) -> Fields:
    """That of EKS's nodeadm. As in the kubelet, a flag wins over the file."""
    kubelet = wrapper.child("spec").child("kubelet")
    warn_of_typos(kubelet, ("config", "flags"), warn, _SHORT_TYPO)
    config, flags = kubelet.child("config"), _flags(kubelet, warn)
    if "featureGates" in flags:  # the kubelet merges these two
        flags["featureGates"] = config.child("featureGates").raw | flags["featureGates"]
    return Fields(config.raw | flags, (*kubelet.path, "flags") if flags else config.path)


def _flags(kubelet: Fields, warn: Warn) -> Json:
    # nodeadm joins the entries with spaces, so one may hold several flags, or half of one.
    words = [word for each in kubelet.items("flags") for word in str(each).split()]
    fields: Json = {}
    for word, following in pairwise([*words, ""]):
        flag, equals, value = word.partition("=")
        if not (key := _FLAGS.get(flag.replace("_", "-"))):
            if meant := nearest(flag, _FLAGS, SURELY_A_TYPO):
                warn(kubelet.error("flags", f"{flag[:100]!r} is ignored; did you mean {meant!r}?"))
            continue
        value = (value if equals else following).strip("\"'")
        if not value and not equals:
            raise kubelet.error("flags", f"{flag} has no value")
        if not key.endswith(("Options", "Gates")):
            fields[key] = value
            continue
        for option in filter(None, value.split(",")):
            name, equals, state = option.partition("=")
            if not equals:
                raise kubelet.error("flags", f"{flag}: got {reprlib.repr(name)}; write NAME=VALUE")
            fields.setdefault(key, {})[name] = state
    return fields


WRAPPERS: dict[str, Callable[[Fields, Warn], Fields]] = {
    "KubeletConfig": _of_kubelet_config,
    "PerformanceProfile": _of_performance_profile,
    "NodeConfig": _of_node_config,
}
