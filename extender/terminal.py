"""Colour and progress, both only on a terminal."""

import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence

from extender.output import aligned, printable

BOLD, DIM, RED, GREEN, YELLOW = "1", "2", "31", "32", "33"
_WIDEST = 100
_NARROWEST = 40
_QUIET_START = 0.5
_REDRAW = 0.1


class Style:
    """For standard output. All text goes through `paint` or `wrap`, which make it printable."""

    def __init__(self) -> None:
        self._is_terminal = sys.stdout.isatty()
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._colours = self._is_terminal and not plain

    def paint(self, text: str, colour: str = "") -> str:
        text = printable(text)
        return f"\x1b[{colour}m{text}\x1b[0m" if self._colours and colour and text else text

    def wrap(self, text: str, indent: int = 0, colour: str = "", hanging: int = 2) -> list[str]:
        """In a pipe a sentence stays on one line, for grep."""
        lines = [" " * indent + printable(text)]
        if self._is_terminal:
            lines = textwrap.wrap(
                lines[0],
                max(min(shutil.get_terminal_size().columns, _WIDEST), _NARROWEST),
                subsequent_indent=" " * (indent + hanging),
                break_long_words=False,
                break_on_hyphens=False,
            )
        return [self.paint(line, colour) for line in lines]


def table(header: Sequence[str], rows: Iterable[Sequence[str]], style: Style) -> Iterator[str]:
    heading, *lines = aligned([header, *rows])
    yield style.paint(heading, DIM)
    yield from lines


class Progress:
    """One line on standard error that counts up, once the work has proved to be long."""

    def __init__(self) -> None:
        self._enabled = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._due = time.monotonic() + _QUIET_START
        self._shown = False
        self._label = ""
        self._count = 0

    def begin(self, label: str) -> None:
        self._label, self._count = label, 0
        if self._shown:
            self._due = 0
        self.show()

    def step(self) -> None:
        self._count += 1
        self.show()

    def show(self) -> None:
        if self._enabled and (now := time.monotonic()) >= self._due:
            self._due, self._shown = now + _REDRAW, True
            count = f": {self._count:,}" if self._count else " ..."
            print(f"\r\x1b[K{printable(self._label)}{count}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._shown:
            self._shown = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
