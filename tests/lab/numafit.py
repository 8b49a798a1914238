"""Runs numafit as users do: as a process, spoken to over HTTP."""

import http.client
import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any, Self

from .api import Json
from .process import Daemon, LabError, free_port, wait_for

_COMMAND = (sys.executable, "-m", "extender")


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    # Tests must never find the developer's own cluster.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("KUBERNETES_SERVICE_")}
    own = {"KUBECONFIG": os.devnull, "PYTHONPATH": str(Path(__file__).parents[2])}
    return {**inherited, **own, **(extra or {})}


def run_numafit(
    *args: str | Path, stdin: str = "", env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run a command to its end."""
    return subprocess.run(
        [*_COMMAND, *args],
        input=stdin,
        env=_environment(env),
        capture_output=True,
        text=True,
        timeout=120,
    )


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


class Numafit:
    """A server subcommand on a free port. Context manager: entering waits for /readyz.

    `status_port` adds `--status-bind`. With `tls`, requests use HTTPS and that context.
    """

    def __init__(
        self,
        *args: str | Path,
        status_port: bool = False,
        tls: ssl.SSLContext | None = None,
        env: Mapping[str, str] | None = None,
        wait_ready: bool = True,
    ) -> None:
        self.port = free_port()
        self.status_port = free_port() if status_port else None
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.tls = tls
        self._command = [*_COMMAND, *args, f"--bind=127.0.0.1:{self.port}"]
        if status_port:
            self._command.append(f"--status-bind=127.0.0.1:{self.status_port}")
        self._env = _environment(env)
        self._wait_ready = wait_ready

    def __enter__(self) -> Self:
        self._dir = Path(tempfile.mkdtemp(prefix="numafit-process-"))
        self._env.setdefault("TMPDIR", str(self._dir))
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self._dir, ignore_errors=True)

    def start(self) -> None:
        self.daemon = Daemon(self._command, self._dir / "numafit.log", env=self._env)
        self.wait_until_ok("/readyz" if self._wait_ready else "/healthz")

    def stop(self) -> int:
        """SIGTERM; returns the exit status."""
        return self.daemon.terminate()

    def kill(self) -> None:
        """SIGKILL, workers included."""
        self.daemon.stop()

    def restart(self) -> None:
        """Kill it and start it again on the same ports."""
        self.kill()
        self.start()

    def log_text(self) -> str:
        """Standard output and error, of all runs so far."""
        return self.daemon.log_text()

    def wait_until_ok(self, path: str = "/readyz", timeout: float = 90) -> None:
        def ok() -> bool:
            self.daemon.check()
            try:
                return self.get(path).status == http.client.OK
            except (OSError, http.client.HTTPException):
                return False

        try:
            wait_for(ok, f"numafit's {path}", timeout, 0.05)
        except LabError as error:
            if self.daemon.running:
                error.add_note(self.log_text()[-3000:])
            raise

    def get(self, path: str, *, status_port: bool = False) -> Reply:
        return self.request("GET", path, status_port=status_port)

    def post(self, path: str, body: object, *, status_port: bool = False) -> Reply:
        """Bytes are sent as they are, and anything else as JSON."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.request("POST", path, data, status_port=status_port)

    def filter(self, pod: Json, names: Sequence[str]) -> Json:
        return self.post("/filter", {"Pod": pod, "Nodes": None, "NodeNames": names}).json()

    def prioritize(self, pod: Json, names: Sequence[str]) -> dict[str, int]:
        reply = self.post("/prioritize", {"Pod": pod, "Nodes": None, "NodeNames": names})
        return {each["Host"]: each["Score"] for each in reply.json()}

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        status_port: bool = False,
    ) -> Reply:
        port = self.status_port if status_port else self.port
        if port is None:
            raise LabError("this numafit was started without status_port=True")
        if self.tls and not status_port:
            connection = http.client.HTTPSConnection("127.0.0.1", port, context=self.tls)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.timeout = 60
        with closing(connection):
            sent = {"Content-Type": "application/json", **(headers or {})}
            connection.request(method, path, body, sent)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())
