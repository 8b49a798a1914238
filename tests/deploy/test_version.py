"""`pyproject.toml` has the version, and every copy agrees with it."""

import re
import tomllib

import yaml

from tests.commands import numafit
from tests.deploy.chart import CHART, DEPLOY

ROOT = DEPLOY.parent
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_the_command_prints_it():
    assert numafit("--version").out == f"numafit {VERSION}\n", "install the project again"


def test_the_chart_has_it():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION)


def test_every_image_tag_is_it():
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *DEPLOY.rglob("*")]
    tags = {
        (str(path.relative_to(ROOT)), tag)
        for path in paths
        if path.is_file()
        for tag in re.findall(r"(?:numafit|NUMAFIT-IMAGE):(\d+\.\d+[\w.-]*\w)", path.read_text())
    }
    assert ("deploy/manifests/scheduler.yaml", VERSION) in tags
    stale = sorted({path for path, tag in tags if tag != VERSION})
    assert not stale, f"change the image's tag in {', '.join(stale)}"
