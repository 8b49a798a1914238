"""Markdown tables on standard output."""

from collections.abc import Iterable, Sequence

TIMES = "\N{MULTIPLICATION SIGN}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"## {title}\n")
    for line in lines:
        cells = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in line)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def ratio(value: float) -> str:
    return f"{value:.2f}{TIMES}"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.2f} ms"


def against(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"
