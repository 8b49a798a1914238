"""Helm, on the chart in deploy/."""

import os
import subprocess
from pathlib import Path

import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/numafit"
NAMESPACE = "numafit-system"
IMAGES = "--set=image.repository=numafit,scheduler.image.repository=kube-scheduler"
EVERYTHING = "--set=webhook.enabled=true,recommender.enabled=true"


class Helm:
    """It sees no cluster until `kubeconfig` is set."""

    def __init__(self, program, home):
        self.program = program
        self.kubeconfig = os.devnull
        self._home = home

    @property
    def environment(self):
        own = {"HOME": self._home, "HELM": self.program, "KUBECONFIG": self.kubeconfig}
        return {"PATH": os.environ["PATH"]} | {key: str(value) for key, value in own.items()}

    def attempt(self, *args):
        command = [self.program, *args, f"--namespace={NAMESPACE}"]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def run(self, *args):
        result = self.attempt(*args)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def render(self, *args, release="numafit"):
        text = self.run("template", release, CHART, "--kube-version=1.34.3", IMAGES, *args)
        return [each for each in yaml.safe_load_all(text) if each]


def pick(objects, kind, name):
    (found,) = (
        each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name)
    )
    return found


def containers(spec):
    """By name, sidecars first."""
    return {each["name"]: each for each in (*spec.get("initContainers", ()), *spec["containers"])}
