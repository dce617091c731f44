"""What `fit` was asked for, and the combinations that it refuses."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.coreset.value import Coreset
from lmsstream.errors import NotExactError, UsageError, unknown

MODELS = {
    "ols": "OLS",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elasticnet": "Elastic net",
    "pca": "PCA",
    "classifier": "Ridge classifier",
}
TITLES = MODELS | {"iv": "2SLS"}  # OLS with instruments is a model of its own once it is fitted
CRITERIA = {"cv": "cross-validation", "gcv": "generalised cross-validation (GCV)", "aic": "AIC"}
NO_TARGET = "Name the column to predict with `target`, or give a `formula`."
_PENALISED = ["ridge", "lasso", "elasticnet", "classifier"]
_REGRESSIONS = ["ols", *_PENALISED]


@dataclass(frozen=True)
class Settings:
    model: str
    alphas: tuple[float, ...]  # none to search the default path
    l1_ratio: float | None
    components: int | None
    intercept: bool
    standardize: bool
    robust: bool
    poly: int
    pooled: bool
    fixed_effects: bool
    cluster: bool
    tests: tuple[str, ...] = ()  # hypotheses

    def __post_init__(self) -> None:
        if str(self.model) not in MODELS:
            raise unknown("model", str(self.model), MODELS)
        switches = ("intercept", "standardize", "robust", "pooled", "fixed_effects", "cluster")
        kinds: dict[str, Any] = dict.fromkeys(switches, (bool | np.bool_, "True or False")) | {
            "l1_ratio": (numbers.Real | None, "one number"),
            "components": (numbers.Integral | None, "a whole number"),
        }
        for name, (kind, wanted) in kinds.items():
            if not isinstance(getattr(self, name), kind):
                raise UsageError(f"`{name}` takes {wanted}, not {getattr(self, name)!r}.")
        for option, given, models in (
            ("alpha", self.alphas, _PENALISED),
            ("l1_ratio", self.l1_ratio is not None, ["elasticnet"]),
            ("components", self.components is not None, ["pca"]),
            ("robust", self.robust, ["ols"]),
            ("cluster", self.cluster, ["ols"]),
            ("test", self.tests, ["ols"]),
            ("intercept=False", not self.intercept, _REGRESSIONS),
            ("fixed_effects", self.fixed_effects, _REGRESSIONS),
        ):
            if given and self.model not in models:
                others = " or ".join(models)
                raise UsageError(f"`{option}` goes with `model` {others}, not {self.model}.")
        if not all(0 <= alpha < math.inf for alpha in self.alphas):
            raise UsageError("`alpha` must be zero or more.")
        if not 0 <= self.l1_share <= 1:
            raise UsageError("`l1_ratio` must be from 0 to 1.")
        if self.l1_ratio == 0 and not self.alphas:
            raise UsageError("`l1_ratio=0` has no path. Give `alpha`, or use `model='ridge'`.")
        if self.poly not in (1, 2):
            raise UsageError("`poly` takes 2. No coreset holds the moments for a higher power.")
        if self.pooled and self.fixed_effects:
            raise UsageError("Give `pooled` or `fixed_effects`, not both.")
        if self.fixed_effects and not self.intercept:
            raise UsageError("`fixed_effects` are intercepts, so `intercept=False` cannot be.")
        if self.cluster and not self.is_joint:
            raise UsageError("`cluster` needs `pooled=True` or `fixed_effects=True`.")
        if self.robust and self.cluster:
            raise UsageError("Give `robust` or `cluster`: clustered errors are robust too.")

    @property
    def is_joint(self) -> bool:
        return self.pooled or self.fixed_effects

    @property
    def classifies(self) -> bool:
        return self.model == "classifier"

    @property
    def is_ridge(self) -> bool:
        return self.model in ("ridge", "classifier")

    @property
    def l1_share(self) -> float:
        if self.model == "elasticnet":
            return 0.5 if self.l1_ratio is None else self.l1_ratio
        return float(self.model == "lasso")

    def why_no_residual_moments(self, degree: int, weighted: bool) -> str | None:
        """Robust errors and the residual tests need squared residuals times two columns."""
        if self.poly == 2:
            return "For a quadratic model they need eighth moments, and no option keeps those."
        if weighted:
            return "With weights they need moments under squared weights, which no option keeps."
        if degree < 4:
            return "They need fourth moments. Compress with `degree=4`."
        return None

    def require_possible(self, degree: int, weighted: bool, has_groups: bool) -> None:
        if self.robust and (why := self.why_no_residual_moments(degree, weighted)):
            raise NotExactError(f"Robust standard errors would not be exact. {why}")
        if self.poly == 2 and degree < 4:
            raise NotExactError("A quadratic model needs fourth moments. Compress with `degree=4`.")
        if self.is_joint and not has_groups:
            raise UsageError("The coreset has no groups to pool. Compress with `by=COLUMN`.")

    def require_fit_for_instruments(self) -> None:
        if self.model != "ols":
            raise UsageError(f"Instruments go with `model` ols, not {self.model}.")
        if self.poly == 2:
            raise UsageError(
                "With instruments, write the squares and products in `formula`, so as to say which "
                "of them are endogenous."
            )

    def require_served_by(self, coreset: Coreset) -> None:
        self.require_possible(coreset.degree, coreset.node.weighted, bool(coreset.groups))
        if self.cluster and len(coreset.groups) < 2:
            raise UsageError("Clustered standard errors need at least two groups.")
