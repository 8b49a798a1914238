"""Gives a new pod numafit's scheduler. The registration chooses the namespaces."""

import base64

import orjson

from extender.fields import Fields, Json
from extender.webhook.envelope import reply_with, request_in, required

SHIPPED_SCHEDULER = "numafit"

_OPT_IN_LABEL = "numafit.dev/schedule"
# The API server fills this in before it calls a webhook, so it cannot be told from no name.
_NO_SCHEDULER = ("", "default-scheduler")


def opt_in(body: object, scheduler: str) -> tuple[Json, bool]:
    """The reply, and whether it changes the pod. Raises a FieldError for a malformed review."""
    request = request_in(body)
    response: Json = {"uid": request.required_text("uid"), "allowed": True}
    is_changed = _creates_pod(request) and not _is_left_alone(required(request, "object"))
    if is_changed:
        patch = orjson.dumps([{"op": "add", "path": "/spec/schedulerName", "value": scheduler}])
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
    return reply_with(response), is_changed


def _creates_pod(request: Fields) -> bool:
    kind = request.child("kind") if "kind" in request else request.child("object")
    is_pod = (kind.text("group"), kind.text("kind")) == ("", "Pod")
    return request.required_text("operation") == "CREATE" and is_pod


def _is_left_alone(pod: Fields) -> bool:
    metadata, spec = pod.child("metadata"), required(pod, "spec")
    labels = metadata.child("labels")
    return (
        spec.text("schedulerName") not in _NO_SCHEDULER
        or bool(spec.text("nodeName"))  # as a mirror pod does
        # Its affinity names its node, which may need it before numafit can run anywhere.
        or any(each.text("kind") == "DaemonSet" for each in metadata.children("ownerReferences"))
        or labels.scalar(_OPT_IN_LABEL) == "false"
        # numafit's own pods would wait for themselves.
        or labels.scalar("app.kubernetes.io/name") == "numafit"
    )
