"""What a fit gives: frozen, typed results. A figure that is undefined is NaN.

In the shapes, k counts a model's terms, without its intercept.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.absorbed import Absorbed
from lmsstream.frozen import Frozen, frozen
from lmsstream.kernel.factor import column_norms, triangle
from lmsstream.table.columns import element_names
from lmsstream.table.expressions.plan import Expressions
from lmsstream.table.spec import Spec
from lmsstream.table.terms import Levels, Terms, quadratic_names
from lmsstream.table.units import stored_units

INTERCEPT = "(intercept)"
_LEVEL = 0.95


@dataclass(frozen=True)
class Design(Frozen):
    """What a model takes from a row."""

    features: tuple[str, ...]
    poly: int
    indicators: Mapping[str, tuple[str, ...]]  # the term and levels behind each, among features
    levels: Mapping[str, tuple[str, ...]]  # that the model has seen
    na_values: tuple[str, ...]
    keep_values: tuple[str, ...] | None  # release 0.1 had none
    units: Mapping[str, str]
    format_version: int  # the lowest that reads rows in this way
    expressions: Expressions = field(default_factory=Expressions)
    formula: str | None = None  # as it was written
    vectors: Mapping[str, int] = field(default_factory=dict)  # the length of each that it reads
    weights: str | None = None  # the column, where it was fitted with any
    freq_weights: str | None = None
    # As `indicators`, among the targets.
    outcomes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    is_signed: bool = False  # those are fitted as -1 and 1, as a classifier's are
    absorbed: Absorbed | None = None  # the factors whose levels have effects
    forgetting: Mapping[str, Any] = field(default_factory=dict)  # as its coreset had it

    @functools.cached_property
    def every_term(self) -> tuple[str, ...]:
        """A quadratic model may leave out some of these."""
        return quadratic_names(self.features) if self.poly == 2 else self.features

    @functools.cached_property
    def used_levels(self) -> Levels:
        """These are the levels of each category that some feature has."""
        terms = Terms((), self.levels, self.expressions.interactions)
        used: dict[str, dict[str, None]] = {name: {} for name in self.levels}
        for term, *combination in self.indicators.values():
            for name, level in zip(terms.categories(term), combination, strict=True):
                used[name][level] = None
        return {name: tuple(own) for name, own in used.items()}

    def with_targets(self, targets: Sequence[str]) -> "Design":
        """Give the design that takes these from a row too."""
        indicators = {**self.indicators, **self.outcomes}
        categories = (
            name
            for column, (term, *_) in self.outcomes.items()
            for name in self.expressions.factors(term)
            if f":{name}=" in f":{column}"
        )
        levels = {**dict.fromkeys(categories, ()), **self.levels}
        features = (*self.features, *targets)
        return replace(self, features=features, indicators=indicators, levels=levels)

    def spec(self, by: str | None, weights: str | None = None) -> Spec:
        """Give the specification under which new rows are read as the model's own were."""
        origins = (self.indicators.get(name, (name,))[0] for name in self.features)
        columns = tuple(dict.fromkeys((*origins, *self.levels)))
        absorb = tuple(self.absorbed.rosters) if self.absorbed else ()
        return Spec(
            columns=columns,
            categorical=tuple(self.levels),
            by=by,
            absorb=absorb,
            weights=weights,
            na_values=self.na_values,
            keep_values=self.keep_values or (),
            units=stored_units(self.units, self.format_version),
            expressions=self.expressions.only_for({*columns, *absorb, by or "", weights or ""}),
            vectors={name: element_names(name, length) for name, length in self.vectors.items()},
            filters=False,  # a filter chooses the rows to learn from, and any row has a prediction
        ).with_used_vectors()


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Frozen):
    model: str
    target: str | tuple[str, ...] | None
    n_rows: int
    design: Design
    weight_sum: float | None = None  # of those rows, under a half-life
    by: str | None = None  # the column whose groups have an intercept each, or a model each
    n_dropped: int | None = None  # of a whole fit, not of its groups and targets
    n_filtered: int | None = None  # likewise, where there is a filter
    members: Mapping[str, "Result"] = field(default_factory=dict)  # its groups' or its targets'

    def singles(self) -> Iterator["Result"]:
        if not self.members:
            yield self
        for member in self.members.values():
            yield from member.singles()


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Result):
    terms: tuple[str, ...]
    slopes: Floats  # (k,)
    has_intercept: bool
    groups: tuple[str, ...]  # with an intercept each; ("",) without fixed effects
    intercepts: Floats  # (groups,)
    origin: Floats  # (features,): a point among the data. Measured from it, predictions keep digits
    values_at_origin: Floats  # (groups,)
    r2: float
    r2_within: float
    effects: Floats | None = None  # (levels,): of those that are absorbed, which add to the line
    explained: tuple[str, ...] = ()  # the columns of which those leave nothing

    @property
    def has_one_intercept(self) -> bool:
        return self.has_intercept and self.by is None and not self.design.absorbed

    @property
    def shown(self) -> slice:
        """Of what has the intercept first, that is shown only where there is just one."""
        return slice(0 if self.has_one_intercept else 1, None)

    @property
    def intercept(self) -> float:
        return math.nan if self.by else float(self.intercepts[0])

    @property
    def estimates(self) -> Floats:
        """The estimates (1 + k,) have the intercept first."""
        return np.append(self.intercept, self.slopes)


