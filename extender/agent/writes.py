"""Wakes the agent when the kubelet writes a checkpoint, or when a socket comes or goes."""

import time
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

from extender.agent.checkpoints import DEVICE_FILE
from extender.agent.pod_resources import SOCKET
from extender.errors import NumafitError

# One admission is many writes. It is taken to be over after so quiet a time, or at the latest then.
_QUIET, _LONGEST_BURST = 0.02, 0.3
# A checkpoint is written under another name, and then renamed.
_EVENTS = flags.MOVED_TO | flags.CREATE | flags.DELETE


class Writes:
    def __init__(self, kubelet_dir: Path) -> None:
        try:
            self._inotify = INotify()
        except OSError as error:
            raise NumafitError(
                f"cannot watch files: {error.strerror}; raise fs.inotify.max_user_instances"
            ) from error
        self._folders = [
            kubelet_dir,
            *((kubelet_dir / each).parent for each in (DEVICE_FILE, SOCKET)),
        ]
        self.renew()

    def renew(self) -> None:
        """Takes in folders that have been made since."""
        for folder in self._folders:
            with suppress(OSError):  # the snapshot says what is missing
                self._inotify.add_watch(folder, _EVENTS)

    def wait(self, seconds: float) -> bool:
        """Whether something was written since the last call, or within this time."""
        if not self._inotify.read(round(seconds * 1000)):
            return False
        give_up = time.monotonic() + _LONGEST_BURST
        while self._inotify.read(round(_QUIET * 1000)) and time.monotonic() < give_up:
            pass
        return True
