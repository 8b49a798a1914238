import json
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from extender.cli.main import main
from extender.files.documents import objects_in
from extender.objects.pods import is_per_node
from extender.objects.workloads import workloads_in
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
from tests.damage import damaged

DATA = Path(__file__).parents[2] / "data" / "custom-resources"
BROKEN = {"spec": {"containers": [{"image": "app", "resources": {"limits": {"cpu": "many"}}}]}}
DEPLOYMENT = custom("apps/v1", "Deployment", "web", replicas=0, template=POD)
TORCH = runtime(replicated("fetch"), replicated("node", step="trainer"), numNodes=2)
MPI_JOBS = replicated("launcher", step="trainer"), replicated("node")


def read(*objects):
    errors, skipped = [], []
    documents = list(objects_in("in.json", "\n".join(map(json.dumps, objects))))
    workloads = workloads_in(documents, None, errors.append, skipped.append)
    return workloads, list(map(str, errors)), skipped


def counts(workloads):
    return {each.name: each.replicas for each in workloads}


COUNTS = [
    (
        job_set(replicated("a"), replicated("b", replicas=3, parallelism=4, completions=2)),
        {"x/a": 1, "x/b": 6},
    ),
    (leader_worker_set(4, leader=POD, replicas=3), {"x/leader": 3, "x/worker": 9}),
    (leader_worker_set(4, replicas=3), {"x/worker": 12}),
    (leader_worker_set(None, leader=POD), {"x/leader": 1, "x/worker": 0}),
    (training_job("TFJob", {"PS": None, "Worker": 5}), {"x/PS": 1, "x/Worker": 5}),
    (training_job("MPIJob", {"Launcher": None, "Worker": None}), {"x/Launcher": 1, "x/Worker": 0}),
    (TORCH, {"torch/fetch": 0, "torch/node": 0}),
    (ray("RayCluster", **ray_spec(replicas=3, numOfHosts=4)), {"x/head": 1, "x/gpu": 12}),
    (ray("RayCluster", **ray_spec(replicas=3, suspend=True)), {"x/head": 1, "x/gpu": 0}),
    (ray("RayService", rayClusterConfig=ray_spec(minReplicas=2)), {"x/head": 1, "x/gpu": 2}),
    (
        ray("RayJob", rayClusterSpec=ray_spec(replicas=9, maxReplicas=5), submitterPodTemplate=POD),
        {"x/head": 1, "x/gpu": 5, "x/submitter": 1},
    ),
    (ray("RayCronJob", jobTemplate={"rayClusterSpec": ray_spec()}), {"x/head": 1, "x/gpu": 0}),
    (argo("Experiment", templates=[{"name": "a", "replicas": 2, "template": POD}]), {"x/a": 2}),
    (kruise("CloneSet", replicas=5, template=POD), {"x": 5}),
    (kruise("StatefulSet", replicas=5, reserveOrdinals=[1, "3-4"], template=POD), {"x": 5}),
    (kruise("BroadcastJob", parallelism="10%", template=POD), {"x": 1}),
    (
        kruise(
            "AdvancedCronJob",
            template={"jobTemplate": {"spec": {"parallelism": 3, "template": POD}}},
        ),
        {"x": 3},
    ),
    (
        kruise(
            "UnitedDeployment",
            replicas=6,
            template={"cloneSetTemplate": {"spec": {"template": POD}}},
        ),
        {"x": 6},
    ),
    (
        volcano({"name": "ps", "replicas": 2, "template": POD}, {"template": POD}),
        {"x/ps": 2, "x/default1": 0},
    ),
    (job_set(replicated("a"), replicated("a", replicas=2)), {"x/a#1": 1, "x/a#2": 2}),
    (unknown(podTemplate=POD, instances=3), {"x": 3}),
    (unknown(template=POD, replicas={"min": 1}), {"x": 1}),
    (
        unknown(replicas=2, roles=[{"name": "decode", "replicas": 3, "template": POD}]),
        {"x/decode": 6},
    ),
    (
        unknown(redisSpec={"podSpec": POD["spec"]}, pools=[{"template": POD}]),
        {"x/redis": 1, "x/pools-0": 1},
    ),
    (unknown(probe={"count": 10, "job": {"spec": {"template": POD}}}), {"x/probe": 1}),
    (
        unknown(parts=[{"template": leader_worker_set(2, name="y")}, {"template": DEPLOYMENT}]),
        {"x/y/worker": 2, "x/web": 0},
    ),
    (unknown(roles=[{"name": "a", "spec": leader_worker_set(3)["spec"]}]), {"x/a/worker": 3}),
    (unknown(template=POD) | {"status": {"template": POD}}, {"x": 1}),
]


