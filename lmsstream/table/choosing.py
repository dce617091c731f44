"""From the columns that sources offer to the ones that a coreset takes."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from lmsstream.errors import DataError, UsageError, listed, unknown
from lmsstream.table.columns import ON_REQUEST, Kind, Kinds, merged_kinds
from lmsstream.table.modelling import (
    asked_expressions,
    kinds_with,
    only_levels,
    reasons_to_leave_out,
    with_formula,
    with_named_factors,
)
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import Spelling
from lmsstream.table.tokens import require_known_columns


def common_kinds(tables: Sequence[tuple[str, Kinds]], spec: Spec) -> Kinds:
    """Match the columns of several named tables by name, in the order of the first."""
    merged = merged_kinds(kinds for _, kinds in tables)
    used = choose_columns(spec, merged)
    for table, kinds in tables:
        if absent := [name for name in used.required if name not in kinds]:
            raise DataError(
                f"{table} lacks the columns {listed(absent)}, which another source has. "
                "Choose the common ones with `columns` or `exclude`."
            )
    return merged


def choose_columns(
    spec: Spec, found: Kinds, spellings: Iterable[Mapping[str, Spelling]] = ()
) -> Spec:
    """Settle `columns`, `left_out`, the expressions and the model. Each source has `spellings`."""
    spec = dataclasses.replace(spec, expressions=asked_expressions(spec, found))
    kinds = kinds_with(spec.expressions)
    for name in (*spec.columns, *spec.exclude, *spec.categorical, *spec.roles.values()):
        if name not in kinds and not (name in spec.vectors and name in spec.exclude):
            raise unknown("column", name, kinds)
    require_known_columns((*spec.na_values, *spec.keep_values), found)
    if len(set(spec.columns)) < len(spec.columns):
        raise UsageError("`columns` names a column twice.")
    for role, name in spec.roles.items():
        if name in (*spec.categorical, *spec.exclude) and role != "time":
            raise UsageError(f"{name!r} is given to `{role}`, so it cannot have another use.")
    for option in ("absorb", "cluster_by"):
        spec = with_named_factors(spec, option, getattr(spec, option), kinds)
    coded = {name for own in spellings for name in own if own[name].is_coded}
    spec = (
        with_formula(spec, kinds, coded) if spec.formula is not None else _with_columns(spec, kinds)
    )
    if spec.time:
        spec = _with_time(spec, spec.time, kinds[spec.time])
    expressions = spec.expressions.only_for({*spec.columns, *spec.beside})
    _check_kinds(spec, kinds_with(spec.expressions))
    spec = dataclasses.replace(spec, derive=(), where=None, formula=None, expressions=expressions)
    if spec.absorb and spec.missing == "keep":  # the effects are those of one set of rows
        spec = dataclasses.replace(spec, missing="drop")
    spec.check_levels({})
    return spec.with_used_vectors()


def _with_columns(spec: Spec, kinds: Kinds) -> Spec:
    others = [name for name in kinds if name not in spec.identifiers or name in spec.targets]
    wanted = dict.fromkeys((*(spec.columns or others), *spec.categorical))
    roles = set(spec.roles.values()).difference(spec.categorical)
    taken = {*spec.exclude, *roles, *only_levels(spec, kinds)}
    offered = [name for name in wanted if name not in taken]
    named = {*spec.categorical, *(own for own in spec.targets if kinds.get(own) in ON_REQUEST)}
    columns = tuple(n for n in offered if spec.columns or n in named or kinds[n] == Kind.NUMBER)
    left_out = reasons_to_leave_out(offered, columns, kinds, spec.vectors)
    categorical = tuple(name for name in columns if name in spec.categorical)
    return dataclasses.replace(spec, columns=columns, categorical=categorical, left_out=left_out)


def _with_time(spec: Spec, name: str, kind: Kind) -> Spec:
    assert spec.forgetting
    _require_readable([name], (), {name: kind})
    is_number = kind in (Kind.NUMBER, *ON_REQUEST)
    if kind == Kind.TEXT and name in spec.expressions.derive:
        raise UsageError(f"{name!r} is derived as text, and `time` takes dates or numbers.")
    if kind == Kind.EMPTY:  # so far
        is_number = not spec.forgetting.is_duration
    if not (is_number or spec.forgetting.is_duration):
        raise UsageError(
            f"Column {name!r} does not hold numbers, so each span needs a unit, such as 90s or 7d."
        )
    return dataclasses.replace(spec, time_is_number=is_number)


def _check_kinds(spec: Spec, kinds: Kinds) -> None:
    numbers = spec.taken_as_numbers
    _require_readable((*numbers, *spec.labels, *spec.identifiers), spec.left_out, kinds)
    for name in numbers:
        if kinds[name] == Kind.DATE:
            raise DataError(
                f"Column {name!r} holds dates. In `derive` or `formula`, take days() or year() of "
                "it; or make it a category, or leave it out."
            )
        if kinds[name] == Kind.TEXT and name in spec.expressions.derive:
            raise UsageError(f"{name!r} is derived as text. Name it in `categorical`.")
    if not spec.columns:
        found = ", ".join(f"{name!r} ({why})" for name, why in list(spec.left_out.items())[:12])
        advice = "For a text file, check `delimiter`, `decimal` and `skip_rows`."
        if {Kind.VECTOR, Kind.NESTED} & set(spec.left_out.values()):
            advice = "Name those to read in `columns`."
        raise DataError(f"There is no numeric column{found and '; left out: ' + found}. {advice}")


def check_identifiers(spec: Spec, kinds: Kinds) -> None:
    _require_readable((name for name in spec.identifiers if name in kinds), (), kinds)


def _require_readable(used: Iterable[str], left_out: Iterable[str], kinds: Kinds) -> None:
    used = tuple(used)
    for name in (*used, *left_out):
        if kinds[name] == Kind.COMPLEX:
            raise DataError(f"Column {name!r} holds complex numbers. Leave it out with `exclude`.")
    for name in used:
        if kinds[name] in (Kind.OTHER, Kind.BYTES):
            raise DataError(
                f"Column {name!r} is {kinds[name]}, and is never opened. Of lists, only those "
                "of numbers, with one length in every row, are read."
            )
        if kinds[name] == Kind.VECTOR:
            raise UsageError(f"{name!r} is a vector. Name one of its columns, such as '{name}_0'.")
