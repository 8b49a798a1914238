"""The scheduler's extender protocol, v1: requests in, replies out."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson

from extender.errors import FieldError, InputError
from extender.objects.fields import Fields, Json
from extender.objects.pods import pod_uid
from extender.scheduling.binding import BindRequest
from extender.scheduling.filtering import Filtered
from policies.reasons import SENTENCES, UNRESOLVABLE


class Offer(NamedTuple):
    """The nodes of a filter or prioritize call."""

    names: list[str]
    nodes: list[Json] | None  # whole objects, when `nodeCacheCapable` is off


def decode(body: bytes) -> Fields:
    try:
        request = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(f"the request is not valid JSON: {error}") from error
    if not isinstance(request, dict):
        raise InputError(f"the request must be a JSON object, not {reprlib.repr(request)}")
    return Fields(request)


def pod_of(request: Fields) -> Fields:
    if "Pod" not in request:
        raise request.error("Pod", "is missing")
    pod = request.child("Pod")
    if "spec" not in pod:
        raise pod.error("spec", "is missing")
    return pod


def offer_of(request: Fields) -> Offer:
    if "NodeNames" in request:
        names = request.items("NodeNames")
        try:
            "".join(names)  # the quickest test that all are strings
        except TypeError:
            index = next(index for index, name in enumerate(names) if not isinstance(name, str))
            problem = f"expected a string, got {reprlib.repr(names[index])}"
            raise FieldError(("NodeNames", index), problem) from None
        return Offer(names, None)
    if "Nodes" not in request:
        raise InputError("the request has neither NodeNames nor Nodes")
    nodes = list(request.child("Nodes").children("items"))
    names = [node.child("metadata").required_text("name") for node in nodes]
    return Offer(names, [node.raw for node in nodes])


def filter_reply(offer: Offer, filtered: Filtered) -> Json:
    reply: Json = {"Error": ""}
    if offer.nodes is None:
        reply["NodeNames"] = filtered.passed
    else:
        by_name = dict(zip(offer.names, offer.nodes, strict=True))
        reply["Nodes"] = {"items": [by_name[name] for name in filtered.passed]}
    if refused := filtered.refused:
        reply["FailedNodes"] = {name: SENTENCES[code] for name, code in refused.items()}
        if not UNRESOLVABLE.isdisjoint(refused.values()):
            reply["FailedAndUnresolvableNodes"] = {
                name: SENTENCES[code] for name, code in refused.items() if code in UNRESOLVABLE
            }
    return reply


def bind_request(request: Fields) -> BindRequest:
    return BindRequest(
        request.required_text("PodNamespace"),
        request.required_text("PodName"),
        request.text("PodUID"),
        request.required_text("Node"),
    )


class Candidate(NamedTuple):
    victims: list[str]
    budget_violations: int


def candidates_of(request: Fields) -> dict[str, Candidate]:
    """Victims come as bare UIDs, or as whole pods when `nodeCacheCapable` is off."""
    whole = "NodeNameToVictims" in request
    nodes = request.child("NodeNameToVictims" if whole else "NodeNameToMetaVictims")
    candidates = {}
    for name in nodes.raw:
        node = nodes.child(name)
        victims = [
            pod_uid(pod) if whole else pod.required_text("UID") for pod in node.children("Pods")
        ]
        candidates[name] = Candidate(victims, node.integer("NumPDBViolations"))
    return candidates


def preempt_reply(candidates: Mapping[str, Candidate], kept: Mapping[str, Sequence[str]]) -> Json:
    return {
        "NodeNameToMetaVictims": {
            name: {
                "Pods": [{"UID": uid} for uid in victims],
                "NumPDBViolations": candidates[name].budget_violations,
            }
            for name, victims in kept.items()
        }
    }
