"""What a coreset says of its table: counts, and each column's moments."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from lmsstream.coreset.merging import sources_of
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError
from lmsstream.plain import to_plain


def counts(coreset: Coreset) -> dict[str, Any]:
    node = coreset.node
    incomplete = node.incomplete
    return {
        "n_rows": coreset.n_rows,
        "n_kept": len(coreset),
        "n_dropped": coreset.n_dropped,
        "n_zero_weight": node.dropped.zero_weight,
        "n_filtered": coreset.n_filtered,
        **node.spec.stated(),
        "missing_by_column": node.dropped.by_column,
        "n_incomplete_kept": incomplete.parts.n_rows if incomplete else None,
        "n_patterns": incomplete.n_patterns if incomplete else None,
        "freq_weights": node.spec.freq_weights,
        "columns": list(coreset.columns),
        "left_out": dict(node.spec.left_out),
        "units": {name: unit for name, unit in node.spec.units.items() if unit},
        "method": coreset.method,
        "degree": coreset.degree,
        "folds": len(node.fold_labels),
        "by": node.spec.by,
        "n_groups": len(coreset.every_group),
        "max_rows": [
            run.n_read for run in coreset.runs if run.options.get("max_rows") == run.n_read
        ],
        "sources": [source.name for source in sources_of(coreset)],
    }


def describe(coreset: Coreset) -> dict[str, Any]:
    """The moments are the complete rows', or where there is none, each column's own."""
    named: dict[str, dict[str, float]] = {}
    pieces = [coreset] if coreset.parts else _by_term(coreset)
    for piece in pieces:
        for key, values in _moments(piece).items():
            named.setdefault(key, {}).update(zip(piece.columns, values, strict=True))
    return dict(to_plain(counts(coreset) | named))


def _by_term(coreset: Coreset) -> Iterator[Coreset]:
    """An interaction comes with its factors, so it goes before their own."""
    spec = coreset.node.spec
    for name in sorted(spec.columns, key=lambda name: -len(spec.terms.factors(name))):
        with contextlib.suppress(DataError):  # no row has it
            yield coreset.complete_in([name])


def _moments(coreset: Coreset) -> dict[str, Any]:
    """Standard deviations divide by the sum of the weights less one, as PCA does."""
    factor = coreset.factor
    divisor = math.sqrt(factor.weight - 1) if factor.has_variance else math.nan
    moments: dict[str, Any] = {"mean": factor.mean, "std": factor.norms() / divisor}
    if coreset.degree == 4:
        from lmsstream.models.residuals import shape_of

        shapes = [shape_of(column, coreset.weights) for column in coreset.rows.T]
        moments["skewness"], moments["excess_kurtosis"] = zip(*shapes, strict=True)
    return moments
