"""A model's report as a function from a block of rows to predictions."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import RowError
from lmsstream.kernel.polynomial import quadratic, shift_matrix
from lmsstream.table.blocks import Block
from lmsstream.table.labels import Labels
from lmsstream.table.schema import Schema

Report = Mapping[str, Any]


class Equation:
    def __init__(self, report: Report) -> None:
        self._report, self._indicators = report, report["indicators"]
        numbers = [name for name in report["features"] if name not in self._indicators]
        origins = (
            self._indicators[name][0] if name in self._indicators else name
            for name in report["features"]
        )
        columns = tuple(dict.fromkeys((*origins, *report["levels"])))
        self.schema = Schema(
            columns,
            tuple(report["levels"]),
            by=report.get("by"),
            na_values=tuple(report["na_values"]),
            units=report["units"],
            every_row=True,
        )
        self._order = {name: j for j, name in enumerate(report["features"])}
        self._places = {name: j for j, name in enumerate(numbers)}
        self._groups = {
            name: _Surface(inner) for name, inner in report.get("groups", {"": report}).items()
        }
        self.names = max((surface.names for surface in self._groups.values()), key=len)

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
            self._read_lines(list(report.get("targets", {"": report}).values()))
        count = len(report["features"])
        terms = count + count * (count + 1) // 2 * self._quadratic
        numbers: list[Any] = [self.slopes, self._origin, *self.values.values()]
        if (
            len(numbers[0]) != terms
            or self._origin.shape != (count,)
            or not all(np.isfinite(part).all() for part in numbers)
        ):
            raise ValueError("its coefficients do not match its features")

    def _read_lines(self, lines: list[Report]) -> None:
        from lmsstream.models.problem import quadratic_names

        features = lines[0]["features"]
        terms = quadratic_names(features) if self._quadratic else features
        self._origin = np.array(lines[0]["origin"], float)
        slopes = np.array(
            [[line["coefficients"][name] for line in lines] for name in terms], float
        ).reshape(-1, len(lines))
        self.slopes = shift_matrix(self._origin) @ slopes if self._quadratic else slopes
        values = [
            line["value_at_origin"] if "fixed_effects" in line else {"": line["value_at_origin"]}
            for line in lines
        ]
        self.values = {
            group: np.array([value[group] for value in values], float) for group in values[0]
        }

    def _read_components(self, report: Report) -> None:
        mean, count = np.array(report["mean"], float), len(report["features"])
        slopes = (np.array(report["components"], float) / np.array(report["scale"], float)).T
        self._origin, self.slopes = mean[:count], slopes
        if self._quadratic:
            self.slopes = shift_matrix(self._origin) @ slopes
        self.values = {"": (self._terms(self._origin[None])[0] - mean) @ slopes}
        self.names = [f"pc{k + 1}" for k in range(slopes.shape[1])]

    def _terms(self, features: Floats) -> Floats:
        return quadratic(features) if self._quadratic else features

    def __call__(self, features: Floats, group: str) -> Floats:
        return (
            self._terms(features - self._origin) @ self.slopes
            + self.values["" if "" in self.values else group]
        )
