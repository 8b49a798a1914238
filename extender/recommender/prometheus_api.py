"""A small client for Prometheus's query API."""

import re
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlencode

import orjson
import urllib3
from urllib3.exceptions import HTTPError, LocationParseError

from extender.errors import ClusterError, FieldError, InputError
from extender.fields import Fields

_CONNECT_TIMEOUT = 10
_READ_TIMEOUT = 130  # just over Prometheus's own limit, whose error says more
_CREDENTIALS = "; check --token-file, and for Mimir --tenant"
_FIXES = {401: _CREDENTIALS, 403: _CREDENTIALS, 404: "; check the URL's path"}


class QueryError(ClusterError):
    """Prometheus is there, but gave no usable answer to this query."""


class Series(NamedTuple):
    labels: dict[str, str]
    points: list[tuple[float, float]]  # time and value


class Prometheus:
    def __init__(
        self,
        url: str,
        token_file: str | None = None,
        ca_file: str | None = None,
        tenant: str | None = None,
    ) -> None:
        try:
            parts = urllib3.util.parse_url(url)
        except LocationParseError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.query or parts.fragment:
            raise InputError("--prometheus needs a URL such as http://prometheus.monitoring:9090")
        self.url = parts._replace(auth=None).url.rstrip("/")  # no password in any message
        self._basic_auth = unquote(parts.auth) if parts.auth else None
        self._token_file = token_file
        self._tenant = tenant
        self._headers()  # a bad token file is reported at the start
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise InputError(f"cannot use --ca-file {ca_file}: {error.strerror}") from error
        self._pool = urllib3.PoolManager(
            ssl_context=context,
            retries=False,  # and so no redirects, which could take the token elsewhere
            timeout=urllib3.Timeout(connect=_CONNECT_TIMEOUT, read=_READ_TIMEOUT),
        )

    def query(self, query: str, at: float | None = None) -> list[Series]:
        return self._ask("query", {"query": query} | ({} if at is None else {"time": at}))

    def query_range(self, query: str, start: float, end: float, step: float) -> list[Series]:
        return self._ask("query_range", {"query": query, "start": start, "end": end, "step": step})

    def _ask(self, endpoint: str, form: dict[str, object]) -> list[Series]:
        url = f"{self.url}/api/v1/{endpoint}"
        try:
            reply = self._pool.request("POST", url, body=urlencode(form), headers=self._headers())
        except HTTPError as error:
            cause = error.__cause__ or error
            raise ClusterError(f"cannot reach Prometheus at {self.url}: {cause}") from error
        try:
            body = Fields(orjson.loads(reply.data))
            status = body.required_text("status")
        except (orjson.JSONDecodeError, FieldError):
            status = ""
        if status not in ("success", "error"):
            problem = f"HTTP {reply.status}, and not as Prometheus does"
            raise ClusterError(f"{self.url} answered with {problem}{_FIXES.get(reply.status, '')}")
        try:
            return _read_series(body)
        except (FieldError, LookupError, TypeError, ValueError) as error:
            raise QueryError(f"Prometheus's answer cannot be read: {error}") from error

    def _headers(self) -> dict[str, str]:
        headers = urllib3.make_headers(accept_encoding="gzip", basic_auth=self._basic_auth)
        headers["content-type"] = "application/x-www-form-urlencoded"
        if self._tenant:
            headers["x-scope-orgid"] = self._tenant
        if self._token_file:
            headers["authorization"] = f"Bearer {_read_token(self._token_file)}"
        return headers


def _read_token(path: str) -> str:
    """Read for every request, because the kubelet rotates a service account's token."""
    try:
        token = Path(path).read_bytes().strip()
    except OSError as error:
        raise InputError(f"cannot read --token-file {path}: {error.strerror}") from error
    if not re.fullmatch(rb"[!-~]+", token):
        raise InputError(f"--token-file {path} must hold one token, and nothing else")
    return token.decode()


def _read_series(body: Fields) -> list[Series]:
    if body.text("status") == "error":
        raise QueryError(f"Prometheus refused the query: {body.text('error')}")
    if body.flag("isPartial"):  # VictoriaMetrics, when a storage node does not answer
        raise QueryError("Prometheus's answer is incomplete: it is marked isPartial")
    for warning in map(str, body.items("warnings")):
        # Any other warning means partial data, and pods that are left out look like system use.
        if not warning.startswith("PromQL"):
            raise QueryError(f"Prometheus's answer is incomplete: {warning}")
    data = body.child("data")
    if (kind := data.text("resultType")) not in ("vector", "matrix"):
        raise QueryError(f"the query must give a row for each node, not a {kind or 'null'}")
    return [
        Series(
            row.scalars("metric"),
            [(float(at), float(value)) for at, value in row.items("values") or [row.raw["value"]]],
        )
        for row in data.children("result")
    ]
