"""The alert rules under promtool, and every query on a real Prometheus that scrapes numafit."""

import json
import re
import subprocess
from functools import partial
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from tests.deploy.chart import DEPLOY
from tests.extender.recommender.monitoring import prometheus
from tests.lab import make_nrt, object_path, wait_for
from tests.lab.kubelet import Node, agent_on
from tests.rig import cpu_zones, cpus, machine

ALERTS = DEPLOY / "monitoring/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
PANELS = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
# What is not from `serve`.
AGENTS_OWN = re.compile(r"numafit_agent_(?!nodes)")

BUCKET = 'numafit_request_duration_seconds_bucket{{verb="filter",le="{}"}}'.format
# For each alert: the labels that it fires with, and each series when healthy and when not.
CASES = {
    "NumafitDown": (
        {},
        {'numafit_ready{pod="a"}': ("0x30", "0x30"), 'numafit_ready{pod="b"}': ("1x30", "1x5")},
    ),
    "NumafitWatchStale": (
        {"resource": "pods"},
        {'numafit_watch_stale{resource="pods"}': ("0x17 1x3", "1x30")},
    ),
    "NumafitResourceMissing": (
        {"resource": "noderesourcetopologies"},
        {'numafit_watch_missing{resource="noderesourcetopologies"}': ("0x30", "1x30")},
    ),
    "NumafitPodsRefusedForLong": ({}, {"numafit_longest_wait_seconds": ("0x8 0+60x20", "0+60x30")}),
    "NumafitGangWaitsForLong": (
        {},
        {"numafit_longest_gang_wait_seconds": ("0+60x30", "3000+60x30")},
    ),
    "NumafitGangInvalid": (
        {},
        {
            'numafit_waiting_gangs{code="GangInvalid"}': ("0x30", "1x30"),
            'numafit_waiting_gangs{code="GangDoesNotFit"}': ("1x30", "1x30"),
        },
    ),
    "NumafitGangTimedOut": (
        {},
        {'numafit_gang_attempts_total{result="timed_out"}': ("0x15 1x15", "0+1x30")},
    ),
    "NumafitEvictionsFailing": (
        {},
        {
            'numafit_evictions_total{result="refused"}': ("0x15 2x15", "0+2x30"),
            'numafit_evictions_total{result="evicted"}': ("0+9x30", "0x30"),
        },
    ),
    "NumafitKubeletRefusedPod": (
        {"reason": "SMT"},
        {
            'numafit_kubelet_refusals_total{reason="SMT",verdict="yes"}': ("3x30", "0x15 1x15"),
            'numafit_kubelet_refusals_total{reason="SMT",verdict="unasked"}': ("0+1x30", "0x30"),
        },
    ),
    "NumafitTopologyBehind": ({}, {"numafit_longest_topology_lag_seconds": ("60x30", "0+60x30")}),
    "NumafitTopologyMismatch": (
        {"kind": "figures"},
        {'numafit_mismatched_nodes{kind="figures"}': ("0x30", "1x30")},
    ),
    "NumafitFaults": (
        {"part": "node"},
        {'numafit_faults_total{part="node"}': ("3x30", "0x15 1x15")},
    ),
    "NumafitMalformedObjects": (
        {"kind": "Node"},
        {'numafit_malformed_objects{kind="Node"}': ("0x30", "1x30")},
    ),
    "NumafitRequestErrors": (
        {"verb": "bind"},
        {
            'numafit_request_errors_total{verb="bind"}': ("0+1x30", "0+10x30"),
            'numafit_request_duration_seconds_count{verb="bind"}': ("0+100x30", "0+100x30"),
        },
    ),
    "NumafitBindingsFailing": (
        {},
        {
            'numafit_binds_total{result="unknown"}': ("0+1x30", "0+5x30"),
            'numafit_binds_total{result="refused"}': ("0+9x30", "0+9x30"),
        },
    ),
    "NumafitSlow": (
        {},
        {
            BUCKET("1.0"): ("0+999x30", "0+900x30"),
            BUCKET("2.5"): ("0+1000x30", "0+1000x30"),
            BUCKET("+Inf"): ("0+1000x30", "0+1000x30"),
        },
    ),
    "NumafitAgentStateUnused": (
        {"state": "stale"},
        {
            'numafit_agent_nodes{state="stale"}': ("0x17 1x3", "1x30"),
            'numafit_agent_nodes{state="exact"}': ("9x30", "9x30"),
        },
    ),
    "NumafitAgentStoodDown": (
        {},
        {
            'numafit_agent_nodes{state="stood_down"}': ("0x30", "0x10 1x20"),
            'numafit_agent_stood_down{node="a"}': ("0x30", "1x12"),
        },
    ),
    "NumafitAgentPartial": (
        {"part": "settings"},
        {'numafit_agent_missing{part="settings"}': ("0x30", "1x30")},
    ),
    "NumafitAgentFailing": ({}, {"numafit_agent_failures_total": ("0+1x30", "0+60x30")}),
    "NumafitPredictionsWrong": (
        {},
        {
            'numafit_predictions_total{result="wrong",policy="restricted"}': ("0+1x30", "0+3x30"),
            'numafit_predictions_total{result="right",policy="restricted"}': ("0+20x30",) * 2,
            'numafit_predictions_total{result="wrong",policy="none"}': ("0+20x30",) * 2,
        },
    ),
}


