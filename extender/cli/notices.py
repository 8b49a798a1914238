"""What a command says on standard error, beside its answer."""

import logging
from collections.abc import Callable

from extender.cli.options import notice
from extender.output import printable
from extender.terminal import Progress

_MOST_NOTICES = 20


def notices_of(command: str) -> Callable[[str], None]:
    return lambda text: notice(printable(f"numafit {command}: notice: {text}"))


class Notices(logging.Handler):
    """While it is entered, prints the first few warnings as a command's notices."""

    def __init__(self, command: str, progress: Progress, most: int = _MOST_NOTICES) -> None:
        super().__init__(logging.WARNING)
        self._notice = notices_of(command)
        self._progress = progress
        self._most = most
        self._count = 0

    def __enter__(self) -> None:
        logging.getLogger("extender").addHandler(self)

    def __exit__(self, *_: object) -> None:
        logging.getLogger("extender").removeHandler(self)
        if 0 < self._most < self._count:
            rest = "numafit doctor sums up the cluster's, and numafit size gives a manifest's"
            self._say(f"and {self._count - self._most:,} more; {rest}")

    def emit(self, record: logging.LogRecord) -> None:
        self._count += 1
        if self._count <= self._most:
            self._say(record.getMessage())

    def _say(self, text: str) -> None:
        self._progress.clear()
        self._notice(text)
