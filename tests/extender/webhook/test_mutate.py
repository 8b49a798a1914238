import base64
import json

import pytest
from hypothesis import given, settings

from tests.commands import numafit
from tests.damage import damaged
from tests.deploy.test_opt_in import DEFAULT, LEFT_ALONE, owned_by, plain
from tests.extender.webhook.test_validate import client
from tests.hostname_cases import review, workload


def patch(body):
    response = client().post("/mutate", json=body).json["response"]
    assert (response["uid"], response["allowed"]) == (body["request"]["uid"], True)
    return json.loads(base64.b64decode(response["patch"])) if "patch" in response else None


def opted_in():
    lines = client().get("/metrics").text.splitlines()
    return next(float(e.split()[1]) for e in lines if e.startswith("numafit_webhook_opt_ins_total"))


@pytest.mark.parametrize("pod", [plain(), plain(schedulerName=DEFAULT), owned_by("Job")])
def test_a_new_pod_gets_the_scheduler_and_is_counted(pod):
    before = opted_in()
    assert patch(review(pod)) == [{"op": "add", "path": "/spec/schedulerName", "value": "numafit"}]
    assert opted_in() == before + 1


@pytest.mark.parametrize("manifest", [*LEFT_ALONE, workload("Deployment", "d")])
def test_it_leaves_these_alone_whatever_the_registration_sends(manifest):
    before = opted_in()
    assert (patch(review(manifest)), opted_in()) == (None, before)


def test_an_update_is_left_alone():
    body = review(plain())
    body["request"]["operation"] = "UPDATE"
    assert patch(body) is None


@pytest.mark.parametrize("name", ["", "Numafit", "a b", "a-", "a\n", "a" * 254])
def test_a_name_that_no_pod_could_have_is_refused(name):
    result = numafit("webhook", f"--scheduler-name={name}")
    assert (result.status, "--scheduler-name" in result.err) == (2, True)


@settings(max_examples=30)
@given(damaged(review(owned_by("Job"))))
def test_a_damaged_review_is_named_or_allowed(body):
    reply = client().post("/mutate", data=json.dumps(body))
    if reply.status_code == 400:
        assert reply.json["message"].startswith(("malformed AdmissionReview", "the body is not"))
    else:
        assert reply.json["response"]["allowed"]
