"""Finding the table among a file's arrays. docs/formats.md lists the layouts."""

import dataclasses
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lmsstream.errors import DataError, UsageError, unknown
from lmsstream.sources.stored.foreign import refuse_matlab_containers
from lmsstream.sources.stored.grids import (
    auxiliary_coordinates,
    grid,
    has_dimensions,
    is_coordinate,
    named_grid,
    with_coordinates,
)
from lmsstream.sources.stored.pandas_layouts import pandas_table
from lmsstream.sources.stored.store import Array, Catalogue, declared_gaps, path_in, text_of
from lmsstream.sources.stored.table import ACROSS, Coding, Table, Variable, kind_of
from lmsstream.table.columns import Kind, check_count
from lmsstream.table.wanted import Wanted

_NAME_KEYS = ("columns", "column_names", "colnames", "feature_names", "names", "features", "header")
RowKey = tuple[int, str]  # a count of rows, and their dimension if it is named
_TARGETS = ("y", "target", "targets", "label", "labels", "response")
_MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int\d+")


def choose_table(catalogue: Catalogue, datasets: Sequence[str], wanted: Wanted, name: str) -> Table:
    paths = [dataset.strip("/") for dataset in datasets]
    for link, fault in catalogue.unreachable.items():
        if not paths or any(_is_within(link, path) or _is_within(path, link) for path in paths):
            raise DataError(fault)
    for path in paths:
        if path not in catalogue.arrays and path not in catalogue.groups:
            raise unknown("dataset", path, catalogue.arrays)
    if len(set(paths)) < len(paths):
        raise UsageError("`dataset` names an array twice.")
    if paths and all(path in catalogue.arrays for path in paths):
        return _of_arrays(catalogue, [catalogue.arrays[path] for path in paths], wanted)
    if len(paths) > 1:
        raise UsageError("Give `dataset` one group, or several arrays.")
    group = paths[0] if paths else None
    if table := named_grid(catalogue, wanted, group):
        return table
    tables = _likeliest(list(_candidates(catalogue, group)), wanted)
    if all(table.n_rows <= 1 for table in tables):
        refuse_matlab_containers(catalogue, name)
    if not tables:
        raise DataError(f"There is no dense table of numbers in {name}.")
    if len(tables) > 1:
        lines = "".join(f"\n  {table}" for table in tables[:40])
        more = f"\n  and {len(tables) - 40} more" if len(tables) > 40 else ""
        raise UsageError(f"{name} holds several tables. Choose one:{lines}{more}")
    return tables[0]


def _of_arrays(catalogue: Catalogue, arrays: list[Array], wanted: Wanted) -> Table:
    is_pytables = len(arrays) == 1 and arrays[0].name == "table"
    if is_pytables and (frame := pandas_table(catalogue, arrays[0].group)):
        return frame
    are_on_dimensions = all(map(has_dimensions, arrays)) and not all(map(_is_vector, arrays))
    is_ragged = len({own.dims[:1] for own in arrays}) > 1 or any(len(a.dims) > 2 for a in arrays)
    is_grid = _are_grids(arrays) or (are_on_dimensions and is_ragged)
    named = named_grid(catalogue, wanted, arrays[0].group) if is_grid or len(arrays) == 1 else None
    if named and all(array.path in named.axes for array in arrays):
        return named
    return grid(catalogue, arrays) if is_grid else _beside(catalogue, arrays)


def _likeliest(tables: list[Table], wanted: Wanted) -> list[Table]:
    """Prefer those with the columns that are named, then those of several, then larger grids."""

    def has_names(table: Table) -> bool:
        return wanted.names <= {variable.name for variable in table.variables}

    def has_several(table: Table) -> bool:
        return sum(variable.kind != Kind.BROADCAST for variable in table.variables) > 1

    for test in (has_names, has_several):
        tables = list(filter(test, tables)) or tables
    broadcast = [
        {path for path, axes in table.axes.items() if len(axes) < len(table.shape)}
        for table in tables
        if len(table.shape) > 1
    ]
    return [table for table in tables if not any(table.axes.keys() <= own for own in broadcast)]


def _is_within(path: str, group: str) -> bool:
    return not group or f"{path}/".startswith(f"{group}/")


def unread_arrays(catalogue: Catalogue, table: Table) -> list[str]:
    """List the numeric arrays that lie beside the table, and that its owner may expect in it."""
    if table.description.startswith("pandas"):
        return []
    others = [array for path, array in catalogue.arrays.items() if path not in table.axes]
    numeric = (array for array in others if _is_numeric(array) and not is_coordinate(array))
    return [f"{array.path} {array.shape}" for array in numeric if math.prod(array.shape) > 1]


