"""A slow topology exporter for one of the lab's kubelets."""

import http.client
import random
import threading
from collections.abc import Callable
from contextlib import suppress

from tests.lab import ApiError, Json
from tests.lab.kubelet import Node

PERIOD = 10  # seconds
_LONGEST_DELAY = 2.0


class Exporter:
    """Reads the kubelet once a period, and writes what it saw up to `longest_delay` later."""

    def __init__(
        self,
        node: Node,
        write: Callable[[Json], object],
        seed: int,
        period: float = PERIOD,
        longest_delay: float = _LONGEST_DELAY,
    ) -> None:
        self._period = period
        self._longest_delay = longest_delay
        self._node = node
        self._write = write
        self._random = random.Random(f"{seed} {node.name}")
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"exporter-{node.name}")
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        pause = self._random.uniform(0, self._period)
        while not self._stopped.wait(pause):
            nrt, delay = self._node.nrt(), self._random.uniform(0, self._longest_delay)
            self._stopped.wait(delay)
            with suppress(OSError, ApiError, http.client.HTTPException):  # the API server is down
                self._write(nrt)
            pause = self._period - delay
