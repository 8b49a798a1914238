"""`POST /explain`: the answer of `numafit explain -o json`, from the running cache."""

import math
import threading
import time
from collections.abc import Mapping

from flask import Blueprint, Response, request
from werkzeug import exceptions

from extender.cache.cache import Cache
from extender.config.values import whole_number
from extender.errors import InputError
from extender.explain.analysis import OutOfTimeError, explain
from extender.explain.report import as_json
from extender.explain.subject import Subject, subject_in_cache, subject_of
from extender.fields import Fields
from extender.files.documents import Document, objects_in
from extender.files.text import decode_text
from extender.objects.workloads import workloads_in
from extender.output import dump_json
from extender.pace import Pace
from extender.scheduling.right_of_way import RightOfWay
from extender.scheduling.service import Service
from extender.web.bodies import json_response, read_body

MAX_BODY = 1 << 20
MAX_REPLICAS = 10_000
MAX_WORKLOADS = 8
MAX_SECONDS = 5.0
MAX_WAITING = 4
_PODS_AT_A_TIME = 2000
_BODY = "request"
_WORK, _REST, _BUSY_FOR = 0.0005, 0.001, 0.1  # seconds


def explain_routes(service: Service) -> Blueprint:
    routes = Blueprint("explain", __name__)

    @routes.post("/explain")
    def answer() -> Response:
        body = read_body(request, MAX_BODY)
        if not service.ready.is_set():
            raise exceptions.ServiceUnavailable("the cluster's state is still being read")
        try:
            with TURNS:
                return json_response(_explained(service, body, request.args))
        except InputError as error:
            raise exceptions.BadRequest(str(error)) from error
        except OutOfTimeError as error:
            raise exceptions.ServiceUnavailable(str(error)) from error

    return routes


class Turns:
    """One explanation runs at a time, and a few wait. Threads would only share one interpreter."""

    def __init__(self) -> None:
        self._places = threading.Semaphore(1 + MAX_WAITING)
        self._running = threading.Lock()

    def __enter__(self) -> None:
        if self._places.acquire(blocking=False):
            if self._running.acquire(timeout=MAX_SECONDS):
                return
            self._places.release()
        raise exceptions.TooManyRequests("other explanations are being worked out; try again")

    def __exit__(self, *_: object) -> None:
        self._running.release()
        self._places.release()


TURNS = Turns()  # for the whole process, which has an application for each listener


class _Courtesy:
    """Gives way to the scheduler, and mostly rests for as long as it keeps calling.

    Giving way covers only a verb itself, not the reading and writing around it.
    """

    def __init__(self, right_of_way: RightOfWay) -> None:
        self._right_of_way = right_of_way
        self._scheduler_seen = -math.inf
        self._rested = 0.0

    def __call__(self) -> None:
        before = time.monotonic()
        self._right_of_way.give_way()
        now = time.monotonic()
        if now - before > _WORK:
            self._scheduler_seen = now
        if now - self._scheduler_seen < _BUSY_FOR and now - self._rested > _WORK:
            time.sleep(_REST)
            self._rested = time.monotonic()


def _explained(service: Service, body: bytes, query: Mapping[str, str]) -> bytes:
    cache, pace = service.cache, Pace(_Courtesy(service.right_of_way), MAX_SECONDS)
    documents = []
    for document in objects_in(_BODY, decode_text(_BODY, body)):
        if not pace():
            raise OutOfTimeError("there was no time to read the request")
        documents.append(document)
    # An object without a kind says what is wanted, as the query does.
    is_question = len(documents) == 1 and not documents[0].kind
    asked = Fields({**(documents[0].fields.raw if is_question else {}), **query})
    wanted = whole_number(asked, "replicas", 1, MAX_REPLICAS, 1)
    namespace = asked.scalar("namespace") or "default"
    if is_question and (key := next((each for each in ("pod", "Pod") if each in asked), None)):
        pod = Fields({"kind": "Pod", **asked.child(key).raw})
        documents = [documents[0]._replace(fields=pod, path=(key,))]
    elif "name" in asked and (is_question or not documents):
        documents = []
    skipped: list[str] = []
    if documents or "name" not in asked:
        subjects = _from_manifests(documents, cache, namespace, skipped)
    else:
        subjects = [_by_name(cache, namespace, asked.scalar("name"), pace)]
    answers = (as_json(explain(cache, subject, wanted, pace), pace) for subject in subjects)
    noted = (each | {"notes": [*each["notes"], *skipped]} for each in answers)
    return b"[%b]" % b",".join(map(dump_json, noted))


def _from_manifests(
    documents: list[Document], cache: Cache, namespace: str, skipped: list[str]
) -> list[Subject]:
    workloads = workloads_in(documents, cache.runtime_classes(), on_skip=skipped.append)
    if not workloads:
        wanted = 'send a pod, a workload, or {"namespace": "...", "name": "..."}'
        raise InputError("; ".join([*skipped, wanted]))
    if len(workloads) > MAX_WORKLOADS:
        raise InputError(
            f"the request has {len(workloads)} workloads; the limit is {MAX_WORKLOADS}"
        )
    return [subject_of(each, cache, namespace) for each in workloads]


def _by_name(cache: Cache, namespace: str, name: str, pace: Pace) -> Subject:
    pods = cache.pods()
    for start in range(0, len(pods), _PODS_AT_A_TIME):
        pace()
        for pod in pods[start : start + _PODS_AT_A_TIME]:
            if pod.name == name and pod.traits.namespace == namespace:
                return subject_in_cache(pod)
    raise exceptions.NotFound(f"pod {name!r} was not found in namespace {namespace!r}")
