"""Helm, on the chart in deploy/."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.lab import find_binary

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/numafit"
NAMESPACE = "numafit-system"
IMAGES = "--set=image.repository=numafit,scheduler.image.repository=kube-scheduler"
EVERYTHING = "--set=webhook.enabled=true,recommender.enabled=true"
UPGRADE = ("upgrade", "numafit", CHART, "--reuse-values")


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

    def install_released_values(self, *args):
        """An empty release, from which `--reuse-values` takes only the defaults of 0.1.0."""
        old = self._home / "released"
        old.mkdir()
        shutil.copy(CHART / "Chart.yaml", old)
        shutil.copy(Path(__file__).with_name("released-values.yaml"), old / "values.yaml")
        self.run("install", "numafit", old, IMAGES, "--create-namespace", *args)

    def run_documented(self, page, containing):
        """Runs the page's one shell block that has this text, as it stands."""
        blocks = re.findall(r"```sh\n(.*?)```", (DEPLOY.parent / page).read_text(), re.DOTALL)
        (block,) = (each for each in blocks if containing in each)
        folder = self._home / "clone"
        folder.mkdir(exist_ok=True)
        if not (folder / "deploy").exists():
            (folder / "deploy").symlink_to(DEPLOY)
        programs = {
            "helm": [self.program],
            "kubectl": [find_binary("kubectl")],
            "numafit": ["env", f"PYTHONPATH={DEPLOY.parent}", sys.executable, "-m", "extender"],
        }
        functions = (f'{k}() {{ {shlex.join(map(str, v))} "$@"; }}\n' for k, v in programs.items())
        command = ["bash", "-e", "-c", "".join(functions) + block]
        return subprocess.run(
            command, env=self.environment, cwd=folder, capture_output=True, text=True
        )


def pick(objects, kind, name):
    (found,) = (
        each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name)
    )
    return found


def containers(spec):
    """By name, sidecars first."""
    return {each["name"]: each for each in (*spec.get("initContainers", ()), *spec["containers"])}
