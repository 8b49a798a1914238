"""Answers an AdmissionReview about the lengths of names."""

import logging
from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus
from typing import NamedTuple

from extender.errors import NumafitError
from extender.fields import Fields, Json
from extender.objects.workload_names import (
    built_in_kind,
    count,
    group_of,
    namespace_of,
    parse_naming,
)
from extender.webhook.envelope import reply_with, request_in, required
from extender.webhook.statefulsets import FindStatefulSet
from policies.hostnames.advice import describe, quote
from policies.hostnames.faults import NAME_LIMIT, Fault, judge
from policies.hostnames.names import Kind, Naming

log = logging.getLogger(__name__)

_OPERATIONS = ("CREATE", "UPDATE", "DELETE", "CONNECT")


class Verdict(StrEnum):
    ALLOWED = "allowed"
    TOLERATED = "tolerated"  # has a fault, but no pods yet, or no worse than before
    UNCHECKED = "unchecked"  # a scale-up whose StatefulSet could not be read
    WOULD_DENY = "would_deny"
    DENIED = "denied"


class Outcome(NamedTuple):
    kind: Kind | None
    verdict: Verdict = Verdict.ALLOWED
    messages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reviewer:
    cluster_domain: str
    find_statefulset: FindStatefulSet
    warn_only: bool = False

    def answer(self, body: object) -> tuple[Json, Outcome]:
        """Raises a FieldError for a malformed review."""
        request = request_in(body)
        uid = request.required_text("uid")
        outcome = self._decide(request)
        response: Json = {"uid": uid, "allowed": outcome.verdict is not Verdict.DENIED}
        if outcome.verdict is Verdict.DENIED:
            message = " Also, ".join(outcome.messages)
            response["status"] = {"code": HTTPStatus.FORBIDDEN.value, "message": message}
        elif outcome.messages:
            response["warnings"] = outcome.messages
        if outcome.messages:
            level = logging.DEBUG if outcome.verdict is Verdict.TOLERATED else logging.INFO
            log.log(level, "%s", outcome.messages[0], extra={"verdict": outcome.verdict.value})
        return reply_with(response), outcome

    def _decide(self, request: Fields) -> Outcome:
        operation = request.required_text("operation")
        if operation not in _OPERATIONS:
            raise request.error("operation", f"expected one of {', '.join(_OPERATIONS)}")
        if subresource := request.text("subResource"):
            resource = request.child("resource")
            target = (resource.text("group"), resource.text("resource"), subresource, operation)
            is_scale = target == ("apps", "statefulsets", "scale", "UPDATE")
            return self._decide_scale(request) if is_scale else Outcome(None)
        kind = _kind(request)
        is_update = operation == "UPDATE" and kind is not Kind.POD
        if kind is None or not (operation == "CREATE" or is_update):
            return Outcome(kind)
        manifest = required(request, "object")
        if is_update and _is_left_alone(manifest.child("metadata")):
            return Outcome(kind)
        namespace, name = _identity(request)
        naming = parse_naming(kind, manifest, namespace, name)
        if not is_update:
            return self._judge(naming, None)
        return self._judge(
            naming, parse_naming(kind, required(request, "oldObject"), namespace, name)
        )

    def _decide_scale(self, request: Fields) -> Outcome:
        wanted, present = (
            count(required(request, key).child("spec"), "replicas", 0)
            for key in ("object", "oldObject")
        )
        if wanted <= present:
            return Outcome(Kind.STATEFUL_SET)
        namespace, name = _identity(request)
        if not name:
            raise request.error("name", "is missing")
        try:
            naming = self.find_statefulset(namespace, name)
        except NumafitError as error:
            warning = (
                f"{_label(Kind.STATEFUL_SET, namespace, name)}: the hostnames of the new pods "
                f"were not checked, because the StatefulSet could not be read: {quote(str(error))}"
            )
            return Outcome(Kind.STATEFUL_SET, Verdict.UNCHECKED, (warning,))
        return self._judge(naming._replace(pods=wanted), naming._replace(pods=present))

    def _judge(self, naming: Naming, before: Naming | None) -> Outcome:
        def outcome(verdict: Verdict, faults: tuple[Fault, ...]) -> Outcome:
            label = _label(naming.kind, naming.namespace, naming.name)
            texts = (f"{label}: {describe(naming, each, self.cluster_domain)}" for each in faults)
            return Outcome(naming.kind, verdict, tuple(texts))

        denied, tolerated = judge(naming, self.cluster_domain, before)
        if denied:
            return outcome(Verdict.WOULD_DENY if self.warn_only else Verdict.DENIED, denied)
        return outcome(Verdict.TOLERATED if tolerated else Verdict.ALLOWED, tolerated)


def _kind(request: Fields) -> Kind | None:
    if "kind" in request:
        named = request.child("kind")
        return built_in_kind(named.text("group"), named.required_text("kind"))
    manifest = request.child("object")
    return built_in_kind(group_of(manifest), manifest.text("kind"))


def _is_left_alone(metadata: Fields) -> bool:
    # A Deployment's controller only logs a refused resize; a refused pod shows as an event.
    owners = (owner.text("kind") for owner in metadata.children("ownerReferences"))
    return "deletionTimestamp" in metadata or Kind.DEPLOYMENT in owners


def _identity(request: Fields) -> tuple[str, str]:
    """The namespace, and the name, which may be empty."""
    manifest = request.child("object")
    namespace = request.text("namespace") or namespace_of(manifest) or "default"
    name = request.text("name") or manifest.child("metadata").scalar("name")
    for key, text in (("namespace", namespace), ("name", name)):
        if len(text) > NAME_LIMIT:
            raise request.error(key, f"has {len(text)} characters; the limit is {NAME_LIMIT}")
    return namespace, name


def _label(kind: Kind, namespace: str, name: str) -> str:
    return f"{kind} {quote(f'{namespace}/{name}')}"
