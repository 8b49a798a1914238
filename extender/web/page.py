"""The zone map at `/`: HTML with no script and no outside asset."""

import base64
import hashlib
import threading
import time
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import partial
from importlib.resources import files
from typing import TypeVar
from urllib.parse import urlencode

from flask import Blueprint, Response, request
from jinja2 import Environment, PackageLoader, StrictUndefined
from werkzeug.exceptions import BadRequest, HTTPException, ServiceUnavailable

from extender.explain.figures import quantities
from extender.output import counted
from extender.scheduling.service import Service
from extender.status import wording
from extender.status.census import NO_POOL
from extender.status.search import Query, View
from extender.status.zone_map import ZoneMaps
from policies.quantity import QuantityError, parse_quantity, to_amount

_Word = TypeVar("_Word", bound=StrEnum)

_PARAMETERS = ("q", "state", "node", "page", "pool", "sort", "view")
_FREE = "free."  # before a resource's name
_KINDS = ("application/json", "text/html")
_LONGEST_NAME = 317  # a namespace, a slash and a pod's name
_LONGEST_QUEUE = 10.0  # seconds
# A call is slower while a page is made. So the next page waits this many times as long as the
# last one took, up to so many seconds.
_REST, _LONGEST_REST = 4, 3.0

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
    routes, templates, maps = Blueprint("page", __name__), _templates(), ZoneMaps(service)
    # However many look at once, one thread competes with the scheduler's calls.
    turn, rested_at = threading.Lock(), 0.0

    def zone_map() -> str:
        nonlocal rested_at
        given = {key: text.strip() for key, text in request.args.items() if _is_parameter(key)}
        query = _query(given)
        if not turn.acquire(timeout=_LONGEST_QUEUE):
            raise ServiceUnavailable("too many are reading the zone map; try again")
        try:
            time.sleep(max(rested_at - time.monotonic(), 0))
            started = time.monotonic()
            parts, page = [], maps.page(query)._asdict()
            for part in templates.get_template("map.html").generate(
                page, given=given, amend=partial(_amended, given)
            ):
                service.right_of_way.give_way()
                parts.append(part)
            ended = time.monotonic()
            rested_at = ended + min(_REST * (ended - started), _LONGEST_REST)
        finally:
            turn.release()
        return "".join(parts)

    @routes.get("/")
    def show() -> Response:
        try:
            return Response(zone_map(), headers=_HEADERS, mimetype="text/html")
        except HTTPException as error:
            if request.accept_mimetypes.best_match(_KINDS) != "text/html":
                raise  # a client that is no browser gets JSON, as on every route
            page = templates.get_template("error.html").render(error=error)
            return Response(page, error.code, _HEADERS, mimetype="text/html")

    return routes


def _is_parameter(key: str) -> bool:
    return key in _PARAMETERS or key.startswith(_FREE)


def _query(given: Mapping[str, str]) -> Query:
    if max(map(len, (*given, *given.values())), default=0) > _LONGEST_NAME:
        raise BadRequest(f"a search has at most {_LONGEST_NAME} characters")
    text, state, node, page, pool, sort, view = (given.get(key, "") for key in _PARAMETERS)
    try:
        number = int(page or 1)
    except ValueError:
        raise BadRequest("page must be a whole number") from None
    amounts = {key.removeprefix(_FREE): given[key] for key in given if key.startswith(_FREE)}
    return Query(
        text.lower(),
        _one_of("state", state, wording.TAGS),
        node,
        number,
        pool,
        {name: _amount(name, each) for name, each in amounts.items() if each},
        sort,
        _one_of("view", view, View) or View.NODES,
    )


def _one_of(key: str, word: str, choices: Iterable[_Word]) -> _Word | None:
    by_word = {str(each): each for each in choices}
    if word and word not in by_word:
        raise BadRequest(f"{key} must be one of {', '.join(by_word)}")
    return by_word.get(word)


def _amount(resource: str, text: str) -> int:
    try:
        quantity = parse_quantity(text)
    except QuantityError as error:
        raise BadRequest(f"free {resource}: {error}") from None
    if quantity < 0:
        raise BadRequest(f"free {resource}: {text!r} is negative; write 0 or more")
    return to_amount(resource, quantity)


def _link(**parameters: object) -> str:
    """Relative, so that the page works under a proxy's prefix."""
    return "?" + urlencode({key: value for key, value in parameters.items() if value})


def _amended(given: Mapping[str, str], **changes: object) -> str:
    """The same search, from its first page."""
    return _link(**{**given, "page": "", "node": "", **changes})


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("extender.web"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        amount=wording.amount,
        duration=wording.duration,
        count=counted,
        quantities=quantities,
        in_display_order=partial(sorted, key=wording.display_order),
        in_natural_order=partial(sorted, key=wording.natural_order),
    )
    templates.globals.update(link=_link, style=_STYLE, FREE=_FREE, NO_POOL=NO_POOL)
    templates.globals.update(TAGS=wording.TAGS, SOURCES=wording.SOURCES)
    return templates
