"""The lab's etcd, and a way to wind it back."""

import base64
import http.client
import json
from contextlib import closing
from pathlib import Path

from .api import Json
from .process import LabError, free_port

_MAX_OPERATIONS = 128  # in one transaction


def _encode(key: str) -> str:
    return base64.b64encode(key.encode()).decode()


class Etcd:
    def __init__(self) -> None:
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def flags(self, data: Path) -> list[str]:
        peer = f"http://127.0.0.1:{free_port()}"
        return [
            f"--data-dir={data}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]

    def revision(self) -> int:
        return int(self._call("range", {"key": _encode("/")})["header"]["revision"])

    def compact(self) -> None:
        """Forget all but the present, and tell the API server as its own compactor would."""
        told = {"key": _encode("compact_rev_key"), "value": _encode(str(self.revision() + 1))}
        self._call("compaction", {"revision": self._call("put", told)["header"]["revision"]})

    def delete_newer(self, revision: int, keep: tuple[str, ...]) -> None:
        """Delete the objects created after `revision`, except under the key prefixes `keep`."""
        everything = {"key": _encode("/registry/"), "range_end": _encode("/registry0")}
        found = self._call(
            "range", everything | {"keys_only": True, "min_create_revision": revision + 1}
        )
        deletions = [
            {"request_delete_range": {"key": each["key"]}}
            for each in found.get("kvs", [])
            if not base64.b64decode(each["key"]).decode().startswith(keep)
        ]
        for start in range(0, len(deletions), _MAX_OPERATIONS):
            self._call("txn", {"success": deletions[start : start + _MAX_OPERATIONS]})

    def _call(self, verb: str, body: Json) -> Json:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request("POST", f"/v3/kv/{verb}", json.dumps(body))
            response = connection.getresponse()
            if response.status != http.client.OK:
                raise LabError(f"etcd {verb}: {response.read().decode()}")
            return json.load(response)
