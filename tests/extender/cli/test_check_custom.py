import json
from itertools import count, islice
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.cli.main import main
from extender.fields import Fields
from extender.objects.templates.kruise import stateful_set
from tests.custom_resources import (
    POD,
    argo,
    custom,
    job_set,
    kruise,
    leader_worker_set,
    pod,
    ray,
    ray_spec,
    replicated,
    runtime,
    train_job,
    training_job,
    unknown,
    volcano,
)

DATA = Path(__file__).parents[2] / "data" / "custom-resources"
FQDN = pod(setHostnameAsFQDN=True, subdomain="own")
BARE = pod(setHostnameAsFQDN=True)
NAMED = pod(setHostnameAsFQDN=True, subdomain="own", hostname="h" * 50)
UNIQUE = {"subdomainPolicy": "UniquePerReplica"}
LONG_DOMAIN = f"--cluster-domain={'d' * 60}"  # so that every FQDN is a fault, and is printed


@pytest.fixture
def check(tmp_path, capsys):
    def check(manifests, *flags):
        (tmp_path / "app.json").write_text(json.dumps(manifests))
        status = main(["check", "-f", str(tmp_path / "app.json"), *flags])
        return status, *capsys.readouterr()

    return check


def renamed(manifest, name):
    return manifest | {"metadata": manifest["metadata"] | {"name": name}}


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (job_set(replicated("w", NAMED, 11, completions=101)), ["x-w-10-100.x"]),
        (job_set(replicated("w", FQDN), network={"subdomain": "net"}), ["x-w-0-0.net"]),
        (job_set(replicated("w", FQDN), network={"enableDNSHostnames": False}), ["x-w-0-0.own"]),
        (job_set(replicated("w", BARE), network={"enableDNSHostnames": False}), []),
        (job_set(replicated("w", FQDN, completionMode="NonIndexed")), ["x-w-0-<random>.x"]),
        (leader_worker_set(11, FQDN, BARE, replicas=3), ["x-2.x", "x-2-10.x"]),
        (leader_worker_set(2, BARE, replicas=3, networkConfig=UNIQUE), ["x-2-1.x-2"]),
        (leader_worker_set(1, BARE), ["x-0.x"]),
        (training_job("PyTorchJob", {"Worker": 11}, FQDN), ["x-worker-10.own"]),
        (training_job("PyTorchJob", {"Worker": 11}, BARE), []),
        (training_job("TFJob", {"PS": 1}, NAMED), [f"{'h' * 50}.own"]),
        (training_job("MPIJob", {"Launcher": 1}, FQDN), ["x-launcher.own"]),
        (
            training_job("MPIJob", {"Launcher": 1, "Worker": 2}, NAMED, "v2beta1"),
            ["x-launcher.x", "x-worker-1.x"],
        ),
        (ray("RayCluster", **ray_spec(FQDN)), ["x-head-<random>.own", "x-gpu-worker-<random>.own"]),
        (
            ray("RayService", rayClusterConfig=ray_spec(FQDN, groupName="g" * 60)),
            ["x-<random>-head-<random>.own", f"x-<random>-{'g' * 60}-worker-<random>.own"],
        ),
        (argo("Rollout", template=FQDN), ["x-<hash>-<random>.own"]),
        (argo("Experiment", templates=[{"name": "a", "template": FQDN}]), ["x-a-<random>.own"]),
        (kruise("CloneSet", template=FQDN), ["x-<random>.own"]),
        (kruise("DaemonSet", template=FQDN), ["x-<random>.own"]),
        (
            kruise("StatefulSet", replicas=10, reserveOrdinals=[3], serviceName="s", template=FQDN),
            ["x-10.s"],
        ),
        (
            kruise(
                "AdvancedCronJob", template={"broadcastJobTemplate": {"spec": {"template": FQDN}}}
            ),
            ["x-<second>-<random>.own"],
        ),
        (volcano({"name": "t", "replicas": 2, "template": BARE}), []),
        (volcano({"name": "t", "replicas": 2, "template": BARE}, plugins={"mpi": []}), ["x-t-1.x"]),
        (volcano({"replicas": 1, "template": FQDN}, plugins={"svc": []}), ["x-default0-0.own"]),
    ],
    ids=lambda each: each["kind"] if isinstance(each, dict) else "",
)
def test_pods_are_named_as_their_operator_names_them(check, manifest, expected):
    _, out, err = check([manifest], "-o", "json", LONG_DOMAIN)
    faults = [fault for each in json.loads(out) for fault in each["faults"]]
    fqdns = [each["pattern"] for each in faults if each["rule"] == "fqdn"]
    assert [each.partition(".ml.svc.")[0] for each in fqdns] == expected
    assert "not checked" not in err


@pytest.mark.parametrize(
    ("manifest", "longest", "rule"),
    [
        (job_set(replicated("w", completions=10)), 63 - len("-w-0-9-abcde"), "operator-limit"),
        (job_set(replicated("w", completionMode="NonIndexed")), 63 - len("-w-0"), "operator-limit"),
        (job_set(replicated("w", BARE)), 18, "fqdn"),  # the name is in it twice
        (leader_worker_set(1), 52, "revision-label"),
        (leader_worker_set(2, replicas=11), 52 - len("-10"), "revision-label"),
        (training_job("MPIJob", {"Worker": 2}, POD, "v2beta1"), 63 - len("-worker-1"), "hostname"),
        (ray("RayCluster", **ray_spec()), 53, "operator-limit"),
        (ray("RayJob", rayClusterSpec=ray_spec()), 47, "operator-limit"),
        (ray("RayCronJob", jobTemplate={"rayClusterSpec": ray_spec()}), 36, "operator-limit"),
        (kruise("CloneSet", template=POD), 52, "revision-label"),
        (kruise("StatefulSet", template=POD), 52, "revision-label"),
    ],
    ids=lambda each: each["kind"] if isinstance(each, dict) else None,
)
def test_the_longest_name_passes_and_the_advice_leads_to_it(check, manifest, longest, rule):
    assert check([renamed(manifest, "x" * longest)])[:2] == (0, "")
    status, out, _ = check([renamed(manifest, "x" * (longest + 1))], "-o", "json")
    (fault,) = (fault for each in json.loads(out) for fault in each["faults"])
    assert (status, fault["rule"], fault["cut"]["metadata.name"]) == (1, rule, 1)


