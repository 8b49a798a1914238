"""The baseline: a Flask extender that parses each request and says yes, on numafit's own server."""

import argparse

import orjson
from flask import Flask, Response, request

from extender.cli.options import address
from extender.errors import ClusterError
from extender.kube.client import KubeClient, connect
from extender.web.server import run_server


def create_app(client: KubeClient | None) -> Flask:
    app = Flask(__name__)

    def parse() -> dict:
        return orjson.loads(request.get_data())

    def reply(value: object) -> Response:
        return Response(orjson.dumps(value), content_type="application/json")

    @app.post("/filter")
    def filter_nodes() -> Response:
        return reply({"NodeNames": parse()["NodeNames"]})

    @app.post("/prioritize")
    def prioritize() -> Response:
        return reply([{"Host": name, "Score": 0} for name in parse()["NodeNames"]])

    @app.post("/bind")
    def bind() -> Response:
        if client is None:
            return reply({"Error": "binding needs --kubeconfig"})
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bind", type=address, default="127.0.0.1:8888")
    parser.add_argument("--kubeconfig", help="needed for /bind")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    client = connect(arguments.kubeconfig) if arguments.kubeconfig else None
    run_server(lambda: create_app(client), [arguments.bind], workers=arguments.workers)


if __name__ == "__main__":
    main()
