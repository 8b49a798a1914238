"""Opting a namespace in, with the chart's webhook and scheduler on a real API server."""

import subprocess

import pytest
import yaml

from tests.deploy.chart import DEPLOY, NAMESPACE, UPGRADE, containers, pick
from tests.deploy.test_agent import kinds, released
from tests.lab import ApiError, object_path, wait_for
from tests.rig import cpus, machine

OPT_IN = "--set=optIn.enabled=true"
LABEL = "numafit.dev/schedule"
REGISTRATION = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/numafit"
DEFAULT = "default-scheduler"


def plain(name="a", count=1, namespace="training", **more):
    pod = cpus(name, count, uid="", namespace=namespace, **more)
    if "schedulerName" not in more:
        del pod["spec"]["schedulerName"]
    return pod


def owned_by(kind):
    pod = plain()
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "a", "uid": "u", "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


LEFT_ALONE = [
    plain(schedulerName="volcano"),
    plain(nodeName="n"),
    plain(nodeName="n", annotations={"kubernetes.io/config.mirror": "hash"}),
    owned_by("DaemonSet"),
    plain(labels={LABEL: "false"}),
    plain(labels={"app.kubernetes.io/name": "numafit"}),
]


def scheduler_of(cluster, pod):
    path = f"{object_path(pod).rpartition('/')[0]}?dryRun=All"
    return cluster.api.create(path, pod)["spec"]["schedulerName"]


def change_hook(cluster, edit):
    hooks = cluster.api.get(REGISTRATION)["webhooks"]
    edit(hooks[0])
    cluster.api.patch(REGISTRATION, {"webhooks": hooks})


