"""The scores that a coreset gives exactly: those made of squared errors."""

from typing import Any

from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin

from lmsstream.errors import NotExactError

_EXACT = (
    metrics.r2_score,
    metrics.mean_squared_error,
    metrics.root_mean_squared_error,
    metrics.explained_variance_score,
)


class Echo(RegressorMixin, BaseEstimator):
    """It lets a scorer judge predictions that are already made: they are passed as its rows."""

    def predict(self, predictions: Any) -> Any:
        return predictions


def exact_scorer(scoring: Any) -> Any:
    """None stands for a regressor's own score, R²."""
    scorer = metrics.get_scorer("r2" if scoring is None else scoring)
    # scikit-learn has no public name for a scorer's metric, so it is sought among its attributes.
    held = vars(scorer).values() if type(scorer) is type(metrics.get_scorer("r2")) else ()
    if not any(value is metric for value in held for metric in _EXACT):
        raise NotExactError(
            f"The scoring {scoring!r} needs every row's error. A coreset gives squared error, its "
            "root, R² and explained variance exactly."
        )
    return scorer
