"""Which release the control plane is taken to run."""

import logging

from policies.versions import ASSUMED, ASSUMED_RULES, NEWEST, Version, api_rules

log = logging.getLogger(__name__)


class ClusterVersion:
    """The one that is given, or else the API server's, or else the newest kubelet's."""

    def __init__(self, given: Version | None) -> None:
        self.given = given
        self.api_server: Version | None = None
        self._newest_kubelet: Version | None = None
        self._warned: set[Version] = set()
        self.rules = ASSUMED_RULES
        self._note(given)

    def set_api_server(self, version: Version | None) -> None:
        self.api_server = version or self.api_server
        self._note(version)

    def add_kubelet(self, version: Version | None) -> None:
        if version and version > (self._newest_kubelet or ()):
            self._newest_kubelet = version
            self._note(version)

    def _note(self, version: Version | None) -> None:
        self.rules = api_rules(self.given or self.api_server or self._newest_kubelet or ASSUMED)
        if version and version.release > NEWEST and version.release not in self._warned:
            self._warned.add(version.release)
            log.warning("%s", newer_than_known(version))


def newer_than_known(version: Version) -> str:
    return f"Kubernetes {version} is newer than this numafit knows; it is taken for {NEWEST}"
