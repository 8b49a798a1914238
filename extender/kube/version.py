"""Asks the API server for its version."""

import logging

from extender.errors import ClusterError
from extender.kube.client import KubeClient
from policies.versions import Version, parse_version

log = logging.getLogger(__name__)


def server_version(client: KubeClient) -> Version | None:
    try:
        return parse_version(str(client.get("/version").get("gitVersion")))
    except ClusterError as error:
        log.info("going by the newest kubelet, as the API server gives no version: %s", error)
        return None
