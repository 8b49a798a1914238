"""Finds the ConfigMaps that the chart and the plain manifests give to the scheduler's pods."""

from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

from extender.fields import Fields, Json
from extender.kube.client import ApiError, KubeClient

# They are the same for every namespace and release name, on the ConfigMap and on the pods.
SCHEDULER_LABELS = {"app.kubernetes.io/name": "numafit", "app.kubernetes.io/component": "scheduler"}
_SELECTOR = {"labelSelector": ",".join(f"{key}={value}" for key, value in SCHEDULER_LABELS.items())}
_USUAL_NAMESPACE = "numafit-system"


class Release(NamedTuple):
    namespace: str
    name: str  # of the ConfigMap
    files: Mapping[str, str]

    def __str__(self) -> str:
        return f"ConfigMap {self.namespace}/{self.name}"

    @property
    def config_text(self) -> str | None:
        """None with `scheduler.extender: false`, which runs no numafit."""
        return self.files.get("numafit.yaml")


def find_releases(client: KubeClient) -> list[Release]:
    """Raises `ApiError` if it cannot tell whether there are any."""
    try:
        found = list(client.list("/api/v1/configmaps", _SELECTOR))
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN or not (found := _by_namespace(client)):
            raise
    releases = []
    for each in map(Fields, found):
        metadata = each.child("metadata")
        releases.append(
            Release(metadata.text("namespace"), metadata.text("name"), each.scalars("data"))
        )
    return releases


def _by_namespace(client: KubeClient) -> list[Json]:
    """Few users may read every ConfigMap, but the scheduler's pods show where to look."""
    namespaces = {_USUAL_NAMESPACE}
    with suppress(ApiError):
        namespaces |= {e["metadata"]["namespace"] for e in client.list("/api/v1/pods", _SELECTOR)}
    found: list[Json] = []
    for namespace in sorted(namespaces):
        with suppress(ApiError):
            found += client.list(f"/api/v1/namespaces/{namespace}/configmaps", _SELECTOR)
    return found
