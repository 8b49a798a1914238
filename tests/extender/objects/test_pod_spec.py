import copy
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.errors import FieldError
from extender.fields import Fields
from extender.objects.pod_spec import demand_of, exec_probe_rate, parse_pod_spec
from policies.pods.demand import pod_demand
from tests.damage import damaged, each_single_fault
from tests.pod_sums import pod_sums

EXEC = {"exec": {"command": ["true"]}}


def resizing_pod():
    """Every field that bears on the demand, each with a value that matters."""

    def status(name, cpu, memory):
        applied, allocated = {"requests": {"cpu": cpu}}, {"memory": memory}
        return {"name": name, "resources": applied, "allocatedResources": allocated}

    def limits(cpu):
        return {"limits": {"cpu": cpu, "memory": "1Gi"}}

    return {
        "spec": {
            "initContainers": [{"name": "a", "restartPolicy": "Always", "resources": limits("1")}],
            "containers": [{"name": "b", "resources": limits("8"), "livenessProbe": dict(EXEC)}],
            "resources": {"requests": {"hugepages-2Mi": "2Mi"}},
            "overhead": {"cpu": "250m"},
        },
        "status": {
            "qosClass": "Guaranteed",
            "conditions": [{"type": "PodResizePending", "reason": "Infeasible"}],
            "initContainerStatuses": [status("a", "2", "2Gi")],
            "containerStatuses": [status("b", "3", "3Gi")],
        },
    }


def outcome(read, pod):
    try:
        return read(Fields(pod))
    except FieldError as error:
        return str(error)


def assert_cache_agrees(pod):
    uncached = outcome(lambda fields: pod_demand(parse_pod_spec(fields)), pod)
    assert outcome(demand_of, pod) == outcome(demand_of, pod) == uncached


def test_the_cache_misses_no_field_and_no_fault_escapes():
    assert_cache_agrees(resizing_pod())
    for pod in each_single_fault(resizing_pod()):
        assert_cache_agrees(pod)
        assert isinstance(outcome(exec_probe_rate, pod), Fraction | str)


@given(st.integers(0, 239).flatmap(lambda index: damaged(pod_sums()[index]["pod"])))
def test_fuzz(pod):
    assert_cache_agrees(pod)


def test_replicas_share_one_demand_through_their_start_up():
    pending = {"spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": "3"}}}]}}
    running = copy.deepcopy(pending) | {"status": {"qosClass": "Burstable", "podIP": "10.0.0.1"}}
    assert demand_of(Fields(pending)) is demand_of(Fields(running))


@pytest.mark.parametrize(
    ("containers", "message"),
    [
        ([{}] * 257, "spec.containers: has 257 entries; the limit is 256"),
        ([{"resources": {"limits": {"cpu": "-1"}}}], "limits.cpu: '-1' is negative"),
        ([{"resources": {"limits": {"cpu": True}}}], "expected a quantity, got True"),
        ([{}, "app"], "spec.containers[1]: expected an object"),
    ],
)
def test_an_error_names_the_field(containers, message):
    assert message in outcome(demand_of, {"spec": {"containers": containers}})


def test_only_lasting_exec_probes_count():
    probed = {"livenessProbe": EXEC | {"periodSeconds": 2}, "readinessProbe": EXEC}
    spec = {
        "initContainers": [probed, probed | {"restartPolicy": "Always"}],
        "containers": [probed, {"startupProbe": EXEC, "livenessProbe": {"httpGet": {"port": 80}}}],
    }
    assert exec_probe_rate(Fields({"spec": spec})) == 2 * (Fraction(1, 2) + Fraction(1, 10))
