import copy
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.webhook import statefulsets
from extender.webhook.app import BODY_LIMIT, create_app
from extender.webhook.metrics import Metrics
from extender.webhook.review import Reviewer
from tests.hostname_cases import CASES, FQDN, review, scale_review, workload

METRICS = Metrics()
TEN_FIT = "s" * 30  # as a StatefulSet's name


def client(domain="cluster.local", find=statefulsets.from_nowhere, warn_only=False):
    return create_app(Reviewer(domain, find, warn_only), METRICS).test_client()


def ask(body, **options):
    reply = client(**options).post("/validate?timeout=3s", json=body)
    assert reply.status_code == 200, reply.text
    assert (reply.json["apiVersion"], reply.json["kind"]) == (body["apiVersion"], body["kind"])
    assert reply.json["response"]["uid"] == body["request"]["uid"]
    return reply.json["response"]


def verdict(body, **options):
    response = ask(body, **options)
    if not response["allowed"]:
        return "deny"
    return "warn" if "warnings" in response else "allow"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_recorded_cases(case):
    body = review(case["object"], namespace=case["namespace"])
    response = ask(body, domain=case["clusterDomain"])
    if case["expect"] == "allow":
        assert response == {"uid": body["request"]["uid"], "allowed": True}
    else:
        assert (response["allowed"], response["status"]["code"]) == (False, 403)
        first = response["status"]["message"].split(" Also, ")[0]
        assert ("Only the hash's length" in first) == (case["expect"] == "depends")


def deployment(length, pod=FQDN, **spec):
    """Up to 15 characters fit, and from 25 no hash is short enough."""
    return workload("Deployment", "d" * length, pod, **spec)


def stateful(**spec):
    return workload("StatefulSet", TEN_FIT, **spec)


def indexed(completions):
    return workload("Job", TEN_FIT, completionMode="Indexed", completions=completions)


def with_metadata(manifest, **metadata):
    return manifest | {"metadata": manifest["metadata"] | metadata}


def replica_set(replicas):
    manifest = workload("ReplicaSet", "r" * 40, replicas=replicas)
    return with_metadata(manifest, ownerReferences=[{"kind": "Deployment"}])


UPDATES = {
    "unchanged": (deployment(30), deployment(30), "warn"),
    "scaled-down": (deployment(30, replicas=3), deployment(30, replicas=0), "warn"),
    "fixed": (deployment(30), deployment(30, {}), "allow"),
    "partly-fixed": (deployment(30), deployment(30, FQDN | {"subdomain": "p"}), "warn"),
    "longer-still": (deployment(30), deployment(30, FQDN | {"subdomain": "peers2"}), "deny"),
    "flag-turned-on": (deployment(30, {}), deployment(30), "deny"),
    "host-network-left": (deployment(30, FQDN | {"hostNetwork": True}), deployment(30), "deny"),
    "woken-up": (deployment(30, replicas=0), deployment(30), "deny"),
    "woken-up-with-its-old-hash": (deployment(16, replicas=0), deployment(16), "warn"),
    "resized-by-its-deployment": (replica_set(0), replica_set(1), "allow"),
    "being-deleted": (
        deployment(30, {}),
        with_metadata(deployment(30), deletionTimestamp="2031-01-01T00:00:00Z"),
        "allow",
    ),
    "same-digits": (stateful(replicas=1), stateful(replicas=10), "allow"),
    "a-digit-too-many": (stateful(replicas=10), stateful(replicas=11), "deny"),
    "ordinals-moved": (stateful(), stateful(ordinals={"start": 10}), "deny"),
    "completions-raised": (indexed(10), indexed(11), "deny"),
    "pod": (workload("Pod", "p" * 40, {}), workload("Pod", "p" * 40), "allow"),
}


@pytest.mark.parametrize(("old", "new", "expected"), UPDATES.values(), ids=UPDATES)
def test_an_update_is_denied_only_if_it_makes_things_worse(old, new, expected):
    assert verdict(review(new, old)) == expected


@pytest.mark.parametrize(
    "body",
    [
        review(deployment(30) | {"kind": "Rollout"}),
        review(stateful(replicas=11) | {"apiVersion": "apps.example.com/v1"}),
        review(deployment(30), operation="DELETE", object=None),
        review(deployment(30), deployment(30, {}), subResource="status"),
        scale_review("web", 1, 100, resource="deployments"),
    ],
)
def test_what_is_not_ours_is_allowed(body):
    assert verdict(body) == "allow"


