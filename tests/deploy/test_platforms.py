"""What GKE and OpenShift ask of the chart, and the lease's flow schema, on a real API server."""

import json
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.chart import DEPLOY, EVERYTHING, NAMESPACE, UPGRADE, pick
from tests.deploy.processes import PodProcesses
from tests.deploy.test_agent import AGENT, kinds, released
from tests.deploy.test_scheduler import LEASE
from tests.lab import ControlPlane, make_node, wait_for

COMPONENTS = {"scheduler", "agent", "webhook", "recommender"}
SYSTEM_CLASSES = ["system-node-critical", "system-cluster-critical"]
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SECURITY, CONSTRAINTS = "security.openshift.io", "securitycontextconstraints"


@pytest.fixture(scope="module")
def strict(shared_control, tmp_path_factory):
    """It limits the system priority classes as GKE does, and has priority and fairness on."""
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": SYSTEM_CLASSES}
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    limits = [{"resource": "pods", "matchScopes": [scope]}]
    quota = version | {"kind": "ResourceQuotaConfiguration", "limitedResources": limits}
    plugins = [{"name": "ResourceQuota", "configuration": quota}]
    file = tmp_path_factory.mktemp("admission") / "config.json"
    file.write_text(json.dumps(version | {"kind": "AdmissionConfiguration", "plugins": plugins}))
    flags = [f"--admission-control-config-file={file}", "--enable-priority-and-fairness=true"]
    with ControlPlane(apiserver_args=flags) as control:
        yield control


@pytest.fixture
def managed(strict, helm):
    """With a release that has none of the newer defaults."""
    helm.kubeconfig = strict.kubeconfig
    helm.install_released_values()
    yield strict
    strict.reset()


def listed(cluster, resource):
    return cluster.api.get(f"/api/v1/namespaces/{NAMESPACE}/{resource}")["items"]


def test_each_workload_of_a_system_class_gets_pods_where_that_takes_a_quota(managed, helm):
    managed.create(make_node("n", {"cpu": 8}, labels={"kubernetes.io/os": "linux"}))
    managed.start_controller_manager("deployment,replicaset,daemonset")
    critical = "--set=webhook.priorityClassName={},recommender.priorityClassName={}"
    values = (EVERYTHING, AGENT, critical.format(*SYSTEM_CLASSES))
    helm.run(*UPGRADE, *values, "--set=resourceQuota.enabled=false")

    def refused():
        events = (e for e in listed(managed, "events") if "insufficient quota" in e["message"])
        return {each["involvedObject"]["name"].split("-")[1] for each in events}

    def with_pods():
        labels = (each["metadata"]["labels"] for each in listed(managed, "pods"))
        return {each["app.kubernetes.io/component"] for each in labels}

    wait_for(lambda: refused() == COMPONENTS, "every workload's pods to be refused")
    assert with_pods() == set()
    helm.run(*UPGRADE, "--set=resourceQuota.enabled=true")
    wait_for(lambda: with_pods() == COMPONENTS, "every workload's pods")


def test_only_a_system_class_gets_a_quota(helm):
    objects = helm.render(EVERYTHING, AGENT, "--set=scheduler.priorityClassName=ours")
    quotas = [each["metadata"]["name"] for each in objects if each["kind"] == "ResourceQuota"]
    assert quotas == ["numafit-agent"]
    without = helm.render("--set=scheduler.priorityClassName=null,scheduler.flowSchema=false")
    assert not kinds(without) & {"ResourceQuota", "FlowSchema"}


def dispatched(cluster, schema):
    """By priority level."""
    lines = cluster.api.get("/metrics")["text"].splitlines()
    ours = (e for e in lines if "dispatched_requests_total" in e and f'schema="{schema}"' in e)
    families = text_string_to_metric_families("\n".join(ours))
    return {e.labels["priority_level"]: e.value for family in families for e in family.samples}


