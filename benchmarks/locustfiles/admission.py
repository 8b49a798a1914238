"""locust plays the API server: AdmissionReviews of Deployments, one in ten with too long a name."""

import random
from itertools import count

import orjson
from locust import FastHttpUser, task

from benchmarks.synthetic.shapes import NAMESPACE, SHAPES, Shape, pending_pod

_serial = count()


def review(name: str, shape: Shape) -> dict:
    spec = pending_pod(shape, name)["spec"] | {"setHostnameAsFQDN": True, "subdomain": "web"}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"replicas": 3, "template": {"spec": spec}},
    }
    request = {
        "uid": f"review-{next(_serial)}",
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
        "name": name,
        "namespace": NAMESPACE,
        "operation": "CREATE",
        "object": deployment,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


class ApiServer(FastHttpUser):
    host = "http://127.0.0.1:8443"

    def on_start(self) -> None:
        self.draw = random.Random(next(_serial))

    @task(9)
    def short_name(self) -> None:
        self.validate("shop", "/validate, short name")

    @task(1)
    def long_name(self) -> None:
        self.validate("recommendation-engine-feature-store", "/validate, long name")

    def validate(self, name: str, label: str) -> None:
        body = orjson.dumps(review(name, self.draw.choice(SHAPES)))
        headers = {"Content-Type": "application/json"}
        self.client.post("/validate", data=body, headers=headers, name=label)
