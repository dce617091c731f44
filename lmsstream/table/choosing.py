"""From the columns that sources offer to the ones that a coreset takes."""

import dataclasses
from collections.abc import Sequence

from lmsstream.errors import DataError, UsageError, listed, unknown
from lmsstream.table.columns import Kind, Kinds
from lmsstream.table.spec import Spec
from lmsstream.table.tokens import require_known_columns


def common_kinds(tables: Sequence[tuple[str, Kinds]], spec: Spec) -> Kinds:
    """Match the columns of several named tables by name, in the order of the first."""
    found: dict[str, list[Kind]] = {}
    for _, kinds in tables:
        for name, kind in kinds.items():
            found.setdefault(name, []).append(kind)
    merged = {name: min(kinds, key=list(Kind).index) for name, kinds in found.items()}
    used = choose_columns(spec, merged)
    for table, kinds in tables:
        if absent := [name for name in used.needed if name not in kinds and name not in used.empty]:
            raise DataError(
                f"{table} lacks the columns {listed(absent)}, which another source has. "
                "Choose the common ones with `columns` or `exclude`."
            )
    return merged


def choose_columns(spec: Spec, kinds: Kinds) -> Spec:
    """Settle `columns` and `left_out`."""
    for name in (*spec.columns, *spec.exclude, *spec.categorical, *spec.roles.values()):
        if name not in kinds:
            raise unknown("column", name, kinds)
    require_known_columns((*spec.na_values, *spec.keep_values), kinds)
    for role, name in spec.roles.items():
        if name in (*spec.categorical, *spec.exclude):
            raise UsageError(f"{name!r} is given to `{role}`, so it cannot have another use.")
    if len(set(spec.columns)) < len(spec.columns):
        raise UsageError("`columns` names a column twice.")
    wanted = dict.fromkeys((*(spec.columns or kinds), *spec.categorical))
    taken = {*spec.exclude, *spec.roles.values()}
    offered = [name for name in wanted if name not in taken]
    left_out = {
        name: str(kinds[name])
        for name in offered
        if not spec.columns and name not in spec.categorical and kinds[name] != Kind.NUMBER
    }
    columns = tuple(name for name in offered if name not in left_out)
    categorical = tuple(name for name in columns if name in spec.categorical)
    spec = dataclasses.replace(spec, columns=columns, categorical=categorical, left_out=left_out)
    _check_kinds(spec, kinds)
    spec.check_levels({})
    return spec


def _check_kinds(spec: Spec, kinds: Kinds) -> None:
    for name in (*spec.needed, *spec.left_out):
        if kinds[name] == Kind.COMPLEX:
            raise DataError(f"Column {name!r} holds complex numbers. Leave it out with `exclude`.")
    for name in spec.needed:
        if kinds[name] == Kind.OTHER:
            raise DataError(f"Column {name!r} is nested or pickled, and is never opened.")
        if kinds[name] == Kind.DATE and name not in spec.labels:
            raise DataError(f"Column {name!r} holds dates. Convert it to numbers or leave it out.")
    if not spec.columns:
        found = ", ".join(f"{name!r} ({why})" for name, why in list(spec.left_out.items())[:12])
        raise DataError(
            f"There is no numeric column{'; left out: ' + found if found else ''}. For a text "
            "file, check `delimiter`, `decimal` and `skip_rows`."
        )