@pytest.fixture
def opt_in(cluster, helm, start_pod):
    """Follows the guide, on a release that has none of the newer defaults."""

    def opt_in(*values, name="numafit"):
        helm.install_released_values(*values)
        helm.run(*UPGRADE)
        assert not kinds(released(helm)) & {"MutatingWebhookConfiguration", "Service"}
        cluster.kubectl("create", "namespace", "training")
        result = helm.run_documented("docs/opting-in.md", "optIn.enabled")
        assert result.returncode == 0, result.stderr
        webhook = start_pod("numafit-webhook")
        # No proxy routes a Service here. The API server still checks the certificate for its name.
        route = {"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}
        cluster.api.patch(f"/api/v1/namespaces/{NAMESPACE}/services/numafit-webhook", route)
        change_hook(
            cluster, lambda e: e["clientConfig"]["service"].update(port=webhook.ports[8443])
        )
        wait_for(lambda: scheduler_of(cluster, plain()) == name, "the webhook to be called")
        return webhook

    return opt_in


def test_which_pods_are_opted_in_and_that_it_fails_open(cluster, helm, opt_in):
    webhook = opt_in("--set=scheduler.name=zones", name="zones")
    assert "ValidatingWebhookConfiguration" not in kinds(released(helm))
    assert helm.run_documented("docs/opting-in.md", "--dry-run").stdout == "zones"
    for pod in (owned_by("ReplicaSet"), plain(schedulerName=DEFAULT)):
        assert scheduler_of(cluster, pod) == "zones"
    cluster.kubectl("label", "namespace", "kube-system", NAMESPACE, f"{LABEL}=true")
    own = pick(released(helm), "Deployment", "numafit-scheduler")["spec"]["template"]
    own["metadata"] |= {"name": "own", "namespace": NAMESPACE}
    elsewhere = [plain(namespace="default"), plain(namespace="kube-system")]
    alone = [*LEFT_ALONE, *elsewhere, {"apiVersion": "v1", "kind": "Pod", **own}]
    expected = [each["spec"].get("schedulerName", DEFAULT) for each in alone]
    assert [scheduler_of(cluster, each) for each in alone] == expected

    webhook.stop()
    assert scheduler_of(cluster, plain()) == DEFAULT

    def is_sent(pod):
        try:
            return not scheduler_of(cluster, pod)
        except ApiError as error:
            return "failed calling webhook" in str(error) or pytest.fail(str(error))

    # With Fail, a call or an expression that errors would show.
    change_hook(cluster, lambda hook: hook.update(failurePolicy="Fail"))
    wait_for(lambda: is_sent(plain()), "the policy to change")
    assert not any(map(is_sent, alone))


def test_rolling_back_and_uninstalling_strand_no_pod(cluster, helm, opt_in, start_pod):
    cluster.create(*machine("split", 4, 4, 4, 4))
    opt_in()
    first = start_pod("numafit-scheduler")
    fits, stuck, huge = (cluster.create(plain(f"cpus-{n}", n)) for n in (2, 6, 99))
    assert cluster.wait_bound(fits) == "split"
    assert "TopologyAffinityError" in cluster.wait_unscheduled(stuck)["message"]

    helm.run(*UPGRADE, "--set=scheduler.extender=false")
    assert cluster.api.find(REGISTRATION) is None
    first.daemons["kube-scheduler"].terminate()
    first.stop()
    start_pod("numafit-scheduler")
    assert cluster.wait_bound(stuck) == "split"
    _, *left = helm.run_documented("docs/install.md", "--field-selector").stdout.splitlines()
    assert [each.split()[1] for each in left] == [huge["metadata"]["name"]]
    assert scheduler_of(cluster, plain()) == DEFAULT

    helm.run("rollback", "numafit", "3")
    assert cluster.api.find(REGISTRATION)
    helm.run("rollback", "numafit", "2")
    assert cluster.api.find(REGISTRATION) is None
    assert pick(released(helm), "Deployment", "numafit-scheduler")


def test_both_webhooks_share_one_certificate_and_one_port(helm):
    objects = helm.render(OPT_IN, "--set=webhook.enabled=true,webhook.port=10250")
    for kind in ("Mutating", "Validating"):
        (hook,) = pick(objects, f"{kind}WebhookConfiguration", "numafit")["webhooks"]
        secret = pick(objects, "Secret", "numafit-webhook")
        assert hook["clientConfig"]["caBundle"] == secret["data"]["ca.crt"]
    spec = pick(objects, "Deployment", "numafit-webhook")["spec"]["template"]["spec"]
    server = containers(spec)["numafit"]
    assert "--bind=0.0.0.0:10250" in server["args"]
    assert "8443" not in str([server, pick(objects, "NetworkPolicy", "numafit-webhook")])


def test_nothing_is_opted_in_to_a_scheduler_with_no_pods(helm):
    assert "MutatingWebhookConfiguration" not in kinds(
        helm.render(OPT_IN, "--set=scheduler.replicas=0")
    )


def test_manifests_for_another_scheduler_name_opt_pods_in_to_that(helm, tmp_path):
    command = [DEPLOY / "render-manifests", tmp_path, "--set", "scheduler.name=zones"]
    subprocess.run(command, env=helm.environment, check=True)
    objects = filter(None, yaml.safe_load_all((tmp_path / "webhook.yaml").read_text()))
    spec = pick(objects, "Deployment", "numafit-webhook")["spec"]["template"]["spec"]
    assert "--scheduler-name=zones" in containers(spec)["numafit"]["args"]


def test_the_guide_ends_the_plain_manifests_opting_in(cluster, helm):
    cluster.kubectl("apply", "-f", DEPLOY / "manifests/opt-in.yaml")
    assert cluster.api.find(REGISTRATION)
    assert helm.run_documented("docs/opting-in.md", "kubectl delete").returncode == 0
    assert cluster.api.find(REGISTRATION) is None


def test_manifests_that_take_numafit_out_can_still_end_the_opting_in(helm, tmp_path):
    command = [DEPLOY / "render-manifests", tmp_path, "--set"]
    assert subprocess.run([*command, "optIn.enabled=false"], env=helm.environment).returncode
    assert not list(tmp_path.glob("*.yaml")), "a failure writes nothing"

    subprocess.run([*command, "scheduler.extender=false"], env=helm.environment, check=True)
    assert "extenders:" not in (tmp_path / "scheduler.yaml").read_text()
    assert (tmp_path / "opt-in.yaml").read_text() == (DEPLOY / "manifests/opt-in.yaml").read_text()
