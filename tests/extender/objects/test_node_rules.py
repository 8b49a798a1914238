import pytest

from extender.fields import Fields
from extender.objects.affinity import parse_rules
from extender.objects.node_rules import REQUIRED, parse_node_rules, parse_taints

GPU = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("node", "toleration", "is_allowed"),
    [
        ({"taints": [GPU]}, None, False),
        ({"taints": [GPU | {"effect": "PreferNoSchedule"}]}, None, True),
        ({"taints": [GPU]}, GPU, True),
        ({"taints": [GPU]}, GPU | {"value": "no"}, False),
        ({"taints": [GPU]}, GPU | {"effect": "NoExecute"}, False),
        ({"taints": [GPU]}, {"key": "gpu"}, False),
        ({"taints": [GPU]}, {"key": "gpu", "operator": "Exists"}, True),
        ({"taints": [GPU, GPU | {"key": "other"}]}, GPU, False),
        ({"unschedulable": True}, GPU, False),
        ({"unschedulable": True, "taints": [GPU]}, {"operator": "Exists"}, True),
    ],
)
def test_taints(node, toleration, is_allowed):
    rules = parse_node_rules(Fields({"tolerations": [toleration] if toleration else []}))

    assert rules.allow("n", {}, parse_taints(Fields(node))) == is_allowed


def term(key, operator, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("terms", "is_allowed"),
    [
        ([{}], False),
        ([term("rack", "In", "b")], False),
        ([term("rack", "In", "b"), term("rack", "Exists")], True),
        ([term("gpus", "Gt", "4")], True),
        ([term("gpus", "Lt", "8")], False),
        ([term("rack", "Gt", "4")], False),
        ([term("metadata.name", "In", "n", kind="matchFields")], True),
        ([term("rack", "Exists") | term("metadata.name", "NotIn", "n", kind="matchFields")], False),
    ],
)
def test_node_affinity(terms, is_allowed):
    spec = {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}

    assert parse_node_rules(Fields(spec)).allow("n", {"rack": "a", "gpus": "8"}, ()) == is_allowed


def test_the_host_ports_that_keep_members_apart():
    spec = {
        "containers": [{"ports": [{"hostPort": 1}, {"hostPort": 2, "hostIP": "127.0.0.2"}, {}]}],
        "initContainers": [
            {"ports": [{"hostPort": 3}]},
            {"restartPolicy": "Always", "ports": [{"hostPort": 4, "protocol": "UDP"}]},
        ],
    }

    ports = parse_rules(Fields(spec), "n").host_ports
    assert ports == (("TCP", 1, ""), ("TCP", 2, "127.0.0.2"), ("UDP", 4, ""))
