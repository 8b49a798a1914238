"""The zone map at `/`: HTML with no script and no outside asset."""

import base64
import hashlib
import threading
from importlib.resources import files
from urllib.parse import urlencode

from flask import Blueprint, Response, request
from jinja2 import Environment, PackageLoader, StrictUndefined
from werkzeug.exceptions import BadRequest, ServiceUnavailable

from extender.output import counted
from extender.scheduling.service import Service
from extender.status import wording
from extender.status.cards import display_order
from extender.status.census import State
from extender.status.zone_map import Query, zone_map
from policies.reasons import MEANING

_LONGEST_NAME = 317  # a namespace, a slash and a pod's name
_LONGEST_QUEUE = 10.0  # seconds

_STYLE = files("extender.web").joinpath("templates/map.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}';"
    " img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def page_routes(service: Service) -> Blueprint:
    routes, templates = Blueprint("page", __name__), _templates()
    # However many look at once, one thread competes with the scheduler's calls.
    turn = threading.Lock()

    @routes.get("/")
    def show() -> Response:
        query = _query()
        if not turn.acquire(timeout=_LONGEST_QUEUE):
            raise ServiceUnavailable("too many are reading the zone map; try again")
        try:
            parts = []
            for part in templates.get_template("map.html").generate(
                zone_map(service, query)._asdict()
            ):
                service.right_of_way.give_way()
                parts.append(part)
        finally:
            turn.release()
        return Response("".join(parts), headers=_HEADERS, mimetype="text/html")

    return routes


def _query() -> Query:
    text, state, node, page = (request.args.get(key, "") for key in ("q", "state", "node", "page"))
    if max(len(text), len(node)) > _LONGEST_NAME:
        raise BadRequest(f"a search has at most {_LONGEST_NAME} characters")
    if state and state not in wording.STATES:
        raise BadRequest(f"state must be one of {', '.join(State)}")
    try:
        number = int(page or 1)
    except ValueError:
        raise BadRequest("page must be a whole number") from None
    return Query(text.strip(), State(state) if state else None, node, number)


def _link(**parameters: object) -> str:
    """Relative, so that the page works under a proxy's prefix."""
    return "?" + urlencode({key: value for key, value in parameters.items() if value})


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("extender.web"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(amount=wording.amount, duration=wording.duration, count=counted)
    templates.filters["in_display_order"] = lambda names: sorted(names, key=display_order)
    templates.globals.update(link=_link, style=_STYLE, STATES=wording.STATES, MEANING=MEANING)
    return templates
