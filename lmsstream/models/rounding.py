"""Rounding is not variation.

A total of shares is 1 but for its last bit. Centred and scaled, that bit would pass for a column
like any other, and be fitted. So a column, or a combination of columns, that varies no more than
its values are rounded is made exactly constant, and the solvers then find an ordinary dependency.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.coreset.precision import PEAK, extents_in, precision_of
from lmsstream.coreset.value import Coreset
from lmsstream.kernel.factor import DEPENDENT, Factor, column_norms, triangle
from lmsstream.models.settings import Settings
from lmsstream.table.splitting import PartKey

Tables = Iterable[tuple[str, Floats]]  # rows (n, d), each with its group


@dataclass(frozen=True)
class Rounding:
    """`deviations @ mapping` gives the `replaced` columns as their exact combinations."""

    replaced: Mask  # (d,)
    mapping: Floats  # (d, replaced)
    centres: Mapping[str, Factor]  # by group under fixed effects, else under ""

    @classmethod
    def of(
        cls, coreset: Coreset, places: Sequence[int], total: Factor, count: int, settings: Settings
    ) -> "Rounding | None":
        """The `count` features come first among the `places`. None says to replace nothing."""
        parts = coreset.parts
        centres = {"": total}
        if settings.fixed_effects:
            factors = (factor.select(places) for factor in parts.factors)
            centres = merged_by_group(zip(parts, factors, strict=True))

        def far_rows() -> Tables:
            """Real rows keep a rare value, if there is one. For a sketch the ranges do."""
            if coreset.absorption:  # whose error is uneven among the rows
                return []
            if parts.has_real_rows:
                return [(key.group, part.rows[:, places]) for key, part in parts.items()]
            is_of_others = coreset.selected or coreset.node.has_wider_extents
            if settings.fixed_effects or is_of_others or not settings.intercept:
                return []
            extents = extents_in(coreset.node, [coreset.columns[place] for place in places])
            ends = np.array([(own.low, own.high) for own in extents]).T
            return [("", np.where(np.isfinite(ends), ends, total.mean))]

        noise = noise_of(coreset, places, total)
        are_real = parts.has_real_rows
        return cls.among(centres, total, noise, count, far_rows, settings.intercept, are_real)

    @classmethod
    def among(
        cls,
        centres: Mapping[str, Factor],
        total: Factor,
        row_noise: Floats,
        n_features: int,
        far_rows: Callable[[], Tables],
        intercept: bool = True,
        are_real: bool = True,
    ) -> "Rounding | None":
        """`far_rows` gives rows that hold any rare value. Only real ones show a combination's."""
        within = [centre.centred for centre in centres.values()]
        matrix = np.vstack(within) if intercept else total.uncentred()
        norms = column_norms(matrix)
        noise = row_noise * math.sqrt(total.weight)
        if not ((norms > 0) & (noise > DEPENDENT * norms)).any():
            return None  # the solvers' own test of rank is the coarser one
        if not intercept:
            zeros = np.zeros(len(norms))
            centres = {"": dataclasses.replace(total, origin=zeros, remainder=zeros)}
        deviations = (_deviations(own, _centre(centres, group)) for group, own in far_rows())
        rows = np.vstack([np.zeros(len(norms)), *deviations])
        peaks = PEAK * row_noise
        is_constant = (norms > 0) & (norms <= noise) & (np.abs(rows).max(axis=0) <= peaks)
        found = {int(j): np.zeros(len(norms)) for j in np.flatnonzero(is_constant)}
        varying = np.flatnonzero((norms > noise)[:n_features])
        unit = triangle(matrix[:, varying] / norms[varying])
        relative = noise[varying] / norms[varying]
        for k, shares in _combinations(unit, relative).items():
            j = int(varying[k])
            slopes = np.zeros(len(norms))
            slopes[varying] = shares * norms[j] / norms[varying]
            farthest = np.abs(rows[:, j] - rows @ slopes).max() if are_real else 0.0
            if farthest <= peaks[j] + np.abs(slopes) @ peaks:
                found[j] = slopes
        if not found:
            return None
        replaced = np.isin(range(len(norms)), list(found))
        return cls(replaced, np.column_stack([found[j] for j in sorted(found)]), centres)

    def factor(self, factor: Factor, group: str = "") -> Factor:
        centre = _centre(self.centres, group)
        own = self.replaced
        origin = factor.origin.copy()
        remainder = factor.remainder.copy()
        centred = factor.centred.copy()
        origin[own] = centre.origin[own]
        remainder[own] = centre.remainder[own] + factor.mean_from(centre) @ self.mapping
        centred[:, own] = factor.centred @ self.mapping
        return Factor(factor.weight, origin, remainder, centred)

    def rows(self, rows: Floats, origin: Floats, group: str = "") -> Floats:
        """Mend rows (n, d) less `origin`, which is taken off first so that none is rounded anew."""
        centre = _centre(self.centres, group)
        moved = rows - origin
        mean = (centre.origin - origin) + centre.remainder
        moved[:, self.replaced] = mean[self.replaced] + _deviations(rows, centre) @ self.mapping
        return moved


