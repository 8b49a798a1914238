"""Reaches kubelets through the API server, which needs the right to get `nodes/proxy`."""

from urllib.parse import quote

import urllib3

from extender.fields import Json
from extender.kube.client import KubeClient


class NodeProxy(KubeClient):
    def configz(self, node: str, timeout: float) -> Json:
        return self.get(_path(node, "configz"), timeout=timeout)

    def cadvisor_metrics(self, node: str, timeout: float) -> str:
        limit = urllib3.Timeout(total=timeout)
        reply = self._open("GET", _path(node, "metrics/cadvisor"), limit, None, streamed=False)
        return reply.data.decode(errors="replace")


def _path(node: str, route: str) -> str:
    return f"/api/v1/nodes/{quote(node, safe='')}/proxy/{route}"
