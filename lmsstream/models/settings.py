"""What `fit` was asked for, and the combinations that it refuses."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.coreset.fading import Pooling
from lmsstream.coreset.request import Request
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError, NotExactError, UsageError, unknown
from lmsstream.table.columns import as_names
from lmsstream.table.labels import in_order
from lmsstream.table.spec import Spec

MODELS = {
    "ols": "OLS",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elasticnet": "Elastic net",
    "pca": "PCA",
    "classifier": "Ridge classifier",
    "logistic": "Logistic regression",
    "poisson": "Poisson regression",
}
GLMS = ("logistic", "poisson")
TITLES = MODELS | {"iv": "2SLS"}  # OLS with instruments is a model of its own once it is fitted
CRITERIA = {"cv": "cross-validation", "gcv": "generalised cross-validation (GCV)", "aic": "AIC"}
NO_ERRORS = (
    "A fit under `half_life` has none, as its weights say how old a row is, and not how precise. "
    "One under `window` has them."
)
_PENALISED = ["ridge", "lasso", "elasticnet", "classifier"]
_REGRESSIONS = ["ols", *_PENALISED]
_WITH_ERRORS = ["ols", *GLMS]
_ABSORBING = ["ols", "ridge", "lasso", "elasticnet"]
_FOR_COLUMNS = {
    "cluster": " To cluster by any column, name it in `cluster_by`.",
    "fixed_effects": " For the effects of any columns, name them in `absorb`.",
}
_DATA = "the table that was compressed as `data`"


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
    cluster_by: tuple[str, ...] = ()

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
                instead = _FOR_COLUMNS.get(name, "")
                raise UsageError(f"`{name}` takes {wanted}, not {getattr(self, name)!r}.{instead}")
        for option, given, models in (
            ("alpha", self.alphas, _PENALISED),
            ("l1_ratio", self.l1_ratio is not None, ["elasticnet"]),
            ("components", self.components is not None, ["pca"]),
            ("robust", self.robust, _WITH_ERRORS),
            ("cluster", self.cluster, _WITH_ERRORS),
            ("cluster_by", self.cluster_by, _WITH_ERRORS),
            ("test", self.tests, _WITH_ERRORS),
            ("intercept=False", not self.intercept, [*_REGRESSIONS, *GLMS]),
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
            raise UsageError(
                f"`cluster` needs `pooled=True` or `fixed_effects=True`.{_FOR_COLUMNS['cluster']}"
            )
        if self.robust and (self.cluster or self.cluster_by):
            option = "cluster" if self.cluster else "cluster_by"
            raise UsageError(f"Give `robust` or `{option}`: clustered errors are robust too.")
        if self.cluster and self.cluster_by:
            raise UsageError("Give `cluster`, for the groups, or `cluster_by`, not both.")
        if len(set(self.cluster_by)) > 2:
            raise UsageError("`cluster_by` takes one column or two. For combinations, write a:b.")

    @property
    def is_glm(self) -> bool:
        return self.model in GLMS

    @property
    def for_passes(self) -> "Settings":
        """Give those that the passes depend on."""
        return dataclasses.replace(self, tests=(), alphas=(), l1_ratio=None, standardize=False)

    def with_groups(self, by: str | None) -> "Settings":
        """Clusters that are the groups of a linear model need no pass, however they are named."""
        if self.is_glm and self.cluster and by:
            return dataclasses.replace(self, cluster=False, cluster_by=(by,))
        if not self.is_glm and self.is_joint and self.cluster_by == (by,):
            return dataclasses.replace(self, cluster=True, cluster_by=())
        return self

    def why_rows_are_needed(self, degree: int, weighted: bool) -> str | None:
        """Say why the table must be read again, if it must."""
        if self.is_glm:
            return (
                f"A {self.model} model weights each row anew in each step, so no coreset holds it."
            )
        if self.cluster_by:
            return "Errors under `cluster_by` need the rows of each cluster."
        if self.robust and (why := self.why_no_residual_moments(degree, weighted)):
            return f"Robust standard errors would not be exact. {why}"
        return None

    @property
    def is_joint(self) -> bool:
        return self.pooled or self.fixed_effects

    @property
    def pooling(self) -> Pooling:
        if self.fixed_effects:
            return Pooling.FIXED_EFFECTS
        return Pooling.POOLED if self.pooled else Pooling.APART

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

    def require_possible(self, spec: Spec, has_groups: bool, has_effects: bool) -> None:
        if spec.half_life:
            self._require_fit_for_fading(bool(spec.folds or spec.fold_by))
        if has_effects:
            self._require_fit_for_effects()
        if self.poly == 2 and spec.degree < 4:
            raise NotExactError("A quadratic model needs fourth moments. Compress with `degree=4`.")
        if self.is_joint and not has_groups:
            instead = _FOR_COLUMNS["fixed_effects"] if self.fixed_effects else ""
            raise UsageError(
                f"The coreset has no groups to pool. Compress with `by=COLUMN`.{instead}"
            )

    def require_fit_for(self, request: Request) -> None:
        if not len(request.target) and self.model != "pca":
            raise UsageError("Name the column to predict with `target`, or give a `formula`.")
        if self.is_glm and len(as_names(request.target)) > 1:
            raise UsageError(f"A {self.model} model has one target. Fit each by itself.")
        if request.instruments:
            self._require_fit_for_instruments()

    def _require_fit_for_instruments(self) -> None:
        if self.model != "ols":
            raise UsageError(f"Instruments go with `model` ols, not {self.model}.")
        if self.poly == 2:
            raise UsageError(
                "With instruments, write the squares and products in `formula`, so as to say which "
                "of them are endogenous."
            )

    def _require_fit_for_fading(self, has_folds: bool) -> None:
        if self.is_glm:
            raise NotExactError(f"A {self.model} model cannot go with `half_life`. Use `window`.")
        asked = self.robust, self.cluster, self.cluster_by, self.tests
        for option, is_asked in zip(
            ("robust", "cluster", "cluster_by", "test"), asked, strict=True
        ):
            if is_asked:
                raise NotExactError(f"`{option}` needs standard errors. {NO_ERRORS}")
        if self.model in _PENALISED and len(self.alphas) != 1 and not has_folds:
            raise NotExactError(
                "Under `half_life`, GCV and AIC would take faded rows for whole ones. Give "
                "`alpha`, or compress with `folds`."
            )

    def _require_fit_for_effects(self) -> None:
        if self.is_glm:
            raise NotExactError(
                f"A {self.model} model cannot go with `absorb`: effects can be subtracted only "
                "from a linear one. Write a factor of up to 1,000 levels as C(column) in `formula`."
            )
        if self.model not in _ABSORBING:
            others = " or ".join(_ABSORBING)
            raise UsageError(f"Absorbed effects go with `model` {others}, not {self.model}.")
        if self.poly == 2:
            raise NotExactError(
                "`poly` would multiply columns that have lost their effects. With `absorb`, write "
                "the squares and products in the `formula` that is compressed."
            )

    def require_served_by(self, coreset: Coreset, has_table: bool) -> None:
        self.require_possible(coreset.node.spec, bool(coreset.groups), bool(coreset.absorption))
        if not has_table and (
            why := self.why_rows_are_needed(coreset.degree, coreset.node.weighted)
        ):
            raise NotExactError(f"{why} To read its rows again, give {_DATA}.")
        if self.cluster and len(coreset.groups) < 2:
            raise UsageError("Clustered standard errors need at least two groups.")


def require_folds(coreset: Coreset, labels: Sequence[str]) -> None:
    if empty := in_order(set(labels) - {key.fold for key in coreset.parts}):
        why = " Folds are cut before `where` applies." if coreset.n_filtered else ""
        raise DataError(
            f"Fold {empty[0]} is empty, so there is nothing to validate on.{why} Use fewer "
            "folds, or give `alpha`."
        )
    if len(labels) == 1:
        raise DataError("There is only one fold, and cross-validation needs two. Give `alpha`.")
