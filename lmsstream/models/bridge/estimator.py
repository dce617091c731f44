"""`fit_estimator`: a scikit-learn estimator on a saved coreset and its stored folds."""

import functools
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn
from sklearn.model_selection import KFold, PredefinedSplit, check_cv

from lmsstream.coreset.request import plain_request
from lmsstream.coreset.value import Coreset, as_coreset
from lmsstream.coreset.variables import choose_variables
from lmsstream.errors import NotExactError, UsageError
from lmsstream.files import PathLike
from lmsstream.models.bridge.rules import fit_exactly, steps_of
from lmsstream.models.bridge.samples import Samples, Split, Xy, leaving_each_out
from lmsstream.models.settings import require_folds
from lmsstream.table.columns import Names
from lmsstream.table.splitting import folds_of

_MOST_COMPARED = 50_000_000  # rows for which a splitter is run, to compare it with the stored folds


def fit_estimator(
    estimator: Any,
    coreset: Coreset | PathLike,
    target: Names | None = None,
    features: Names | None = None,
    *,
    complete_cases: bool = False,
) -> Any:
    """Fit a copy of `estimator`, as all the rows would, on the columns of `coreset.xy`.

    A `cv` of None, or of the number of stored folds, means the stored folds. What a coreset cannot
    make exact raises `NotExactError`.
    """
    coreset = as_coreset(coreset)
    if coreset.absorption:
        raise NotExactError(
            "This coreset's rows have lost their effects, which an estimator could not add to its "
            "predictions. Use lmsstream.fit; or for the slopes alone, Coreset.xy."
        )
    request = plain_request(coreset.node.spec, target, features)
    if isinstance(estimator, type):
        raise UsageError(f"Pass an estimator, not its class: {estimator.__name__}().")
    if not len(request.target) and sklearn.base.is_regressor(estimator):
        raise UsageError("Name the column to predict as the target.")
    coreset = coreset.serving(request, complete_cases)
    rows = Xy.of(coreset, request)
    splits = functools.partial(_stored_splits, coreset)
    fitted = fitted_copy(estimator, Samples.of(coreset, rows, splits))
    names = choose_variables(coreset.node, request).features
    if not all(re.fullmatch(r"x\d+", name) for name in names):
        _first_step(fitted).feature_names_in_ = np.array(names, object)
    return fitted


def _first_step(estimator: Any) -> Any:
    """Find the step that sees the user's frame, and refuses it if its columns are out of order."""
    if hasattr(estimator, "best_estimator_"):
        return _first_step(estimator.best_estimator_)
    steps = steps_of(estimator) if hasattr(estimator, "steps") else []
    return _first_step(steps[0]) if steps else estimator


def fitted_copy(estimator: Any, samples: Samples) -> Any:
    with sklearn.config_context(enable_metadata_routing=False):  # the weights are handed over here
        return fit_exactly(sklearn.clone(estimator), samples)


def _stored_splits(coreset: Coreset, cv: Any) -> Sequence[Split]:
    labels = coreset.node.fold_labels
    if not labels:
        raise NotExactError("Cross-validation needs stored folds. Compress with `folds=K`.")
    require_folds(coreset, labels)
    if cv is not None and not _is_stored(coreset, cv):
        raise NotExactError(
            f"The estimator's cv is not the coreset's {len(labels)} stored folds, which were "
            "cut among all the rows that were read, dropped ones too. Pass cv=None to use those."
        )
    return leaving_each_out(labels)


def _is_stored(coreset: Coreset, cv: Any) -> bool:
    """Folds from a column are not stored row by row, so no splitter can be shown to match them."""
    spec = coreset.node.spec
    n = coreset.node.n_read
    if isinstance(cv, numbers.Integral):
        return cv == len(coreset.node.fold_labels)
    if type(cv) is PredefinedSplit and np.array_equal(cv.test_fold, np.asarray(coreset.fold)):
        return True
    if not (spec.folds and spec.has_positional_folds and len(coreset.runs) == 1):
        return False
    node = coreset.node
    lacks_rows = (
        node.dropped.incomplete or node.dropped.filtered or node.stretch or coreset.selected
    )
    if type(cv) is not PredefinedSplit and lacks_rows:
        return False  # it would split the rows that are left, but the folds were cut among all
    if type(cv) is KFold and not cv.shuffle:
        return spec.fold_rule == "blocks" and cv.n_splits == spec.folds
    if n > _MOST_COMPARED:
        return False
    stored = folds_of(0, n, spec.folds, n if spec.fold_rule == "blocks" else None)
    return bool(np.array_equal(_fold_of_each_row(cv, n), stored))


def _fold_of_each_row(cv: Any, n: int) -> Any:
    """Give the folds (n,), or None unless each row is tested once, by a fit on all the others."""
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
