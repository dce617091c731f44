"""The benchmarks' pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure


class Panel(NamedTuple):
    title: str
    across: str
    up: str
    steps: Sequence[float]
    lines: Mapping[str, Sequence[float]]


def ratios(found: Mapping[str, float], path: Path) -> None:
    figure = Figure(figsize=(11, 1.2 + 0.3 * len(found)), layout="constrained")
    axes = figure.subplots()
    places = range(len(found))
    axes.hlines(places, list(found.values()), 1, colors="0.8", zorder=0)
    axes.scatter(list(found.values()), places)
    axes.axvline(1, color="0.6", linewidth=0.8)
    axes.set(xscale="log", yticks=places, yticklabels=list(found))
    axes.set_xlabel("our time over the peer's; left is faster")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    figure.savefig(path, dpi=100)


def lines(panels: Sequence[Panel], path: Path) -> None:
    """A line named `..., coreset` is dashed, in the colour of the line before it."""
    figure = Figure(figsize=(12, 4), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels)), panels, strict=True):
        for name, values in panel.lines.items():
            style = (
                {"linestyle": "--", "color": axes.lines[-1].get_color()}
                if name.endswith(", coreset")
                else {}
            )
            axes.loglog(panel.steps, values, marker="o", markersize=3, label=name, **style)
        axes.set(title=panel.title, xlabel=panel.across, ylabel=panel.up)
        if max(panel.steps) < 2000:
            axes.set_xticks(panel.steps, map(str, panel.steps))
            axes.set_xticks([], minor=True)
    figure.axes[-1].legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path, dpi=100)
