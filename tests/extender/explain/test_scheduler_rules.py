"""The scheduler's part in an explanation, and advice that leaves the pod as it is."""

import pytest

from extender.objects.node_rules import REQUIRED
from tests.extender.explain.test_answers import WHOLE_CORES, ask, codes
from tests.extender.plan.clusters import GPU, node, pod, run
from tests.lab.objects import make_node
from tests.rig import START, Rig, cpus, machine, on, stamp

TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
IN_RACK = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]}


def cluster():
    specs = {"open": {}, "cordoned": {"unschedulable": True}, "tainted": {"taints": [TAINT]}}
    nodes = {name: machine(name, 8, 8, labels={"rack": "1"}) for name in (*specs, "down")}
    for name, spec in specs.items():
        nodes[name][0]["spec"] = spec
    nodes["down"][0]["status"]["conditions"][0]["status"] = "Unknown"
    return [each for both in (*nodes.values(), machine("rackless", 8, 8)) for each in both]


def refused(each, message, reason="Unschedulable"):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return each | {"status": {"phase": "Pending", "conditions": [condition]}}


@pytest.mark.parametrize("by_name", [False, True])
def test_cordons_readiness_taints_and_node_affinity_apply(by_name):
    picky = cpus("p", 2, affinity={"nodeAffinity": {REQUIRED: IN_RACK}})
    answer = ask(Rig(*cluster(), picky), {"name": "p"} if by_name else picky)

    assert codes(answer) == {
        "cordoned": "NodeUnschedulable",
        "down": "NodeNotReady",
        "open": "",
        "rackless": "NodeAffinity",
        "tainted": "TaintToleration",
    }
    assert answer["nodes"][-1]["reason"].endswith("tolerate: gpu=yes:NoSchedule")


def test_a_runtime_class_adds_its_tolerations():
    kata = {"kind": "RuntimeClass", "metadata": {"name": "kata"}, "handler": "kata"}
    rig = Rig(*cluster(), kata | {"scheduling": {"tolerations": [TAINT]}})

    assert codes(ask(rig, cpus("p", 2, runtimeClassName="kata", uid="")))["tainted"] == ""


def test_tolerations_daemon_sets_and_a_node_name_get_past_taints():
    rig, template = Rig(*cluster()), {"spec": cpus("p", 2)["spec"]}
    daemons = {"kind": "DaemonSet", "metadata": {"name": "d"}, "spec": {"template": template}}

    assert not any(codes(ask(rig, cpus("p", 2, tolerations=[{"operator": "Exists"}]))).values())
    assert [codes(ask(rig, daemons))[name] for name in ("cordoned", "tainted")] == [
        "",
        "TaintToleration",
    ]
    assert codes(ask(rig, cpus("p", 2, nodeName="tainted")))["tainted"] == ""


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("1 node(s) didn't match pod anti-affinity rules", "for its affinity, which"),
        ("1 node(s) didn't match pod topology spread constraints", "for its topology spread,"),
        ("pod has unbound immediate PersistentVolumeClaims", "for its volumes,"),
        ("1 node(s) didn't have free ports for the requested pod ports", "for its host ports,"),
        ("1 cannot allocate all claims", "for its DRA claims,"),
        ("1 Insufficient cpu. preemption: no volume of victims", "Either the cluster has changed"),
        ("1 of another plugin's reasons", "Either the cluster has changed"),
    ],
)
def test_a_pod_that_the_scheduler_has_refused_does_not_pass_as_fitting(tmp_path, message, said):
    message = f"0/1 nodes are available: {message}"
    status, out, _ = run(
        tmp_path, [*machine("n", 8, 8), refused(cpus("p", 2), message)], "explain", "p"
    )

    assert status == 1
    assert said in out.splitlines()[1]
    assert out.splitlines()[2] == f"  the scheduler says: {message}"


def test_a_gated_pod_waits_for_its_gates(tmp_path):
    gated = refused(cpus("p", 2, schedulingGates=[{"name": "quota"}]), "gates", "SchedulingGated")
    result = run(tmp_path, [*machine("n", 8, 8), gated], "explain", "p", "-o", "json")

    (answer,) = result.json
    assert (result.status, answer["fits"], answer["schedulingGates"]) == (1, False, ["quota"])
    assert "scheduler" not in answer


def test_dra_claims_qualify_the_answer(tmp_path):
    claiming = cpus("p", 1, resourceClaims=[{"name": "g", "resourceClaimTemplateName": "gpu"}])
    result = run(tmp_path, [*machine("n", 8, 8)], "explain", "--replicas=5", manifest=claiming)

    assert result.out.splitlines()[0].endswith("5 of 5 replicas fit, leaving aside its DRA claims")


def test_a_node_without_the_device_does_not_fit_where_others_list_it():
    plain = make_node("plain", {"cpu": 64, "memory": "64Gi"})
    answer = ask(Rig(*node("a", [], [], gpu=1), plain), pod("p", 1, 1))

    assert codes(answer) == {"a": "", "plain": "InsufficientAllocatable"}
    assert (
        f"{GPU} is not listed on 1 node. The scheduler sends it there only if" in answer["notes"][0]
    )
    ignored = ask(
        Rig(*node("a", [], [], gpu=1), plain, on("plain", pod("x", 1, 1))), pod("p", 1, 1)
    )
    assert (codes(ignored)["plain"], ignored["dependsOn"]) == ("", [GPU])


def test_a_trainer_is_told_to_move_pods_or_add_nodes_and_keeps_its_gpus():
    objects = node("a", [pod("x", 1, 1)], [pod("y", 2, 1)], gpu=2) + node("b", [], [], gpu=1)
    answer = ask(Rig(*objects), pod("trainer", 1, 2))

    assert [each["text"] for each in answer["suggestions"] if each["action"] != "unpin"] == [
        "move default/x from a to b",
        "add 1 node like a",
    ]


def test_a_gang_gets_advice_for_all_its_members(tmp_path):
    gang = {"numafit.dev/gang": "g", "numafit.dev/gang-size": "5"}
    members = [pod(f"w{n}", 8, annotations=gang) for n in range(5)]
    objects = node("a", [], []) + node("cordoned", [], [], unschedulable=True) + members

    out = run(tmp_path, objects, "explain", "w0").out

    assert "2 of 5 fit" in out
    assert "Add 2 nodes like a. Checked: its gang fits then." in out


@pytest.mark.parametrize(
    ("pool", "age", "lacks"),
    [
        ({}, 10, 'kubelet.cpuManagerPolicyOptions.full-pcpus-only: "true" and threadsPerCore'),
        ({}, 9000, 'kubelet.cpuManagerPolicyOptions.full-pcpus-only: "true" and threadsPerCore'),
        ({"kubelet": WHOLE_CORES["kubelet"]}, 10, "threadsPerCore"),
        (
            WHOLE_CORES,
            10,
            "the right threadsPerCore, threadNumbering or kubelet.reservedSystemCPUs",
        ),
    ],
)
def test_a_refusal_for_whole_cores_names_the_missing_setting(pool, age, lacks):
    failed = on("n", cpus("old", 6), "Failed", reason="SMTAlignmentError")
    failed["metadata"]["creationTimestamp"] = stamp(START - age)
    answer = ask(Rig(*machine("n", 8, 8), failed, config={"nodePools": [pool]}), cpus("p", 6))

    assert codes(answer) == {"n": "SMTAlignmentError"}
    assert answer["nodes"][0]["reason"].endswith(f"the node's pool lacks {lacks}")
    assert [each["action"] for each in answer["suggestions"]] == ["declare"]
    assert not any(word in str(answer) for word in ("wait", "by itself"))
