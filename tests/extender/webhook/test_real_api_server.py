"""The shipped configuration, changed only in where the webhook listens."""

import base64
import json
import ssl
from pathlib import Path

import pytest
import yaml

from policies.hostnames.names import Kind
from tests.hostname_cases import CASES, workload
from tests.lab import ApiError, object_path, wait_for

CONFIGURATION = Path(__file__).parents[3] / "deploy/webhook-configuration.yaml"
BAD = workload("Deployment", "checkout-frontend")
TEN_FIT = "s" * 30


def denial(control, manifest, namespace="default"):
    """The webhook's message for a dry run, or an empty string."""
    placed = manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}
    try:
        control.api.create(f"{object_path(placed).rpartition('/')[0]}?dryRun=All", placed)
    except ApiError as error:
        if "hostnames.numafit.dev" not in str(error):
            raise
        return str(error)
    return ""


def create_namespaces(control, names):
    for name in names:
        control.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})


@pytest.fixture
def install(control, start_numafit):
    def install(*flags, **overrides):
        tls = ssl.create_default_context(cafile=control.ca_file)
        files = ["--tls-cert", control.cert_file, "--tls-key", control.key_file]
        webhook = start_numafit("webhook", *files, *flags, tls=tls)
        configuration = yaml.safe_load(CONFIGURATION.read_text())
        (hook,) = configuration["webhooks"]
        hook["clientConfig"] = {
            "url": webhook.url + hook["clientConfig"]["service"]["path"],
            "caBundle": base64.b64encode(control.ca_file.read_bytes()).decode(),
        }
        hook.update(overrides)
        control.apply(configuration)

        def is_called():
            control.kubectl("create", "--dry-run=server", "-f-", stdin=json.dumps(BAD), check=False)
            return "checkout-frontend" in webhook.log_text()

        wait_for(is_called, "the API server to call the webhook")
        return webhook

    return install


def apply(control, manifest):
    return control.kubectl("apply", "-f-", stdin=json.dumps(manifest), check=False)


def scale(control, replicas):
    return control.kubectl("scale", f"sts/{TEN_FIT}", f"--replicas={replicas}", check=False)


def test_apply_and_scale_with_the_webhook_up_and_down(control, install):
    legacy = workload("Deployment", "d" * 30)
    control.create(legacy)
    webhook = install("--kubeconfig", control.kubeconfig)

    refused = apply(control, BAD)
    assert refused.returncode == 1
    assert "denied the request: Deployment default/checkout-frontend: the FQDN" in refused.stderr
    assert "Cut 2 characters from metadata.name" in refused.stderr
    accepted = apply(control, workload("Deployment", "checkout"))
    assert (accepted.returncode, accepted.stderr) == (0, "")

    control.create(workload("StatefulSet", TEN_FIT))
    assert scale(control, 10).returncode == 0
    assert "keep spec.replicas at 10 or fewer" in scale(control, 11).stderr
    assert scale(control, 0).returncode == 0

    control.api.patch(object_path(legacy), {"spec": {"replicas": 0}})
    control.delete(legacy)
    create_namespaces(control, ["numafit-system"])
    assert not denial(control, BAD, "kube-system")
    assert not denial(control, BAD, "numafit-system")

    webhook.kill()
    assert apply(control, BAD).returncode == 0
    assert scale(control, 11).returncode == 0


def test_without_the_right_to_read_a_scale_up_passes_with_a_warning(control, install):
    control.kubectl("create", "serviceaccount", "webhook")
    install("--kubeconfig", control.kubeconfig_for_service_account("webhook"))
    control.create(workload("StatefulSet", TEN_FIT))
    result = scale(control, 11)
    assert result.returncode == 0
    assert "were not checked" in result.stderr
    assert 'cannot get resource "statefulsets"' in result.stderr


def test_match_conditions_let_every_fault_through_and_keep_the_rest_away(control, install):
    # With Fail, an expression that errors shows as a denial.
    webhook = install(failurePolicy="Fail", timeoutSeconds=30)
    create_namespaces(control, {case["namespace"] for case in CASES})
    for case in CASES:
        if case["clusterDomain"] == "cluster.local":
            message = denial(control, case["object"], case["namespace"])
            assert ("denied the request" in message) == (case["expect"] != "allow"), case["id"]
    for podless in (
        workload("DaemonSet", "d" * 243, {}),
        workload("Deployment", "d" * 241 + ".d", {}),
        workload("CronJob", "a.b", {}, completionMode="Indexed", completions=1),
    ):
        assert "be created" in denial(control, podless)

    webhook.kill()
    for kind in Kind:
        control.create(workload(kind, TEN_FIT, {}))
    assert scale(control, 0).returncode == 0
    assert "failed calling webhook" in scale(control, 1).stderr