@pytest.mark.parametrize(("manifest", "expected"), COUNTS, ids=lambda each: each.get("kind", ""))
def test_each_template_has_its_own_name_and_count(manifest, expected):
    workloads, errors, skipped = read(manifest)
    assert (counts(workloads), errors, skipped) == (expected, [], [])
    assert all(each.pod.child("spec").items("containers")[0]["image"] for each in workloads)


def test_a_guessed_count_is_explained():
    (found,), _, _ = read(unknown(replicas=2, group={"parallelism": 3, "template": POD}))
    assert "6 pods counted, going by spec.replicas and spec.group.parallelism" in found.notices[0]


def test_an_operator_s_daemon_set_is_on_each_node_but_is_not_the_built_in_one():
    (found,), _, _ = read(kruise("DaemonSet", template=POD))
    assert found.per_node
    assert not is_per_node(found.pod.child("metadata"))


@pytest.mark.parametrize(
    ("base", "trainer", "expected", "with_gpu"),
    [
        (TORCH, {}, {"x/fetch": 1, "x/node": 2}, ["x/node"]),
        (TORCH, {"numNodes": 8}, {"x/fetch": 1, "x/node": 8}, ["x/node"]),
        (
            runtime(*MPI_JOBS, mpi={"runLauncherAsNode": True}),
            {"numNodes": 8},
            {"x/launcher": 1, "x/node": 7},
            ["x/launcher", "x/node"],
        ),
        (None, {"numNodes": 8}, {"x/node": 8}, ["x/node"]),
    ],
)
def test_a_train_job_is_made_from_its_runtime(base, trainer, expected, with_gpu):
    job = train_job(resourcesPerNode={"limits": {"nvidia.com/gpu": 2}}, **trainer)
    workloads = [each for each in read(job, base)[0] if each.kind == "TrainJob"]
    assert counts(workloads) == expected
    assert [each.name for each in workloads if "gpu" in json.dumps(each.pod.raw)] == with_gpu
    assert any("'torch' is not in the input" in each for each in workloads[0].notices) == (not base)


def test_a_train_job_replaces_only_the_amounts_that_it_gives():
    template = pod(containers=[{"name": "node", "resources": {"limits": {"cpu": 1, "memory": 5}}}])
    base = runtime(replicated("node", template, step="trainer"))
    found = read(train_job(resourcesPerNode={"limits": {"cpu": 4}}), base)[0][0]
    (container,) = found.pod.child("spec").children("containers")
    assert container.child("resources").amounts("limits") == {"cpu": 4000, "memory": 5}


def test_a_rollout_takes_the_template_that_it_refers_to_in_its_own_namespace():
    rollout = argo("Rollout", replicas=4, workloadRef={"kind": "Deployment", "name": "web"})
    assert counts(read(rollout, DEPLOYMENT)[0]) == {"x": 4, "web": 0}
    rollout_with_both = argo("Rollout", template=POD, **rollout["spec"])
    assert counts(read(rollout_with_both)[0]) == {"x": 4}
    elsewhere = DEPLOYMENT | {"metadata": {"name": "web", "namespace": "other"}}
    assert "Deployment 'web' is not in the input" in read(rollout, elsewhere)[2][0]


@pytest.mark.parametrize(
    ("manifest", "notice"),
    [
        (train_job(), "TrainJob x: skipped: spec.runtimeRef: ClusterTrainingRuntime 'torch' is"),
        (ray("RayJob", clusterSelector={"a": "b"}), "runs on an existing RayCluster"),
        (job_set(), "JobSet x: skipped: it may run containers"),
        (unknown(driver={"image": "spark"}), "Trainer x: skipped: it may run containers"),
        (kruise("SidecarSet", **POD["spec"]), "SidecarSet x: skipped"),
        (unknown("ClusterPolicy", rules=[{"pattern": POD}]), "ClusterPolicy x: skipped"),
        (unknown(trial={"template": BROKEN}), "skipped: spec.trial.template.spec.containers[0]"),
        (custom("v1", "Template", objects=[DEPLOYMENT]), "skipped: spec.objects[0].spec.template"),
        (custom("foo.sigs.k8s.io/v1", "Runner", image="i"), "Runner x: skipped: it may run"),
        (custom("gateway.networking.k8s.io/v1", "Gateway"), "no pod template: Gateway x"),
        (unknown("Certificate", dnsNames=[]), "as they hold no pod template: Certificate x"),
    ],
)
def test_what_is_skipped_is_named(manifest, notice):
    workloads, errors, (only,) = read(manifest, DEPLOYMENT)
    assert (counts(workloads), errors) == ({"web": 0}, [])
    assert notice in only