@dataclass(frozen=True, eq=False)
class Root(Frozen):
    """A root of the covariance of the fit's value at `origin` and of its slopes.

    About the intercept it would lose its digits to any large offset, and squared it would lose
    half of them, or overflow.
    """

    rows: Floats  # (any, 1 + k). Targets with classical errors share them
    origin: Floats  # (k,): the terms at the model's origin
    # (any, 1 + k): where terms less the origin have a product of over 1 with one of these, the
    # rows have left the fit undetermined.
    undetermined: Floats
    group_offsets: Floats | None = None  # (groups, k): their means less the origin
    group_weights: Floats | None = None  # (groups,). Both are for fixed effects
    less: Floats | None = None  # (any, 1 + k): two cluster columns may subtract their products

    @functools.cached_property
    def upper(self) -> Floats:
        """These are the rows as a file has them, in half the numbers."""
        is_upper = len(self.rows) <= self.rows.shape[1] and not np.tril(self.rows, -1).any()
        return frozen(self.rows if is_upper else triangle(self.rows))


@dataclass(frozen=True, eq=False)
class Covariance(Frozen):
    kind: str  # classical, HC1, HC0, clustered or none
    freedom: int | None  # of the tests, or None for the normal distribution
    errors: Floats  # (1 + k,), with the intercept first; NaN where undetermined
    root: Root | None = None  # a file of release 0.1 has none
    scale: float = 1.0  # by which the root is multiplied
    clusters: Mapping[str, int] | None = None  # the count in each column of `cluster_by`

    @classmethod
    def withheld(cls, count: int) -> "Covariance":
        return cls("none", None, np.full(count, np.nan))

    @property
    def ratio_name(self) -> str:
        return "z" if self.freedom is None else "t"

    @property
    def is_given(self) -> bool:
        return self.kind != "none"

    @property
    def matrix(self) -> Floats | None:
        if self.root is None:
            return None
        less = self.root.rows[:0] if self.root.less is None else self.root.less
        rows = np.vstack([self.root.upper, less])
        signs = np.where(np.arange(len(rows)) < len(self.root.upper), 1.0, -1.0)
        rows[:, 0] -= rows[:, 1:] @ self.root.origin
        norms = column_norms(rows)
        rows /= np.where(norms, norms, 1.0)
        with np.errstate(over="ignore", invalid="ignore"):
            if len(less):
                rows /= np.sqrt(signs @ rows**2)
            products = rows.T @ (rows * signs[:, None] if len(less) else rows)
            return products * np.outer(self.errors, self.errors)


@dataclass(frozen=True)
class WaldTest:
    """A linear hypothesis. Its `statistic` is F(`df`, `df_denominator`)."""

    hypothesis: str
    statistic: float = math.nan
    p_value: float = math.nan
    df: int = 0
    df_denominator: int | None = 0  # None for infinity
    estimate: float = math.nan  # of a single restriction: its left side less its right
    std_error: float = math.nan
    problem: str | None = None  # why one of several groups could not be tested


