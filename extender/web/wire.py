"""The scheduler's extender protocol, v1: requests in, replies out."""

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import orjson

from extender.collector import collector_paused
from extender.errors import FieldError, InputError
from extender.fields import Fields, Json
from extender.objects.pods import pod_uid
from extender.scheduling.binding import BindRequest
from extender.scheduling.filtering import Filtered
from policies.reasons import SENTENCES, UNRESOLVABLE

# Decoded, a value takes up to 200 bytes, however short its text: the size of a body says little.
MAX_VALUES = 6_000_000
MAX_NODES = 100_000
MAX_VICTIMS = 200_000
MAX_POD = 4 << 20  # the API server takes no object above 3 MiB
MAX_NAME = 253
_LARGE_BODY = 1 << 20


class Offer(NamedTuple):
    """The nodes of a filter or prioritize call."""

    names: list[str]
    nodes: list[Json] | None  # whole objects, when `nodeCacheCapable` is off


def decode(body: bytes) -> Fields:
    # Each value but the outermost comes after one of these.
    if len(body) > MAX_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise InputError(f"the request has more than the limit of {MAX_VALUES:,} JSON values")
    try:
        with collector_paused(freeze=False) if len(body) > _LARGE_BODY else nullcontext():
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
    if len(_encoded(pod.raw, "Pod")) > MAX_POD:
        raise request.error("Pod", f"is larger than the limit of {MAX_POD >> 20} MiB")
    return pod


def offer_of(request: Fields) -> Offer:
    if "NodeNames" in request:
        names = request.items("NodeNames", MAX_NODES)
        try:
            "".join(names)  # the quickest test that all are strings
        except TypeError:
            index = next(index for index, name in enumerate(names) if not isinstance(name, str))
            problem = f"expected a string, got {reprlib.repr(names[index])}"
            raise FieldError(("NodeNames", index), problem) from None
        return Offer(names, None)
    if "Nodes" not in request:
        raise InputError("the request has neither NodeNames nor Nodes")
    nodes = list(request.child("Nodes").children("items", MAX_NODES))
    names = [node.child("metadata").required_text("name") for node in nodes]
    return Offer(names, [node.raw for node in nodes])


def filter_reply(offer: Offer, filtered: Filtered) -> Json:
    reply: Json = {"Error": ""}
    if offer.nodes is None:
        reply["NodeNames"] = filtered.passed
    else:
        by_name = dict(zip(offer.names, offer.nodes, strict=True))
        passed = {"items": [by_name[name] for name in dict.fromkeys(filtered.passed)]}
        reply["Nodes"] = orjson.Fragment(_encoded(passed, "Nodes"))
    if refused := filtered.refused:
        said = filtered.sentence
        reply["FailedNodes"] = {name: said or SENTENCES[code] for name, code in refused.items()}
        if not UNRESOLVABLE.isdisjoint(refused.values()):
            reply["FailedAndUnresolvableNodes"] = {
                name: said or SENTENCES[code]
                for name, code in refused.items()
                if code in UNRESOLVABLE
            }
    return reply


def bind_request(request: Fields) -> BindRequest:
    return BindRequest(
        _name(request, "PodNamespace"),
        _name(request, "PodName"),
        request.text("PodUID"),
        _name(request, "Node"),
    )


def _name(request: Fields, key: str) -> str:
    name = request.required_text(key)
    if len(name) > MAX_NAME or name in (".", ".."):
        raise request.error(key, f"{reprlib.repr(name)} cannot be the name of an object")
    return name


def _encoded(value: Json, key: str) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        raise FieldError((key,), "is nested deeper than the limit of 250 levels") from error


class Candidate(NamedTuple):
    victims: list[str]
    budget_violations: int


def candidates_of(request: Fields) -> dict[str, Candidate]:
    """Victims come as bare UIDs, or as whole pods when `nodeCacheCapable` is off."""
    whole = "NodeNameToVictims" in request
    nodes = request.child("NodeNameToVictims" if whole else "NodeNameToMetaVictims")
    if len(nodes.raw) > MAX_NODES:
        raise FieldError(nodes.path, f"has {len(nodes.raw)} entries; the limit is {MAX_NODES}")
    candidates, total = {}, 0
    for name in nodes.raw:
        node = nodes.child(name)
        total += len(node.items("Pods"))
        if total > MAX_VICTIMS:
            raise FieldError(nodes.path, f"has more than the limit of {MAX_VICTIMS:,} victims")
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