def test_a_template_under_a_misspelt_key_is_named():
    spec = ray_spec()
    spec["workerGroupSpec"] = spec.pop("workerGroupSpecs")
    workloads, _, (only,) = read(ray("RayCluster", **spec))
    assert counts(workloads) == {"x/head": 1}
    assert "skipped: spec.workerGroupSpec[0].template.spec: has containers" in only


def test_kinds_of_kubernetes_that_have_no_pods_need_no_notice():
    definition = custom("apiextensions.k8s.io/v1", "CustomResourceDefinition", default=POD)
    role = custom("rbac.authorization.k8s.io/v1", "Role")
    assert read(definition, role, custom("v1", "LimitRange", limits=[])) == ([], [], [])


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (leader_worker_set(2) | {"apiVersion": None}, "is leaderworkerset.x-k8s.io"),
        (leader_worker_set(2) | {"kind": None}, "is missing; write one of LeaderWorkerSet"),
        (unknown(template=BROKEN), "'many' is not a quantity"),
        (unknown(jobTemplate={"spec": {"template": BROKEN}}), "'many' is not a quantity"),
        (unknown(jobTemplate=custom("batch/v1", "Job", template=BROKEN)), "'many' is not a"),
        (unknown(template={"spec": {"containers": ["${APP}"]}}), "containers[0]"),
        (unknown(template=POD, replicas=-1), "spec.replicas: got -1"),
        (unknown(template=POD, replicas="${{N}}"), "spec.replicas: expected a whole number"),
    ],
)
def test_a_mistake_is_an_error_that_costs_only_its_object(manifest, cause):
    workloads, (only,), _ = read(manifest, DEPLOYMENT)
    assert counts(workloads) == {"web": 0}
    assert cause in only


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (argo("Rollout", replicas=3), "Rollout x: spec.template.spec.containers: is missing"),
        (job_set(replicated("a", replicas=-1)), "spec.replicatedJobs[0].replicas: got -1"),
        (job_set(replicated("a", {})), "template.spec.containers: is missing"),
        (leader_worker_set(0), "size: counts the leader too"),
        (leader_worker_set("{{ .size }}"), "unrendered template"),
        (leader_worker_set(2) | {"kind": "leaderworkerset"}, "write LeaderWorkerSet"),
        (train_job(resourcesPerNode={"limits": {"cpu": "x"}}), "resourcesPerNode.limits.cpu"),
    ],
)
def test_without_a_template_in_the_usual_place_it_is_a_notice(manifest, cause):
    workloads, errors, (only,) = read(manifest, DEPLOYMENT)
    assert (counts(workloads), errors) == ({"web": 0}, [])
    assert cause in only


def test_a_bad_template_does_not_hide_its_siblings():
    workloads, _, (only,) = read(job_set(replicated("a", BROKEN), replicated("b")))
    assert counts(workloads) == {"x/b": 1}
    assert "spec.replicatedJobs[0].template" in only


@pytest.mark.parametrize(
    "role", [{"resources": {"limits": {"cpu": 64}}}, {"instances": 5, "cores": 12}, {"count": 3}]
)
def test_a_role_without_a_template_is_named_beside_those_that_are_read(role):
    storage = {"resources": {"requests": {"storage": "1Gi"}}}
    manifest = unknown(image="i", roles=[{"name": "a", "template": POD, "claim": storage}, role])
    workloads, _, (only,) = read(manifest)
    assert counts(workloads) == {"x/a": 1}
    assert "skipped: spec.roles[1]: may run pods" in only


@pytest.mark.parametrize(
    ("manifest", "notice"),
    [
        (unknown(**POD["spec"]), "skipped: spec.containers[0]: may run pods"),
        (unknown(hook=custom("batch/v1", "Job", parallelism="${P}")), "spec.hook.spec.parallelism"),
        (unknown(resources={"limits": {"cpu": 12}}), "spec.resources: is not counted"),
        (kruise("StatefulSet", reserveOrdinals=["${X}"]), "reserveOrdinals[0]"),
        (kruise("StatefulSet", reserveOrdinals=["5-3"]), "reserveOrdinals[0]"),
        (argo("rollout"), "write Rollout"),
        (job_set(), "the rules of this kind are not known"),
    ],
)
@pytest.mark.parametrize("template", [POD, POD | {"kind": "Pod"}], ids=["plain", "with a kind"])
def test_a_template_in_the_usual_place_is_read_whatever_stands_beside_it(
    manifest, notice, template
):
    spec = manifest["spec"] | {"replicas": 5, "template": template}
    workloads, errors, skipped = read(manifest | {"spec": spec})
    assert (counts(workloads), errors) == ({"x": 5}, [])
    assert sum(notice in each for each in (*workloads[0].notices, *skipped)) == 1


