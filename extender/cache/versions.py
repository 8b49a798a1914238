"""Which release the control plane is taken to run."""

import logging

from extender.config.model import Config
from policies.pods.spec import PodSpec
from policies.versions import ASSUMED, ASSUMED_RULES, NEWEST, Version, api_rules

log = logging.getLogger(__name__)


class ClusterVersion:
    """The one that is given, or else the API server's, or else the newest kubelet's."""

    def __init__(self, config: Config) -> None:
        self.given = config.kube_version
        self.api_server: Version | None = None
        self._newest_kubelet: Version | None = None
        self._warned: set[Version] = set()
        self.rules = ASSUMED_RULES
        for version in (self.given, *(pool.kubelet.version for pool in config.node_pools)):
            self._note(version)

    def set_api_server(self, version: Version | None) -> None:
        self.api_server = version or self.api_server
        self._note(version)

    def add_kubelet(self, version: Version | None) -> None:
        if version and version > (self._newest_kubelet or ()):
            self._newest_kubelet = version
            self._note(version)

    @property
    def used(self) -> Version:
        return self.given or self.api_server or self._newest_kubelet or ASSUMED

    def _note(self, version: Version | None) -> None:
        self.rules = api_rules(self.used)
        if version and version.release > NEWEST and version.release not in self._warned:
            self._warned.add(version.release)
            log.warning("%s", newer_than_known(version))


def newer_than_known(version: Version) -> str:
    return f"Kubernetes {version} is newer than this numafit knows; it is taken for {NEWEST}"


def dropped_pod_level(name: str, pod: PodSpec, version: Version) -> str:
    """A notice, if this version's API server would drop the manifest's pod-level resources."""
    if pod.qos or api_rules(version).keeps_pod_level or not any(pod.pod_level or ()):
        return ""
    return (
        f"{name}: spec.resources is left out, as an API server of Kubernetes {version} drops it; "
        "--kube-version gives another version"
    )
