"""The manifests, the webhook, the recommender and everyone's rights, on a real API server."""

import json
import shutil
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import yaml

from tests.deploy.chart import CHART, DEPLOY, EVERYTHING, IMAGES, NAMESPACE, pick
from tests.extender.recommender.monitoring import Machine, exporter, prometheus
from tests.lab import Api, ApiError, make_pod, object_path, run_numafit, wait_for
from tests.rig import machine


def apply(cluster, objects):
    cluster.kubectl("apply", "--validate=strict", "-f-", stdin=yaml.safe_dump_all(objects))


def acting_as(cluster, account):
    path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token"
    token = cluster.api.create(path, {"spec": {}})["status"]["token"]
    return closing(Api(urlsplit(cluster.url).port, cluster.ca_file, token))


def refusal(call, *args):
    """What the API server says against a call; empty if it takes it."""
    try:
        call(*args)
    except ApiError as error:
        return str(error)
    return ""


def rights(cluster, account):
    """Every (verb, resource) that the account has, and one with no role has not."""

    def granted(name):
        with acting_as(cluster, name) as api:
            path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
            rules = api.create(path, {"spec": {"namespace": "default"}})["status"]["resourceRules"]
        return {(v, r) for rule in rules for v in rule["verbs"] for r in rule["resources"]}

    nobody = {"name": "nobody", "namespace": NAMESPACE}
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": nobody})
    return wait_for(lambda: granted(account) - granted("nobody"), f"{account}'s roles")


def test_the_plain_manifests_apply_and_their_pods_are_admitted(cluster, tmp_path):
    folder = shutil.copytree(DEPLOY / "manifests", tmp_path / "manifests")
    listing = folder / "kustomization.yaml"
    listing.write_text(listing.read_text().replace("# - ", "- ").replace("YOUR-", "example/"))
    objects = list(yaml.safe_load_all(cluster.kubectl("kustomize", folder).stdout))
    apply(cluster, [each for each in objects if "cert-manager" not in each["apiVersion"]])
    for component in ("scheduler", "webhook", "recommender"):
        template = cluster.get(pick(objects, "Deployment", f"numafit-{component}"))["spec"][
            "template"
        ]
        template["metadata"] |= {"name": component, "namespace": NAMESPACE}
        stored = cluster.create({"apiVersion": "v1", "kind": "Pod", **template})
        assert all(each["image"].startswith("example/") for each in stored["spec"]["containers"])
    agent = cluster.get(pick(objects, "DaemonSet", "numafit-agent"))
    template = agent["spec"]["template"]
    template["metadata"] |= {"name": "agent", "namespace": agent["metadata"]["namespace"]}
    stored = cluster.create({"apiVersion": "v1", "kind": "Pod", **template})
    assert stored["spec"]["containers"][0]["image"].startswith("example/")
    assert stored["status"]["qosClass"] == "Burstable"
    with pytest.raises(ApiError, match="violates PodSecurity"):
        cluster.create(make_pod("unconfined", {"cpu": 1}, namespace=NAMESPACE))


def test_no_token_can_do_more_than_its_job(cluster, helm):
    notes = helm.run("install", "numafit", CHART, IMAGES, EVERYTHING)
    assert "schedulerName: numafit" in notes
    assert "WARNING" not in notes
    assert rights(cluster, "numafit-webhook") == {("get", "statefulsets")}
    reads = {("list", "nodes"), ("list", "pods")}
    assert rights(cluster, "numafit-recommender") == {*reads, ("patch", "nodes")}
    resources = {resource for _, resource in rights(cluster, "numafit-scheduler")}
    assert not resources & {"*", "secrets", "configmaps", "pods/exec", "nodes/proxy"}

    pod, node = cluster.create(make_pod("a", {"cpu": 1})), cluster.create(Machine("n").node())
    new_image = {"spec": {"containers": [pod["spec"]["containers"][0] | {"image": "other:1"}]}}
    with acting_as(cluster, "numafit-scheduler") as api:
        assert "HTTP 403" in refusal(api.patch, object_path(pod), new_image)
        assert "HTTP 403" in refusal(api.create, "/api/v1/namespaces/default/pods", pod)
        assert "HTTP 403" in refusal(api.patch, object_path(node), {})
        api.patch(f"{object_path(pod)}/status", new_image)
    assert cluster.get(pod)["spec"] == pod["spec"]

    cluster.api.patch(object_path(node), {"metadata": {"annotations": {"theirs": "kept"}}})
    with acting_as(cluster, "numafit-recommender") as api:

        def is_denied(change):
            answer = refusal(api.patch, f"{object_path(node)}?dryRun=All", change)
            return "only its own annotations" in answer

        wait_for(lambda: is_denied({"spec": {"unschedulable": True}}), "the policy to load")
        assert is_denied({"metadata": {"labels": {"pool": "gpu"}}})
        for annotations in ({"theirs": "changed"}, {"theirs": None}, {"new": "one"}):
            assert is_denied({"metadata": {"annotations": annotations}})
        for value in ("{}", None):
            own = dict.fromkeys(("numafit.dev/allocatable", "numafit.dev/reservation"), value)
            api.patch(object_path(node), {"metadata": {"annotations": own}})


