"""Runs a pod's containers as processes, as there is no container engine to run them in.

Arguments, configuration and credentials are the pod's own. Only addresses change, to free ports
on loopback, and mount paths, to folders.
"""

import base64
import http.client
import json
import re
import ssl
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import yaml

from tests.deploy.chart import DEPLOY, NAMESPACE, containers
from tests.lab import Daemon, find_binary, free_port, wait_for

_PORTS = (8443, 8888, 8889, 10259)


class PodProcesses:
    def __init__(self, control, folder):
        self.ports = {port: free_port() for port in _PORTS}
        self.daemons = {}
        self.containers = {}
        self._control = control
        self._folder = folder

    def start_replica(self, deployment):
        api, root = self._control.api, f"namespaces/{NAMESPACE}"
        spec = api.get(f"/apis/apps/v1/{root}/deployments/{deployment}")["spec"]["template"]["spec"]
        volumes = {}
        for volume in spec.get("volumes", ()):
            if "configMap" in volume:
                files = api.get(f"/api/v1/{root}/configmaps/{volume['configMap']['name']}")["data"]
            else:
                data = api.get(f"/api/v1/{root}/secrets/{volume['secret']['secretName']}")["data"]
                files = {name: base64.b64decode(text).decode() for name, text in data.items()}
            volumes[volume["name"]] = files
        for container in containers(spec).values():
            for mount in container.get("volumeMounts", ()):
                for name, text in volumes[mount["name"]].items():
                    self.write(f"{mount['mountPath']}/{name}", text)
        account = spec["serviceAccountName"]
        self.start(spec, self._control.kubeconfig_for_service_account(account, NAMESPACE))

    def path(self, inside):
        return Path(self._moved(inside))

    def write(self, inside, text):
        file = self.path(inside)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text if "-----BEGIN" in text else self._moved(text))

    def start(self, spec, kubeconfig):
        """`kubeconfig` stands in for the token that a kubelet would mount."""
        self.containers = containers(spec)
        for name, container in self.containers.items():
            arguments = [self._moved(each) for each in container["args"]]
            if container.get("command") == ["kube-scheduler"]:
                command = _scheduler(arguments, kubeconfig)
            else:
                command = [sys.executable, "-m", "extender", *arguments]
            environment = {"KUBECONFIG": str(kubeconfig), "PYTHONPATH": str(DEPLOY.parent)}
            self.daemons[name] = Daemon(command, self._folder / f"{name}.log", env=environment)
            if "startupProbe" in container:
                self.wait_until_passes(name, "startupProbe")
        for name, container in self.containers.items():
            for probe in {"readinessProbe", "livenessProbe"} & container.keys():
                self.wait_until_passes(name, probe)

    def stop(self):
        for daemon in self.daemons.values():
            daemon.stop()

    def wait_until_passes(self, container, probe):
        wait_for(partial(self.passes, container, probe), f"{container}'s {probe}", 90, 0.05)

    def passes(self, container, probe, timeout=None):
        self.daemons[container].check()
        settings = self.containers[container][probe]
        get = settings["httpGet"]
        try:
            status, _ = self.get(
                get["port"], get["path"], get.get("scheme"), timeout or settings["timeoutSeconds"]
            )
        except (OSError, http.client.HTTPException):
            return False
        return status == http.client.OK

    def get(self, port, path, scheme="HTTP", timeout=60):
        return self.request(
            "GET", port, path, _unverified() if scheme == "HTTPS" else None, timeout
        )

    def request(self, method, port, path, tls=None, timeout=60):
        """The status and the body."""
        connect = http.client.HTTPConnection
        if tls:
            connect = partial(http.client.HTTPSConnection, context=tls)
        with closing(connect("127.0.0.1", self.ports[port], timeout=timeout)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def _moved(self, text):
        text = text.replace("0.0.0.0:", "127.0.0.1:")
        text = re.sub(r"(?<=[:=])\d+\b", lambda m: str(self.ports.get(int(m[0]), m[0])), text)
        return text.replace("/etc/", f"{self._folder}/etc/")


def _scheduler(arguments, kubeconfig):
    (file,) = (Path(each.partition("=")[2]) for each in arguments if each.startswith("--config="))
    config = yaml.safe_load(file.read_text())
    config.setdefault("clientConnection", {"kubeconfig": str(kubeconfig)})
    file.write_text(json.dumps(config))
    return [
        find_binary("kube-scheduler"),
        *arguments,
        "--bind-address=127.0.0.1",
        f"--authentication-kubeconfig={kubeconfig}",
        f"--authorization-kubeconfig={kubeconfig}",
    ]


def _unverified():
    """As a kubelet probes."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
