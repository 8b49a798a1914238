"""The routes that the scheduler calls."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import orjson
from flask import Request, Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from extender.config.model import Mode
from extender.errors import ClusterError, NumafitError
from extender.fields import Fields
from extender.objects.pods import Pod
from extender.scheduling.binding import BindError
from extender.scheduling.filtering import Filtered
from extender.scheduling.service import Service
from extender.web import wire
from extender.web.bodies import error_response, read_body
from extender.web.connection import hang_up_of

log = logging.getLogger(__name__)

# Room for 5,000 whole Node objects, as sent with `nodeCacheCapable: false`.
MAX_BODY = 256 << 20

_Verb = Callable[[Fields, WSGIEnvironment], bytes]


class Verbs:
    def __init__(self, service: Service) -> None:
        self._service = service
        config = service.cache.config
        modes = {config.mode, *(pool.mode for pool in config.node_pools)}
        self._only_observes = Mode.ENFORCE not in modes

    def filter(self, call: Fields, _: WSGIEnvironment) -> bytes:
        pod, offer = self._pod(call), wire.offer_of(call)
        if self._only_observes and not self._service.ready.is_set():
            return orjson.dumps(wire.filter_reply(offer, Filtered(offer.names, {})))
        self._require_ready()
        filtered = self._service.filtering.filter(pod, offer.names)
        return orjson.dumps(wire.filter_reply(offer, filtered))

    def prioritize(self, call: Fields, _: WSGIEnvironment) -> bytes:
        pod, offer = self._pod(call), wire.offer_of(call)
        self._require_ready()
        return self._service.filtering.prioritize(pod, offer.names)

    def bind(self, call: Fields, environ: WSGIEnvironment) -> bytes:
        binding = wire.bind_request(call)
        if not self._only_observes:
            self._require_ready()
        self._service.binder.bind(binding, hang_up_of(environ))
        return b'{"Error":""}'

    def preempt(self, call: Fields, _: WSGIEnvironment) -> bytes:
        pod, candidates = self._pod(call), wire.candidates_of(call)
        self._require_ready()
        offered = {name: each.victims for name, each in candidates.items()}
        kept = self._service.preemptor.preempt(pod, offered)
        return orjson.dumps(wire.preempt_reply(candidates, kept))

    def _pod(self, call: Fields) -> Pod:
        return self._service.cache.read_pod(wire.pod_of(call))

    def _require_ready(self) -> None:
        # The scheduler beside numafit does not look at its readiness.
        if not self._service.ready.is_set():
            raise ClusterError("not ready: the cluster's state is still being read")


def verb_routes(service: Service) -> dict[str, WSGIApplication]:
    """By name. They are plain WSGI, since Flask's contexts and routing cost as much as a verb."""
    verbs = Verbs(service)
    return {
        verb.__name__: _route(verb.__name__, verb, service)
        for verb in (verbs.filter, verbs.prioritize, verbs.bind, verbs.preempt)
    }


def _route(name: str, verb: _Verb, service: Service) -> WSGIApplication:
    latency, errors = service.metrics.latency.labels(name), service.metrics.errors.labels(name)

    def answer(request: Request) -> bytes:
        started = time.perf_counter()
        try:
            call = wire.decode(read_body(request, MAX_BODY))
            # Not while it waits for its client, nor for a bind, which waits for the API server.
            with nullcontext() if name == "bind" else service.right_of_way:
                return verb(call, request.environ)
        except BindError as error:
            message = str(error)
        except (NumafitError, HTTPException) as error:
            errors.inc()
            message = f"numafit: {getattr(error, 'description', error)}"
        except Exception as error:
            errors.inc()
            log.exception("%s failed", name)
            message = f"numafit: internal error ({type(error).__name__}); see its log"
        finally:
            latency.observe(time.perf_counter() - started)
        return orjson.dumps({"Error": message})

    def route(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ, populate_request=False)
        if request.method == "OPTIONS":
            return Response(headers={"Allow": "OPTIONS, POST"})(environ, start_response)
        if request.method != "POST":
            return error_response(MethodNotAllowed())(environ, start_response)
        body = answer(request)
        # The scheduler throws away the body of any status but 200.
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        start_response("200 OK", headers)
        return [body]

    return route
