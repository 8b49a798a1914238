"""Tells at once when a kubelet writes a checkpoint, through inotify."""

import ctypes
import os
import select
import time
from pathlib import Path

from tests.lab.process import LabError

_MOVED_TO = 0x80  # a checkpoint is written under another name, and then renamed
_NAMES = (b"cpu_manager_state", b"memory_manager_state", b"kubelet_internal_checkpoint")


class CheckpointWrites:
    def __init__(self, root: Path) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        self._events = libc.inotify_init1(os.O_CLOEXEC)
        for folder in (root, root / "device-plugins"):
            if (
                self._events < 0
                or libc.inotify_add_watch(self._events, bytes(folder), _MOVED_TO) < 0
            ):
                raise LabError(f"cannot watch {folder}: {os.strerror(ctypes.get_errno())}")

    def wait(self, timeout: float) -> bool:
        """Whether there was a write since the last call, or within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while select.select([self._events], [], [], max(0, deadline - time.monotonic()))[0]:
            events = os.read(self._events, 1 << 20)
            if any(name in events for name in _NAMES):
                return True
        return False

    def close(self) -> None:
        os.close(self._events)
