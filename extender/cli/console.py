"""What a command says while it works: progress, notices and errors."""

import logging
from collections.abc import Iterable

from extender.cli import options
from extender.errors import InputError
from extender.output import printable
from extender.terminal import Progress

BAD_INPUT = 2  # the exit status
_MOST_WARNINGS = 20


class Console(logging.Handler):
    """While it is entered, the first few warnings that are logged become notices."""

    def __init__(self, command: str, most_warnings: int = _MOST_WARNINGS) -> None:
        super().__init__(logging.WARNING)
        self.progress = Progress()
        self._command = command
        self._most = most_warnings
        self._count = 0

    def __enter__(self) -> "Console":
        logging.getLogger("extender").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("extender").removeHandler(self)
        self.progress.clear()
        if 0 < self._most < self._count:
            rest = "numafit doctor sums up the cluster's, and numafit size gives a manifest's"
            self.notice(f"and {self._count - self._most:,} more; {rest}")

    def emit(self, record: logging.LogRecord) -> None:
        self._count += 1
        if self._count <= self._most:
            self.notice(record.getMessage())

    def print(self, text: str) -> None:
        """A line of the answer. All else goes to standard error."""
        self.progress.clear()
        print(printable(text), flush=True)

    def say(self, text: str) -> None:
        self.progress.clear()
        options.notice(printable(f"numafit {self._command}: {text}"))

    def notice(self, text: str) -> None:
        self.say(f"notice: {text}")

    def errors(self, errors: Iterable[InputError]) -> None:
        """Each once: a manifest may be read twice, and objects may share a template."""
        for text in dict.fromkeys(map(str, errors)):
            self.say(text)
