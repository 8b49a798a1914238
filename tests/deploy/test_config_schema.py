"""The chart refuses the configurations that `serve` would refuse, and installs the others."""

import copy
import json
import re
from functools import reduce
from operator import getitem

import pytest
import yaml

from extender.config.loader import load_config, parse_config
from extender.errors import InputError
from extender.fields import Fields
from policies.scoring import Strategy
from tests.deploy.chart import CHART, IMAGES, pick

KUBELET = {
    "topologyManagerPolicy": "restricted",
    "topologyManagerScope": "pod",
    "topologyManagerPolicyOptions": {
        "prefer-closest-numa-nodes": "true",
        "max-allowable-numa-nodes": "16",
    },
    "cpuManagerPolicy": "static",
    "cpuManagerPolicyOptions": {
        "full-pcpus-only": "true",
        "distribute-cpus-across-numa": "false",
        "align-by-socket": "false",
    },
    "memoryManagerPolicy": "Static",
    "reservedSystemCPUs": "0-1,32",
}
POOL = {
    "name": "gpu",
    "selector": {"example.com/pool": "gpu"},
    "threadsPerCore": 2,
    "threadNumbering": "adjacent",
    "zonesPerSocket": 2,
    "kubeletVersion": "v1.36.0",
    "mode": "enforce",
    "zonePreemption": False,
    "kubelet": KUBELET,
}
EVERY_KEY = {
    "nodePools": [POOL, {"kubelet": {"kubeletconfig": {"cpuManagerPolicy": "static"}}}],
    "mode": "observe",
    "scoring": {
        "strategy": "MostAllocated",
        "weights": {"cpu": 1, "memory": 1, "hugepages-1Gi": 0, "example.com/gpu": 3},
        "imageLocality": {"weight": 10, "ignoredHandlers": ["kata"]},
    },
    "shortlist": 50,
    "probeOverhead": {"cpu": "10m", "memory": "1Mi"},
    "exporterPeriod": "1m30s",
    "zonePreemption": True,
    "httpTimeout": "45s",
}
LOOSELY_WRITTEN = """
mode: ""
shortlist: "50"
exporterPeriod: " 0.5h "
probeOverhead: {cpu: 0.01, memory: 1e6}
scoring: {strategy: null, weights: {cpu: "2.0", memory: null}, imageLocality: null}
nodePools:
  - null
  - {name: 7, selector: {gpu: true, rack: 12, spare: null}, threadsPerCore: 2.0, kubelet: null}
  - threadsPerCore: "2"
    kubelet:
      kind: KubeletConfiguration
      maxPods: 250
      cpuManagerReconcilePeriod: 10s
      reservedMemory: []
      systemReserved: {}
      memorySwap: {}
      reservedSystemCPUs: 0
      topologyManagerPolicyOptions: {prefer-closest-numa-nodes: 1, max-allowable-numa-nodes: 8}
      cpuManagerPolicyOptions: {full-pcpus-only: true, align-by-socket: "Off", newer: "x"}
  - kubelet: {cpuManagerPolicyOptions: {distribute-cpus-across-cores: "true"}}
  - kubelet: {kind: KubeletConfig, spec: {kubeletConfig: {cpuManagerPolicy: Static}}}
  - kubelet: {cpuManagerPolicy: unread, kubeletconfig: {reservedSystemCPUs: "0 - 1, 4"}}
"""


def places(value, path=()):
    """The path of everything in a configuration, with what stands there."""
    yield path, value
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def with_value(path, value):
    config = copy.deepcopy(EVERY_KEY)
    reduce(getitem, path[:-1], config)[path[-1]] = value
    return config


def complaint_of_serve(config):
    try:
        parse_config(Fields(config))
    except InputError as error:
        return str(error)
    return ""


@pytest.fixture
def complaint_of_helm(helm, tmp_path):
    def attempt(config, *options):
        (values := tmp_path / "values.json").write_text(json.dumps({"config": config}))
        options = (IMAGES, f"--values={values}", "--kube-version=1.34.3", *options)
        result = helm.attempt("template", "numafit", CHART, *options)
        return result.stderr if result.returncode else ""

    return attempt


