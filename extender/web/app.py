"""The extender's Flask applications: one with the verbs, one without."""

import orjson
from flask import Flask, Response
from werkzeug.exceptions import HTTPException

from extender.scheduling.service import Service
from extender.web.bodies import json_response
from extender.web.explain import explain_routes
from extender.web.page import page_routes
from extender.web.status import status_routes
from extender.web.verbs import verb_routes


def create_app(service: Service, *, with_verbs: bool = True) -> Flask:
    app = Flask("numafit", static_folder=None)
    app.register_blueprint(status_routes(service))
    app.register_blueprint(explain_routes(service))
    app.register_blueprint(page_routes(service))
    if with_verbs:
        app.register_blueprint(verb_routes(service))
    app.register_error_handler(HTTPException, _as_json)
    return app


def _as_json(error: HTTPException) -> Response:
    message = f"numafit: {error.name}: {error.description}"
    return json_response(orjson.dumps({"Error": message}), error.code or 500)
