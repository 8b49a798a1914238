"""What every AdmissionReview and its answer have in common."""

from extender.fields import Fields, Json
from policies.hostnames.advice import quote

_ENVELOPE = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}


def request_in(body: object) -> Fields:
    """Raises a FieldError for a malformed review."""
    review = Fields(body)
    for key, expected in _ENVELOPE.items():
        if review.text(key, expected) != expected:
            raise review.error(key, f"expected {expected}, got {quote(review.text(key))}")
    return required(review, "request")


def reply_with(response: Json) -> Json:
    return _ENVELOPE | {"response": response}


def required(parent: Fields, key: str) -> Fields:
    if key not in parent:
        raise parent.error(key, "is missing")
    return parent.child(key)
