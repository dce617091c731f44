"""The terms of a quadratic model, as factors."""

import itertools
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.value import Coreset
from lmsstream.coreset.variables import Variables
from lmsstream.kernel.factor import DEPENDENT, Factor, column_norms
from lmsstream.kernel.polynomial import quadratic, shift_matrix
from lmsstream.kernel.selection import Selection
from lmsstream.models.rounding import Rounding, merged_by_group, noise_of
from lmsstream.models.settings import Settings
from lmsstream.table.splitting import PartKey
from lmsstream.table.terms import quadratic_names


class QuadraticTerms(NamedTuple):
    names: tuple[str, ...]
    factors: dict[PartKey, Factor]  # of the terms, and then the targets
    origin: Floats  # of the features
    term_origin: Floats
    kept: tuple[int, ...]  # their places among all the squares and products


def quadratic_terms(
    coreset: Coreset, variables: Variables, rounding: Rounding | None, settings: Settings
) -> QuadraticTerms:
    count = len(variables.features)
    places = variables.places
    values = coreset.rows[:, places[:count]]
    # A column that reaches zero gains nothing by a shift, and its exact zeros would be lost.
    is_far = (values.min(axis=0) > 0) | (values.max(axis=0) < 0)
    origin = np.where(is_far, coreset.factor.mean[places[:count]], 0.0)
    shift = np.pad(origin, (0, len(variables.targets)))
    tables = {}
    near = {}
    for key, part in coreset.parts.items():
        rows = part.rows[:, places]
        moved = rounding.rows(rows, shift, key.group) if rounding else rows - shift
        tables[key] = np.column_stack([quadratic(moved[:, :count]), moved[:, count:]])
        near[key] = Factor.of(Selection(np.ascontiguousarray(tables[key]), None, part.weights))
    if settings.intercept:
        noise = noise_of(coreset, places[:count])
        near = _without_rounded_products(near, tables, noise, settings.fixed_effects)
    names = quadratic_names(variables.features)
    kept = _distinct_terms(values, variables, settings.intercept)
    columns = [*kept, *range(len(names), len(names) + len(variables.targets))]
    factors = {key: _shifted(factor, origin).select(columns) for key, factor in near.items()}
    there = quadratic(origin[None])[0][kept]
    return QuadraticTerms(tuple(names[k] for k in kept), factors, origin, there, tuple(kept))


def _distinct_terms(values: Floats, variables: Variables, intercept: bool) -> list[int]:
    """Give the places, among the quadratic terms, of those that say something new.

    The square of a column of two values is a line in it, and two levels never meet in one row.
    Fourth moments keep every column's third value, if it has one.
    """
    categories = [variables.indicators.get(name, (name,))[0] for name in variables.features]

    def is_new(i: int, j: int) -> bool:
        if i != j:
            return categories[i] != categories[j]
        ordered = np.sort(values[:, i] if intercept else np.append(values[:, i], 0.0))
        return int((np.diff(ordered) > DEPENDENT * (ordered[-1] - ordered[0])).sum()) > 1

    count = len(categories)
    pairs = itertools.combinations_with_replacement(range(count), 2)
    return [*range(count), *(k for k, pair in enumerate(pairs, count) if is_new(*pair))]


def _without_rounded_products(
    factors: dict[PartKey, Factor], tables: dict[PartKey, Floats], noise: Floats, by_group: bool
) -> dict[PartKey, Factor]:
    """The squares of a sine and a cosine add up to one, but for the features' `noise`."""
    total = Factor.merged(list(factors.values()))
    centres = merged_by_group(factors.items()) if by_group else {"": total}
    sizes = column_norms(total.uncentred()) / np.sqrt(total.weight)
    left, right = np.triu_indices(len(noise))
    terms = np.r_[noise, noise[left] * sizes[right] + noise[right] * sizes[left]]
    rows = [(key.group, table) for key, table in tables.items()]
    padded = np.pad(terms, (0, len(sizes) - len(terms)))
    if rounding := Rounding.among(centres, total, padded, len(terms), lambda: rows):
        return {key: rounding.factor(own, key.group) for key, own in factors.items()}
    return factors


def _shifted(near: Factor, origin: Floats) -> Factor:
    """Products are formed about `origin` and shifted afterwards, which keeps twice the digits."""
    shift = shift_matrix(origin)
    terms = len(shift)
    return Factor(
        near.weight,
        np.r_[quadratic(origin[None])[0], near.origin[terms:]],
        np.r_[near.mean[:terms] @ shift, near.remainder[terms:]],
        np.column_stack([near.centred[:, :terms] @ shift, near.centred[:, terms:]]),
    )
