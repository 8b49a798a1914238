from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.pods.defaults import with_defaults
from policies.pods.demand import pod_demand
from policies.pods.probes import probe_overhead
from policies.pods.spec import ContainerSpec, Granted, PodSpec, Qos, Requirements, Role
from policies.pods.zone_needs import zone_needs
from policies.topology import Scope

INIT, SIDECAR, APP = Role
GPU = "example.com/gpu"


def limited(role, cpu, granted=None, **more):
    limits = {"cpu": Fraction(cpu), "memory": Fraction(100), **more}
    return ContainerSpec(role.value, role, {}, limits, granted)


def has(cpu):
    return Granted({"cpu": Fraction(cpu)}, {"cpu": Fraction(cpu)})


def pod(*containers, **fields):
    return PodSpec(containers, **fields)


CPU_CASES = {
    "sidecar-before-init": (pod(limited(SIDECAR, 1), limited(INIT, 4), limited(APP, 2)), 5000),
    "sidecar-after-init": (pod(limited(INIT, 4), limited(SIDECAR, 1), limited(APP, 2)), 4000),
    "each-rounds-up-first": (pod(limited(APP, "0.0001"), limited(APP, "0.0001")), 2),
    "overhead-on-pod-level": (
        pod(limited(APP, 1), pod_level=Requirements({"cpu": 3}, {}), overhead={"cpu": 1}),
        4000,
    ),
    "shrinking-still-holds": (pod(limited(APP, 1, has(3))), 3000),
    "growing-counts-at-once": (pod(limited(APP, 8, has(3))), 8000),
    "infeasible-growth": (pod(limited(APP, 8, has(3)), resize_infeasible=True), 3000),
}


@pytest.mark.parametrize(("spec", "millicores"), CPU_CASES.values(), ids=CPU_CASES)
def test_effective_cpu(spec, millicores):
    assert dict(pod_demand(spec).requests)["cpu"] == millicores


PINNED_CASES = {
    "guaranteed": (pod(limited(APP, 2)), {"cpu": 2000, "memory": 100}),
    "fractional-cpu": (pod(limited(APP, "1.5")), {"memory": 100}),
    "burstable-keeps-devices": (pod(limited(APP, 0, **{GPU: 1})), {GPU: 1}),
    "pod-level": (pod(limited(APP, 2), pod_level=Requirements({}, {"cpu": 2, "memory": 100})), {}),
    "ungranted-resize": (pod(limited(APP, 8, has(3))), {"cpu": 3000, "memory": 100}),
    "storage": (pod(limited(APP, 1, **{"ephemeral-storage": 5})), {"cpu": 1000, "memory": 100}),
}


@pytest.mark.parametrize(("spec", "pinned"), PINNED_CASES.values(), ids=PINNED_CASES)
def test_what_is_pinned(spec, pinned):
    assert dict(pod_demand(spec).containers[0].pinned) == pinned


def test_empty_pod_level_resources_make_a_pod_best_effort():
    assert pod_demand(pod(limited(APP, 2), pod_level=Requirements({}, {}))).qos is Qos.BEST_EFFORT


def test_zone_needs_leave_out_fractional_cpu_and_overhead():
    containers = limited(SIDECAR, "0.5"), limited(INIT, 5), limited(APP, 4), limited(APP, 3)
    spec = with_defaults(pod(*containers, overhead={"cpu": 1}))
    assert zone_needs(spec, Scope.CONTAINER)["cpu"].total == 5
    assert zone_needs(spec, Scope.POD)["cpu"].total == 7
    assert zone_needs(spec, Scope.POD)["memory"].total == 300


@given(
    st.lists(st.tuples(st.sampled_from([INIT, SIDECAR]), st.integers(0, 9)), max_size=5),
    st.lists(st.integers(0, 9), min_size=1, max_size=3),
)
def test_the_request_is_the_busiest_moment_of_the_start_up(inits, apps):
    moments = [
        cpu + sum(earlier for role, earlier in inits[:index] if role is SIDECAR)
        for index, (_, cpu) in enumerate(inits)
    ]
    moments.append(sum(apps) + sum(cpu for role, cpu in inits if role is SIDECAR))
    spec = pod(*(limited(*each) for each in inits), *(limited(APP, cpu) for cpu in apps))
    assert dict(pod_demand(spec).requests).get("cpu", 0) == 1000 * max(moments)
    assert with_defaults(with_defaults(spec)) == with_defaults(spec)


def test_probe_overhead_rounds_up_and_drops_zeros():
    assert probe_overhead(Fraction(1, 3), (("cpu", 10), ("memory", 0))) == (("cpu", 4),)
    assert probe_overhead(Fraction(0), (("cpu", 10),)) == ()