def test_doctor_is_content_with_serves_role_and_the_configuration(cluster):
    manifests = DEPLOY / "manifests/scheduler.yaml"
    objects = list(yaml.safe_load_all(manifests.read_text()))
    # Without the scheduler's roles, which would hide a gap.
    own = [pick(objects, kind, "numafit-serve") for kind in ("ClusterRole", "ClusterRoleBinding")]
    cluster.create(pick(objects, "ServiceAccount", "numafit-scheduler"), *own, *machine("n", 8, 8))
    verbs = {verb for verb, _ in rights(cluster, "numafit-scheduler")}
    assert verbs == {"get", "list", "watch", "create", "patch"}
    result = run_numafit(
        "doctor",
        f"--kubeconfig={cluster.kubeconfig}",
        f"--service-account={NAMESPACE}/numafit-scheduler",
        f"--scheduler-config={manifests}",
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_webhook_denies_through_a_certificate_that_upgrades_keep(cluster, helm, start_pod):
    objects = helm.render("--set=webhook.enabled=true")
    registration = pick(objects, "ValidatingWebhookConfiguration", "numafit")
    # No proxy routes a Service here. The API server still checks the certificate for its name.
    service = pick(objects, "Service", "numafit-webhook")
    service["spec"] = {"type": "ExternalName", "externalName": "127.0.0.1"}
    apply(cluster, [each for each in objects if each is not registration])
    labels = {"app": "db"}
    template = {"metadata": {"labels": labels}, "spec": make_pod("db", {"cpu": 1})["spec"]}
    template["spec"]["setHostnameAsFQDN"] = True
    spec = {"serviceName": "db", "selector": {"matchLabels": labels}, "template": template}
    # The FQDN of pod 9 has all 64 characters.
    metadata = {"name": "d" * 33}
    database = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec}
    cluster.create(database)

    pod = start_pod("numafit-webhook")
    registration["webhooks"][0]["clientConfig"]["service"]["port"] = pod.ports[8443]
    cluster.create(registration)

    def scale(replicas):
        path = f"{object_path(database)}/scale?dryRun=All"
        return refusal(cluster.api.patch, path, {"spec": {"replicas": replicas}})

    # To deny this, the webhook has to read the StatefulSet with its own token.
    assert "the limit is 64" in wait_for(lambda: scale(11), "a denial")
    assert scale(10) == ""

    as_an_upgrade = helm.render(
        "--set=webhook.enabled=true", "--dry-run=server", "--take-ownership"
    )
    assert pick(as_an_upgrade, "Secret", "numafit-webhook") == pick(
        objects, "Secret", "numafit-webhook"
    )


def test_the_recommender_caps_a_node(cluster, helm, start_pod, binary, tmp_path):
    busy = Machine("busy")
    node = cluster.create(busy.node())
    with exporter([busy]) as target, prometheus(binary("prometheus"), tmp_path, target) as url:
        values = {"enabled": True, "prometheus": url, "extraArgs": ["--interval=1s", "--history=0"]}
        apply(cluster, helm.render(f"--set-json=recommender={json.dumps(values)}"))
        assert rights(cluster, "numafit-recommender") == {("list", "nodes"), ("patch", "nodes")}
        start_pod("numafit-recommender")
        annotations = wait_for(lambda: cluster.get(node)["metadata"].get("annotations"), "a cap")
    assert "memory" in json.loads(annotations["numafit.dev/allocatable"])
