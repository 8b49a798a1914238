"""What `numafit discover` prints, as Helm reads it. The guide's command runs on real kubelets."""

import random

import pytest

from extender.config.loader import read_config
from extender.discover.pools import Pool
from extender.discover.text import as_values
from tests.deploy.chart import CHART, IMAGES, pick

NOT_PLAINLY_TEXT = [
    "y",
    "n",
    "N",
    "no",
    "true",
    "null",
    "",
    "1e3",
    "08",
    "0o7",
    "0x1F",
    "1_0",
    "1.10",
]


def test_a_label_that_looks_like_a_number_or_a_boolean_stays_text(helm, tmp_path):
    chance = random.Random(1)
    drawn = ["".join(chance.choices("018exobnyNY", k=chance.randint(1, 4))) for _ in range(200)]
    texts = list(dict.fromkeys([*NOT_PLAINLY_TEXT, *drawn]))
    pools = [{"name": each or "empty", "selector": {each or "empty": each}} for each in texts]
    (tmp_path / "pools.yaml").write_text(as_values([Pool(each, ("n",)) for each in pools]))

    objects = helm.render(f"--values={tmp_path}/pools.yaml")

    config = read_config(
        "", pick(objects, "ConfigMap", "numafit-scheduler")["data"]["numafit.yaml"]
    )
    assert [{"name": e.name, "selector": e.selector} for e in config.node_pools] == pools


@pytest.mark.parametrize("flag", ["--values=", "--set-file=config="])
def test_the_plain_output_is_refused_with_advice(helm, tmp_path, flag):
    (tmp_path / "pools.yaml").write_text("nodePools: [{name: a}]")
    options = ("--kube-version=1.34.3", IMAGES, f"{flag}{tmp_path}/pools.yaml")
    result = helm.attempt("template", "numafit", CHART, *options)
    assert (result.returncode, "numafit discover -o helm" in result.stderr) == (1, True)
