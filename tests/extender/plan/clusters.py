"""Small clusters with the agent's NRT, so that every pod's zone is known."""

from policies.placement import Grant, Placement
from tests.commands import numafit, saved
from tests.lab.agent_nrt import agent_nrt
from tests.lab.objects import make_node, make_pod
from tests.rig import on

GPU = "example.com/gpu"
KUBELET = {"topologyManagerPolicy": "single-numa-node"}


def pod(name, cpu, gpu=0, *, owner="ReplicaSet", **spec):
    made = make_pod(
        name, {"cpu": cpu, "memory": "1Gi"} | ({GPU: gpu} if gpu else {}), uid=name, **spec
    )
    if owner:
        made["metadata"]["ownerReferences"] = [{"kind": owner, "name": name, "controller": True}]
    return made


def node(name, *zones, cpu=8, gpu=0, labels=None, **spec):
    """Each zone is a list of the pods in it."""
    sizes = [{"cpu": cpu * 1000} | ({GPU: gpu} if gpu else {})] * len(zones)
    held = {
        each["metadata"]["uid"]: (("default", each["metadata"]["name"]), _placement(each, zone))
        for zone, pods in enumerate(zones)
        for each in pods
    }
    totals = {"cpu": cpu * len(zones), "memory": "64Gi"} | ({GPU: gpu * len(zones)} if gpu else {})
    return [
        make_node(name, totals, labels=labels) | {"spec": spec},
        agent_nrt(name, sizes, held, KUBELET),
        *(on(name, each) for pods in zones for each in pods),
    ]


def needs(each):
    limits = each["spec"]["containers"][0]["resources"]["limits"]
    return int(limits["cpu"]), int(limits.get(GPU, 0))


def _placement(each, zone):
    amounts = zip(("cpu", GPU), needs(each), (1000, 1), strict=True)
    return Placement(tuple(Grant("app", name, zone, n * unit) for name, n, unit in amounts if n))


def budget(allowed, name="b", **labels):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


def near(kind, key="kubernetes.io/hostname", **labels):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def run(folder, objects, *words, manifest=None):
    given = ["-f", saved(folder / "pods.json", manifest)] if manifest else []
    return numafit(*words, *given, "--snapshot", saved(folder / "cluster.json", objects))


def plan(folder, objects, *words, manifest=None):
    result = run(folder, objects, "plan", *words, "-o", "json", manifest=manifest)
    assert result.status in (0, 1), result.err
    answer = result.json
    assert result.status == (not answer.get("fits", answer.get("nodesNeeded") is not None))
    return answer


def moved(answer):
    return {each["pod"].removeprefix("default/"): each["to"] for each in answer["moves"]}
