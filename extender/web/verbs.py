"""The routes that the scheduler calls."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext

import orjson
from flask import Blueprint, Response, request
from werkzeug.exceptions import HTTPException

from extender.config.model import Mode
from extender.errors import ClusterError, NumafitError
from extender.fields import Fields
from extender.objects.pods import Pod
from extender.scheduling.binding import BindError
from extender.scheduling.filtering import Filtered
from extender.scheduling.service import Service
from extender.web import wire
from extender.web.bodies import json_response, read_body
from extender.web.connection import hang_up_of

log = logging.getLogger(__name__)

# Room for 5,000 whole Node objects, as sent with `nodeCacheCapable: false`.
MAX_BODY = 256 << 20


class Verbs:
    def __init__(self, service: Service) -> None:
        self._service = service
        config = service.cache.config
        modes = {config.mode, *(pool.mode for pool in config.node_pools)}
        self._only_observes = Mode.ENFORCE not in modes
        self._last_pod: tuple[object, Pod] | None = None

    def filter(self, body: bytes) -> bytes:
        pod, offer = self._read(body)
        if self._only_observes and not self._service.ready.is_set():
            return orjson.dumps(wire.filter_reply(offer, Filtered(offer.names, {})))
        self._require_ready()
        filtered = self._service.filtering.filter(pod, offer.names)
        return orjson.dumps(wire.filter_reply(offer, filtered))

    def prioritize(self, body: bytes) -> bytes:
        pod, offer = self._read(body)
        self._require_ready()
        return self._service.filtering.prioritize(pod, offer.names)

    def bind(self, body: bytes) -> bytes:
        binding = wire.bind_request(wire.decode(body))
        if not self._only_observes:
            self._require_ready()
        self._service.binder.bind(binding, hang_up_of(request.environ))
        return b'{"Error":""}'

    def preempt(self, body: bytes) -> bytes:
        call = wire.decode(body)
        pod, candidates = self._pod(call), wire.candidates_of(call)
        self._require_ready()
        offered = {name: each.victims for name, each in candidates.items()}
        kept = self._service.preemptor.preempt(pod, offered)
        return orjson.dumps(wire.preempt_reply(candidates, kept))

    def _read(self, body: bytes) -> tuple[Pod, wire.Offer]:
        call = wire.decode(body)
        return self._pod(call), wire.offer_of(call)

    def _pod(self, call: Fields) -> Pod:
        """A prioritize call repeats the pod of the filter call before it."""
        cache, last = self._service.cache, self._last_pod
        pod, text = wire.pod_of(call)
        if last is None or last[0] != (text, cache.version.rules):
            last = self._last_pod = (text, cache.version.rules), cache.read_pod(pod)
        return last[1]

    def _require_ready(self) -> None:
        # The scheduler beside numafit does not look at its readiness.
        if not self._service.ready.is_set():
            raise ClusterError("not ready: the cluster's state is still being read")


def verb_routes(service: Service) -> Blueprint:
    routes, verbs = Blueprint("verbs", __name__), Verbs(service)
    for verb in (verbs.filter, verbs.prioritize, verbs.bind, verbs.preempt):
        name = verb.__name__
        routes.add_url_rule(f"/{name}", name, _view(name, verb, service), methods=["POST"])
    return routes


def _view(name: str, verb: Callable[[bytes], bytes], service: Service) -> Callable[[], Response]:
    latency, errors = service.metrics.latency.labels(name), service.metrics.errors.labels(name)

    def answer() -> bytes:
        # A bind mostly waits for the API server.
        with nullcontext() if name == "bind" else service.right_of_way:
            return verb(read_body(request, MAX_BODY))

    def view() -> Response:
        started = time.perf_counter()
        try:
            return json_response(answer())
        except BindError as error:
            message = str(error)
        except (NumafitError, HTTPException) as error:
            errors.inc()
            message = f"numafit: {error}"
        except Exception as error:
            errors.inc()
            log.exception("%s failed", name)
            message = f"numafit: internal error ({type(error).__name__}); see its log"
        finally:
            latency.observe(time.perf_counter() - started)
        # The scheduler throws away the body of any status but 200.
        return json_response(orjson.dumps({"Error": message}))

    return view
