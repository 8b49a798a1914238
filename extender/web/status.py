"""The read-only routes."""

from http import HTTPStatus

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from extender.scheduling.service import Service
from extender.status.gauges import Gauges


def status_routes(service: Service) -> Blueprint:
    routes, gauges = Blueprint("status", __name__), Gauges(service)

    @routes.get("/healthz")
    def healthz() -> Response:
        service.cache.position()  # it takes the lock, so a stuck cache fails the probe too
        return _verdict(service.why_unhealthy())

    @routes.get("/readyz")
    def readyz() -> Response:
        return _verdict(service.why_not_ready())

    @routes.get("/metrics")
    def metrics() -> Response:
        exposition = generate_latest(service.metrics.registry) + generate_latest(gauges)
        return Response(exposition, content_type=CONTENT_TYPE_LATEST)

    return routes


def _verdict(problems: list[str]) -> Response:
    status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
    response = Response("\n".join(problems or ["ok"]) + "\n", status, mimetype="text/plain")
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response