def merged_by_group(factors: Iterable[tuple[PartKey, Factor]]) -> dict[str, Factor]:
    members: dict[str, list[Factor]] = {}
    for key, factor in factors:
        members.setdefault(key.group, []).append(factor)
    return {group: Factor.merged(own) for group, own in members.items()}


def noise_of(coreset: Coreset, places: Sequence[int], total: Factor | None = None) -> Floats:
    """Give the root mean square that rounding may have in each column (places,)."""
    if coreset.absorption:
        return coreset.absorption.noise.take(places)
    total = total or coreset.factor.select(places)
    sizes = column_norms(total.uncentred()) / math.sqrt(total.weight)
    return sizes * precision_of(coreset.node, [coreset.columns[place] for place in places])


def _centre(centres: Mapping[str, Factor], group: str) -> Factor:
    return centres[""] if "" in centres else centres[group]


def _deviations(rows: Floats, centre: Factor) -> Floats:
    return (rows - centre.origin) - centre.remainder


def _combinations(unit: Floats, noise: Floats) -> dict[int, Floats]:
    """Find each column that others add up to within their noise, and the shares they have in it.

    The columns have unit length. They are taken from the least noisy, by Gram-Schmidt, so that of
    each combination the noisiest column is the one replaced.
    """
    count = len(noise)
    if count < 2 or np.linalg.svdvals(unit / np.maximum(noise, DEPENDENT / 10))[-1] > 1:
        return {}
    basis, inverse = np.zeros((count, len(unit))), np.zeros((count, count))  # Q' and R⁻¹
    taken: list[int] = []
    found = {}
    for j in np.argsort(noise, kind="stable").tolist():
        rank = len(taken)
        along = basis[:rank] @ unit[:, j]
        rest = unit[:, j] - along @ basis[:rank]
        again = basis[:rank] @ rest
        along, rest = along + again, rest - again @ basis[:rank]
        shares = inverse[:rank, :rank] @ along
        length = float(np.linalg.norm(rest))
        allowed = math.hypot(noise[j], np.linalg.norm(shares * noise[taken]))
        if length <= DEPENDENT / 100:
            continue  # a dependency as it stands
        if length > allowed:
            basis[rank] = rest / length
            inverse[:rank, rank] = -shares / length
            inverse[rank, rank] = 1 / length
            taken.append(j)
            continue
        # A column whose removal would add no more than noise takes no part, and keeps its error.
        matters = np.abs(shares) > allowed * np.linalg.norm(inverse[:rank, :rank], axis=1)
        needed = np.array(taken, int)[matters]
        fewer = np.linalg.lstsq(unit[:, needed], unit[:, j])[0]
        found[j] = np.zeros(count)
        if np.linalg.norm(unit[:, j] - unit[:, needed] @ fewer) <= 2 * allowed:
            found[j][needed] = fewer
        else:
            found[j][taken] = shares
    return found
