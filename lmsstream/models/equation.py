"""A model's report as a function from a block of rows to predictions."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.packing import texts
from lmsstream.errors import RowError
from lmsstream.kernel.polynomial import quadratic, shift_matrix
from lmsstream.models.quadratic import quadratic_names
from lmsstream.table.blocks import Block
from lmsstream.table.labels import Labels, spellings_to_keep
from lmsstream.table.schema import Schema, stored_units

Report = Mapping[str, Any]
_ROUNDING = 1e-13


class Equation:
    def __init__(self, report: Report) -> None:
        self._report, self._indicators = report, report["indicators"]
        numbers = [name for name in report["features"] if name not in self._indicators]
        origins = (
            self._indicators[name][0] if name in self._indicators else name
            for name in report["features"]
        )
        columns = tuple(dict.fromkeys((*origins, *report["levels"])))
        labels = {name: texts(levels) for name, levels in report["levels"].items()}
        if "groups" in report or report.get("by") is not None:
            by = report["by"]
            labels[by] = _groups_of(report)
        spellings = [
            token for name, own in labels.items() for token in spellings_to_keep(name, own)
        ]
        texts([*columns, *labels, *report["units"].values()])
        self.schema = Schema(
            columns,
            tuple(report["levels"]),
            by=report.get("by"),
            na_values=texts(report["na_values"]),
            keep_values=(*texts(report.get("keep_values", [])), *spellings),
            units=stored_units(report["units"], report["format_version"]),
            every_row=True,
        )
        self._order = {name: j for j, name in enumerate(report["features"])}
        self._places = {name: j for j, name in enumerate(numbers)}
        self._groups = {
            name: _Surface(inner) for name, inner in report.get("groups", {"": report}).items()
        }
        self.names = max((surface.names for surface in self._groups.values()), key=len)

    def centre(self) -> dict[str, float]:
        """A point among the rows that the model was fitted on."""
        fitted = (surface for surface in self._groups.values() if surface.slopes is not None)
        surface = next(fitted, None)
        return dict(zip(surface.features, surface.origin.tolist(), strict=True)) if surface else {}

    def __call__(self, block: Block) -> Floats:
        """A column for each of `names`. Raises `RowError` for a level or group that is new."""
        features = self._features(block)
        complete = np.logical_and.reduce(
            [~np.isnan(features).any(axis=1), *(codes >= 0 for codes, _ in block.labels.values())]
        )
        result = np.full((len(block), len(self.names)), np.nan)
        for group, rows in self._members(block, np.flatnonzero(complete)):
            surface = self._groups[group if "groups" in self._report else ""]
            for name, known in surface.levels.items():
                _require_known(block.labels[name], rows, name, known, "level")
            if surface.slopes is not None:
                own = [self._order[name] for name in surface.features]
                result[rows, : surface.slopes.shape[1]] = surface(features[rows][:, own], group)
        return result

    def _features(self, block: Block) -> Floats:
        if not self._indicators:
            return block.values
        features = np.empty((len(block), len(self._report["features"])), order="F")
        for j, name in enumerate(self._report["features"]):
            if name in self._indicators:
                column, level = self._indicators[name]
                codes, levels = block.labels[column]
                features[:, j] = level in levels and codes == levels.index(level)
            else:
                features[:, j] = block.values[:, self._places[name]]
        return features

    def _members(self, block: Block, rows: Any) -> list[tuple[str, Any]]:
        if self.schema.by is None:
            return [("", rows)]
        labels = block.labels[self.schema.by]
        known = self._groups if "groups" in self._report else self._groups[""].values
        _require_known(labels, rows, self.schema.by, known, "group")
        ordered = rows[np.argsort(labels.codes[rows], kind="stable")]
        codes, starts = np.unique(labels.codes[ordered], return_index=True)
        return list(
            zip(
                (labels.levels[code] for code in codes), np.split(ordered, starts[1:]), strict=False
            )
        )


def _groups_of(report: Report) -> tuple[str, ...]:
    first = next(iter(report.get("targets", {"": report}).values()))
    return tuple(report.get("groups") or first["fixed_effects"])


def _require_known(
    labels: Labels, rows: Any, column: str, known: Collection[str], what: str
) -> None:
    codes = labels.codes[rows]
    new = [code for code in np.unique(codes) if labels.levels[code] not in known]
    if new:
        row = int(rows[np.isin(codes, new).argmax()])
        raise RowError(
            row, column, f"the model has not seen the {what} {labels.levels[labels.codes[row]]!r}."
        )


class _Surface:
    """One group's fit, for every target, measured from a point among its data."""

    def __init__(self, report: Report) -> None:
        self.levels = {name: set(levels) for name, levels in report["levels"].items()}
        self.features = report["features"]
        self._quadratic = report["poly"] == 2
        self.slopes: Any = None
        self.values: dict[str, Any] = {}
        self.names = (
            [f"predicted_{name}" for name in np.ravel(report["target"])]
            if report["target"] and report["model"] != "pca"
            else []
        )
        if "problem" in report:
            return
        if report["model"] == "pca":
            self._read_components(report)
        else:
            several = "targets" in report
            self._read_lines(
                [report["targets"][name] for name in report["target"]] if several else [report]
            )
        count = len(report["features"])
        terms = count + count * (count + 1) // 2 * self._quadratic
        numbers: list[Any] = [self.slopes, self.origin, *self.values.values()]
        if (
            len(numbers[0]) != terms
            or self.origin.shape != (count,)
            or not all(np.isfinite(part).all() for part in numbers)
        ):
            raise ValueError("its coefficients do not match its features")

    def _in_every_term(self, terms: Sequence[str], values: Any) -> Floats:
        """One row for each term of the full quadratic. The model may have left out a product."""
        every = quadratic_names(self.features) if self._quadratic else self.features
        if not set(self.features) <= set(terms) <= set(every):
            raise ValueError("its coefficients do not match its features")
        places, values = {name: j for j, name in enumerate(every)}, np.array(values, float)
        spread = np.zeros((len(every), *values.shape[1:]))
        spread[[places[name] for name in terms]] = values
        return spread

    def _read_lines(self, lines: list[Report]) -> None:
        self.origin = np.array(lines[0]["origin"], float)
        coefficients = (line["coefficients"] for line in lines)
        slopes = np.column_stack(
            [self._in_every_term(list(own), list(own.values())) for own in coefficients]
        )
        self.slopes = shift_matrix(self.origin) @ slopes if self._quadratic else slopes
        products = self._terms(self.origin[None]).T * slopes
        values, intercepts = (
            [line[key] if "fixed_effects" in line else {"": line[plain]} for line in lines]
            for key, plain in (
                ("value_at_origin", "value_at_origin"),
                ("fixed_effects", "intercept"),
            )
        )
        rise, size = products.sum(axis=0), np.abs(products).sum(axis=0)
        for group in values[0]:
            stored = np.array([float(value[group]) for value in values])
            implied = np.array([float(value[group]) for value in intercepts]) + rise
            # The stored value has more digits, but a model that was edited means what it shows.
            agrees = np.abs(stored - implied) <= _ROUNDING * (size + np.abs(stored))
            self.values[group] = np.where(agrees, stored, implied)

    def _read_components(self, report: Report) -> None:
        mean, count = self._in_every_term(report["terms"], report["mean"]), len(report["features"])
        loadings = np.array(report["components"], float) / np.array(report["scale"], float)
        slopes = self._in_every_term(report["terms"], loadings.T)
        self.origin, self.slopes = mean[:count], slopes
        if self._quadratic:
            self.slopes = shift_matrix(self.origin) @ slopes
        self.values = {"": (self._terms(self.origin[None])[0] - mean) @ slopes}
        self.names = [f"pc{k + 1}" for k in range(slopes.shape[1])]

    def _terms(self, features: Floats) -> Floats:
        return quadratic(features) if self._quadratic else features

    def __call__(self, features: Floats, group: str) -> Floats:
        return (
            self._terms(features - self.origin) @ self.slopes
            + self.values["" if "" in self.values else group]
        )
