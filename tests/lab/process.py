"""Starting, watching and stopping background programs."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
# Below the ephemeral range, so that no outgoing connection takes a port during a restart.
# Each of pytest-xdist's workers has a share of its own.
_PORTS = range(15000 + _WORKER, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_handed_out: set[int] = set()


class LabError(RuntimeError):
    """The lab itself failed; never a verdict on a pod."""


def wait_for(
    probe: Callable[[], T | None], what: str, timeout: float = 60, interval: float = 0.02
) -> T:
    """Poll until `probe` returns something truthy, and return that."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        if result := probe():
            return result
        time.sleep(interval)
    raise LabError(f"timed out after {timeout:g}s waiting for {what}")


def free_port() -> int:
    for _ in range(1000):
        port = secrets.choice(_PORTS)  # not `random`, which tests seed
        if port not in _handed_out:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _handed_out.add(port)
                return port
    raise LabError("found no free port on 127.0.0.1")


@dataclass(frozen=True)
class Jail:
    """A view of the host in which only one folder is writable."""

    writable: Path
    binds: Mapping[str, Path] = field(default_factory=dict)  # mount target -> source

    def arguments(self) -> list[str]:
        return [str(self.writable), *(f"{src}={target}" for target, src in self.binds.items())]


class Daemon:
    """A background process that, on Linux, cannot outlive this one. Also a context manager."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        *,
        env: Mapping[str, str] | None = None,
        jail: Jail | None = None,
    ) -> None:
        self.log = log
        launcher = [sys.executable, "-I", "-S", Path(__file__).with_name("jail.py"), os.getpid()]
        launcher += jail.arguments() if jail else []
        argv = [str(arg) for arg in (*launcher, "--", *command)]
        environment = env or {"PATH": os.environ.get("PATH", os.defpath)}
        started: Future[subprocess.Popen[bytes]] = Future()
        self._keeper = threading.Thread(
            target=self._keep, args=(argv, environment, started), daemon=True
        )
        self._keeper.start()
        self._process = started.result()
        self.pid = self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self._keeper.is_alive()

    def log_text(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        """Raise, with the end of the log, if the process has exited."""
        if not self.running:
            status = self._process.returncode
            raise LabError(f"{self.log.stem} exited with {status}:\n{self.log_text()[-3000:]}")

    def wait(self, timeout: float = 60) -> int:
        """The exit status, once the process has ended by itself."""
        wait_for(lambda: not self.running, f"{self.log.stem} to exit", timeout)
        return self._process.returncode

    def terminate(self, timeout: float = 30) -> int:
        """SIGTERM, then SIGKILL after `timeout`; returns the exit status."""
        self._process.terminate()
        self._keeper.join(timeout)
        self.stop()
        return self._process.returncode

    def pause(self) -> None:
        """SIGSTOP; returns once every thread has stopped."""
        os.kill(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def stop(self) -> None:
        """SIGKILL, for the process and its children."""
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._keeper.join()

    def _keep(self, argv: list[str], env: Mapping[str, str], started: Future) -> None:
        # The kernel kills the child when the thread that started it ends, so this one waits.
        try:
            with self.log.open("ab") as out:
                process = subprocess.Popen(
                    argv, stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=env, process_group=0
                )
        except OSError as error:
            started.set_exception(error)
        else:
            started.set_result(process)
            process.wait()
