"""Finds an upgrade that has not reached the replicas, which may all be ready."""

from collections.abc import Iterator, Sequence
from http import HTTPStatus
from urllib.parse import quote

from extender.doctor.findings import Check, Finding, unchecked
from extender.doctor.replicas import Replica
from extender.errors import FieldError
from extender.fields import Fields
from extender.kube.client import ApiError, KubeClient

_FAILURES = (("ReplicaFailure", "True"), ("Progressing", "False"))


def check_rollouts(client: KubeClient, replicas: Sequence[Replica]) -> Iterator[Finding]:
    for namespace, name in sorted({(e.namespace, e.deployment) for e in replicas if e.deployment}):
        path = quote(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}")
        try:
            yield from _of_deployment(namespace, name, Fields(client.get(path)))
        except (ApiError, FieldError) as error:
            if not (isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND):
                yield unchecked(
                    Check.SERVE,
                    "numafit's Deployment cannot be read, so a stuck rollout cannot be seen",
                    "run doctor as a user who may get deployments.apps",
                    [f"{namespace}/{name}"],
                )


def _of_deployment(namespace: str, name: str, deployment: Fields) -> Iterator[Finding]:
    status, objects = deployment.child("status"), [f"{namespace}/{name}"]
    conditions = {(e.text("type"), e.text("status")): e for e in status.children("conditions")}
    causes = [conditions[each].text("message") for each in _FAILURES if each in conditions]
    old = status.integer("replicas") - status.integer("updatedReplicas")
    if old > 0 and deployment.child("spec").flag("paused"):
        causes.append("it is paused")
    loss = ", and old replicas run with the configuration that they started with" * (old > 0)
    if causes:
        yield Finding(
            Check.SERVE,
            f"the rollout of numafit's Deployment is stuck{loss}: {causes[0]}",
            f"remove that cause; kubectl -n {namespace} describe deployment {name} tells more. "
            "After an upgrade, helm rollback restores the pods that worked",
            objects,
        )
    elif old > 0:
        yield unchecked(
            Check.SERVE,
            f"the rollout of numafit's Deployment is not over{loss}",
            f"wait for kubectl -n {namespace} rollout status deployment/{name}, and look again",
            objects,
        )
