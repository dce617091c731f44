"""Which specifications may be merged, and what they come to."""

import dataclasses
from typing import Any

from lmsstream.errors import DataError, keyword, listed, made_otherwise
from lmsstream.table.forgetting import SPANS
from lmsstream.table.spec import NAMED_LISTS, WEIGHT_ARGUMENT, Spec
from lmsstream.table.units import require_same_units

_ALIKE = ("degree", "folds", "fold_rule", "fold_by", "by", "freq_weights", "weights", "categorical")


def merged_spec(first: Spec, other: Spec, name: str) -> Spec:
    """Give the specification of both tables' rows together, or refuse the other by `name`."""
    if (first.model and first.model.meaning) != (other.model and other.model.meaning):
        ours_text, theirs_text = (own.stated()["formula"] for own in (first, other))
        require_same_option("formula", ours_text, theirs_text, name)
    ours, theirs = set(first.columns), set(other.columns)
    if ours != theirs:
        lacks = f" It lacks {listed(sorted(ours - theirs))}." if ours - theirs else ""
        adds = f" It adds {listed(sorted(theirs - ours))}." if theirs - ours else ""
        advice = "Compress with the same options."
        raise DataError(f"{name} has other columns than the first.{lacks}{adds} {advice}")
    expressions = first.expressions.merged_with(other.expressions, name)
    require_same_units(first.units, other.units, name)
    for option in (*_ALIKE, "time", *SPANS, "calendar"):
        require_same_option(option, _setting(first, option), _setting(other, option), name)
    units = {**other.units, **first.units}
    units = {column: unit or other.units.get(column, "") for column, unit in units.items()}
    both = first.with_tokens(other.na_values, other.keep_values)
    lists: Any = {key: {**getattr(other, key), **getattr(first, key)} for key in NAMED_LISTS}
    return dataclasses.replace(both, units=units, expressions=expressions, **lists)


def _setting(spec: Spec, option: str) -> Any:
    value = getattr(spec, option)
    if option in SPANS:
        return spec.forgetting and spec.forgetting.stated().get(option)
    if isinstance(value, tuple):
        return sorted(value) or None
    return None if value == WEIGHT_ARGUMENT else value


def require_same_option(option: str, first: Any, other: Any, name: str) -> None:
    if first != other:
        wanted, found = (keyword(option, v) if v else f"no `{option}`" for v in (first, other))
        raise made_otherwise(name, found, wanted)
