"""The baseline: a Flask extender that parses each request and says yes.

It runs on gunicorn's stock `gthread` worker, so that tuning numafit's server does not move it.
"""

import orjson
from flask import Flask, Response, request

from extender.errors import ClusterError
from extender.kube.client import connect


def create_app(kubeconfig: str, most: int | None) -> Flask:
    """`/filter` returns the first `most` nodes, or all."""
    app, client = Flask(__name__), connect(kubeconfig) if kubeconfig else None

    def parse() -> dict:
        return orjson.loads(request.get_data())

    def reply(value: object) -> Response:
        return Response(orjson.dumps(value), content_type="application/json")

    @app.post("/filter")
    def filter_nodes() -> Response:
        names = parse()["NodeNames"]
        return reply({"NodeNames": names[:most] if most else names})

    @app.post("/prioritize")
    def prioritize() -> Response:
        return reply([{"Host": name, "Score": 0} for name in parse()["NodeNames"]])

    @app.post("/bind")
    def bind() -> Response:
        if client is None:
            return reply({"Error": "binding needs a kubeconfig"})
        asked = parse()
        binding = {
            "metadata": {"name": asked["PodName"], "uid": asked["PodUID"]},
            "target": {"kind": "Node", "name": asked["Node"]},
        }
        pod = f"/api/v1/namespaces/{asked['PodNamespace']}/pods/{asked['PodName']}"
        try:
            client.post(f"{pod}/binding", binding)
        except ClusterError as error:
            return reply({"Error": str(error)})
        return reply({"Error": ""})

    @app.post("/validate")
    def validate() -> Response:
        response = {"uid": parse()["request"]["uid"], "allowed": True}
        envelope = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return reply(envelope | {"response": response})

    return app
