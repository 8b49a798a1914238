"""The webhook's routes."""

import logging
from http import HTTPStatus

import orjson
from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from werkzeug.exceptions import BadRequest, HTTPException

from extender.errors import FieldError
from extender.web.bodies import json_response, read_body
from extender.webhook.metrics import OTHER_KIND, Metrics
from extender.webhook.opt_in import SHIPPED_SCHEDULER, opt_in
from extender.webhook.review import Reviewer

log = logging.getLogger(__name__)

# The API server takes objects of up to 3 MiB, and an update carries two.
BODY_LIMIT = 8 << 20


def create_app(reviewer: Reviewer, metrics: Metrics, scheduler: str = SHIPPED_SCHEDULER) -> Flask:
    app = Flask(__name__, static_folder=None)

    @app.post("/validate")
    def validate() -> Response:
        reply, outcome = reviewer.answer(_read_body())
        metrics.reviews.labels(outcome.kind or OTHER_KIND, outcome.verdict).inc()
        return json_response(orjson.dumps(reply))

    @app.post("/mutate")
    def mutate() -> Response:
        reply, is_changed = opt_in(_read_body(), scheduler)
        if is_changed:
            metrics.opt_ins.inc()
        return json_response(orjson.dumps(reply))

    @app.get("/healthz")
    @app.get("/readyz")
    def healthy() -> Response:
        return Response("ok\n", mimetype="text/plain")

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(generate_latest(metrics.registry), content_type=CONTENT_TYPE_LATEST)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        if error.code in (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE):
            metrics.bad_requests.inc()
            log.warning("%s", error.description, extra={"client": request.remote_addr})
        # The API server shows the message of a Status to the user.
        status = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
        body = orjson.dumps(status | {"code": error.code, "message": error.description})
        return Response(body, error.code, error.get_headers(), content_type="application/json")

    @app.errorhandler(FieldError)
    def refuse_malformed(error: FieldError) -> Response:
        return refuse(BadRequest(f"malformed AdmissionReview: {error}"))

    return app


def _read_body() -> object:
    try:
        return orjson.loads(read_body(request, BODY_LIMIT))
    except orjson.JSONDecodeError as error:
        raise BadRequest(f"the body is not valid JSON: {error}") from error
