"""Nodes of a given release, and pods with pod-level resources."""

from tests.lab.objects import make_node, make_nrt, make_pod

GPU = "example.com/gpu"
MANAGERS = {"nodePools": [{"kubelet": {"featureGates": {"PodLevelResourceManagers": True}}}]}


def running(version, zones, policy="single-numa-node", scope="container", name="n", **nrt):
    node = make_node(name, [*zones, {"memory": "512Gi"}])
    node["status"]["nodeInfo"] = {"kubeletVersion": version}
    return node, make_nrt(name, zones, policy, scope, **nrt)


def pod_level(name, limits, containers, init=()):
    """Guaranteed, as the API server has stored it."""
    amounts = {resource: str(amount) for resource, amount in limits.items()}
    pod = make_pod(name, containers, init, uid=name)
    pod["spec"]["resources"] = {"requests": amounts, "limits": amounts}
    return pod | {"status": {"qosClass": "Guaranteed"}}
