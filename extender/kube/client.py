"""Requests to the API server, as plain JSON: the generated models are six times slower.

ClusterError
├── ApiError      the API server answered, and said no
└── Unreachable   no usable answer came, so the outcome of a write is unknown
    └── NotSent   there was no connection or no token, so a write has had no effect
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlencode

import orjson
import urllib3
from urllib3 import exceptions

from extender.errors import ClusterError
from extender.fields import Json
from extender.kube.credentials import Credentials, Route

Params = Mapping[str, str | int]

TIMEOUT = 30.0
PAGE_SIZE = 500
_CONNECT_TIMEOUT = 5.0
_READ_SIZE = 1 << 16
_LONGEST_MESSAGE = 600
_MOST_EXPIRIES = 10  # of one list; a continue token lasts for five minutes or more
_CLOCK_SLACK = 5.0  # seconds
_ADVICE = {
    401: "; the token or client certificate is missing, wrong or expired",
    403: "; grant that right in a ClusterRole bound to this user",
}
_MERGE, _STRATEGIC = "application/merge-patch+json", "application/strategic-merge-patch+json"


class _Body(NamedTuple):
    data: bytes
    type: str


class ApiError(ClusterError):
    def __init__(
        self, status: int, message: str, retry_after: float = 0.0, continue_token: str = ""
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.continue_token = continue_token  # in place of one that has expired


class Unreachable(ClusterError):  # noqa: N818
    pass


class NotSent(Unreachable):
    pass


def connect(kubeconfig: str | None, context: str | None = None) -> "KubeClient":
    """Read the configuration. Nothing is sent yet, and the client may be used after a fork."""
    return KubeClient(Credentials(kubeconfig, context))


class KubeClient:
    """Safe to share between threads. A write that may have taken effect is never repeated."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._clock_offset: float | None = None

    def server_time(self) -> float:
        """The API server's clock, once it has answered. It does not jump when ours is set."""
        offset = self._clock_offset
        return time.time() if offset is None else time.monotonic() + offset

    @property
    def server(self) -> str:
        return self._credentials.server

    def get(self, path: str, params: Params | None = None, timeout: float = TIMEOUT) -> Json:
        """When told to slow down, waits and asks again for as long as `timeout` allows."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                return self._call("GET", _with_query(path, params), timeout)
            except ApiError as error:
                wait = error.retry_after or 1.0
                timeout = deadline - time.monotonic() - wait
                if error.status != HTTPStatus.TOO_MANY_REQUESTS or timeout <= 0:
                    raise
            time.sleep(wait)

    def post(self, path: str, body: Json, timeout: float = TIMEOUT) -> Json:
        return self._call("POST", path, timeout, _Body(orjson.dumps(body), "application/json"))

    def patch(self, path: str, body: Json, timeout: float = TIMEOUT) -> Json:
        """A JSON merge patch."""
        return self._call("PATCH", path, timeout, _Body(orjson.dumps(body), _MERGE))

    def patch_by_key(self, path: str, body: Json, timeout: float = TIMEOUT) -> Json:
        """A strategic merge patch, which leaves the other entries of a list alone."""
        return self._call("PATCH", path, timeout, _Body(orjson.dumps(body), _STRATEGIC))

    def pages(
        self, path: str, params: Params | None = None, timeout: float = TIMEOUT
    ) -> Iterator[Json]:
        """Like `consistent_pages`, but it goes on at a later version if its own has expired.

        Each object that exists throughout comes once. No watch may start from such a list.
        """
        query, expiries = dict(params or {}), 0
        seen: set[str] = set()
        while True:
            try:
                for page in self.consistent_pages(path, query, timeout):
                    if expiries:
                        page["items"] = [each for each in page["items"] if _key(each) not in seen]
                    seen.update(map(_key, page["items"]))
                    yield page
                return
            except ApiError as error:
                expiries += 1
                if error.status != HTTPStatus.GONE or expiries > _MOST_EXPIRIES:
                    raise
                # The API server offers a token for the rest. Without one, the list starts over.
                query["continue"] = error.continue_token

    def consistent_pages(
        self, path: str, params: Params | None = None, timeout: float = TIMEOUT
    ) -> Iterator[Json]:
        """The pages of a list. Each has `items`, and each item its `kind` and `apiVersion`."""
        query: dict[str, str | int] = {"limit": PAGE_SIZE, **(params or {})}
        while True:
            page = self.get(path, query, timeout)
            if "items" not in page:
                raise Unreachable(f"GET {path}: the answer from {self.server} is not a list")
            page["items"] = page["items"] or []
            kind = page.get("kind", "").removesuffix("List")
            for item in page["items"]:
                item.setdefault("kind", kind)
                item.setdefault("apiVersion", page.get("apiVersion", ""))
            token = page.get("metadata", {}).get("continue")
            yield page
            if not token:
                return
            query["continue"] = token

    def list(self, path: str, params: Params | None = None) -> Iterator[Json]:
        for page in self.pages(path, params):
            yield from page["items"]

    def stream(self, path: str, params: Params, silence: float) -> "Stream":
        """A response that goes on, and fails if nothing comes for `silence` seconds."""
        timeout = urllib3.Timeout(connect=min(silence, _CONNECT_TIMEOUT), read=silence)
        return Stream(self._open("GET", _with_query(path, params), timeout, None, streamed=True))

    def _call(self, method: str, url: str, seconds: float, body: _Body | None = None) -> Json:
        timeout = urllib3.Timeout(total=seconds, connect=min(seconds, _CONNECT_TIMEOUT))
        reply = _decode(self._open(method, url, timeout, body, streamed=False).data)
        if reply is None:
            raise Unreachable(
                f"{_label(method, url)}: the answer from {self.server} is not a JSON object"
            )
        return reply

    def _open(
        self, method: str, url: str, timeout: urllib3.Timeout, body: _Body | None, *, streamed: bool
    ) -> urllib3.BaseHTTPResponse:
        def send(route: Route) -> urllib3.BaseHTTPResponse:
            response = route.pool.urlopen(
                method,
                route.server + url,
                body=body.data if body else None,
                headers=_headers(body, route.authorization),
                timeout=timeout,
                retries=False,
                redirect=False,
                preload_content=not streamed,
            )
            if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise _refusal(_label(method, url), response)
            if self._clock_offset is None:
                self._clock_offset = _time_of(response) - time.monotonic()
            return response

        route = self._route()
        try:
            try:
                return send(route)
            except ApiError as error:
                if error.status != HTTPStatus.UNAUTHORIZED:
                    raise
                if (renewed := self._route(reload=True)) == route:
                    raise
                return send(renewed)  # A 401 is given before the request is looked at.
        except (exceptions.HTTPError, OSError) as error:
            if isinstance(error, exceptions.SSLError):
                with suppress(ClusterError):  # It must not hide that the outcome is unknown.
                    self._credentials.reload()
            unconnected = (exceptions.NewConnectionError, exceptions.ConnectTimeoutError)
            # urllib3 also blames the proxy for some replies that are lost.
            inner = error.original_error if isinstance(error, exceptions.ProxyError) else error
            through = f" through the proxy {route.proxy}" if route.proxy else ""
            raise (NotSent if isinstance(inner, unconnected) else Unreachable)(
                f"{_label(method, url)}: no answer from {route.server}{through}: {_cause(error)}"
            ) from error

    def _route(self, *, reload: bool = False) -> Route:
        try:
            if reload:
                self._credentials.reload()
            return self._credentials.route()
        except ClusterError as error:
            raise NotSent(str(error)) from error


class Stream:
    """One JSON object a line. Iterate it once; that also closes it."""

    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response

    def __iter__(self) -> Iterator[Json]:
        unfinished = b""
        try:
            while data := self._response.read1(_READ_SIZE):
                *lines, unfinished = (unfinished + data).split(b"\n")
                for line in filter(bytes.strip, lines):
                    if (value := _decode(line)) is None:
                        raise Unreachable("the stream holds a line that is not a JSON object")
                    yield value
        except (exceptions.HTTPError, OSError) as error:
            raise Unreachable(f"the stream broke: {_cause(error)}") from error
        finally:
            self._response.close()
            self._response.release_conn()

    def interrupt(self) -> None:
        """Wake the thread that is reading, from another."""
        with suppress(OSError, RuntimeError, ValueError):  # It has ended already.
            self._response.shutdown()


def _time_of(response: urllib3.BaseHTTPResponse) -> float:
    """The header has whole seconds, so our own clock is the better one if it is near."""
    stated, ours = parsedate_tz(response.headers.get("Date")), time.time()
    return mktime_tz(stated) if stated and abs(mktime_tz(stated) - ours) > _CLOCK_SLACK else ours


def _key(item: Json) -> str:
    metadata = item.get("metadata") or {}
    return f"{metadata.get('namespace', '')}/{metadata.get('name')}"


def _with_query(path: str, params: Params | None) -> str:
    return f"{path}?{urlencode(params)}" if params else path


def _label(method: str, url: str) -> str:
    return f"{method} {url.partition('?')[0]}"


def _headers(body: _Body | None, authorization: str | None) -> dict[str, str]:
    headers = {"Accept": "application/json, */*", "User-Agent": "numafit"}
    if body:
        headers["Content-Type"] = body.type
    if authorization:
        headers["Authorization"] = authorization
    return headers


def _decode(data: bytes) -> Json | None:
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def _refusal(label: str, response: urllib3.BaseHTTPResponse) -> ApiError:
    """The server's own message is the best there is: a 403 names the user, verb and resource."""
    status = _decode(response.data) or {}
    said = status.get("message") or response.data.decode(errors="replace")
    metadata = status.get("metadata")
    message = " ".join(str(said).split())[:_LONGEST_MESSAGE] or response.reason
    wait = response.headers.get("Retry-After", "")
    return ApiError(
        response.status,
        f"{label}: {message} (HTTP {response.status}){_ADVICE.get(response.status, '')}",
        float(wait) if wait.isdecimal() else 0.0,
        metadata.get("continue", "") if isinstance(metadata, dict) else "",
    )


def _cause(error: BaseException) -> str:
    """The innermost error, without the object addresses that urllib3 wraps it in."""
    while inner := error.__cause__ or next(
        (each for each in error.args if isinstance(each, BaseException)), None
    ):
        error = inner
    if isinstance(error, TimeoutError):
        return "timed out"
    return getattr(error, "strerror", None) or str(error)
