"""`CoresetRegressor`: compress arrays, then fit a scikit-learn estimator on the coreset."""

import contextlib
import copy
import numbers
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from lmsstream.coreset.value import Coreset
from lmsstream.errors import NotExactError
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH
from lmsstream.models.bridge.gathering import GatheredRows, Task
from lmsstream.models.bridge.rules import powers_of
from lmsstream.models.bridge.samples import Split, leaving_each_out
from lmsstream.table.frames import dense_blocks
from lmsstream.table.limits import AUTO_ROWS_COLUMNS, MAX_FOLDS
from lmsstream.table.splitting import folds_of

_ACCEPTED = {"accept_sparse": "csr", "multi_output": True, "y_numeric": True}


class CoresetRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Gives the fit of `estimator` (by default `LinearRegression`), with its own splits, faster.

    The fitted copy is `estimator_`, whose attributes such as `coef_` and `alpha_` can be read here
    too. `partial_fit` adds rows; a stream has no order to split by, so its folds are interleaved.
    The estimator is then fitted again when it is next used.
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    @property
    def _inner(self) -> Any:
        return LinearRegression() if self.estimator is None else self.estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, **_ACCEPTED)
        cv = self._cv()
        pieces = None
        splits = None
        if cv is not None:
            pieces, splits = _pieces(check_cv(cv).split(X, y, groups), len(y))

        degree = self._degree()

        def fitted(method: str) -> GatheredRows:
            rows = GatheredRows(degree, method)
            rows.add(X, y, sample_weight, pieces, Task(clone(self._inner), splits, y.ndim))
            rows.estimator()
            return rows

        if degree == 2 and MAX_BOOSTED_WIDTH < X.shape[1] < AUTO_ROWS_COLUMNS:
            # Real rows cost m³ however short the table is. They are needed only where a mean is so
            # large that made-up rows would lose digits.
            with contextlib.suppress(NotExactError):
                self._rows = fitted("sketch")
                return self
        self._rows = fitted("auto")
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        earlier: GatheredRows | None = vars(self).get("_rows")
        X, y = validate_data(self, X, y, **_ACCEPTED, reset=earlier is None)
        rows = earlier or GatheredRows(self._degree(), "auto")
        cv = self._cv()
        pieces = None
        splits = None
        if cv is not None:
            if not isinstance(cv, numbers.Integral):
                raise NotExactError("partial_fit makes its own folds, so cv must be their number.")
            pieces = folds_of(rows.n_read, len(y), int(cv))
            splits = leaving_each_out([str(fold) for fold in range(cv)])
        if not rows.was_fitted:
            rows = copy.copy(rows)  # a refusal below must leave these rows out
        rows.add(X, y, sample_weight, pieces, Task(clone(self._inner), splits, y.ndim))
        if not rows.was_fitted and len(rows.coreset().parts) >= len(splits or ()):
            rows.estimator()  # once every fold has a row, so that a refusal comes early
        self._rows = rows
        return self

    @property
    def estimator_(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise AttributeError
        return self._rows.estimator()

    @property
    def coreset_(self) -> Coreset:
        return self._rows.coreset()

    def _cv(self) -> Any:
        for step in _within(self._inner):
            if hasattr(step, "cv"):
                if step.cv is None and isinstance(step, RidgeCV):
                    raise NotExactError("RidgeCV(cv=None) leaves out single rows. Pass cv=5.")
                return 5 if step.cv is None else step.cv
        return None

    def _degree(self) -> int:
        squares = any(powers_of(own) > 1 or _searches_powers(own) for own in _within(self._inner))
        return 4 if squares else 2

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr")
        found = [self.estimator_.predict(block) for block, _ in dense_blocks(X, None)]
        return np.concatenate(found)

    def __copy__(self) -> Self:
        """Rows that are added to a copy must not reach this one."""
        twin: Self = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        if "_rows" in vars(self):
            twin._rows = copy.copy(self._rows)
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "_rows" in vars(self) and self._rows.was_fitted

    def __getattr__(self, name: str) -> Any:
        # Validation looks for names at every call, which must not set off a fit.
        is_learnt = name.endswith("_") and not name.startswith("_") and name != "feature_names_in_"
        if is_learnt and self.__sklearn_is_fitted__():
            return getattr(self.estimator_, name)
        raise AttributeError(f"'CoresetRegressor' object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self._inner).target_tags.multi_output
        tags.input_tags.sparse = True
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