def promtool_case(alert, firing):
    labels, series = CASES[alert]
    rule = RULES[alert]
    summary = re.sub(
        r"{{ \$labels.(\w+) }}", lambda m: labels[m[1]], rule["annotations"]["summary"]
    )
    fired = {"exp_labels": labels | rule["labels"], "exp_annotations": {"summary": summary}}
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": both[firing]} for name, both in series.items()],
        "alert_rule_test": [
            {"alertname": alert, "eval_time": "20m", "exp_alerts": [fired] * firing}
        ],
    }


def test_each_alert_fires_on_trouble_and_only_then(binary, tmp_path):
    tests = [promtool_case(alert, firing) for alert in RULES for firing in (False, True)]
    cases = tmp_path / "cases.yaml"
    cases.write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    for arguments in (["check", "rules", ALERTS], ["test", "rules", cases]):
        result = subprocess.run([binary("promtool"), *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def cause_some_of_everything(control, numafit):
    def bind(pod, node):
        assert numafit.filter(pod, [node])["NodeNames"] == [node]
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        call = {"PodName": name, "PodNamespace": "default", "PodUID": uid, "Node": node}
        assert numafit.post("/bind", call).json() == {"Error": ""}

    waiting, observed = (control.create(cpus(name, 6, uid="")) for name in ("waiting", "observed"))
    assert numafit.filter(waiting, ["strict"])["NodeNames"] == []
    control.apply(make_nrt("strict", cpu_zones(7, 4)))
    wait_for(lambda: control.get(waiting)["metadata"].get("annotations"), "the retry")
    bind(waiting, "strict")
    bind(observed, "canary")
    refusal = {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}}
    control.api.patch(f"{object_path(observed)}/status", refusal)


@pytest.fixture(scope="session")
def program(binary):
    """Prometheus, fetched before a test enters the kubelets' private network."""
    return binary("prometheus")


def query(url, expression):
    text = urlencode({"query": re.sub(r"\$__(rate_interval|range)", "5m", expression)})
    with build_opener(ProxyHandler({})).open(f"{url}/api/v1/query?{text}") as reply:
        return json.load(reply)["data"]["result"]


def unanswered(url, of_agent):
    """The dashboard's queries, and the names in them and in the rules, that find nothing."""
    expressions = [rule["expr"] for rule in RULES.values()]
    names = re.findall(r"\b(?:numafit|process)_\w+", " ".join(expressions + QUERIES))
    asked = {each for each in (*QUERIES, *names) if bool(AGENTS_OWN.search(each)) == of_agent}
    assert asked
    return [each for each in asked if not query(url, each)]


def undocumented(exposition):
    manual = (DEPLOY.parent / "docs/monitoring.md").read_text()
    names = re.findall(r"^# TYPE numafit_(\w+)(?<!_created) ", exposition, re.MULTILINE)
    return [name for name in (*names, *RULES) if f"`{name}" not in manual]


def test_every_query_finds_its_metrics(control, start_numafit, program, tmp_path):
    control.create(*machine("strict", 4, 4), *machine("canary", 4, 4, labels={"pool": "canary"}))
    config = tmp_path / "numafit.yaml"
    config.write_text("nodePools: [{selector: {pool: canary}, mode: observe}]")
    serve = ("serve", "--kubeconfig", control.kubeconfig, "--config", config)
    numafit = start_numafit(*serve, status_port=True)
    target = f"http://127.0.0.1:{numafit.status_port}"
    with prometheus(program, tmp_path, target) as url:
        ask = partial(query, url)
        cause_some_of_everything(control, numafit)
        wait_for(lambda: ask('rate(numafit_kubelet_refusals_total{verdict="no"}[5m])'), "scrapes")
        assert unanswered(url, of_agent=False) == []
        assert not ask(RULES["NumafitDown"]["expr"])

    exposition = numafit.get("/metrics").text
    assert not re.search(
        r'(?<!kind=)(?<!result=)"(default/)?(strict|canary|waiting|observed)"', exposition
    )
    assert undocumented(exposition) == []


def test_every_query_about_agents_finds_its_metrics(program, kubelet_control, tmp_path):
    with (
        Node(kubelet_control, "n") as node,
        agent_on(kubelet_control, node) as agent,
        prometheus(program, tmp_path, agent.url) as url,
    ):
        wait_for(lambda: query(url, "rate(numafit_agent_writes_total[5m])"), "scrapes")
        assert unanswered(url, of_agent=True) == []
        assert undocumented(agent.get("/metrics").text) == []
