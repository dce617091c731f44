"""A fitted result as a function from features to predictions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.kernel.polynomial import quadratic, shift_matrix
from lmsstream.models.results import Design, Pca, Regression, Result

_ROUNDING = 1e-13


class Surface(NamedTuple):
    """It measures from a point among the data, so that a large offset costs no digits."""

    poly: int
    origin: Floats  # (features,)
    slopes: Floats  # (every term, outputs), for the features less the origin
    values: Mapping[str, Floats]  # (outputs,) at the origin: by group, or else under ""
    effects: Floats | None = None  # (levels, outputs), of the levels that were absorbed

    def __call__(self, features: Floats, group: str, effects: Floats | float) -> Floats:
        """Map features (n, features) to the line's values (n, outputs), with the rows' effects."""
        return self.about(features - self.origin, group, 0.0, effects)

    def about(
        self, deviations: Floats, group: str, centre: Floats | float, effects: Floats | float = 0.0
    ) -> Floats:
        """Give those values less the `centre`, from features less the origin."""
        value = self.values["" if "" in self.values else group]
        return _terms(deviations, self.poly) @ self.slopes + ((value - centre) + effects)

    def moved_terms(self, features: Floats) -> Floats:
        """Give every term (n, any) less its value at the origin."""
        terms = _terms(features - self.origin, self.poly)
        return terms @ shift_matrix(self.origin) if self.poly == 2 else terms


def surface_of(result: Result) -> Surface | None:
    """Give the surface of one group's result, for all its targets, or None if it has no fit."""
    if isinstance(result, Pca):
        return _of_components(result)
    lines = [own for own in result.singles() if isinstance(own, Regression)]
    return _of_lines(result.design, lines) if lines else None


def _of_lines(design: Design, lines: Sequence[Regression]) -> Surface:
    origin = lines[0].origin
    slopes = np.column_stack([_for_every_term(design, own.terms, own.slopes) for own in lines])
    products = _terms(origin[None], design.poly).T * slopes
    stored = np.column_stack([own.values_at_origin for own in lines])
    implied = np.column_stack([own.intercepts for own in lines]) + products.sum(axis=0)
    # The stored value has more digits, but a model that was edited means what it shows.
    agrees = abs(stored - implied) <= _ROUNDING * (abs(products).sum(axis=0) + abs(stored))
    values = dict(zip(lines[0].groups, np.where(agrees, stored, implied), strict=True))
    each = [own.effects for own in lines if own.effects is not None]
    effects = np.column_stack(each) if each else None
    return Surface(design.poly, origin, _about(origin, slopes, design.poly), values, effects)


def _of_components(result: Pca) -> Surface:
    design = result.design
    mean = _for_every_term(design, result.terms, result.mean)
    slopes = _for_every_term(design, result.terms, (result.components / result.scale).T)
    origin = mean[: len(design.features)]
    value = (_terms(origin[None], design.poly)[0] - mean) @ slopes
    return Surface(design.poly, origin, _about(origin, slopes, design.poly), {"": value})


def _for_every_term(design: Design, terms: Sequence[str], values: Floats) -> Floats:
    """Spread `values` (terms, ...) over every term, with zeros for those that were left out."""
    spread = np.zeros((len(design.every_term), *values.shape[1:]))
    spread[np.isin(design.every_term, terms) if design.poly == 2 else slice(None)] = values
    return spread


def _terms(features: Floats, poly: int) -> Floats:
    return quadratic(features) if poly == 2 else features


def _about(origin: Floats, slopes: Floats, poly: int) -> Floats:
    return shift_matrix(origin) @ slopes if poly == 2 else slopes