def test_advice_names_the_fields_of_the_custom_resource(check):
    jobs = replicated("w", BARE, completions=11)
    _, out, _ = check([job_set(jobs, network={"subdomain": "s" * 35})])
    assert "JobSet x/w: the FQDN" in out
    assert "Cut 1 character from spec.network.subdomain or the namespace" in out
    assert "keep spec.replicatedJobs[0].template.spec.completions at 10 or fewer" in out


def test_a_dot_may_not_reach_a_hostname(check):
    assert check([training_job("PyTorchJob", {"Worker": 1}, name="v1.2")])[0] == 0
    status, out, _ = check([training_job("MPIJob", {"Worker": 1}, POD, "v2beta1", name="v1.2")])
    assert status == 1
    assert "v1.2-worker-0 may not hold a dot" in out


def test_a_template_in_another_object_is_checked_under_the_name_that_refers_to_it(check):
    base = runtime(replicated("node", BARE, step="trainer"))
    assert " x-node-0-15.x.ml." in check([train_job(numNodes=16), base], LONG_DOMAIN)[1]
    rollout = argo("Rollout", workloadRef={"kind": "Deployment", "name": "web"})
    deployment = custom("apps/v1", "Deployment", "web", template=FQDN)
    assert " x-<hash>-<random>.own." in check([rollout, deployment], LONG_DOMAIN)[1]


@given(st.integers(0, 5), st.integers(1, 12), st.lists(st.tuples(*[st.integers(0, 8)] * 2)))
def test_reserved_ordinals_are_passed_over(start, replicas, spans):
    ranges = [f"{low}-{low + more}" if more else low for low, more in spans]
    reserved = {low + step for low, more in spans for step in range(more + 1)}
    *_, last = islice((each for each in count(start) if each not in reserved), replicas)
    spec = {"replicas": replicas, "ordinals": {"start": start}, "reserveOrdinals": ranges}
    (template,) = stateful_set(Fields({"spec": spec}), None)
    assert template.namings[0].last == last


@pytest.mark.parametrize(
    ("manifest", "notice"),
    [
        (unknown(template=FQDN), "Trainer x: not checked: how its pods are named is not known. It"),
        (unknown(parts=[leader_worker_set(2)]), "Trainer x/x/worker: not checked"),
        (train_job(resourcesPerNode={"limits": {"cpu": 1}}), "not checked: ClusterTrainingRuntime"),
        (unknown(image="app"), "Trainer x: skipped"),
        (unknown(predictor={"model": {"storageUri": "s"}}), "Trainer x: skipped"),
        (job_set(replicated("${ROLE}")), "render the template first"),
        (argo("Rollout", replicas="${N}", template=POD), "Rollout x: spec.replicas"),
        (argo("Rollout", name="${APP}", template=POD), "'${APP}' is a placeholder"),
        (kruise("StatefulSet", reserveOrdinals=["5-3"], template=POD), "reserveOrdinals[0]"),
        (argo("Rollout", replicas=3), "Rollout x: skipped: spec.template: has no containers"),
        (custom("app/v1", "Deployment", template=POD), "Deployment x: not checked"),
    ],
)
def test_what_is_not_checked_is_named_and_fails_under_strict(check, manifest, notice):
    status, _, err = check([manifest])
    assert status == 0
    assert notice in err
    assert err.endswith("0 checked, 0 denied, 1 not checked\n")
    assert check([manifest], "--strict")[0] == 1


BAD_COUNT = {"name": "b", "groupName": "b", "replicas": "${N}", "template": POD}
TASK = {"name": "a", "replicas": 1, "template": FQDN}


@pytest.mark.parametrize(
    "manifest",
    [
        job_set(replicated("${R}"), replicated("a")),
        job_set(replicated("b", replicas="${N}"), replicated("a")),
        training_job("TFJob", {"PS": "${N}", "Worker": 1}, FQDN),
        ray("RayCluster", **ray_spec() | {"workerGroupSpecs": [BAD_COUNT]}),
        argo("Experiment", templates=[BAD_COUNT, TASK]),
        volcano(BAD_COUNT, TASK),
    ],
    ids=lambda each: each["kind"],
)
def test_a_placeholder_in_one_role_hides_no_denial_of_another(check, manifest):
    status, _, err = check([renamed(manifest, "x" * 70)])
    assert status == 1
    assert err.endswith("1 checked, 1 denied, 1 not checked\n")


def test_strict_passes_beside_objects_that_have_no_pods(check):
    nodes = unknown("NodePool", limits={"cpu": 1000})
    volume = unknown("Volume", resources={"requests": {"storage": "1Gi"}})
    status, _, err = check(
        [unknown("Certificate"), nodes, volume, leader_worker_set(2)], "--strict"
    )
    assert status == 0
    assert "no pod template: Certificate x" in err


def test_a_rollout_and_a_leader_worker_set_with_long_names_are_denied(capsys):
    assert main(["check", "-f", str(DATA / "long-names.yaml"), "-o", "json"]) == 1
    results = json.loads(capsys.readouterr().out)
    lengths = [[fault["length"] for fault in each["faults"]] for each in results]
    assert lengths == [[], [78], [65], [67]]
