"""Arrays on named dimensions as one table: flattened, and broadcast where they have fewer."""

import dataclasses
import re
from collections.abc import Sequence

from lmsstream.errors import DataError
from lmsstream.sources.stored.store import Array, Catalogue, path_in, text_of
from lmsstream.sources.stored.table import Table, Variable, kind_of
from lmsstream.table.columns import Kind
from lmsstream.table.wanted import Wanted

_SPACE_OR_TIME = re.compile(r"r?lat(itude)?|r?lon(gitude)?|x|y|(valid_)?time", re.IGNORECASE)
_AS_BROADCAST = {Kind.NUMBER: Kind.BROADCAST, Kind.TEXT: Kind.CODES, Kind.DATE: Kind.DATE}


def is_coordinate(array: Array) -> bool:
    return array.dims == (array.name,)


def has_dimensions(array: Array) -> bool:
    return len(set(array.dims)) == len(array.shape) and not array.dtype.names


def auxiliary_coordinates(catalogue: Catalogue, arrays: list[Array]) -> list[Array]:
    """Give the arrays that CF's `coordinates` name, such as the latitudes of a curved grid.

    Along a single dimension they are a track's or a station's own observations, and stay columns.
    """
    grids = [array for array in arrays if len(array.shape) > 1]
    if not grids:
        return []
    owners = [catalogue.groups.get(grids[0].group, {}), *(array.attrs for array in grids)]
    names = (name for attrs in owners for name in text_of(attrs.get("coordinates", "")).split())
    paths = dict.fromkeys(path_in(grids[0].group, name) for name in names)
    return [catalogue.arrays[path] for path in paths if path in catalogue.arrays]


def grid(catalogue: Catalogue, arrays: list[Array], datasets: tuple[str, ...] = ()) -> Table:
    """The table has every dimension of the arrays, in the order of the first that has the most."""
    first = max(arrays, key=lambda array: len(array.shape))
    dims: tuple[str, ...] = ()
    shape = first.shape
    axes = {array.path: tuple(range(len(shape))) for array in arrays}
    if has_dimensions(first):
        sizes: dict[str, int] = {}
        for array in (first, *arrays):
            sizes |= dict(zip(array.dims, array.shape, strict=True)) | sizes
        dims, shape = tuple(sizes), tuple(sizes.values())
        axes = {array.path: tuple(map(dims.index, array.dims)) for array in arrays}
    for array in arrays:
        if array.shape != tuple(shape[axis] for axis in axes[array.path]):
            raise DataError(
                f"{first.path} {first.shape} and {array.path} {array.shape} have the same "
                "dimensions but differ in size. If the store is being written, wait for it."
            )
    variables = tuple(Variable.of(array, array.name or None) for array in arrays)
    what = f"grids of {' × '.join(map(str, shape))}, flattened"
    what = what if len(shape) > 1 else "arrays as columns"
    table = Table(datasets or tuple(axes), what, shape, axes, variables)
    return with_coordinates(catalogue, table, arrays, dims)


def with_coordinates(
    catalogue: Catalogue, table: Table, arrays: list[Array], dims: Sequence[str]
) -> Table:
    """Add the coordinates, and what lies on fewer dimensions. They are left out unless named."""
    axes = dict(table.axes)
    variables = list(table.variables)

    def add(array: Array, own: Sequence[str], kinds: dict[Kind, Kind]) -> None:
        places = tuple(dims.index(dim) for dim in own if dim in dims)
        fits = len(places) == len(own) and array.shape == tuple(table.shape[k] for k in places)
        if fits and array.path not in axes:
            axes[array.path] = places
            variable = Variable.of(array, array.name)
            kind = kinds.get(variable.kind, variable.kind)
            variables.append(dataclasses.replace(variable, kind=kind))

    group = arrays[0].group
    for dim in dims:
        if array := catalogue.arrays.get(path_in(group, dim)):
            add(array, (dim,), {Kind.NUMBER: Kind.INDEX})
    for array in auxiliary_coordinates(catalogue, arrays):
        add(array, array.dims, {Kind.NUMBER: Kind.COORDINATE})
    for array in _in_group(catalogue, group) if len(dims) > 1 else ():
        if len(array.dims) < len(dims) and kind_of(array) in _AS_BROADCAST:
            add(array, array.dims, _AS_BROADCAST)
    lacking = {
        own.path: tuple(
            dim for k, dim in enumerate(dims) if k not in axes[own.path] and table.shape[k] > 1
        )
        for own in variables
        if own.kind in (Kind.NUMBER, Kind.BROADCAST) and len(dims) > 1
    }
    repeated = {path: own for path, own in lacking.items() if own}
    return dataclasses.replace(table, axes=axes, variables=tuple(variables), repeated=repeated)


def named_grid(catalogue: Catalogue, wanted: Wanted, within: str | None) -> Table | None:
    """Give the table on just the dimensions of the variables that a run names, if it names all.

    On any further dimension each row would be repeated, and the standard errors too small.
    """
    if not (wanted.is_complete and wanted.names):
        return None
    first = min(wanted.names)
    groups = [own.group for own in catalogue.arrays.values() if own.name == first]
    members = (_in_group(catalogue, group) for group in groups if within in (None, group))
    having = [arrays for arrays in members if wanted.names <= {own.name for own in arrays}]
    if len(having) != 1:
        return None
    named = [array for array in having[0] if array.name in wanted.names | wanted.hints]
    if all(map(is_coordinate, named)) or _are_rows(named, having[0]):
        return None
    dims = {dim for array in named for dim in array.dims}
    whole = [own for own in having[0] if set(own.dims) == dims and not is_coordinate(own)]
    return grid(catalogue, whole or named)


def _in_group(catalogue: Catalogue, group: str) -> list[Array]:
    return [own for own in catalogue.arrays.values() if own.group == group and has_dimensions(own)]


def _are_rows(named: list[Array], members: list[Array]) -> bool:
    """A lone 2-D array, such as `spectra(sample, band)`, is a matrix beside vectors of its rows."""

    def is_matrix(array: Array) -> bool:
        alike = [own.name.lower() for own in members if set(own.dims) == set(array.dims)]
        is_lone = len(alike) == 1 or sorted(alike) == ["x", "y"]
        return len(array.dims) == 2 and is_lone and not _SPACE_OR_TIME.fullmatch(array.dims[1])

    wide = [array for array in named if len(array.dims) > 1]
    return bool(wide) and all(map(is_matrix, wide)) and len({own.dims[0] for own in named}) == 1
