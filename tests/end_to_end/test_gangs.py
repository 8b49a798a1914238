"""Gangs under the real scheduler's own rules, on fake nodes."""

from collections import Counter

import pytest

from policies.refusal import Code
from tests.lab import wait_for
from tests.lab.crd import CRD_PATH, make_crd

from .stage import cpus, manifest

pytestmark = pytest.mark.usefixtures("scheduler")
HOST = "kubernetes.io/hostname"


def gang(name, size, amount=5, **spec):
    marks = {"numafit.dev/gang": name, "numafit.dev/gang-size": str(size)}
    labels = {"gang": name}
    return [
        cpus(f"{name}-{n}", amount, annotations=marks, labels=labels, **spec) for n in range(size)
    ]


def nodes_of(stage, pods):
    return Counter(stage.control.wait_bound(pod, timeout=40) for pod in pods)


def told(stage, pods, text):
    def has_it(pod):
        return text in stage.control.wait_unscheduled(pod).get("message", "")

    wait_for(lambda: all(map(has_it, pods)), f"the message {text!r}", 20, 0.1)


def rule(kind, key, **labels):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": key}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def test_the_message_says_what_it_waits_for_and_it_is_retried(stage):
    stage.add("first", 8, 8)
    stage.add("second", 8, 0)
    pods = gang("told", 4)
    stage.submit(*pods[:3])
    told(stage, pods[:3], f"3 of 4 exist ({Code.GANG_INCOMPLETE})")
    stage.submit(pods[3])
    told(stage, pods, f"3 of 4 fit ({Code.GANG_DOES_NOT_FIT})")
    assert stage.control.wait_bound(stage.submit(cpus("small", 1)))

    stage.report("second", 8, 8)
    assert nodes_of(stage, pods) == {"first": 2, "second": 2}


def test_anti_affinity_holds_and_a_new_node_is_taken_up(stage):
    for name in ("apart-1", "apart-2"):
        stage.add(name, 8, 8)
    pods = gang("apart", 3, 1, affinity=rule("podAntiAffinity", HOST, gang="apart"))
    stage.submit(*pods)
    told(stage, pods, "2 of 3 fit")

    stage.add("apart-3", 8, 8)
    assert set(nodes_of(stage, pods).values()) == {1}


def test_spread_that_cannot_be_met_binds_none_and_holds_nothing(stage):
    stage.add("spread-1", 8, 8, labels={"rack": "1"})
    stage.add("spread-2", 1, 0, labels={"rack": "2"})
    spread = {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"gang": "spread"}}
    stage.submit(*(pods := gang("spread", 3, 2, topologySpreadConstraints=[spread])))
    wait_for(lambda: stage.metric("gang_attempts_total", result="declined"), "a failed try", 30)
    assert not any("nodeName" in pod["spec"] for pod in stage.pods().values())
    assert stage.metric("holds", kind="gang") == 0

    stage.add("spread-3", 8, 8, labels={"rack": "2"})
    assert sorted(nodes_of(stage, pods).values()) == [1, 2]


@pytest.mark.parametrize("near", ["gang", "launcher"])
def test_members_with_affinity_go_to_a_rack_that_takes_them_all(stage, near):
    stage.add(f"{near}-roomy", 16, 0, size=16, labels={"rack": "small"})
    for name in (f"{near}-a", f"{near}-b"):
        stage.add(name, 8, 8, labels={"rack": "large"})
    pods = gang(near, 4, affinity=rule("podAffinity", "rack", **{near: near}))
    if near == "launcher":
        pods[-1] = gang(near, 4)[-1]
        pods[-1]["metadata"]["labels"] = {near: near}
    stage.submit(*pods)

    assert nodes_of(stage, pods) == {f"{near}-a": 2, f"{near}-b": 2}


@pytest.mark.parametrize(
    "spec",
    [{"unschedulable": True}, {"taints": [{"key": "other", "effect": "NoSchedule"}]}],
    ids=["cordon", "taint"],
)
def test_workers_that_need_their_launcher_are_not_planned_on_a_closed_node(stage, spec):
    name = next(iter(spec))
    for each in ("open", "closed"):
        stage.add(f"{name}-{each}", 8, 8, labels={"rack": "one"})
    node = f"/api/v1/nodes/{name}-closed"
    stage.control.api.patch(node, {"spec": spec})
    pods = gang(name, 4, affinity=rule("podAffinity", "rack", role="launcher"))
    pods[-1] = gang(name, 4)[-1]
    pods[-1]["metadata"]["labels"] = {"role": "launcher"}
    for pod in pods[:-1]:
        stage.control.wait_unscheduled(stage.submit(pod))
    told(stage, [stage.submit(pods[-1])], "2 of 4 fit")

    stage.control.api.patch(node, {"spec": dict.fromkeys(spec)})
    assert sorted(nodes_of(stage, pods).values()) == [2, 2]


def test_workers_that_need_their_launcher_are_bound_together_or_not_at_all(stage):
    for name in ("led-free", "led-taken"):
        stage.add(name, 8, 8, labels={"rack": "one"})
    pods = gang("led", 3, affinity=rule("podAffinity", "rack", role="launcher"))
    pods[0] = gang("led", 3)[0]
    pods[0]["metadata"]["labels"] = {"role": "launcher"}
    outsider = cpus("led-outsider", 1, nodeName="led-taken")
    for pod in (outsider, *pods[1:]):
        pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    for pod in pods[1:]:
        stage.control.wait_unscheduled(stage.submit(pod))
    declined = stage.metric("gang_attempts_total", result="declined")
    stage.submit(outsider, pods[0])

    wait_for(lambda: stage.metric("gang_attempts_total", result="declined") > declined, "a try", 10)
    bound = {name for name, pod in stage.pods().items() if "nodeName" in pod["spec"]}
    assert bound == {"led-outsider", "led-0"}

    stage.control.delete(outsider)
    assert nodes_of(stage, pods[1:]) == {"led-free": 1, "led-taken": 1}