def test_the_leases_renewals_get_the_priority_level_of_leader_election(managed, helm, tmp_path):
    helm.run(*UPGRADE, "--set=scheduler.extender=false")
    assert not kinds(released(helm)) & {"ResourceQuota", "FlowSchema"}, "they take further rights"
    helm.run(*UPGRADE, "--set=resourceQuota.enabled=true,scheduler.flowSchema=true")
    assert "ResourceQuota" in kinds(released(helm))
    schema = pick(released(helm), "FlowSchema", "numafit-lease")
    path = f"/apis/{schema['apiVersion']}/flowschemas/numafit-lease"
    (dangling,) = wait_for(lambda: managed.api.get(path)["status"].get("conditions"), "the schema")
    assert dangling["status"] == "False"
    pod, renewals = PodProcesses(managed, tmp_path), set()

    def has_renewed_twice():
        renewals.add((managed.api.find(LEASE) or {}).get("spec", {}).get("renewTime"))
        return len(renewals - {None}) >= 3

    try:
        pod.start_replica("numafit-scheduler")
        wait_for(has_renewed_twice, "two renewals")
    finally:
        pod.stop()
    ((level, calls),) = dispatched(managed, "numafit-lease").items()
    assert level == "leader-election"
    # One look, the creation and the renewals, but none of its dozens of lists and watches.
    assert 4 <= calls <= 2 * len(renewals) + 2


def may_use_privileged(cluster, component):
    attributes = {"group": SECURITY, "resource": CONSTRAINTS, "name": "privileged", "verb": "use"}
    spec = {
        "user": f"system:serviceaccount:{NAMESPACE}:numafit-{component}",
        "resourceAttributes": attributes | {"namespace": NAMESPACE},
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return cluster.api.create(path, {"spec": spec})["status"]["allowed"]


def user(objects):
    spec = pick(objects, "Deployment", "numafit-scheduler")["spec"]["template"]["spec"]
    return spec["securityContext"].get("runAsUser")


@pytest.mark.parametrize(
    ("namespace", "expected"), [("kube-system", 65532), ("default", 65532), ("openshift-own", None)]
)
def test_the_user_stays_where_openshift_picks_none(helm, monkeypatch, namespace, expected):
    monkeypatch.setattr("tests.deploy.chart.NAMESPACE", namespace)
    assert user(helm.render(f"--api-versions={SECURITY}/v1")) == expected


def test_where_openshifts_api_is_served_only_the_agent_names_its_user(managed, helm):
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object"}}
    names = {"plural": CONSTRAINTS, "kind": "SecurityContextConstraints"}
    spec = {"group": SECURITY, "scope": "Cluster", "names": names, "versions": [version]}
    managed.api.create(CRDS, {"metadata": {"name": f"{CONSTRAINTS}.{SECURITY}"}, "spec": spec})
    wait_for(lambda: managed.api.find(f"/apis/{SECURITY}/v1"), "the group to be served")
    managed.kubectl("label", "namespace", NAMESPACE, "openshift.io/run-level=1")
    helm.run(*UPGRADE)
    assert user(released(helm)) == 65532
    managed.kubectl("label", "namespace", NAMESPACE, "openshift.io/run-level-")
    helm.run(*UPGRADE, EVERYTHING, AGENT, "--set=resourceQuota.enabled=true")
    managed.api.delete(f"{CRDS}/{CONSTRAINTS}.{SECURITY}")

    objects, restricted = released(helm), "pod-security.kubernetes.io/enforce=restricted"
    managed.kubectl("label", "namespace", NAMESPACE, restricted)
    for component in COMPONENTS - {"agent"}:
        template = pick(objects, "Deployment", f"numafit-{component}")["spec"]["template"]
        template["metadata"] |= {"name": component, "namespace": NAMESPACE}
        stored = managed.create({"apiVersion": "v1", "kind": "Pod", **template})
        assert "runAsUser" not in str(stored["spec"])
    agent = pick(objects, "DaemonSet", "numafit-agent")["spec"]["template"]["spec"]
    assert agent["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}
    assert {each for each in COMPONENTS if may_use_privileged(managed, each)} == {"agent"}


def test_a_value_overrules_what_the_cluster_serves(helm, tmp_path):
    assert user(helm.render()) == 65532
    assert user(helm.render(f"--api-versions={SECURITY}/v1", "--set=openShift=false")) == 65532
    command = [DEPLOY / "render-manifests", tmp_path, "--set", "openShift=true"]
    subprocess.run(command, env=helm.environment, check=True)
    assert user(filter(None, yaml.safe_load_all((tmp_path / "scheduler.yaml").read_text()))) is None
