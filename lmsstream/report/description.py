"""What a coreset says of its table: counts, and each column's moments."""

import math
from collections.abc import Iterator
from typing import Any

from lmsstream.coreset.value import Coreset
from lmsstream.plain import to_plain


def counts(coreset: Coreset) -> dict[str, Any]:
    node = coreset.node
    incomplete, effects = node.incomplete, coreset.absorption
    return {
        "n_rows": coreset.n_rows,
        "n_kept": len(coreset),
        "n_dropped": coreset.n_dropped,
        "n_zero_weight": node.dropped.zero_weight,
        "n_filtered": coreset.n_filtered,
        **node.spec.stated(),
        "forgetting": coreset.forgetting or None,
        **(effects.absorbed.to_json() if effects else {}),
        **({"explained": effects.explained} if effects else {}),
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
        "max_rows": [run.n_read for run in coreset.runs if run.is_cut],
        "sources": [source.name for source in coreset.sources],
    }


def describe(coreset: Coreset) -> dict[str, Any]:
    """The moments are the complete rows', or where there is none, each column's own."""
    named: dict[str, dict[str, float]] = {}
    pieces = [coreset] if coreset.parts else list(_by_term(coreset))
    for piece in pieces:
        for key, values in _moments(piece).items():
            named.setdefault(key, {}).update(zip(piece.columns, values, strict=True))
    columns = coreset.node.spec.expanded(coreset.node.every_level)
    ordered = {
        key: {name: own[name] for name in columns if name in own} for key, own in named.items()
    }
    return dict(to_plain(counts(coreset) | ordered))


def _by_term(coreset: Coreset) -> Iterator[Coreset]:
    """Take together the terms that the same rows have.

    The fewest rows come first, as an interaction brings its factors, which have more of their own.
    """
    terms = coreset.node.spec.terms
    patterns = {frozenset(key.gaps) for key in coreset.node.every_key}
    alike: dict[frozenset[frozenset[str]], list[str]] = {}
    for name in terms.names:
        needed = {terms.number(name), *terms.categories(name)}
        alike.setdefault(frozenset(filter(needed.isdisjoint, patterns)), []).append(name)
    for having in sorted(filter(None, alike), key=len):
        yield coreset.complete_in(alike[having])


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