@dataclass(frozen=True, eq=False)
class Inference(Frozen):
    t_values: Floats  # (1 + k,), with the intercept first
    p_values: Floats  # (1 + k,)
    intervals: Floats  # (1 + k, 2)

    @classmethod
    def of(cls, estimates: Floats, covariance: Covariance) -> "Inference":
        from scipy import special

        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = estimates / covariance.errors
        if (freedom := covariance.freedom) is None:
            quantile, tails = special.ndtri((1 + _LEVEL) / 2), special.ndtr(-np.abs(ratios))
        else:
            quantile = special.stdtrit(freedom, (1 + _LEVEL) / 2)
            tails = special.stdtr(freedom, -np.abs(ratios))
        reach, p_values = quantile * covariance.errors, 2 * tails
        return cls(ratios, p_values, np.column_stack([estimates - reach, estimates + reach]))


class Dependency(NamedTuple):
    columns: tuple[str, ...]
    intercept: bool  # it takes part too


Figures = Mapping[str, float]  # of a test, by name


@dataclass(frozen=True, eq=False)
class Stages(Frozen):
    """What two-stage least squares adds to a table."""

    instruments: tuple[str, ...]
    first_stage: Mapping[str, Figures]  # for each endogenous term
    cragg_donald: float
    sargan: Figures | None  # these need more instruments than endogenous terms
    basmann: Figures | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimated(Regression):
    """A regression that has standard errors."""

    covariance: Covariance
    rank: int
    df_residual: int
    log_likelihood: float
    aic: float
    bic: float
    dependencies: tuple[Dependency, ...]
    tests: tuple[WaldTest, ...] = ()
    stored_inference: Inference | None = None  # as a file has it

    @property
    def covariance_matrix(self) -> Floats | None:
        """It is in the order of the terms, after the intercept where there is just one."""
        matrix = self.covariance.matrix
        return None if matrix is None else matrix[self.shown, self.shown]

    @functools.cached_property
    def inference(self) -> Inference:
        return self.stored_inference or Inference.of(self.estimates, self.covariance)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ols(Estimated):
    adjusted_r2: float
    f_statistic: float
    f_p_value: float
    residual_std_error: float
    condition_number: float
    scaled_condition_number: float
    residual_tests: Mapping[str, Figures | None]  # at degree 4, or from the pass for robust errors
    vif: Floats | None = None  # (k,). A file of release 0.1 has none
    stages: Stages | None = None  # with instruments


@dataclass(frozen=True, eq=False, kw_only=True)
class Glm(Estimated):
    """Its line is on the link's scale. `r2` is the share of the null deviance that it saves."""

    deviance: float
    null_deviance: float
    pearson_chi2: float
    lr_statistic: float
    lr_p_value: float
    n_iterations: int


@dataclass(frozen=True, eq=False)
class Path(Frozen):
    alphas: Floats  # (a,), descending
    scores: Floats  # (a,)
    coefficients: Floats | None = None  # (a, k). A classifier keeps none
    fold_errors: Floats | None = None  # (a, folds)


@dataclass(frozen=True, eq=False, kw_only=True)
class WithPenalty(Result):
    standardize: bool
    alpha: float
    l1_ratio: float | None = None  # of an elastic net
    alpha_chosen_by: str | None = None  # cv, gcv or aic
    path: Path | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Penalised(Regression, WithPenalty):
    pass


@dataclass(frozen=True, eq=False, kw_only=True)
class Pca(Result):
    terms: tuple[str, ...]
    standardize: bool
    mean: Floats  # (k,)
    scale: Floats  # (k,)
    components: Floats  # (c, k)
    explained_variance: Floats  # (c,)
    explained_variance_ratio: Floats  # (c,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Unfitted(Result):
    """A group that could not be fitted."""

    problem: str


class ByTarget(Result):
    """Its `members` are a regression for each target."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier(ByTarget, WithPenalty):
    """Its `members` are a ridge for each class, of 1 in that class and -1 in the others."""


class ByGroup(Result):
    """Its `members` are a result for each group."""


def classes_of(result: Result) -> list[str]:
    """Give a classifier's labels, or those of all its groups together."""
    if isinstance(result, Classifier):
        return list(result.members)
    return [level for _, level in result.design.outcomes.values()]
