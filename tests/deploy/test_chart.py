"""What the chart renders, and that it agrees with the other files in deploy/."""

import json
import re
import subprocess
import tomllib

import pytest
import yaml

from extender.config.loader import parse_config
from extender.fields import Fields
from tests.deploy.chart import CHART, DEPLOY, EVERYTHING, IMAGES, NAMESPACE, containers, pick


def shipped(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def configuration(objects, file):
    return yaml.safe_load(pick(objects, "ConfigMap", "numafit-scheduler")["data"][file])


def pod_spec(objects, name):
    return pick(objects, "Deployment", name)["spec"]["template"]["spec"]


def test_the_plain_manifests_are_the_charts(helm, tmp_path):
    subprocess.run([DEPLOY / "render-manifests", tmp_path], env=helm.environment, check=True)
    kinds = dict.fromkeys(("scheduler.yaml", "webhook.yaml", "recommender.yaml"), "Deployment")
    kinds |= {"agent.yaml": "DaemonSet", "crd.yaml": "CustomResourceDefinition"}
    kinds |= {"opt-in.yaml": "MutatingWebhookConfiguration"}
    for name, kind in kinds.items():
        fresh, kept = ((folder / name).read_text() for folder in (tmp_path, DEPLOY / "manifests"))
        assert f"kind: {kind}" in fresh
        assert "kind: Secret" not in fresh
        assert fresh == kept, "run deploy/render-manifests"


def test_it_agrees_with_the_shipped_configurations(helm):
    objects = helm.render(EVERYTHING)
    assert configuration(objects, "scheduler.yaml") == shipped("scheduler-config.yaml")
    (webhook,) = pick(objects, "ValidatingWebhookConfiguration", "numafit")["webhooks"]
    assert webhook["clientConfig"].pop("caBundle")
    assert [webhook] == shipped("webhook-configuration.yaml")["webhooks"]

    without_images = '{"plugins": {"multiPoint": {"disabled": [{"name": "ImageLocality"}]}}}'
    objects = helm.render(f"--set-json=scheduler.profile={without_images}")
    example = shipped("examples/scheduler-config-image-locality.yaml")
    assert configuration(objects, "scheduler.yaml") == example


def test_the_default_schedulers_extender_differs_only_in_tls():
    (attached,) = shipped("examples/default-scheduler/scheduler-config.yaml")["extenders"]
    (second,) = shipped("scheduler-config.yaml")["extenders"]
    assert attached.pop("tlsConfig").keys() == {"caFile", "certFile", "keyFile"}
    assert attached == second | {"urlPrefix": second["urlPrefix"].replace("http:", "https:")}


def test_the_versions_agree():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    assert shipped("helm/numafit/Chart.yaml")["appVersion"] == project["version"]


def test_the_container_file_copies_what_the_wheel_needs():
    settings = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())
    lines = re.findall(r"^COPY ([^-].*) \S+$", (DEPLOY / "Containerfile").read_text(), re.MULTILINE)
    project, wheel = settings["project"], settings["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", project["readme"], *project["license-files"], *wheel["packages"]}
    assert set(" ".join(lines).split()) == needed


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        (["--set=scheduler.image.repository=a"], "set image.repository"),
        (["--set=image.repository=a"], "set scheduler.image.repository"),
        ([IMAGES, "--set=webhook.enable=true"], "enable"),
        ([IMAGES, "--set=config.mode=observing"], "observe"),
        ([IMAGES, "--set=scheduler.name=default-scheduler"], "name"),
        ([IMAGES, "--set=agent.kubeletDir=kubelet"], "kubeletDir"),
        ([IMAGES, "--set=agent.hide={pod-resources}"], "hide"),
        ([IMAGES, "--set=agent.kubeletCA=ca.crt"], "kubeletCA"),
    ],
)
def test_a_missing_or_wrong_value_is_named(helm, values, complaint):
    result = helm.attempt("template", "numafit", CHART, "--kube-version=1.34.3", *values)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_every_pod_is_confined_and_guarded(helm):
    objects = helm.render(EVERYTHING)
    for component in ("scheduler", "webhook", "recommender"):
        name = f"numafit-{component}"
        template = pick(objects, "Deployment", name)["spec"]["template"]
        labels = template["metadata"]["labels"]
        assert pick(objects, "NetworkPolicy", name)["spec"]["podSelector"]["matchLabels"] == labels
        for container in containers(template["spec"]).values():
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        if component != "recommender":
            budget = pick(objects, "PodDisruptionBudget", name)["spec"]
            assert budget["selector"]["matchLabels"] == labels
    (rule,) = pick(objects, "NetworkPolicy", "numafit-scheduler")["spec"]["ingress"]
    assert rule["from"]
    assert {"port": 8888} not in rule["ports"]


