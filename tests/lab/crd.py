"""A NodeResourceTopology CRD. It has no schema, so that tests can publish malformed objects."""

from collections.abc import Sequence

from .api import Json

NRT_GROUP = "topology.node.k8s.io"
_PLURAL = "noderesourcetopologies"
_SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}

CRD_PATH = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{_PLURAL}.{NRT_GROUP}"


def nrt_path(version: str) -> str:
    return f"/apis/{NRT_GROUP}/{version}/{_PLURAL}"


NRT_PATH = nrt_path("v1alpha2")


def make_crd(versions: Sequence[str]) -> Json:
    """Serves `versions` and stores the first."""
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{_PLURAL}.{NRT_GROUP}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests only"},
        },
        "spec": {
            "group": NRT_GROUP,
            "scope": "Cluster",
            "names": {"plural": _PLURAL, "kind": "NodeResourceTopology"},
            "versions": [
                {"name": name, "served": True, "storage": name == versions[0], "schema": _SCHEMA}
                for name in versions
            ],
        },
    }
