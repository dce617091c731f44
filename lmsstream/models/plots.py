"""The picture that suits a model. Names are drawn as text, never as mathematics."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lmsstream.errors import UsageError
from lmsstream.files import PathLike, replacing
from lmsstream.models.display import figure, printable
from lmsstream.models.summary import TITLES

Report = Mapping[str, Any]
_FORMATS = {"png": "Software", "svg": "Creator", "pdf": "Creator"}  # with where each is signed
_SIGNATURE, _LARGEST = "Drawn by lmsstream", 1 << 26
_MOST_TERMS, _MOST_PANELS, _MOST_LINES = 40, 12, 10
_SCORES = {"cv": "mean squared error over folds", "gcv": "GCV score", "aic": "AIC"}


def require_drawable(path: PathLike) -> str:
    """The format that the name asks for."""
    form = os.path.splitext(path)[1].lower().lstrip(".")
    if form not in _FORMATS:
        raise UsageError(f"Name the plot .png, .svg or .pdf, not {os.fspath(path)}.")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise UsageError("Plots need Matplotlib: pip install matplotlib") from None
    return form


def is_plot(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.stat().st_size < _LARGEST and _SIGNATURE.encode() in path.read_bytes()
    return False


def plot(report: Report, path: PathLike) -> None:
    form = require_drawable(path)
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {
        "text.parse_math": False,
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style):
        canvas: Any = Figure(layout="constrained")
        targets = (
            [report] if "targets" not in report else list(report["targets"].values())[:_MOST_PANELS]
        )
        heights = [
            _draw(panel, own)
            for panel, own in zip(np.ravel(canvas.subfigures(len(targets))), targets, strict=True)
        ]
        canvas.set_size_inches(10, len(heights) * max(heights))
        with replacing(path) as file:
            canvas.savefig(file, format=form, dpi=130, metadata={_FORMATS[form]: _SIGNATURE})


def _label(name: object) -> str:
    text = printable(str(name))
    return text if len(text) <= 32 else text[:31] + "…"


def _draw(panel: Any, report: Report) -> float:
    """Gives the height that it needs, in inches."""
    of = f" of {_label(report['target'])}" if report["target"] and report["model"] != "pca" else ""
    panel.suptitle(f"{TITLES[report['model']]}{of} on {report['n_rows']:,} rows")
    if "groups" in report:
        return _groups(panel, report)
    if report["model"] == "pca":
        return _variance(panel.subplots(), report)
    return _path(panel, report) if "path" in report else _coefficients(panel.subplots(), report)


def _log_axis(axes: Any) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_minor_formatter(lambda value, _: "")


def _path(panel: Any, report: Report) -> float:
    path, (left, right) = report["path"], panel.subplots(1, 2)
    alphas, slopes = np.array(path["alphas"]), np.array(path["coefficients"], float)
    if "fold_errors" in path:
        left.plot(alphas, np.array(path["fold_errors"], float), color="0.8", linewidth=0.8)
    left.plot(alphas, np.array(path["scores"], float), color="C0", linewidth=2)
    left.set_ylabel(_SCORES[report["alpha_chosen_by"]])
    names, order = list(report["coefficients"]), np.argsort(-np.abs(slopes).max(axis=0))
    if len(order) > _MOST_LINES:
        right.plot(alphas, slopes[:, order[_MOST_LINES:]], color="0.8", linewidth=0.6)
    lines = right.plot(alphas, slopes[:, order[:_MOST_LINES]])
    right.legend(
        lines,
        [" " + _label(names[j]) for j in order[:_MOST_LINES]],
        fontsize="small",
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    right.set_ylabel("coefficient")
    _spread_out(right, "y", np.abs(slopes).max(axis=0))
    for axes in (left, right):
        _log_axis(axes)
        axes.axvline(report["alpha"], color="0.3", linestyle="--", linewidth=1)
        axes.set_xlabel(f"alpha (chosen: {figure(report['alpha'], 4)})")
    return 4.2


def _spread_out(axes: Any, axis: str, sizes: Any) -> None:
    """Coefficients in unlike units differ by orders of magnitude, and need a logarithmic scale."""
    sizes = sizes[sizes > 0]
    if len(sizes) and sizes.max() > 100 * sizes.min():
        threshold = 10 ** np.floor(np.log10(max(sizes.min(), sizes.max() * 1e-7)))
        getattr(axes, f"set_{axis}scale")("symlog", linthresh=threshold)
        own = getattr(axes, f"{axis}axis")
        own.set_major_formatter(lambda value, _: f"{value:g}")
        own.set_label_text(f"{own.get_label_text()} (logarithmic beyond ±{threshold:g})")


def _estimates(report: Report, names: list[str]) -> tuple[Any, Any]:
    values = np.array([report["coefficients"].get(name) for name in names], float)
    intervals = [report.get("confidence_intervals", {}).get(name) or [None, None] for name in names]
    return values, np.abs(np.array(intervals, float).reshape(-1, 2).T - values)


def _coefficients(axes: Any, report: Report) -> float:
    names = list(report["coefficients"])
    strength = report.get("t_values", report["coefficients"])
    strongest = set(sorted(names, key=lambda name: -abs(strength[name] or 0))[:_MOST_TERMS])
    shown = [name for name in names if name in strongest]
    values, reaches = _estimates(report, shown)
    axes.errorbar(values, range(len(shown)), xerr=reaches, fmt="o", capsize=3, markersize=4)
    undetermined = [report["model"] == "ols" and np.isnan(reach) for reach in reaches[0]]
    axes.set_yticks(
        range(len(shown)),
        [
            _label(name) + " (undetermined)" * bool(flag)
            for name, flag in zip(shown, undetermined, strict=True)
        ],
    )
    axes.invert_yaxis()
    axes.axvline(0, color="0.6", linewidth=0.8)
    some = f"; the strongest {len(shown)} of {len(names)}" if len(shown) < len(names) else ""
    axes.set_xlabel("coefficient" + ", with its 95% interval" * (report["model"] == "ols") + some)
    _spread_out(axes, "x", np.abs(values))
    return 1.6 + 0.28 * len(shown)


def _variance(axes: Any, report: Report) -> float:
    shares = 100 * np.array(report["explained_variance_ratio"])
    numbers = np.arange(1, len(shares) + 1)
    axes.bar(numbers, shares, label="each")
    axes.plot(numbers, shares.cumsum(), "o-", color="C1", markersize=3, label="cumulative")
    axes.set(xlabel="component", ylabel="explained variance (%)", ylim=(0, 103))
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
    return 4.2


def _groups(panel: Any, report: Report) -> float:
    """A panel for each coefficient, across the groups."""
    fitted = {name: own for name, own in report["groups"].items() if own.get("coefficients")}
    if not fitted:
        raise UsageError(
            "A plot of groups needs coefficients: one target, and a group that was fitted."
        )
    names = list({name: None for own in fitted.values() for name in own["coefficients"]})[
        :_MOST_PANELS
    ]
    values, reaches = map(
        np.array, zip(*(_estimates(own, names) for own in fitted.values()), strict=True)
    )
    grid = np.ravel(panel.subplots(len(names), sharex=True))
    for j, axes in enumerate(grid):
        axes.errorbar(
            range(len(fitted)),
            values[:, j],
            yerr=reaches[:, :, j].T,
            fmt="o",
            markersize=3,
            linewidth=0.8,
        )
        axes.axhline(0, color="0.6", linewidth=0.8)
        axes.set_title(_label(names[j]), loc="left", fontsize="medium")
    step = -(-len(fitted) // 70)
    grid[-1].set_xticks(
        range(0, len(fitted), step),
        list(map(_label, fitted))[::step],
        rotation=90,
        fontsize="x-small",
    )
    grid[-1].set_xlabel(_label(report["by"]))
    return 1.4 + 1.5 * len(names)
