"""Arrays, pandas and Polars frames and Arrow batches to chunks. No frame library is imported."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lmsstream.errors import DataError
from lmsstream.table.choosing import choose_columns
from lmsstream.table.chunks import (
    SAMPLE_ROWS,
    Chunk,
    Column,
    ColumnChunk,
    MatrixChunk,
    is_real,
    judge_chunk,
    with_long_integers,
)
from lmsstream.table.columns import (
    Kind,
    check_count,
    check_unique,
    default_names,
    own_names,
    with_saved_index,
)
from lmsstream.table.expressions.plan import definitions
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec
from lmsstream.table.vectors import length_of, with_elements

_DENSE_NUMBERS = 1 << 21


def _library(data: Any) -> str:
    homes = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((home for home in homes if home in ("pandas", "polars", "pyarrow")), "")


def is_frame(data: Any) -> bool:
    return bool(_library(data)) and hasattr(type(data), "columns")


def is_sparse(data: Any) -> bool:
    return hasattr(type(data), "tocsr")


def dense_blocks(data: Any, target: Any) -> Iterator[tuple[Any, Any]]:
    """Yield a sparse matrix and its `y` a few dense rows at a time, and anything else as it is."""
    if not is_sparse(data):
        yield data, target
        return
    if len(data.shape) != 2:
        raise DataError(f"A sparse chunk is 2-D, but this one has shape {data.shape}.")
    check_count(data.shape[1])
    matrix = data.tocsr()
    if target is not None:
        target = target.tocsr() if is_sparse(target) else as_column(target)
        require_same_rows(data.shape[0], target.shape[0] if is_sparse(target) else len(target))
    step = max(_DENSE_NUMBERS // max(data.shape[1], 1), 1)
    for start in range(0, max(data.shape[0], 1), step):
        y: Any = None if target is None else target[start : start + step]
        yield matrix[start : start + step].toarray(), y.toarray() if is_sparse(y) else y


def require_same_rows(table: int, target: float) -> None:
    if table != target:
        raise DataError(f"X has {table:,} rows, but y has {target:,}.")


def is_empty(chunk: Any) -> bool:
    shape = getattr(chunk, "shape", None)
    return shape[:1] == (0,) if shape is not None else isinstance(chunk, list | tuple) and not chunk


def as_column(data: Any) -> Column:
    library = "" if is_frame(data) else _library(data)
    if library == "polars":
        return (data.cast(str) if str(data.dtype).endswith("Int128") else data).to_arrow()
    if library == "pandas":
        return _pandas_column(data)
    if library == "pyarrow":
        return data
    values = _unmasked(data)
    if (
        getattr(values, "dtype", None) == np.dtype(object)
        and values.ndim == 1
        and any(map(np.ndim, values[:SAMPLE_ROWS]))
    ):
        import pyarrow as pa

        with contextlib.suppress(pa.ArrowException):
            return pa.array(values, from_pandas=True)  # lists, which may be vectors
    return values


def _pandas_column(series: Any) -> Column:
    is_bare = isinstance(series.dtype, np.dtype) or str(series.dtype).startswith("Sparse")
    if is_bare and series.dtype.kind in "biuf":
        return np.asarray(series)
    import pyarrow as pa

    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed objects are judged as text; complex by dtype
        is_complex = series.dtype.kind == "c"
        return series.to_numpy() if is_complex else series.to_numpy(object, na_value=None)


def _unmasked(data: Any) -> Any:
    if is_sparse(data):
        raise DataError("A sparse matrix can be a chunk, or the X of (X, y). Make this one dense.")
    if isinstance(data, np.ma.MaskedArray) and is_real(data):
        if not np.ma.is_masked(data):
            return data.data
        return with_long_integers(data.data, np.ma.filled(data.astype(np.float64), np.nan))
    try:
        return np.asarray(data)
    except ValueError:
        raise DataError("The chunk is ragged: its rows differ in length.") from None


def named_columns(data: Any) -> dict[str, Column] | None:
    """Give the columns of a frame, a mapping or a structured array; None for anything else."""
    if is_frame(data):
        library = _library(data)
        names = data.column_names if library == "pyarrow" else data.columns
        check_unique([str(name) for name in names])
        return {str(name): as_column(data[name]) for name in names}
    if isinstance(data, Mapping):
        if any(map(np.isscalar, data.values())):
            raise DataError("A mapping must hold columns. For one row, put each value in a list.")
        if any(len(getattr(column, "dims", ())) > 1 for column in data.values()):
            raise DataError("A grid is no chunk. Pass the Dataset whole, or its to_dataframe().")
        return {str(name): as_column(column) for name, column in data.items()}
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: _unmasked(data[name]) for name in data.dtype.names}
    return None


class ChunkReader:
    """It turns a caller's chunks into ours. The first one settles the columns' names and kinds."""

    def __init__(
        self, first: Any, options: Options, target: Any = None, whole: bool = False
    ) -> None:
        first, target = next(dense_blocks(first, target))
        named = named_columns(first)
        self._targets = tuple(_target_columns(target))
        if named is None:
            width = _matrix(first).shape[1]
            self.names = _names_for(width, self._targets, options)
            self._own = self.names[:width]
        else:
            self._own = tuple(named)
            self.names = own_names(
                (*named, *self._targets), len(named) + len(self._targets), options.names
            )
        self._asked = options.spec
        self._closed = not options.spec.columns and options.spec.formula is None
        self.spellings: Mapping[str, Any] = {}
        chunk = self._read(first, target)
        kinds, self.spellings = judge_chunk(chunk, options.spec.na_values, options.decimal, whole)
        lists = (name for name, kind in kinds.items() if kind == Kind.VECTOR)
        lengths = {name: length_of(chunk.columns[name]) for name in lists}
        self.kinds, self.vectors = with_elements(with_saved_index(kinds), lengths)
        if len(self._targets) > 1 and "y" not in self.kinds:
            self.vectors = {**self.vectors, "y": self.targets}
        self._has_own_names = named is not None or bool(options.names)

    def chunks(self, data: Any, target: Any = None) -> Iterator[Chunk]:
        """There is just one, unless the data is sparse."""
        return itertools.starmap(self._read, dense_blocks(data, target))

    def _read(self, data: Any, target: Any) -> Chunk:
        named = named_columns(data)
        targets = _target_columns(target)
        if named is None:
            matrix = _matrix(data)
            width = matrix.shape[1] + len(targets)
            if width != len(self.names):
                raise DataError(
                    f"The chunk has {width} columns, but earlier ones had {len(self.names)}."
                )
            if is_real(matrix) and not targets:
                return MatrixChunk(matrix, self.names)
            columns = dict(zip(self.names, [*matrix.T, *targets.values()], strict=True))
        else:
            columns = self._matched(named, targets)
        lengths = {len(column) for column in columns.values()}
        if len(lengths) > 1:
            raise DataError(f"The chunk is ragged: its columns have {sorted(lengths)} rows.")
        return ColumnChunk(columns, max(lengths, default=0), self.spellings)

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the columns that came as `y`."""
        return self.names[len(self.names) - len(self._targets) :]

    def with_targets(self, spec: Spec) -> Spec:
        """`y` is a column whether or not `columns` lists it.

        Where `columns` only gives an array its names, it does not leave out what is derived.
        """
        spec = spec.with_vectors(self.vectors)
        is_naming = not self._has_own_names and spec.columns in (self._own, self.names)
        if is_naming and (spec.derive or spec.formula):
            return dataclasses.replace(spec, columns=())
        if not spec.columns or not self._targets:
            return spec
        columns = tuple(dict.fromkeys((*spec.columns, *self.targets)))
        return dataclasses.replace(spec, columns=columns)

    @functools.cached_property
    def _optional(self) -> set[str]:
        """A later chunk may lack these columns."""
        spec = self._asked
        if spec.derive or spec.where or spec.formula or spec.absorb or spec.cluster_by:
            used = choose_columns(self.with_targets(spec), self.kinds)
            return set(self.kinds) - set(used.fetched) | set(used.empty)
        return {name for name, kind in self.kinds.items() if _is_unused(name, kind, spec)}

    def _matched(self, named: dict[str, Column], targets: dict[str, Column]) -> dict[str, Column]:
        renamed = dict(zip(self._own, self.names, strict=False))
        columns = {renamed.get(name, name): column for name, column in named.items()}
        renamed = dict(zip(self._targets, self.targets, strict=True))
        columns |= {renamed.get(name, name): column for name, column in targets.items()}
        if columns.keys() != set(self.names):
            absent = [n for n in self.names if n not in columns and n not in self._optional]
            extra = [n for n in columns if n not in self.names and self._closed]
            if absent or extra:
                raise DataError(
                    f"The chunk's columns differ from the first chunk's: missing {absent}, "
                    f"unexpected {extra}."
                )
        return columns


