"""The picture that suits a model. Names are drawn as text, never as mathematics."""

import contextlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from lmsstream.errors import UsageError
from lmsstream.files import PathLike, replacing
from lmsstream.models.results import (
    ByGroup,
    ByTarget,
    Classifier,
    Estimated,
    Pca,
    Penalised,
    Regression,
    Result,
    WithPenalty,
)
from lmsstream.models.settings import TITLES
from lmsstream.report.display import figure, forgetting_lines, printable
from lmsstream.table.forgetting import SPANS

_FORMATS = {"png": "Software", "svg": "Creator", "pdf": "Creator"}  # with where each is signed
_SIGNATURE = "Drawn by lmsstream"
_LARGEST = 1 << 26
_MOST_TERMS, _MOST_PANELS, _MOST_LINES = 40, 12, 10
_SCALES = {"logistic": " (log odds)", "poisson": " (log mean)"}
_SCORES = {"cv": "mean squared error over folds", "gcv": "GCV score", "aic": "AIC"}


def require_drawable(path: PathLike) -> str:
    """Give the format that the name asks for, if it can be drawn."""
    form = os.path.splitext(path)[1].lower().lstrip(".")
    if form not in _FORMATS:
        raise UsageError(f"Name the plot .png, .svg or .pdf, not {os.fspath(path)}.")
    _matplotlib()
    return form


def _matplotlib() -> Any:
    try:
        import matplotlib
    except ImportError:
        raise UsageError("Plots need Matplotlib: pip install matplotlib") from None
    return matplotlib


def is_plot(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.stat().st_size < _LARGEST and _SIGNATURE.encode() in path.read_bytes()
    return False


def plot(result: Result, path: PathLike | None) -> Any:
    """Give the figure, and save it if there is a path."""
    form = "" if path is None else require_drawable(path)
    off = ("text.parse_math", "text.usetex", "axes.spines.top", "axes.spines.right")
    with _matplotlib().rc_context(dict.fromkeys(off, False)):
        from lmsstream.report.canvas import Canvas

        canvas: Any = Canvas(layout="constrained")
        shown = list(result.singles())[:_MOST_PANELS] if type(result) is ByTarget else [result]
        heights = list(map(_draw, np.ravel(canvas.subfigures(len(shown))), shown))
        canvas.set_size_inches(10, len(heights) * max(heights))
        if path is not None:
            with replacing(path) as file:
                canvas.savefig(file, format=form, dpi=130, metadata={_FORMATS[form]: _SIGNATURE})
    return canvas


def _label(name: object) -> str:
    text = printable(str(name))
    return text if len(text) <= 32 else text[:31] + "…"


def _draw(panel: Any, result: Result) -> float:
    """Draw in the panel, and give the height that it needs, in inches."""
    target = list(result.target) if isinstance(result.target, tuple) else result.target
    of = f" of {_label(target)}" if target and result.model != "pca" else ""
    facts = result.design.forgetting
    options = {name: own for name, own in facts.items() if name in ("time", *SPANS)}
    spans = (printable(line)[:80] for line in forgetting_lines(options))
    panel.suptitle("\n".join([f"{TITLES[result.model]}{of} on {result.n_rows:,} rows", *spans]))
    if isinstance(result, ByGroup):
        return _groups(panel, result)
    if isinstance(result, Pca):
        return _variance(panel.subplots(), result)
    if isinstance(result, Classifier):
        return _classes(panel, result)
    if isinstance(result, Penalised) and result.path:
        return _path(panel, result)
    if not isinstance(result, Regression):
        raise UsageError("This group was not fitted, so there is nothing to plot.")
    return _coefficients(panel.subplots(), result)


def _log_axis(axes: Any) -> None:
    axes.set_xscale("log")
    axes.locator_params(axis="x", numticks=7)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:.4g}")
    axes.xaxis.set_minor_formatter(lambda value, _: "")


def _alpha_axis(axes: Any, result: WithPenalty) -> None:
    _log_axis(axes)
    axes.axvline(result.alpha, color="0.3", linestyle="--", linewidth=1)
    axes.set_xlabel(f"alpha (chosen: {figure(result.alpha, 4)})")


def _search(axes: Any, result: WithPenalty) -> None:
    assert result.path
    if result.path.fold_errors is not None:
        axes.plot(result.path.alphas, result.path.fold_errors, color="0.8", linewidth=0.8)
    axes.plot(result.path.alphas, result.path.scores, color="C0", linewidth=2)
    axes.set_ylabel(_SCORES[str(result.alpha_chosen_by)])
    _alpha_axis(axes, result)


def _classes(panel: Any, result: Classifier) -> float:
    """Draw any search for alpha, and how well each class is told from the others."""
    *left, right = np.ravel(panel.subplots(1, 2 if result.path else 1))
    for axes in left:
        _search(axes, result)
    shares = {name: own.r2 for name, own in result.members.items() if isinstance(own, Regression)}
    shown = sorted(shares, key=shares.__getitem__)[:_MOST_TERMS]
    right.barh(range(len(shown)), [shares[name] for name in shown])
    right.set_yticks(range(len(shown)), list(map(_label, shown)))
    some = f"; the hardest {len(shown)} of {len(shares):,}" if len(shown) < len(shares) else ""
    right.xaxis.set_major_formatter(lambda value, _: f"{value:.3g}")
    right.locator_params(axis="x", nbins=5)
    right.set_xlabel(f"R² of each class against the others{some}")
    return max(4.2, 1.6 + 0.2 * len(shown))