def test_a_hang_stops_the_scheduler_before_it_restarts_numafit(helm):
    both = containers(pod_spec(helm.render(), "numafit-scheduler"))
    scheduler, numafit = (both[name]["livenessProbe"] for name in ("kube-scheduler", "numafit"))
    assert scheduler["httpGet"] == numafit["httpGet"]
    latest = (
        scheduler["periodSeconds"] * scheduler["failureThreshold"] + scheduler["timeoutSeconds"]
    )
    assert latest < numafit["periodSeconds"] * (numafit["failureThreshold"] - 1)


def test_values_reach_the_objects(helm, tmp_path):
    egress = [{"ports": [{"port": 6443}]}]
    pool = {"name": "gpu", "selector": {"pool": "gpu"}, "threadsPerCore": 2, "mode": "observe"}
    values = {
        "config": {"nodePools": [pool]},
        "listenHost": "[::]",
        "imagePullSecrets": [{"name": "pull"}],
        "scheduler": {"nodeSelector": {"role": "infra"}, "tolerations": [{"operator": "Exists"}]},
        "webhook": {"certManager": {"enabled": True, "issuerRef": {"name": "ours"}}},
        "networkPolicy": {"statusFrom": [], "egress": egress},
        "podMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    }
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    options = (EVERYTHING, f"--values={tmp_path}/values.yaml")
    helm.run("lint", "--strict", "--kube-version=1.34.3", CHART, IMAGES, *options)
    objects = helm.render(*options, "--kube-version=v1.33.5-eks-113cf36")

    assert parse_config(Fields(configuration(objects, "numafit.yaml"))).node_pools[0].name == "gpu"
    spec = pod_spec(objects, "numafit-scheduler")
    assert spec.items() >= values["scheduler"].items()
    assert spec["imagePullSecrets"] == values["imagePullSecrets"]
    assert containers(spec)["kube-scheduler"]["image"] == "kube-scheduler:v1.33.5"
    assert "--status-bind=[::]:8889" in containers(spec)["numafit"]["args"]
    policy = pick(objects, "NetworkPolicy", "numafit-scheduler")["spec"]
    assert (policy["egress"], policy.get("ingress")) == (egress, None)
    monitor = pick(objects, "PodMonitor", "numafit-scheduler")
    assert monitor["metadata"]["labels"]["release"] == "monitoring"
    certificate = pick(objects, "Certificate", "numafit-webhook")["spec"]
    assert certificate["issuerRef"] == {"name": "ours"}
    assert certificate["dnsNames"] == [f"numafit-webhook.{NAMESPACE}.svc"]
    (volume,) = pod_spec(objects, "numafit-webhook")["volumes"]
    assert volume["secret"]["secretName"] == certificate["secretName"]


def test_the_alerts_and_the_dashboard_are_the_shipped_ones_and_off_by_default(helm):
    assert not re.search("PrometheusRule|dashboard", str(helm.render()))
    objects = helm.render(
        "--set=prometheusRule.enabled=true,prometheusRule.labels.release=monitoring",
        "--set=dashboard.enabled=true,dashboard.namespace=grafana",
    )
    rule = pick(objects, "PrometheusRule", "numafit-alerts")
    assert rule["spec"] == shipped("monitoring/alerts.yaml")
    assert rule["metadata"]["labels"]["release"] == "monitoring"
    dashboard = pick(objects, "ConfigMap", "numafit-dashboard")
    assert json.loads(dashboard["data"]["numafit.json"]) == shipped("monitoring/dashboard.json")
    assert dashboard["metadata"]["namespace"] == "grafana"
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"


def test_serve_may_follow_dra_devices(helm):
    dra = {"apiGroups": ["resource.k8s.io"], "resources": ["resourceclaims", "resourceslices"]}
    example, _ = yaml.safe_load_all((DEPLOY / "examples/default-scheduler/rbac.yaml").read_text())
    for role in (pick(helm.render(), "ClusterRole", "numafit-serve"), example):
        assert dra | {"verbs": ["list", "watch"]} in role["rules"]


def test_another_releases_names_do_not_collide(helm):
    first, second = (
        {(each["kind"], each["metadata"]["name"]) for each in helm.render(release=release)}
        for release in ("numafit", "canary")
    )
    assert len(first) == len(second)
    assert not first & second


@pytest.mark.parametrize(
    ("values", "may_evict", "timeout"),
    [
        ("config.mode=enforce", False, "30s"),
        ("config.httpTimeout=null", False, "30s"),
        ("config.zonePreemption=true,config.httpTimeout=2m", True, "2m"),
        ("config.nodePools[0].zonePreemption=true", True, "30s"),
    ],
)
def test_the_right_to_evict_and_the_timeout_follow_the_config(helm, values, may_evict, timeout):
    objects = helm.render(f"--set={values}")
    scheduler = pick(objects, "ConfigMap", "numafit-scheduler")["data"]["scheduler.yaml"]

    assert ("pods/eviction" in str(objects)) == may_evict
    assert yaml.safe_load(scheduler)["extenders"][0]["httpTimeout"] == timeout
