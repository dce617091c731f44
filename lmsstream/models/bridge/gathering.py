"""The rows that a `CoresetRegressor` has been given. They are fitted only when asked."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lmsstream.coreset.request import Request
from lmsstream.coreset.stream import StreamingCoreset
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError, NotExactError
from lmsstream.forks import Lock
from lmsstream.models.bridge.estimator import fitted_copy
from lmsstream.models.bridge.samples import Samples, Split, Xy

_MOST_WAITING = 1 << 21  # numbers; a pickled regressor holds them


class Task(NamedTuple):
    estimator: Any
    splits: Sequence[Split] | None
    target_dims: int


class GatheredRows:
    """A coreset of the earlier rows, and a stream of those that came after it."""

    def __init__(self, degree: int, method: str) -> None:
        self.n_read = 0
        self.was_fitted = False
        self._options = {"degree": degree, "method": method, "missing": "error"}
        self._lock = Lock()  # threads that predict may ask at once
        self._shape: tuple[int, int] | None = None  # the counts of features and of targets
        self._coreset: Coreset | None = None
        self._stream: StreamingCoreset | None = None
        self._task: Task | None = None
        self._fitted: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """Even a shallow copy goes its own way."""
        return vars(self) | {"_stream": copy.copy(self._stream), "_lock": Lock()}

    def add(self, X: Any, y: Any, sample_weight: Any, pieces: Any, task: Task) -> None:
        shape = X.shape[1], y.size // len(y)
        if self._shape not in (None, shape):
            raise NotExactError("y has other columns than before.")
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        stream = self._stream or StreamingCoreset(**self._options)
        self._stream = stream.update(X, y, weights, pieces)
        self._shape, self._task, self._fitted = shape, task, None
        self.n_read += len(y)
        if stream.n_read * sum(shape) > _MOST_WAITING:
            self.coreset()

    def coreset(self) -> Coreset:
        with self._lock.held:
            if self._stream is not None:
                self._coreset = self._stream.result_as_given(after=self._coreset)
                self._stream = None
        assert self._coreset is not None
        return self._coreset

    def estimator(self) -> Any:
        if self._fitted is None:
            assert self._task and self._shape
            self._fitted = _fitted(self.coreset(), self._shape[0], *self._task)
            self.was_fitted = True
        return self._fitted


def _fitted(
    coreset: Coreset, features: int, estimator: Any, splits: Sequence[Split] | None, dims: int
) -> Any:
    held = {key.fold for key in coreset.parts}
    if any(held.isdisjoint(side) for split in splits or () for side in split):
        raise DataError("A split is empty: all of its rows have a weight of zero.")
    targets = coreset.columns[features:]
    rows = Xy.of(coreset, Request(targets[0] if dims == 1 else targets, None))
    return fitted_copy(estimator, Samples.of(coreset, rows, lambda cv: splits or ()))
