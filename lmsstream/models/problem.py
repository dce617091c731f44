"""A model's columns, as the factor of each part. Every solver starts from these."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.coreset.absorbed import Effects
from lmsstream.coreset.value import Coreset
from lmsstream.coreset.variables import Variables
from lmsstream.kernel.factor import Factor, principal_axes, triangle
from lmsstream.models.quadratic import quadratic_terms
from lmsstream.models.rounding import Rounding, merged_by_group
from lmsstream.models.settings import Settings
from lmsstream.table.splitting import PartKey


@dataclass(frozen=True)
class Problem:
    """The factors' columns are the terms, any instruments, and then the targets."""

    terms: tuple[str, ...]
    targets: tuple[str, ...]
    factors: Mapping[PartKey, Factor]
    n_rows: int
    origin: Floats  # a point among the data, from which predictions are measured
    term_origin: Floats  # the terms there
    intercept: bool = True
    fixed_effects: bool = False
    instruments: tuple[str, ...] = ()
    n_endogenous: int = 0  # the last of the terms
    places: tuple[int, ...] = ()  # of the features, instruments and targets, in the coreset
    products: tuple[int, ...] | None = None  # a quadratic model's terms, among all that there are
    replaced: Mask | None = None  # the columns that were taken to vary only by rounding
    effects: Effects | None = None  # that were absorbed, on these columns

    @classmethod
    def of(cls, coreset: Coreset, variables: Variables, settings: Settings) -> "Problem":
        count = len(variables.features)
        places = variables.places
        total = coreset.factor.select(places)
        rounding = Rounding.of(
            coreset, places, total, len(places) - len(variables.targets), settings
        )
        products = None
        if settings.poly == 2:
            found = quadratic_terms(coreset, variables, rounding, settings)
            terms, factors, origin, there, products = found
        else:
            terms = variables.features
            origin = there = total.mean[:count]
            factors = {}
            for key, factor in zip(coreset.parts, coreset.parts.factors, strict=True):
                own = total if factor is coreset.factor else factor.select(places)
                factors[key] = rounding.factor(own, key.group) if rounding else own
        effects = coreset.absorption
        problem = cls(
            terms,
            variables.targets,
            factors,
            coreset.n_rows,
            origin,
            there,
            settings.intercept,
            settings.fixed_effects,
            variables.instruments,
            len(variables.endogenous),
            tuple(places),
            products,
            rounding.replaced if rounding else None,
            effects and effects.only([coreset.columns[j] for j in places]),
        )
        if settings.poly == 1 and not rounding:
            vars(problem)["total"] = total  # the coreset has merged its parts already
        return problem

    @property
    def first_target(self) -> int:
        return len(self.terms) + len(self.instruments)

    @property
    def exogenous(self) -> list[int]:
        """These are the places of the terms that are their own instruments, and of the others."""
        count = len(self.terms)
        return [*range(count - self.n_endogenous), *range(count, self.first_target)]

    def for_target(self, number: int) -> "Problem":
        columns = [*range(self.first_target), self.first_target + number]
        factors = {key: factor.select(columns) for key, factor in self.factors.items()}
        effects = self.effects and self.effects.only([self.effects.columns[j] for j in columns])
        targets = (self.targets[number],)
        return dataclasses.replace(self, targets=targets, factors=factors, effects=effects)

    def with_signed_targets(self) -> "Problem":
        """Turn targets of 0 and 1 to -1 and 1."""
        shift = (np.arange(len(self.total.origin)) >= self.first_target).astype(float)
        scale = 1 + shift
        factors = {
            key: Factor(
                own.weight, own.origin * scale - shift, own.remainder * scale, own.centred * scale
            )
            for key, own in self.factors.items()
        }
        return dataclasses.replace(self, factors=factors)

    def where(self, keep: Callable[[PartKey], bool]) -> "Problem":
        factors = {key: factor for key, factor in self.factors.items() if keep(key)}
        return dataclasses.replace(self, factors=factors)

    @functools.cached_property
    def total(self) -> Factor:
        return Factor.merged(list(self.factors.values()))

    @functools.cached_property
    def by_group(self) -> dict[str, Factor]:
        return merged_by_group(self.factors.items())

    @property
    def by_intercept(self) -> dict[str, Factor]:
        """These are the factors of the rows that share each intercept."""
        return self.by_group if self.fixed_effects else {"": self.total}

    def term_offsets(self, origin: Floats) -> Floats:
        """Measure their mean terms (intercepts, terms) from a point, with no digit lost."""
        k = len(self.terms)
        factors = self.by_intercept.values()
        return np.array([(own.origin[:k] - origin) + own.remainder[:k] for own in factors])

    @property
    def n_intercepts(self) -> int:
        if self.effects:
            return self.effects.absorbed.freedom()
        return len(self.by_intercept) if self.intercept else 0

    @property
    def has_one_intercept(self) -> bool:
        return self.intercept and not (self.fixed_effects or self.effects)

    @property
    def spreads(self) -> Floats:
        """Give each column's weighted length about its mean, before any effects are taken."""
        return self.effects.spreads if self.effects else self.total.norms()

    @functools.cached_property
    def matrix(self) -> Floats:
        """Plain least squares on these rows (any, terms + targets) gives slopes and residuals."""
        if not self.intercept:
            return self.total.uncentred()
        stacked = np.vstack([factor.centred for factor in self.by_intercept.values()])
        stacked = triangle(stacked) if self.fixed_effects else stacked
        return stacked if len(stacked) else np.zeros((1, stacked.shape[1]))

    @property
    def X(self) -> Floats:
        return self.matrix[:, : len(self.terms)]

    @property
    def Y(self) -> Floats:
        return self.matrix[:, self.first_target :]

    @functools.cached_property
    def has_constant(self) -> bool:
        """It has an intercept, or features that add up to one, which statsmodels treats alike."""
        return self.intercept or bool(np.linalg.norm(_off_first_axis(self.X)) < 1e-10)

    def offset_of(self, factor: Factor, group: str) -> Floats:
        """Measure the factor's mean (terms + targets,) from the point that the fit passes."""
        if not self.intercept:
            return factor.mean
        return factor.mean_from(self.by_intercept[group if self.fixed_effects else ""])

    def deviations(self, factor: Factor, group: str) -> Floats:
        """Give rows (any, terms + targets) with the factor's sum of squared residuals."""
        return np.vstack([np.sqrt(factor.weight) * self.offset_of(factor, group), factor.centred])


def _off_first_axis(features: Floats) -> Floats:
    """In an uncentred factor the column of ones lies along the first axis."""
    basis = principal_axes(features)[0]
    return np.asarray(np.eye(len(basis), 1)[:, 0] - basis @ basis[0])