def _is_unused(name: str, kind: Kind, spec: Spec) -> bool:
    if name in (*spec.categorical, *spec.roles.values()):
        return False
    if spec.columns:
        return name not in spec.columns
    return name in spec.exclude or kind != Kind.NUMBER


def _names_for(width: int, targets: tuple[str, ...], options: Options) -> tuple[str, ...]:
    """An array has no names to choose among, so there `columns` may give them."""
    plain = (*default_names(width), *targets)
    derived = definitions(options.spec.derive)
    given = tuple(name for name in options.spec.columns if name not in derived)
    if not options.names and not set(given) <= {*plain, *(["y"] if targets else [])}:
        if len(given) not in (width, len(plain)):
            raise DataError(f"The chunk has {len(plain)} columns, but {len(given)} are named.")
        plain = (*given, *plain[len(given) :])
    return own_names(plain, len(plain), options.names)


def _matrix(data: Any) -> Any:
    matrix = _unmasked(data)
    if np.ndim(matrix) != 2:
        raise DataError(
            f"A chunk is a 2-D array or a frame, but this one has shape {np.shape(matrix)}. "
            "Use reshape(1, -1) for one row, or reshape(-1, 1) for one column."
        )
    return matrix


def _target_columns(target: Any) -> dict[str, Column]:
    if target is None:
        return {}
    column = as_column(target)
    columns = [column] if getattr(column, "ndim", 1) == 1 else list(_matrix(column).T)
    return {"y": columns[0]} if len(columns) == 1 else {f"y{j}": y for j, y in enumerate(columns)}
