"""The guide to attaching numafit to kubeadm's scheduler, and who may call the verbs."""

import json
import ssl
import subprocess
from contextlib import ExitStack

import pytest
import trustme

from tests.deploy.chart import DEPLOY, containers
from tests.deploy.processes import PodProcesses
from tests.lab import free_port, run_numafit
from tests.rig import cpus, machine

EXAMPLE = DEPLOY / "examples/default-scheduler"
KUBECONFIG = "/etc/kubernetes/scheduler.conf"
FOLDER = "/etc/kubernetes/numafit"
# The parts of kubeadm's static pod that the patch meets.
STATIC_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "kube-scheduler", "namespace": "kube-system"},
    "spec": {
        "hostNetwork": True,
        "containers": [
            {
                "name": "kube-scheduler",
                "image": "kube-scheduler:v1.34.3",
                "command": ["kube-scheduler"],
                "livenessProbe": {"httpGet": {"path": "/livez", "port": 10259, "scheme": "HTTPS"}},
                "volumeMounts": [{"name": "kubeconfig", "mountPath": KUBECONFIG}],
            }
        ],
        "volumes": [{"name": "kubeconfig", "hostPath": {"path": KUBECONFIG}}],
    },
}


def patched_static_pod(control):
    patch = f"--patch-file={EXAMPLE}/kube-scheduler+strategic.yaml"
    result = control.kubectl(
        "patch", "--local", "-f-", patch, "-ojson", stdin=json.dumps(STATIC_POD)
    )
    control.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", stdin=result.stdout)
    return json.loads(result.stdout)["spec"]


def test_the_real_scheduler_shows_its_certificate(control, binary, tmp_path):
    binary("openssl")
    control.create(*machine("split", 4, 4), *machine("whole", 0, 8))
    control.kubectl("apply", f"-f={EXAMPLE}/rbac.yaml")
    spec = patched_static_pod(control)
    containers(spec)["kube-scheduler"]["args"] += ["--secure-port=0", "--leader-elect=false"]

    pod = PodProcesses(control, tmp_path)
    pod.write(f"{FOLDER}/scheduler-config.yaml", (EXAMPLE / "scheduler-config.yaml").read_text())
    pod.write(f"{FOLDER}/numafit.yaml", "mode: enforce")
    folder = pod.path(FOLDER)
    subprocess.run([EXAMPLE / "make-certificates", folder], check=True, capture_output=True)
    assert not (folder / "ca.key").exists()
    credentials = json.loads(control.kubeconfig.read_text())
    credentials["users"][0]["user"]["as"] = "system:kube-scheduler"
    pod.write(KUBECONFIG, json.dumps(credentials))

    with ExitStack() as stack:
        stack.callback(pod.stop)
        pod.start(spec, pod.path(KUBECONFIG))
        stored = control.create(cpus("a", 6, uid="", schedulerName="default-scheduler"))
        assert control.wait_bound(stored) == "whole"
        assert "numafit.dev/placement" in control.get(stored)["metadata"]["annotations"]

        anonymous, stranger, scheduler = (
            ssl.create_default_context(cafile=folder / "ca.crt") for _ in range(3)
        )
        trustme.CA().issue_cert("stranger").configure_cert(stranger)
        scheduler.load_cert_chain(folder / "client.crt", folder / "client.key")
        assert pod.request("POST", 8888, "/bind", scheduler)[0] == 200
        for client in (anonymous, stranger, None):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                pod.request("POST", 8888, "/bind", client)
        assert pod.request("POST", 8889, "/bind")[0] == 404


TLS = ("--tls-cert=tls.crt", "--tls-key=tls.key")


@pytest.mark.parametrize(
    ("flags", "refused"),
    [
        ((), True),
        (TLS, True),
        ((*TLS, "--client-ca=ca.crt"), False),
        (("--allow-unauthenticated",), False),
    ],
)
def test_beyond_loopback_the_verbs_need_certificates_or_consent(tmp_path, flags, refused):
    # The missing file stops it just after this check, so nothing ever listens.
    missing = tmp_path / "missing.yaml"
    result = run_numafit("serve", f"--bind=:{free_port()}", f"--config={missing}", *flags)
    assert result.returncode == 2
    assert ("is not loopback" if refused else "missing.yaml") in result.stderr
