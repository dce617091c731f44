"""Rounding is not variation.

A total of shares is 1 but for its last bit. Centred and scaled, that bit would pass for a column
like any other, and be fitted. So a column, or a combination of columns, that varies no more than
its values are rounded is made exactly constant, and the solvers then find an ordinary dependency.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.coreset.value import Coreset
from lmsstream.kernel.factor import DEPENDENT, Factor, column_norms, triangle
from lmsstream.table.marks import Extent

# The root mean square that rounding may have, relative to the values. They are often worked out in
# float64, and only stored in float32.
FLOAT64_NOISE, FLOAT32_NOISE = 6 * 2.0**-52, 2 * 2.0**-23
_PEAK = 5  # a row that lies this many times further out is data, however rare


@dataclass(frozen=True)
class Rounding:
    """`deviations @ mapping` gives the `replaced` columns as their exact combinations."""

    replaced: Mask  # (d,)
    mapping: Floats  # (d, replaced)
    centres: Mapping[str, Factor]  # by group under fixed effects, else under ""

    @classmethod
    def of(
        cls,
        coreset: Coreset,
        places: Sequence[int],
        n_features: int,
        intercept: bool = True,
        fixed_effects: bool = False,
    ) -> "Rounding | None":
        """None where nothing is to be replaced. The features come first among the `places`."""
        total, node = coreset.factor.select(places), coreset.node
        names = [coreset.columns[place] for place in places]
        are_real = coreset.parts.has_real_rows
        centres = {"": total}
        if fixed_effects:
            members = defaultdict(list)
            for key, factor in zip(coreset.parts, coreset.parts.factors, strict=True):
                members[key.group].append(factor.select(places))
            centres = {group: Factor.merged(factors) for group, factors in members.items()}

        def far_rows(centres: Mapping[str, Factor]) -> Floats:
            """Real rows keep a rare value, if there is one. For a sketch the ranges do."""
            if are_real:
                return np.vstack(
                    [
                        _deviations(part.rows[:, places], _centre(centres, key.group))
                        for key, part in coreset.parts.items()
                    ]
                )
            if fixed_effects or coreset.selected or not intercept:
                return np.zeros((1, len(places)))
            extents = [node.extents.get(name, Extent(0, 1)) for name in names]
            ends = np.array([(extent.low, extent.high) for extent in extents]).T
            return _deviations(np.where(np.isfinite(ends), ends, total.mean), total)

        noise = noise_of(coreset, places)
        return cls.among(centres, total, noise, n_features, intercept, far_rows, are_real)

    @classmethod
    def in_rows(
        cls,
        tables: Mapping[str, Floats],
        centres: Mapping[str, Factor],
        noise: Floats,
        n_features: int,
    ) -> "Rounding | None":
        """For columns that were worked out from the kept rows, which `tables` has by group."""

        def far_rows(centres: Mapping[str, Factor]) -> Floats:
            return np.vstack(
                [_deviations(rows, _centre(centres, group)) for group, rows in tables.items()]
            )

        return cls.among(
            centres, Factor.merged(list(centres.values())), noise, n_features, True, far_rows
        )

    @classmethod
    def among(
        cls,
        centres: Mapping[str, Factor],
        total: Factor,
        row_noise: Floats,
        n_features: int,
        intercept: bool,
        far_rows: Callable[[Mapping[str, Factor]], Floats],
        are_real: bool = True,
    ) -> "Rounding | None":
        """`far_rows` gives deviations from the centres. Only real ones can show a combination's."""
        matrix = (
            np.vstack([centre.centred for centre in centres.values()])
            if intercept
            else total.uncentred()
        )
        norms, noise = column_norms(matrix), row_noise * math.sqrt(total.weight)
        if not ((norms > 0) & (noise > DEPENDENT * norms)).any():
            return None  # the solvers' own test of rank is the coarser one
        if not intercept:
            zeros = np.zeros(len(norms))
            centres = {"": dataclasses.replace(total, origin=zeros, remainder=zeros)}
        rows, peaks = far_rows(centres), _PEAK * row_noise
        is_constant = (norms > 0) & (norms <= noise) & (np.abs(rows).max(axis=0) <= peaks)
        found = {int(j): np.zeros(len(norms)) for j in np.flatnonzero(is_constant)}
        varying = np.flatnonzero((norms > noise)[:n_features])
        unit, relative = (
            triangle(matrix[:, varying] / norms[varying]),
            noise[varying] / norms[varying],
        )
        for k, shares in _combinations(unit, relative).items():
            j, slopes = int(varying[k]), np.zeros(len(norms))
            slopes[varying] = shares * norms[j] / norms[varying]
            if (
                not are_real
                or np.abs(rows[:, j] - rows @ slopes).max() <= peaks[j] + np.abs(slopes) @ peaks
            ):
                found[j] = slopes
        if not found:
            return None
        replaced = np.isin(range(len(norms)), list(found))
        return cls(replaced, np.column_stack([found[j] for j in sorted(found)]), centres)

    def factor(self, factor: Factor, group: str = "") -> Factor:
        centre, own = _centre(self.centres, group), self.replaced
        origin, remainder, centred = (
            factor.origin.copy(),
            factor.remainder.copy(),
            factor.centred.copy(),
        )
        origin[own] = centre.origin[own]
        remainder[own] = centre.remainder[own] + factor.mean_from(centre) @ self.mapping
        centred[:, own] = factor.centred @ self.mapping
        return Factor(factor.weight, origin, remainder, centred)

    def rows(self, rows: Floats, origin: Floats, group: str = "") -> Floats:
        """The rows less `origin`, which is taken off first so that they are not rounded anew."""
        centre, moved = _centre(self.centres, group), rows - origin
        mean = (centre.origin - origin) + centre.remainder
        moved[:, self.replaced] = mean[self.replaced] + _deviations(rows, centre) @ self.mapping
        return moved


def noise_of(coreset: Coreset, places: Sequence[int]) -> Floats:
    """The root mean square that rounding may have in each column.

    Whole numbers that their type holds exactly have none, and nor have indicators.
    """
    node, total = coreset.node, coreset.factor.select(places)
    sizes = column_norms(total.uncentred()) / math.sqrt(total.weight)
    for j, name in enumerate(coreset.columns[place] for place in places):
        precision, bits = (FLOAT32_NOISE, 24) if name in node.float32 else (FLOAT64_NOISE, 53)
        extent = node.extents.get(name, Extent(0, 1))
        is_exact = extent.is_whole and max(-extent.low, extent.high) <= 2**bits
        sizes[j] *= 0.0 if is_exact else precision
    return sizes


def _centre(centres: Mapping[str, Factor], group: str) -> Factor:
    return centres[""] if "" in centres else centres[group]


def _deviations(rows: Floats, centre: Factor) -> Floats:
    return (rows - centre.origin) - centre.remainder


def _combinations(unit: Floats, noise: Floats) -> dict[int, Floats]:
    """Each column that others add up to within their noise, and the shares that they have in it.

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
        shares, length = inverse[:rank, :rank] @ along, float(np.linalg.norm(rest))
        allowed = math.hypot(noise[j], np.linalg.norm(shares * noise[taken]))
        if length <= DEPENDENT / 100:
            continue  # a dependency as it stands
        if length > allowed:
            basis[rank], inverse[:rank, rank], inverse[rank, rank] = (
                rest / length,
                -shares / length,
                1 / length,
            )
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
