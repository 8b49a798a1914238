"""Finds the ConfigMaps that the chart and the plain manifests give to the scheduler's pods."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from extender.config.loader import read_config
from extender.config.model import Config
from extender.fields import Fields, Json
from extender.files.text import decode_text
from extender.kube.client import ApiError, KubeClient

# They are the same for every namespace and release name, on the ConfigMap and on the pods.
SCHEDULER_LABELS = {"app.kubernetes.io/name": "numafit", "app.kubernetes.io/component": "scheduler"}
INSTANCE_LABEL = "app.kubernetes.io/instance"
_CONFIG_FILE = "numafit.yaml"
_SELECTOR = {"labelSelector": ",".join(f"{key}={value}" for key, value in SCHEDULER_LABELS.items())}
_USUAL_NAMESPACE = "numafit-system"


@dataclass(frozen=True, eq=False)
class Release:
    namespace: str
    name: str  # of the ConfigMap
    instance: str
    files: Mapping[str, str]

    def __str__(self) -> str:
        return f"ConfigMap {self.namespace}/{self.name}"

    @property
    def runs_numafit(self) -> bool:
        """It does not with `scheduler.extender: false`."""
        return _CONFIG_FILE in self.files

    def config(self) -> Config:
        name = f"{self} ({_CONFIG_FILE})"
        return read_config(name, decode_text(name, self.files.get(_CONFIG_FILE, "").encode()))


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
        namespace, name = metadata.text("namespace"), metadata.text("name")
        instance = metadata.child("labels").scalar(INSTANCE_LABEL)
        releases.append(Release(namespace, name, instance, each.scalars("data")))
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