def _candidates(catalogue: Catalogue, named: str | None) -> Iterator[Table]:
    members = defaultdict(list)
    for array in catalogue.arrays.values():
        is_sparse = path_in(array.group, "indptr") in catalogue.arrays
        matlab_class = text_of(array.attrs.get("MATLAB_class", "double"))
        if _MATLAB_NUMBERS.fullmatch(matlab_class) and not is_sparse:
            members[array.group].append(array)
    for group, columns in _columns_in_groups(members).items():
        if named is None or _is_within(group, named):
            yield columns
    frames: list[str] = []
    for group in sorted(members):
        elsewhere = named and not _is_within(group, named)
        if elsewhere or any(group.startswith(f"{frame}/") for frame in frames):
            continue
        if group in catalogue.groups and (frame := pandas_table(catalogue, group)):
            frames.append(group)
            tables = [frame]
        else:
            tables = list(_in_group(catalogue, members[group], is_named=group == named))
        yield from tables
        if tables and group == named:
            return


def _columns_in_groups(members: dict[str, list[Array]]) -> dict[str, Table]:
    """Find groups side by side that hold one vector each, under one name, as vaex writes them."""
    lone = [own[0] for group, own in members.items() if group and len(own) == 1]
    vectors = [array for array in lone if len(array.shape) == 1 and not array.dtype.names]
    tables = {}
    siblings = _grouped(vectors, lambda own: (own.group.rpartition("/")[0], own.name, own.shape))
    for (parent, _, shape), arrays in siblings.items():
        if len(arrays) > 1:
            variables = tuple(Variable.of(own, own.group.rpartition("/")[2]) for own in arrays)
            axes = {array.path: (0,) for array in arrays}
            tables[parent] = Table((parent,), "a group for each column", shape, axes, variables)
    return tables


def _in_group(catalogue: Catalogue, members: list[Array], is_named: bool) -> Iterator[Table]:
    """Yield each table that a group's arrays could make: of records, of grids, or of rows."""
    for array in members:
        if array.dtype.names and len(array.shape) == 1:
            yield _beside(catalogue, [array])
    auxiliary = auxiliary_coordinates(catalogue, members)
    data = _data_arrays(members, auxiliary)
    numeric = [array for array in data if not _is_vector(array) and _is_numeric(array)]
    matrices = []
    for alike in _grouped(numeric, lambda array: frozenset(array.dims) or array.shape).values():
        dims = set(alike[0].dims)
        is_mapped = bool(dims) and any(set(other.dims) == dims for other in auxiliary)
        may_be_grids = len(alike) > 1 and not _is_x_and_y(alike)
        are_grids = is_mapped or _are_grids(alike) or (is_named and may_be_grids)
        if are_grids or may_be_grids:
            yield grid(catalogue, alike, () if _are_grids(alike) else (alike[0].group,))
        if not are_grids:
            matrices += alike
    yield from _of_rows(catalogue, matrices, list(filter(_is_vector, data)), bool(numeric))


def _data_arrays(members: list[Array], auxiliary: list[Array]) -> list[Array]:
    """Leave out records, coordinates, and the bounds of coordinates."""
    keys = ("bounds", "climatology")
    others = {text_of(array.attrs[key]) for array in members for key in keys if key in array.attrs}
    others |= {array.name for array in auxiliary}
    return [a for a in members if not (a.dtype.names or is_coordinate(a) or a.name in others)]


def _of_rows(
    catalogue: Catalogue, matrices: list[Array], vectors: list[Array], has_more_axes: bool
) -> Iterator[Table]:
    """Yield each matrix with the vectors of its length, and the other vectors by their length."""
    by_rows, spare = _grouped(matrices, _row_key), _grouped(vectors, _row_key)
    _join_undimensioned(spare, [*by_rows, *spare])
    _join_undimensioned(by_rows, [*by_rows, *spare])
    for key, own in by_rows.items():
        beside = [array for array in spare.pop(key, []) if array.name not in _NAME_KEYS]
        if _is_x_and_y(own):
            yield _beside(catalogue, sorted(own, key=lambda array: array.name.lower()) + beside)
        else:
            yield from (_beside(catalogue, [matrix, *beside]) for matrix in own)
    widths = {_rows_and_width(matrix)[1] for matrix in matrices}  # such vectors describe columns
    for (length, _), arrays in spare.items():
        if matrices and (targets := [own for own in arrays if own.name.lower() in _TARGETS]):
            _require_same_rows([matrices[0], *targets])
        are_settings = length <= 1 and (len(spare) > 1 or has_more_axes)
        if any(map(_is_numeric, arrays)) and length not in widths and not are_settings:
            yield _beside(catalogue, arrays)


def _grouped(arrays: list[Array], key: Callable[[Array], Any]) -> dict[Any, list[Array]]:
    groups = defaultdict(list)
    for array in arrays:
        groups[key(array)].append(array)
    return groups


def _row_key(array: Array) -> RowKey:
    """Arrays of one length on different dimensions have nothing to do with each other."""
    n_rows = math.prod(array.shape) if _is_vector(array) else _rows_and_width(array)[0]
    return n_rows, array.dims[0] if array.dims else ""


def _join_undimensioned(arrays: dict[RowKey, list[Array]], keys: list[RowKey]) -> None:
    """An array that names no dimension goes with the only one of its length."""
    for length, _ in [key for key in arrays if not key[1]]:
        named = {key for key in keys if key[0] == length and key[1]}
        if len(named) == 1:
            arrays.setdefault(named.pop(), []).extend(arrays.pop((length, "")))


