"""A client of one kubelet's own server, with the credentials that the API server gets."""

from urllib.parse import quote

from extender.address import Address
from extender.errors import ClusterError
from extender.fields import Fields
from extender.kube.client import KubeClient, connect
from extender.kube.credentials import Credentials


def connect_to_kubelet(
    kubeconfig: str | None, node: str, url: str | None, ca_file: str | None
) -> KubeClient:
    """Without a `url`, the Node tells. Without a `ca_file`, the cluster's CA is trusted."""
    server = url.rstrip("/") if url else _url_of(connect(kubeconfig), node)
    return KubeClient(Credentials(kubeconfig, None, other_server=server, ca_file=ca_file))


def _url_of(client: KubeClient, node: str) -> str:
    status = Fields(client.get(f"/api/v1/nodes/{quote(node, safe='')}", timeout=5)).child("status")
    port = status.child("daemonEndpoints").child("kubeletEndpoint").integer("Port")
    for each in status.children("addresses"):
        if port and each.text("type") == "InternalIP":
            return f"https://{Address(each.text('address'), port)}"
    raise ClusterError(
        f"Node {node} names no internal address and kubelet port; give --kubelet-url"
    )
