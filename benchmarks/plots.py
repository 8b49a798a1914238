"""Plots, saved as files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from extender.cli.options import notice


@contextmanager
def plot(file: Path, title: str) -> Iterator[Axes]:
    figure = Figure(figsize=(8, 4), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    yield axes
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file)
    notice(f"wrote {file}")


def draw_bars(axes: Axes, groups: Sequence[str], series: Mapping[str, Sequence[float]]) -> None:
    thickness = 0.8 / len(series)
    for index, (label, values) in enumerate(series.items()):
        places = [group - 0.4 + (index + 0.5) * thickness for group in range(len(groups))]
        axes.bar_label(axes.barh(places, values, thickness, label=label), fmt="%.1f", padding=2)
    axes.set_yticks(range(len(groups)), groups)
    axes.invert_yaxis()
    axes.margins(x=0.12)
