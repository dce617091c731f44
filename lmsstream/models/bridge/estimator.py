"""`fit_estimator`: a scikit-learn estimator on a saved coreset and its stored folds."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn
from sklearn.model_selection import KFold, check_cv

from lmsstream.coreset.value import Coreset, as_coreset
from lmsstream.errors import NotExactError
from lmsstream.files import PathLike
from lmsstream.models.bridge.rules import fit_exactly
from lmsstream.models.bridge.samples import Rows, Samples, Split, leaving_each_out
from lmsstream.table import folds as rules

_MOST_COMPARED = 50_000_000  # rows for which a splitter is run, to compare it with the stored folds


def fit_estimator(
    estimator: Any,
    coreset: Coreset | PathLike,
    target: str | Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    *,
    complete_cases: bool = False,
) -> Any:
    """A fitted copy of `estimator`, as all the rows would give it, on the columns of `coreset.xy`.

    A `cv` of None, or of the number of stored folds, means the stored folds. What a coreset cannot
    make exact raises `NotExactError`.
    """
    coreset = as_coreset(coreset)
    rows = Rows(
        *coreset.xy(() if target is None else target, features, complete_cases=complete_cases)
    )
    return fitted_copy(
        estimator, Samples.of(coreset, rows, functools.partial(_stored_splits, coreset))
    )


def fitted_copy(estimator: Any, samples: Samples) -> Any:
    with sklearn.config_context(enable_metadata_routing=False):  # the weights are handed over here
        return fit_exactly(sklearn.clone(estimator), samples)


def _stored_splits(coreset: Coreset, cv: Any) -> Sequence[Split]:
    labels = coreset.summary.fold_labels
    if not labels:
        raise NotExactError(
            "Cross-validation needs a coreset for each fold. Compress with --folds K."
        )
    coreset.summary.require_folds(labels)
    if not (
        cv is None
        or (cv == len(labels) if isinstance(cv, numbers.Integral) else _is_stored(coreset, cv))
    ):
        raise NotExactError(
            f"The estimator's cv is not the coreset's {len(labels)} stored folds. Pass cv=None to "
            "use those."
        )
    return leaving_each_out(labels)


def _is_stored(coreset: Coreset, cv: Any) -> bool:
    recipe, n = coreset.summary.recipe, coreset.summary.n_read
    count, positional = (
        len(coreset.summary.fold_labels),
        recipe.positional_folds and len(coreset.runs) == 1,
    )
    if type(cv) is KFold and not cv.shuffle and positional:
        return recipe.fold_rule == "blocks" and cv.n_splits == count
    folds = _fold_of_each_row(cv, n) if n <= _MOST_COMPARED else None
    if folds is None or folds.max() + 1 != count:
        return False
    if positional:
        stored = (
            rules.in_blocks(0, n, count, n)
            if recipe.fold_rule == "blocks"
            else rules.interleaved(0, n, count)
        )
        return bool(np.array_equal(folds, stored))
    # Folds from a column are known only by the kept rows and the counts.
    places = {label: k for k, label in enumerate(coreset.summary.fold_labels)}
    sizes = np.zeros(count, int)
    for key, part in coreset.parts.items():
        sizes[places[key.fold]] += part.n_rows
        if coreset.method == "sketch" or (folds[part.index] != places[key.fold]).any():
            return False
    return bool((sizes <= np.bincount(folds)).all())


def _fold_of_each_row(cv: Any, n: int) -> Any:
    """None unless each row is tested once, by a fit on all the others."""
    folds = np.full(n, -1)
    try:
        for number, (train, test) in enumerate(check_cv(cv).split(np.empty((n, 0)))):
            if len(train) + len(test) != n or (folds[test] >= 0).any() or number > 1000:
                return None
            folds[test] = number
            if (folds[train] == number).any():
                return None
    except (ValueError, IndexError, TypeError):  # it needs targets or groups, or is for other rows
        return None
    return folds if folds.min() >= 0 else None
