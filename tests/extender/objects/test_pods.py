"""What is remembered of other pods must never change how a pod is read."""

import pytest

from extender.config.model import Config, ImageLocality
from extender.errors import FieldError
from extender.fields import Fields, Numeral
from extender.objects import memo
from extender.objects.placement_annotation import PLACEMENT_ANNOTATION, Record, format_record
from extender.objects.pods import parse_pod
from policies.placement import Grant, Placement
from tests.damage import each_single_fault

_AT = "2031-01-01T12:00:00Z"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_READS_ALL = Config(probe_overhead=(("cpu", 100),), image_locality=ImageLocality(10))


def _term(key):
    return {_REQUIRED: [{"topologyKey": key, "labelSelector": {}}]}


def _condition(kind, status, **more):
    return {"type": kind, "status": status, **more}


def running_pod():
    record = Record(Placement((Grant("app", "cpu", 1, 2000),)), 5, True)
    probes = {"livenessProbe": {"exec": {}}, "readinessProbe": {"exec": {}, "periodSeconds": 2}}
    app = {"name": "app", "image": "a", "resources": {"limits": {"cpu": 2, "memory": "1Gi"}}}
    return {
        "metadata": {
            "uid": "u",
            "namespace": "team",
            "labels": {"app": "a"},
            "annotations": {
                PLACEMENT_ANNOTATION: format_record("u", "n", record),
                "numafit.dev/skip": "true",
                "karpenter.sh/do-not-disrupt": "true",
            },
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d"}],
        },
        "spec": {
            "nodeName": "n",
            "restartPolicy": "OnFailure",
            "initContainers": [
                {"restartPolicy": "Always", "image": "b", "ports": [{"hostPort": 1}]}
            ],
            "containers": [app | probes | {"ports": [{"hostPort": 2}]}],
            "affinity": {"podAntiAffinity": _term("zone")},
            "volumes": [{"ephemeral": {}}],
        },
        "status": {
            "phase": "Running",
            "qosClass": "Guaranteed",
            "conditions": [
                _condition("Ready", "False"),
                _condition("PodScheduled", "True", lastTransitionTime=_AT),
            ],
            "containerStatuses": [{"state": {"terminated": {"exitCode": 1}}}],
        },
    }


def waiting_pod():
    kueue = "kueue.x-k8s.io/pod-group-"
    return {
        "metadata": {
            "labels": {f"{kueue}name": "g"},
            "annotations": {f"{kueue}total-count": "2", f"{kueue}fast-admission": "false"},
            "ownerReferences": [{"kind": "Job", "uid": "j", "controller": True}],
        },
        "spec": {
            "priority": 1,
            "priorityClassName": "system-node-critical",
            "schedulerName": "s",
            "preemptionPolicy": "Never",
            "runtimeClassName": "r",
            "nodeSelector": {"a": "b"},
            "affinity": {"podAffinity": _term("rack")},
            "tolerations": [{"key": "k"}],
            "topologySpreadConstraints": [{}],
            "resourceClaims": [{}],
        },
        "status": {
            "nominatedNodeName": "n",
            "conditions": [_condition("PodScheduled", "False", message="numafit: no")],
        },
    }


def refused_pod():
    return {
        "metadata": {"deletionTimestamp": _AT, "annotations": {"kubernetes.io/config.mirror": "m"}},
        "spec": {"nodeName": "n", "schedulingGroup": {}, "workloadRef": {"name": "w"}},
        "status": {
            "phase": "Failed",
            "reason": "UnexpectedAdmissionError",
            "startTime": _AT,
            "message": "not enough cpus",
            "conditions": [_condition("Initialized", "True")],
        },
    }


def _outcome(pod, config):
    try:
        return parse_pod(Fields(pod), config)
    except FieldError as error:
        return str(error)


@pytest.mark.parametrize("make", [running_pod, waiting_pod, refused_pod])
def test_a_pod_that_differs_in_one_field_is_not_taken_for_another(make, monkeypatch):
    cases = [(make(), Config()), (make(), _READS_ALL)]
    cases += [(each, _READS_ALL) for each in each_single_fault(make())]
    remembered = [_outcome(*each) for each in cases]
    monkeypatch.setattr(memo, "_MOST_CHARACTERS", 0)
    for case, outcome in zip(cases, remembered, strict=True):
        assert outcome == _outcome(*case), case[0]


def test_a_number_keeps_its_spelling():
    for value, text in ((8, "8"), (Numeral.spelled(8, "010"), "010")):
        assert _outcome({"metadata": {"labels": {"a": value}}}, Config()).labels == (("a", text),)


@pytest.mark.parametrize(("limit", "value"), [("_MOST_KEYS", 3), ("_MOST_CHARACTERS", 9)])
def test_only_so_much_is_remembered(limit, value, monkeypatch):
    monkeypatch.setattr(memo, limit, value)
    reads = []
    read = memo.by_content(lambda text: (text, None))(reads.append)
    for text in "abcabcda":
        read(text)
    assert "".join(reads) == "abcda"