def test_an_object_without_pods_gets_a_warning():
    assert verdict(review(deployment(30, replicas=0))) == "warn"


def test_warn_only_turns_the_denial_into_a_warning():
    body = review(deployment(30), dryRun=True)
    response = ask(body, warn_only=True)
    assert response["allowed"]
    assert list(response["warnings"]) == [ask(body)["status"]["message"]]


def test_advice_for_a_resolved_generate_name_is_about_the_prefix():
    pod = with_metadata(workload("Pod", "p" * 28 + "x7k2q"), generateName="p" * 28)
    assert "Cut 1 character from metadata.generateName" in ask(review(pod))["status"]["message"]


def test_a_warning_stays_on_one_line():
    (warning,) = ask(review(workload("Pod", "a\n" * 20)), warn_only=True)["warnings"]
    assert warning.isprintable()


@pytest.mark.parametrize(
    ("name", "present", "wanted", "expected"),
    [
        (TEN_FIT, 0, 10, "allow"),
        (TEN_FIT, 10, 11, "deny"),
        (TEN_FIT, 11, 12, "warn"),
        (TEN_FIT, 12, 11, "allow"),
        ("unknown", 1, 2, "warn"),
        ("unknown", 2, 0, "allow"),
    ],
)
def test_scale(tmp_path, name, present, wanted, expected):
    (tmp_path / "cluster.json").write_text(json.dumps(stateful()))
    find = statefulsets.from_snapshot([str(tmp_path)])
    assert verdict(scale_review(name, present, wanted), find=find) == expected


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        ([], "expected an object"),
        ({}, "request: is missing"),
        (
            review(deployment(1)) | {"apiVersion": "admission.k8s.io/v1beta1"},
            "apiVersion: expected",
        ),
        (review(deployment(1), uid=None), "request.uid: is missing"),
        (review(deployment(1), operation="create"), "request.operation: expected one of"),
        (review(deployment(1), object=None), "request.object: is missing"),
        (review(deployment(1), operation="UPDATE"), "request.oldObject: is missing"),
        (review(deployment(1, replicas="three")), "request.object.spec.replicas: expected a whole"),
        (review(deployment(1, replicas=-1)), "request.object.spec.replicas: got -1; write"),
        (review(deployment(0)), "request.object.metadata.name: is missing"),
        (review(deployment(100_000)), "request.name: has 100000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_review_gets_a_400_with_the_cause(body, cause):
    reply = client().post("/validate", data=body if isinstance(body, bytes) else json.dumps(body))
    assert reply.status_code == 400
    assert cause in reply.json["message"]


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("excess", "status"), [(0, 200), (1, 413), (1000, 413)])
def test_the_body_size_is_limited(chunked, excess, status):
    body = json.dumps(review(deployment(1))).encode().ljust(BODY_LIMIT + excess)
    environ = {"wsgi.input_terminated": True, "HTTP_TRANSFER_ENCODING": "chunked"}
    reply = client().post(
        "/validate", input_stream=io.BytesIO(body), environ_overrides=environ if chunked else {}
    )
    assert (reply.status_code, reply.mimetype) == (status, "application/json")


def slots(value):
    if isinstance(value, dict):
        for key, child in value.items():
            yield value, key
            yield from slots(child)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("x" * 1024),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)
SEEDS = [
    *(review(case["object"]) for case in CASES[::5]),
    *(review(new, old) for old, new, _ in UPDATES.values()),
    scale_review(TEN_FIT, 1, 11),
]
FUZZED = client()


@settings(max_examples=600)
@given(st.sampled_from(range(len(SEEDS))), st.data())
def test_no_review_gets_a_500(seed, data):
    body = copy.deepcopy(SEEDS[seed])
    places = list(slots(body))
    for index in data.draw(st.lists(st.integers(0, len(places) - 1), min_size=1, max_size=3)):
        parent, key = places[index]
        parent[key] = data.draw(JSON)
    reply = FUZZED.post("/validate", data=json.dumps(body))
    assert reply.status_code in (200, 400)
    assert reply.json["kind"] == ("AdmissionReview" if reply.status_code == 200 else "Status")