def test_an_unknown_key_is_refused_and_named_wherever_serve_refuses_it(complaint_of_helm):
    for path, section in places(EVERY_KEY):
        if isinstance(section, dict):
            config = with_value((*path, "tpyo"), 1)
            of_serve = complaint_of_serve(config)
            assert ("tpyo" in complaint_of_helm(config)) == bool(of_serve), path
            valid = re.search(r"valid here: (.*)\)", of_serve)
            if valid and 1 not in path:  # so that a new key cannot be left out of the schema
                assert set(valid[1].split(", ")) == section.keys()


def test_a_shortlist_may_be_auto(complaint_of_helm):
    assert (
        complaint_of_helm({"shortlist": "auto"}) == complaint_of_serve({"shortlist": "auto"}) == ""
    )


def test_a_mistyped_value_is_refused_wherever_serve_refuses_it(complaint_of_helm):
    for path, value in places(EVERY_KEY):
        if path:
            config = with_value(path, f"{value}x")
            assert bool(complaint_of_helm(config)) == bool(complaint_of_serve(config)), path


@pytest.mark.parametrize("config", [EVERY_KEY, yaml.safe_load(LOOSELY_WRITTEN), None])
def test_what_serve_accepts_reaches_it(helm, tmp_path, config):
    (values := tmp_path / "values.json").write_text(json.dumps({"config": config}))
    data = pick(helm.render(f"--values={values}"), "ConfigMap", "numafit-scheduler")["data"]
    (rendered := tmp_path / "numafit.yaml").write_text(data["numafit.yaml"])
    given = {"httpTimeout": "30s", **config} if config else None
    assert load_config(str(rendered)) == parse_config(Fields(given))


def test_a_typo_does_not_stop_numafit_from_being_taken_out(complaint_of_helm):
    config = {"nodePool": [], "nodePools": [{"kubelet": {"cpuManagerPolcy": "static"}}]}
    assert not complaint_of_helm(config, "--set=scheduler.extender=false")


@pytest.mark.parametrize(
    ("kubelet", "meant"),
    [
        ({"topologyManagerPolcy": "restricted"}, "topologyManagerPolicy"),
        ({"cpu-manager-policy": "static"}, "cpuManagerPolicy"),
        ({"kubeletconfig": {"reservedSystemCpus": "0"}}, "reservedSystemCPUs"),
        ({"cpuManagerPolicyOptions": {"full-pcpu-only": "true"}}, "full-pcpus-only"),
    ],
)
def test_a_near_miss_of_a_kubelet_setting_is_refused(complaint_of_helm, kubelet, meant):
    assert f'did you mean "{meant}"' in complaint_of_helm({"nodePools": [{"kubelet": kubelet}]})


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("exporterPeriod",), "999ms"),
        (("exporterPeriod",), "1d1s"),
        (("scoring", "weights"), {"cpu": 0, "memory": None}),
        (("nodePools", 0, "name"), "pool-2"),
        (("nodePools", 0, "threadsPerCore"), "16"),
        (("nodePools", 0, "kubelet", "reservedSystemCPUs"), "0,10-9"),
        (
            ("nodePools", 0, "kubelet", "topologyManagerPolicyOptions", "max-allowable-numa-nodes"),
            "4",
        ),
    ],
)
def test_a_value_out_of_range_is_refused_by_both(complaint_of_helm, path, value):
    config = with_value(path, value)
    assert path[-1] in complaint_of_serve(config)
    assert path[-1] in complaint_of_helm(config)


@pytest.mark.parametrize(
    ("names", "collide"),
    [
        ([0, False, "pool-1", "pool-2", None, None, "", ""], False),
        ([0, "0"], True),
        ([False, "false"], True),
    ],
)
def test_zero_and_false_are_names_of_pools(complaint_of_helm, names, collide):
    config = {"nodePools": [{"name": each} for each in names]}
    for complaint in (complaint_of_serve(config), complaint_of_helm(config)):
        assert (bool(complaint), "also called" in complaint) == (collide, collide)


def test_the_chart_knows_every_strategy(complaint_of_helm):
    for strategy in Strategy:
        assert not complaint_of_helm({"scoring": {"strategy": strategy.value}}), strategy
