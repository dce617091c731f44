"""A result as a pandas frame. No heading has a character that LaTeX would need escaped."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas

from lmsstream.models.results import (
    INTERCEPT,
    ByGroup,
    Classifier,
    Estimated,
    Pca,
    Regression,
    Result,
)

Columns = dict[str, Any]


def to_frame(result: Result) -> pandas.DataFrame:
    """It has a row for each term, under its group and its target or class where it has those."""
    pieces = list(_pieces(result, {}))
    if not pieces:
        return pandas.DataFrame()
    names = list(dict.fromkeys(name for _, _, columns in pieces for name in columns))
    values = {
        name: np.concatenate(
            [own.get(name, np.full(len(terms), np.nan)) for _, terms, own in pieces]
        )
        for name in names
    }
    labels = [(*keys.values(), term) for keys, terms, _ in pieces for term in terms]
    axes = [result.by if axis == "group" else axis for axis in pieces[0][0]]
    index = pandas.MultiIndex.from_tuples(labels, names=[*axes, "term"])
    return pandas.DataFrame(values, index if axes else index.get_level_values(0))


def _pieces(
    result: Result, keys: dict[str, str]
) -> Iterator[tuple[dict[str, str], tuple[str, ...], Columns]]:
    axis = {ByGroup: "group", Classifier: "class"}.get(type(result), "target")
    for name, member in result.members.items():
        yield from _pieces(member, keys | {axis: name})
    if isinstance(result, Pca):
        yield keys, result.terms, {f"pc{k}": own for k, own in enumerate(result.components, 1)}
    if isinstance(result, Regression):
        columns = {"coefficient": result.estimates}
        if result.explained:
            is_explained = np.isin((INTERCEPT, *result.terms), result.explained)
            columns["coefficient"] = np.where(is_explained, np.nan, result.estimates)
        if isinstance(result, Estimated) and result.covariance.is_given:
            inference = result.inference
            columns |= {"std error": result.covariance.errors}
            columns |= {result.covariance.ratio_name: inference.t_values, "p": inference.p_values}
            columns |= dict(zip(("lower", "upper"), inference.intervals.T, strict=True))
        shown = result.shown
        yield (
            keys,
            (INTERCEPT, *result.terms)[shown],
            {name: own[shown] for name, own in columns.items()},
        )
