"""`CoresetRegressor`: compress arrays, then fit a scikit-learn estimator on the coreset."""

import dataclasses
import numbers
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from lmsstream.coreset.stream import StreamingCoreset
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError, NotExactError
from lmsstream.models.bridge.estimator import fitted_copy
from lmsstream.models.bridge.rules import powers_of
from lmsstream.models.bridge.samples import Samples, Split, Xy, leaving_each_out
from lmsstream.table.limits import MAX_FOLDS
from lmsstream.table.splitting import folds_of


class CoresetRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Gives the fit of `estimator` (by default `LinearRegression`), with its own splits, faster.

    The fitted copy is `estimator_`, whose attributes such as `coef_` and `alpha_` can be read here
    too. `partial_fit` adds rows; a stream has no order to split by, so its folds are interleaved.
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    @property
    def _inner(self) -> Any:
        return LinearRegression() if self.estimator is None else self.estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True)
        cv = self._cv()
        pieces = None
        splits = None
        if cv is not None:
            pieces, splits = _pieces(check_cv(cv).split(X, y, groups), len(X))
        return self._refit(self._compressed(X, y, sample_weight, pieces), splits, y.ndim)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        earlier: Coreset | None = getattr(self, "coreset_", None)
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, reset=earlier is None)
        cv = self._cv()
        pieces = None
        splits = None
        if cv is not None:
            if not isinstance(cv, numbers.Integral):
                raise NotExactError("partial_fit makes its own folds, so cv must be their number.")
            pieces = folds_of(earlier.node.n_read if earlier else 0, len(X), int(cv))
            splits = leaving_each_out([str(fold) for fold in range(cv)])
        coreset = self._compressed(X, y, sample_weight, pieces)
        if earlier:
            if coreset.columns != earlier.columns:
                raise NotExactError("y has other columns than before.")
            node = earlier.node.join(coreset.node)
            coreset = Coreset.of(node, [dataclasses.replace(earlier.runs[0], n_read=node.n_read)])
        if splits and len(coreset.parts) < len(splits):  # fitted once every fold has a row
            self.coreset_ = coreset
            return self
        return self._refit(coreset, splits, y.ndim)

    def _cv(self) -> Any:
        for step in _within(self._inner):
            if hasattr(step, "cv"):
                if step.cv is None and isinstance(step, RidgeCV):
                    raise NotExactError("RidgeCV(cv=None) leaves out single rows. Pass cv=5.")
                return 5 if step.cv is None else step.cv
        return None

    def _compressed(self, X: Any, y: Any, sample_weight: Any, pieces: Any) -> Coreset:
        squares = any(powers_of(own) > 1 or _searches_powers(own) for own in _within(self._inner))
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        stream = StreamingCoreset(degree=4 if squares else 2, missing="error")
        return stream.update(X, y, weights, pieces).result_as_given()

    def _refit(self, coreset: Coreset, splits: Sequence[Split] | None, target_dims: int) -> Self:
        held = {key.fold for key in coreset.parts}
        if any(held.isdisjoint(side) for split in splits or () for side in split):
            raise DataError("A split is empty: all of its rows have a weight of zero.")
        targets = coreset.columns[self.n_features_in_ :]
        rows = Xy.of(coreset, targets[0] if target_dims == 1 else targets)
        samples = Samples.of(coreset, rows, lambda cv: splits or ())
        self.estimator_ = fitted_copy(self._inner, samples)
        self.coreset_ = coreset
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.estimator_.predict(validate_data(self, X, reset=False))

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "estimator_" in vars(self):
            return getattr(self.estimator_, name)
        raise AttributeError(f"'CoresetRegressor' object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self._inner).target_tags.multi_output
        return tags


def _within(estimator: Any) -> Iterator[Any]:
    yield estimator
    yield from (
        value for value in estimator.get_params().values() if isinstance(value, BaseEstimator)
    )


def _searches_powers(step: Any) -> bool:
    grids = getattr(step, "param_grid", getattr(step, "param_distributions", ()))
    return any(
        name.endswith("__degree")
        or (isinstance(values, list | tuple) and max(map(powers_of, values)) > 1)
        for grid in ([grids] if isinstance(grids, dict) else grids)
        for name, values in grid.items()
    )


def _pieces(splits: Any, n: int) -> tuple[Any, list[Split]]:
    """Rows that all splits treat alike make a piece. Give each row's, and the splits by piece."""
    pieces = np.zeros(n, np.int64)
    history = np.zeros((1, 0), np.int8)
    for train, test in splits:
        roles = np.zeros(n, np.int8)
        roles[train] = 1
        roles[test] |= 2
        if np.count_nonzero(roles & 1) != len(train) or np.count_nonzero(roles & 2) != len(test):
            raise NotExactError("A split that repeats rows cannot be made exact.")
        pieces = 4 * pieces + roles
        present = np.bincount(pieces) > 0
        codes = np.flatnonzero(present)
        if len(codes) > MAX_FOLDS:
            raise NotExactError(f"These splits make over {MAX_FOLDS:,} pieces. Use fewer: cv=5.")
        pieces = (np.cumsum(present) - 1)[pieces]
        history = np.column_stack([history[codes // 4], codes % 4])
    # The piece tested first comes first, so that K folds are numbered as in `partial_fit`.
    order = np.argsort((history & 2).argmax(axis=1), kind="stable")
    names = np.arange(len(order)).astype(str)
    by_piece = [
        (names[roles & 1 > 0].tolist(), names[roles & 2 > 0].tolist()) for roles in history[order].T
    ]
    return np.argsort(order)[pieces], list(by_piece)