def _is_numeric(array: Array) -> bool:
    return array.dtype.kind in "biufc"


def _is_transposed(array: Array) -> bool:
    return "MATLAB_class" in array.attrs


def _is_vector(array: Array) -> bool:
    shape = array.shape
    is_row = _is_transposed(array) and shape[0] == 1
    return len(shape) == 1 or (len(shape) == 2 and (shape[1] == 1 or is_row))


def _is_x_and_y(arrays: list[Array]) -> bool:
    return sorted(array.name.lower() for array in arrays) == ["x", "y"]


def _are_grids(arrays: list[Array]) -> bool:
    """Equal matrices may be grids, or tables such as `train` and `test`. Tables are tall."""
    first = arrays[0]
    if len({frozenset(array.dims) or array.shape for array in arrays}) > 1 or _is_vector(first):
        return False
    if len(first.shape) > 2 or len(arrays) == 1:
        return len(first.shape) > 2
    rows, width = _rows_and_width(first)
    return bool(first.dims) or (width > 16 and rows < 10 * width and not _is_x_and_y(arrays))


def _axes(array: Array) -> tuple[int, ...]:
    if len(array.shape) == 1:
        return (0,)
    return (ACROSS, 0) if _is_transposed(array) and array.shape[1] != 1 else (0, ACROSS)


def _rows_and_width(array: Array) -> tuple[int, int]:
    sizes = dict(zip(_axes(array), array.shape, strict=True))
    return sizes[0], sizes.get(ACROSS, 1)


def _require_same_rows(arrays: list[Array]) -> None:
    if any(len(a.shape) > 2 for a in arrays) or len({_rows_and_width(a)[0] for a in arrays}) > 1:
        shapes = ", ".join(f"{array.path} {array.shape}" for array in arrays)
        raise DataError(f"The arrays differ in their rows: {shapes}. Choose with `dataset`.")


def _beside(catalogue: Catalogue, arrays: list[Array]) -> Table:
    """Lay matrices, vectors and compound tables side by side."""
    _require_same_rows(arrays)
    variables = [variable for array in arrays for variable in _variables(catalogue, array)]
    if len(arrays) > 1:
        what = "arrays as columns" if all(map(_is_vector, arrays)) else "arrays side by side"
    else:
        what = "compound table" if arrays[0].dtype.names else "matrix"
    axes = {array.path: _axes(array) for array in arrays}
    targets = tuple(own.path for own in arrays if own.name.lower() == "y" and not _is_vector(own))
    n_rows = _rows_and_width(arrays[0])[0]
    table = Table(tuple(axes), what, (n_rows,), axes, tuple(variables), targets)
    return with_coordinates(catalogue, table, arrays, arrays[0].dims[:1])


def _variables(catalogue: Catalogue, array: Array) -> Iterator[Variable]:
    for field in array.dtype.names or ():
        dtype = array.dtype[field]
        if dtype.shape and len(dtype.shape) == 1 and dtype.base.kind in "biuf":
            check_count(dtype.shape[0])
            for j in range(dtype.shape[0]):
                yield Variable(f"{field}_{j}", Kind.NUMBER, array.path, field, j, whole=field)
        else:
            missing = () if array.fill is None else declared_gaps(array.fill[field])
            own = dataclasses.replace(array, dtype=dtype, attrs={}, missing=missing)
            yield Variable(field, kind_of(own), array.path, field, coding=Coding.of(own))
    if array.dtype.names:
        return
    kind = kind_of(array)
    coding = Coding.of(array)
    width = _rows_and_width(array)[1]
    check_count(width)
    names: Sequence[str | None] = _column_names(catalogue, array, width) or [None] * width
    if names[0] is None and (width == 1 or array.name.lower() == "y") and array.name:
        names = [array.name] if width == 1 else [f"{array.name}{j}" for j in range(width)]
    for place, name in enumerate(names):
        column = place if len(array.shape) == 2 else None
        yield Variable(name, kind, array.path, None, column, coding, array.name * (width > 1))


def _column_names(catalogue: Catalogue, array: Array, width: int) -> list[str] | None:
    """Find names in an attribute of the array or its group, or in an array of text beside it."""
    if len(array.shape) == 1:
        return None
    owners = (array.attrs, catalogue.groups.get(array.group, {}) if width > 1 else {})
    offers = [
        value for attrs in owners for key, value in attrs.items() if key.lower() in _NAME_KEYS
    ]
    for leaf in (*array.dims[1:], *_NAME_KEYS) if width > 1 else ():
        other = catalogue.arrays.get(path_in(array.group, leaf))
        if other and other.shape == (width,) and kind_of(other) == Kind.TEXT:
            offers.append(catalogue.values(other.path))
    for offer in offers:
        names = text_of(offer).split(",") if isinstance(offer, str | bytes) else np.ravel(offer)
        if len(names) == width and all(isinstance(name, str | bytes) for name in names):
            return [text_of(name).strip() for name in names]
    return None