def test_workers_that_need_their_launcher_may_be_spread_otherwise_than_planned(stage):
    stage.add("sown-0", 2, 0, labels={"rack": "one"})
    for name in ("sown-1", "sown-2"):
        stage.add(name, 8, 8, labels={"rack": "one", "kind": "gpu"})
    spread = {"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"gang": "sown"}}
    spec = {"topologySpreadConstraints": [spread], "nodeSelector": {"kind": "gpu"}}
    pods = gang("sown", 5, 8, affinity=rule("podAffinity", "rack", role="launcher"), **spec)
    pods[0] = gang("sown", 5, 2, nodeSelector={HOST: "sown-0"})[0]
    pods[0]["metadata"]["labels"] = {"role": "launcher"}
    declined = stage.metric("gang_attempts_total", result="declined")
    stage.submit(*pods)

    assert nodes_of(stage, pods) == {"sown-0": 1, "sown-1": 2, "sown-2": 2}
    assert stage.metric("gang_attempts_total", result="declined") == declined


def test_pairs_that_each_share_a_node_need_not_all_share_one(stage):
    for name in ("pairs-1", "pairs-2"):
        stage.add(name, 8, 8)
    pods = []
    for n in range(4):
        pods.append(gang("pairs", 4, affinity=rule("podAffinity", HOST, pair=str(n % 2)))[n])
        pods[n]["metadata"]["labels"] = {"pair": str(n % 2)}
    stage.submit(*pods)

    assert [list(nodes_of(stage, pods[n::2]).values()) for n in (0, 1)] == [[2], [2]]


def test_a_member_does_not_take_the_only_node_of_one_that_it_must_be_apart_from(stage):
    for name in ("wished", "spare"):
        stage.add(name, 8, 8)
    wish = {"matchExpressions": [{"key": HOST, "operator": "In", "values": ["wished"]}]}
    wishes = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": wish}]
    }
    apart = rule("podAntiAffinity", HOST, gang="picky")
    free = gang("picky", 2, 2, affinity=apart | {"nodeAffinity": wishes})[0]
    tied = gang("picky", 2, 1, affinity=apart, nodeSelector={HOST: "wished"})[1]
    declined = stage.metric("gang_attempts_total", result="declined")
    stage.control.wait_unscheduled(stage.submit(tied))
    stage.submit(free)

    assert nodes_of(stage, [free, tied]) == {"wished": 1, "spare": 1}
    assert stage.metric("gang_attempts_total", result="declined") == declined


def test_a_member_that_the_scheduler_has_no_node_for_does_not_fit(stage):
    stage.add("unclaimed", 8, 8)
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "none"}}]
    stage.control.wait_unscheduled(stage.submit(gang("lame", 2, volumes=volumes)[0]))

    told(stage, [stage.submit(gang("lame", 2)[1])], "1 of 2 fit")
    assert stage.metric("holds", kind="gang") == 0


def test_unlike_members_keep_to_their_nodes_and_preferences(stage):
    for name in ("cpu", "gpu-1", "gpu-2"):
        stage.add(name, 8, 8, labels={"kind": name[:3]})
    wish = {"matchExpressions": [{"key": HOST, "operator": "In", "values": ["gpu-2"]}]}
    wishes = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": wish}]
    }
    pods = gang("unlike", 3, nodeSelector={"kind": "gpu"}, affinity={"nodeAffinity": wishes})
    pods[0] = gang("unlike", 3, 2, nodeSelector={"kind": "cpu"})[0]
    stage.submit(*pods)

    assert nodes_of(stage, pods) == {"cpu": 1, "gpu-2": 2}


def test_a_pod_groups_size_is_read_once_its_crd_is_there(stage):
    stage.add("grouped", 8, 8)
    pods = [
        cpus(f"grouped-{n}", 1, labels={"scheduling.x-k8s.io/pod-group": "g"}) for n in range(3)
    ]
    assert stage.control.wait_bound(stage.submit(pods[0]))
    stage.control.delete(pods[0])

    group, path = (
        "scheduling.x-k8s.io",
        f"{CRD_PATH.rpartition('/')[0]}/podgroups.scheduling.x-k8s.io",
    )
    crd = make_crd(["v1alpha1"])
    crd["metadata"]["name"] = f"podgroups.{group}"
    names = {"plural": "podgroups", "kind": "PodGroup"}
    crd["spec"] |= {"group": group, "scope": "Namespaced", "names": names}
    stage.control.api.apply(path, crd)
    try:
        wait_for(lambda: "podgroups can now be listed" in stage.numafit.log_text(), "the CRD")
        stage.submit(*pods[1:])
        told(stage, pods[1:], "its PodGroup g does not exist")
        stage.control.create(manifest(f"{group}/v1alpha1", "PodGroup", "g", spec={"minMember": 2}))
        assert nodes_of(stage, pods[1:]) == {"grouped": 2}
    finally:
        stage.control.api.delete(path)