def _path(panel: Any, result: Penalised) -> float:
    assert result.path and result.path.coefficients is not None
    left, right = panel.subplots(1, 2)
    alphas, slopes = result.path.alphas, result.path.coefficients
    _search(left, result)
    order = np.argsort(-np.abs(slopes).max(axis=0))
    if len(order) > _MOST_LINES:
        right.plot(alphas, slopes[:, order[_MOST_LINES:]], color="0.8", linewidth=0.6)
    lines = right.plot(alphas, slopes[:, order[:_MOST_LINES]])
    names = [" " + _label(result.terms[j]) for j in order[:_MOST_LINES]]
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    right.legend(lines, names, fontsize="small", frameon=False, **beside)
    right.set_ylabel("coefficient")
    _spread_out(right, "y", np.abs(slopes).max(axis=0))
    _alpha_axis(right, result)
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


def _estimates(result: Regression) -> Any:
    """Give each slope, and how far its interval reaches down and up: (terms, 3)."""
    ends = result.inference.intervals[1:] if isinstance(result, Estimated) else np.nan
    reaches = np.abs(np.column_stack([result.slopes] * 2) - ends)
    is_fitted = np.isin(result.terms, result.explained, invert=True)
    return np.column_stack([np.where(is_fitted, result.slopes, np.nan), reaches])


def _remark(result: Regression, place: int) -> str:
    name = result.terms[place]
    if name in result.explained:
        return " (not fitted)"
    if not (isinstance(result, Estimated) and np.isnan(result.covariance.errors[1 + place])):
        return ""
    if any(name in own.columns for own in result.dependencies):
        return " (undetermined)"
    return " (no error)" if result.covariance.is_given else ""


def _coefficients(axes: Any, result: Regression) -> float:
    has_errors, strength = False, result.slopes
    if isinstance(result, Estimated) and result.covariance.is_given:
        has_errors, strength = True, result.inference.t_values[1:]
    order = np.argsort(-np.abs(np.nan_to_num(strength)), kind="stable")
    shown = np.sort(order[:_MOST_TERMS])
    values, *reaches = _estimates(result)[shown].T
    axes.errorbar(values, range(len(shown)), xerr=reaches, fmt="o", capsize=3, markersize=4)
    names = [_label(result.terms[j]) + _remark(result, j) for j in shown.tolist()]
    axes.set_yticks(range(len(shown)), names)
    axes.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    axes.axvline(0, color="0.6", linewidth=0.8)
    interval = ", with its 95% interval" if has_errors else ""
    some = f"; the strongest {len(shown)} of {len(order)}" if len(shown) < len(order) else ""
    axes.set_xlabel(f"coefficient{_SCALES.get(result.model, '')}{interval}{some}")
    # A coefficient that is zero within its error is as large as its interval.
    _spread_out(axes, "x", np.fmax(np.abs(values), reaches[0]))
    return 1.6 + 0.28 * len(shown)


def _variance(axes: Any, result: Pca) -> float:
    shares = 100 * result.explained_variance_ratio
    numbers = np.arange(1, len(shares) + 1)
    axes.bar(numbers, shares, label="each")
    axes.plot(numbers, shares.cumsum(), "o-", color="C1", markersize=3, label="cumulative")
    axes.set(xlabel="component", ylabel="explained variance (%)", ylim=(0, 103))
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
    return 4.2


def _groups(panel: Any, result: ByGroup) -> float:
    """Draw a panel for each coefficient, across the groups."""
    fitted = {
        group: dict(zip(own.terms, _estimates(own), strict=True))
        for group, own in result.members.items()
        if isinstance(own, Regression) and own.terms
    }
    if not fitted:
        raise UsageError(
            "A plot of groups needs coefficients: one target, and a group that was fitted."
        )
    names = list(dict.fromkeys(name for own in fitted.values() for name in own))[:_MOST_PANELS]
    grid = np.ravel(panel.subplots(len(names), sharex=True))
    for name, axes in zip(names, grid, strict=True):
        values, *reaches = np.array([own.get(name, [np.nan] * 3) for own in fitted.values()]).T
        axes.errorbar(range(len(fitted)), values, reaches, fmt="o", markersize=3, linewidth=0.8)
        axes.axhline(0, color="0.6", linewidth=0.8)
        axes.set_title(_label(name), loc="left", fontsize="medium")
    step = -(-len(fitted) // 70)
    labels = list(map(_label, fitted))[::step]
    grid[-1].set_xticks(range(0, len(fitted), step), labels, rotation=90, fontsize="x-small")
    grid[-1].set_xlabel(_label(result.by))
    return 1.4 + 1.5 * len(names)
