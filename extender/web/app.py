"""The extender's application: the verbs, in front of Flask's read-only routes."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask
from werkzeug.exceptions import HTTPException

from extender.address import Address
from extender.scheduling.service import Service
from extender.web.bodies import error_response
from extender.web.explain import explain_routes
from extender.web.page import page_routes
from extender.web.server import listener_of
from extender.web.status import status_routes
from extender.web.verbs import verb_routes


def create_app(service: Service, status_bind: Address | None = None) -> Flask:
    """A request that comes in on `status_bind` finds no verb."""
    app = Flask("numafit", static_folder=None)
    app.register_blueprint(status_routes(service))
    app.register_blueprint(explain_routes(service))
    app.register_blueprint(page_routes(service))
    app.register_error_handler(HTTPException, error_response)
    verbs, read_only = verb_routes(service), app.wsgi_app

    def dispatch(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        name = environ["PATH_INFO"].lstrip("/")  # `filterVerb: /filter` gives two slashes
        verb = None if listener_of(environ) == status_bind else verbs.get(name)
        return (verb or read_only)(environ, start_response)

    app.wsgi_app = dispatch  # type: ignore[method-assign]
    return app
