"""A model's report as text for people."""

from collections.abc import Iterator, Mapping
from typing import Any

from lmsstream.errors import listed
from lmsstream.models.display import columns, figure, printable

Report = Mapping[str, Any]
TITLES = {
    "ols": "OLS",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elasticnet": "Elastic net",
    "pca": "PCA",
}
CRITERIA = {"cv": "cross-validation", "gcv": "generalised cross-validation (GCV)", "aic": "AIC"}
_INFERENCE = ("std_error", "t_value", "p_value", "confidence_interval")
_MOST_SHOWN = 12


def summarise(report: Report) -> str:
    return "\n".join(map(printable, _lines(report)))


def _lines(report: Report, group: str = "") -> Iterator[str]:
    if "groups" in report or "targets" in report:
        for number, (name, inner) in enumerate(report.get("groups", report.get("targets")).items()):
            yield from [""] * bool(number)
            yield from _lines(inner, f"{report['by']} = {name}: " if "groups" in report else group)
        return
    if "problem" in report:
        yield f"{group}not fitted. {report['problem']}"
        return
    of = f" of {report['target']}" if report["target"] else ""
    yield f"{group}{TITLES[report['model']]}{of} on {report['n_rows']:,} rows"
    yield ""
    yield from {"ols": _ols, "pca": _pca}.get(report["model"], _penalised)(report)
    if "fixed_effects" in report:
        yield ""
        yield from columns(
            [
                (report["by"], "intercept"),
                *((name, figure(value)) for name, value in report["fixed_effects"].items()),
            ]
        )


def _has_one_intercept(report: Report) -> bool:
    return bool(report["has_intercept"]) and "fixed_effects" not in report


def coefficient_rows(report: Report) -> list[tuple[Any, ...]]:
    """Name, estimate, standard error, t, p and interval, with the intercept first."""
    rows = [
        (name, value, *(report[f"{key}s"][name] for key in _INFERENCE))
        for name, value in report["coefficients"].items()
    ]
    constant = (
        "(intercept)",
        report["intercept"],
        *(report[f"intercept_{key}"] for key in _INFERENCE),
    )
    return [constant] * _has_one_intercept(report) + rows


def _p(value: float | None) -> str:
    return "<1e-300" if value is not None and value < 1e-300 else figure(value, 3)


def _ols(report: Report) -> Iterator[str]:
    rows = [
        (
            name,
            figure(value, 8),
            figure(error),
            figure(t, 4),
            _p(p),
            *map(figure, interval or (None, None)),
        )
        for name, value, error, t, p, interval in coefficient_rows(report)
    ]
    yield from columns([("", "coefficient", "std error", "t", "p", "2.5%", "97.5%"), *rows])
    yield ""
    within = f"   within R² {figure(report['r2_within'])}" if "r2_within" in report else ""
    yield (
        f"R² {figure(report['r2'])}   adjusted R² {figure(report['adjusted_r2'])}{within}   F "
        f"{figure(report['f_statistic'])} (p {_p(report['f_p_value'])})"
    )
    yield (
        f"AIC {figure(report['aic'], 9)}   BIC {figure(report['bic'], 9)}   rank "
        f"{report['rank']:,}   condition number {figure(report['condition_number'], 3)}"
    )
    if report["errors"] != "classical":
        kind = (
            "robust (HC1)"
            if report["errors"] == "HC1"
            else f"clustered in {report['df_tests'] + 1:,} groups"
        )
        yield f"Standard errors are {kind}."
        dependent = {name for found in report["dependencies"] for name in found["columns"]}
        lacking = [
            n for n, error in report["std_errors"].items() if error is None and n not in dependent
        ]
        if lacking and report["errors"] == "clustered":
            yield f"The clusters give no error for {listed(lacking)}: each rests on a single one."
    for key, title in (
        ("breusch_pagan", "Breusch-Pagan (Koenker)"),
        ("jarque_bera", "Jarque-Bera"),
    ):
        if test := report.get(key):
            yield f"{title} {figure(test['statistic'])} (p {_p(test['p_value'])})"
    yield from _dependencies(report)


def _dependencies(report: Report) -> Iterator[str]:
    found = report["dependencies"]
    for dependency in found[:_MOST_SHOWN]:
        yield (
            "Dependent columns: "
            f"{listed(dependency['columns'])}{', with the intercept' * dependency['intercept']}."
        )
    if len(found) > _MOST_SHOWN:
        yield f"There are {len(found) - _MOST_SHOWN:,} more dependencies."
    if found:
        yield (
            "Their coefficients are undetermined: the minimum-norm ones are shown, without errors."
        )
    if report["df_residual"] <= 0:
        yield "The fit passes through every row, so no error can be estimated."


def _penalised(report: Report) -> Iterator[str]:
    rows = [("(intercept)", report["intercept"])] * _has_one_intercept(report) + list(
        report["coefficients"].items()
    )
    yield from columns([("", "coefficient"), *((name, figure(value, 8)) for name, value in rows)])
    yield ""
    ratio = f"   l1 ratio {figure(report['l1_ratio'])}" if "l1_ratio" in report else ""
    yield f"R² {figure(report['r2'])}   alpha {figure(report['alpha'])}{ratio}"
    if path := report.get("path"):
        folds = f" over {len(path['fold_errors'][0])} folds" if "fold_errors" in path else ""
        yield (
            f"Alpha was chosen among {len(path['alphas'])} by "
            f"{CRITERIA[report['alpha_chosen_by']]}{folds}."
        )
        if report["alpha"] == path["alphas"][-1] and len(path["alphas"]) > 1:
            yield "It is the smallest on the path, so less of a penalty may fit better still."
    if report["standardize"]:
        yield "The penalty is on standardized columns; the coefficients are in the original units."


def _pca(report: Report) -> Iterator[str]:
    shown = slice(_MOST_SHOWN)
    loadings = zip(report["terms"], zip(*report["components"][shown], strict=True), strict=True)
    yield from columns(
        [
            ("", *(f"pc{k + 1}" for k in range(len(report["components"][shown])))),
            ("(variance)", *(figure(value, 5) for value in report["explained_variance"][shown])),
            ("(share)", *(f"{value:.2%}" for value in report["explained_variance_ratio"][shown])),
            *((name, *(f"{value:.4f}" for value in values)) for name, values in loadings),
        ]
    )
    if len(report["components"]) > _MOST_SHOWN:
        yield f"--json gives all {len(report['components'])} components."
