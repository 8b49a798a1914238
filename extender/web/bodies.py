"""Request and response bodies."""

import orjson
from flask import Request, Response
from gunicorn.http.errors import ParseException
from werkzeug.exceptions import BadRequest, ClientDisconnected, HTTPException, RequestEntityTooLarge

_BROKEN = "the request's body was cut short, or wrongly chunked"


def read_body(request: Request, limit: int) -> bytes:
    """Refuses a body that says it is too long before reading any of it."""
    if (request.content_length or 0) <= limit:
        if request.content_length is None:  # chunked; a limit makes reading slower
            request.max_content_length = limit + 1
        try:
            body = request.get_data(cache=False)
        except (ClientDisconnected, OSError, ParseException) as error:
            raise BadRequest(_BROKEN) from error
        if len(body) < (request.content_length or 0):
            raise BadRequest(_BROKEN)
        if len(body) <= limit:
            return body
    raise RequestEntityTooLarge(f"the request is larger than the limit of {limit >> 20} MiB")


def json_response(body: bytes, status: int = 200) -> Response:
    return Response(body, status, content_type="application/json")


def error_response(error: HTTPException) -> Response:
    message = f"numafit: {error.name}: {error.description}"
    return json_response(orjson.dumps({"Error": message}), error.code or 500)