def test_a_template_in_the_usual_place_keeps_the_objects_name():
    assert list(counts(read(unknown(podTemplate=POD, template=POD))[0])) == ["x", "x/#2"]


def test_the_resources_of_a_rollout_strategy_need_no_notice():
    strategy = {"resources": {"limits": {"cpu": 1}}}
    (found,), _, skipped = read(unknown("DeploymentConfig", template=POD, strategy=strategy))
    assert (len(found.notices), skipped) == (1, [])


SIZED = pod(containers=[{"name": "a", "resources": {"limits": {"cpu": 2}}}])
TASK_MANAGER = {"resource": {"cpu": 12, "memory": "2g"}}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"executor": {"cores": 12, "instances": 5, "template": POD}}, "executor.cores"),
        ({"executor": {"cores": 12, "template": SIZED}}, "executor.cores"),
        ({"podTemplate": POD, "taskManager": TASK_MANAGER}, "taskManager.resource"),
        ({"taskManager": TASK_MANAGER | {"podTemplate": POD}}, "taskManager.resource"),
        ({"resources": {"limits": {"cpu": 12}}, "override": {"template": POD}}, "resources"),
    ],
)
def test_a_template_that_its_operator_fills_in_is_skipped(spec, field):
    workloads, errors, skipped = read(unknown(**spec))
    assert (workloads, errors) == ([], [])
    assert f"its requests may come from spec.{field}, which is not read" in skipped[0]


def test_amounts_in_another_part_are_named_beside_a_template_that_has_its_own():
    workloads, _, (only,) = read(unknown(podTemplate=SIZED, taskManager=TASK_MANAGER))
    assert counts(workloads) == {"x": 1}
    assert "skipped: spec.taskManager: may run pods" in only


def test_a_policy_with_a_plain_template_is_a_workload():
    assert counts(read(unknown("BackupPolicy", replicas=2, template=POD))[0]) == {"x": 2}


SAMPLES = [
    *([each] for each, _ in COUNTS),
    [train_job(numNodes=2, resourcesPerNode={"limits": {"cpu": 1}}), TORCH],
    [argo("Rollout", workloadRef={"kind": "Deployment", "name": "web"}), DEPLOYMENT],
]


@given(st.sampled_from(SAMPLES).flatmap(damaged))
def test_any_damage_leaves_other_objects_alone(tmp_path_factory, objects):
    objects = [each for each in objects if isinstance(each, dict)]
    objects.append(custom("apps/v1", "Deployment", "other", template=POD))
    assume("\\ud800" not in json.dumps(objects))  # that is no JSON, and costs the whole file
    assert read(*objects)[0][-1].name == "other"
    file = tmp_path_factory.getbasetemp() / "damaged.json"
    file.write_text(json.dumps(objects))
    with redirect_stdout(StringIO()) as out:
        main(["check", "-f", str(file), "-o", "json"])
    assert json.loads(out.getvalue())[-1]["name"] == "other"


def test_size_and_explain_see_every_template(capsys):
    names = ["router", "model/leader", "model/worker", "tune/Master", "tune/Worker"]
    files = ["-f", str(DATA / "training.yaml")]
    assert main(["size", *files, "-o", "json"]) == 0
    sizes = json.loads(capsys.readouterr().out)
    assert [each["name"] for each in sizes] == names
    assert [each["requests"]["cpu"] * each["replicas"] // 1000 for each in sizes] == [
        1,
        10,
        10,
        2,
        24,
    ]
    assert main(["explain", *files, "--snapshot", str(DATA / "cluster.yaml")]) == 1
    assert "PyTorchJob ml/tune/Worker fits on none" in capsys.readouterr().out


def test_size_names_what_it_skips(tmp_path, capsys):
    (tmp_path / "in.json").write_text(json.dumps([DEPLOYMENT, unknown(name="\x1b[2J", image="a")]))
    assert main(["size", "-f", str(tmp_path / "in.json")]) == 0
    err = capsys.readouterr().err
    assert "skipped: it may run containers" in err
    assert "\x1b" not in err
