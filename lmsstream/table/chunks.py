"""Rows as a source or a caller gives them, before any column is converted."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from lmsstream.table.columns import Kind
from lmsstream.table.dates import CfTimes
from lmsstream.table.spelling import Spelling, judge_columns

SAMPLE_ROWS = 1000
LONG = 2**53  # from here on, integers such as identifiers differ where their float64 values do not
_EXTENSIONS = {"pandas.period": Kind.CODES, "arrow.bool8": Kind.NUMBER, "arrow.uuid": Kind.BYTES}
_TENSOR = "arrow.fixed_shape_tensor"
Column = Any  # a NumPy array, which is 2-D for a vector; an Arrow array; or `CfTimes`


@dataclass(frozen=True)
class MatrixChunk:
    values: Any  # a 2-D array of real numbers
    names: tuple[str, ...]
    spellings: ClassVar[Mapping[str, Spelling]] = {}
    from_text: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "MatrixChunk":
        return MatrixChunk(self.values[rows], self.names)

    @property
    def columns(self) -> dict[str, Column]:
        return dict(zip(self.names, self.values.T, strict=True))

    def with_columns(self, more: Mapping[str, Column]) -> "Chunk":
        return ColumnChunk({**self.columns, **more}, len(self)) if more else self


@dataclass(frozen=True)
class ColumnChunk:
    columns: Mapping[str, Column]
    length: int
    spellings: Mapping[str, Spelling] = field(default_factory=dict)  # for columns of text
    from_text: bool = False  # a text file has no nulls, so there `NA` is no label

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> "ColumnChunk":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return ColumnChunk(columns, len(range(self.length)[rows]), self.spellings, self.from_text)

    def with_columns(self, more: Mapping[str, Column]) -> "Chunk":
        return dataclasses.replace(self, columns={**self.columns, **more}) if more else self


Chunk = MatrixChunk | ColumnChunk


def is_real(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf"


def as_arrow(column: Column) -> Any:
    import pyarrow as pa

    if isinstance(column, CfTimes):
        column = column.texts()
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        is_flag = column.type.extension_name == "arrow.bool8"
        column = column.storage.cast(pa.bool_()) if is_flag else column.storage
    if isinstance(column, pa.Array):
        return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
    if column.dtype.kind in "biufM":
        return pa.array(np.ascontiguousarray(column, column.dtype.newbyteorder("=")))
    return pa.array([_as_text(value) for value in column.tolist()], pa.string())


def arrow_of(numbers: Any) -> Any:
    """Wrap contiguous numbers. `pyarrow.array` would import pandas."""
    import pyarrow as pa

    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])


def with_long_integers(integers: Any, rounded: Any) -> Column:
    """Give `rounded`, which has NaN for a gap, unless identifiers would lose their digits in it."""
    if integers.dtype.kind not in "iu" or integers.ndim != 1 or not (abs(rounded) >= LONG).any():
        return rounded
    import pyarrow as pa

    return pa.array(integers.astype(integers.dtype.newbyteorder("=")), mask=np.isnan(rounded))


def arrow_of_texts(texts: Sequence[str]) -> Any:
    import pyarrow as pa

    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def letters_of(texts: Any) -> tuple[Any, Any]:
    """Give an Arrow array of text as its bytes of UTF-8, and the edges (n + 1,) among those."""
    texts = texts.cast("large_string")
    _, edges, letters = texts.buffers()
    own = np.frombuffer(edges or bytes(8), np.int64)[texts.offset :][: len(texts) + 1]
    return np.frombuffer(letters or b"", np.uint8), own


def texts_between(letters: Any, edges: Any) -> Any:
    """Undo `letters_of`, or raise `ValueError`."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(edges.astype(np.int64)), pa.py_buffer(letters.astype(np.uint8))]
    texts = pa.Array.from_buffers(pa.large_string(), len(edges) - 1, buffers)
    texts.validate(full=True)
    return texts


def as_numpy(column: Column) -> Any:
    if isinstance(column, np.ndarray):
        return column
    column = as_arrow(column)
    return filled(column, np.nan) if is_plain(column) else column.to_numpy(zero_copy_only=False)


def arrow_numbers(numbers: Any) -> Any:
    """Give an Arrow array of any numeric type as real numbers, with NaN for a null."""
    if is_plain(numbers):
        return filled(numbers, np.nan)
    if str(numbers.type).startswith("decimal"):  # by way of text it is rounded once
        numbers = numbers.cast("string")
    return as_numpy(numbers.cast("float64", safe=False))


def is_plain(column: Any) -> bool:
    """Say whether an Arrow array's numbers can be used as they are, with NaN for a null."""
    kind = str(column.type)
    return kind in ("double", "float") or (kind == "int64" and not column.null_count)


def filled(numbers: Any, gap: float) -> Any:
    """Turn Arrow's numbers to NumPy's, with `gap` for a null. `to_numpy` would import pandas."""
    if not numbers.null_count:
        return np.from_dlpack(numbers)
    import pyarrow as pa

    validity, data = numbers.buffers()
    own = (len(numbers), [None, data], 0, numbers.offset)
    first, skipped = divmod(numbers.offset, 8)  # a slice shares the whole column's bits
    packed = np.frombuffer(validity, np.uint8)[first:]
    is_valid = np.unpackbits(packed, count=skipped + len(numbers), bitorder="little")[skipped:]
    values = np.from_dlpack(pa.Array.from_buffers(numbers.type, *own))
    return np.where(is_valid, values, gap)


def _as_text(value: Any) -> str | None:
    """pandas leaves NaN for a gap in text, and stores it in HDF5 as the bytes `nan`."""
    if isinstance(value, bytes):
        return None if value == b"nan" else value.decode(errors="backslashreplace")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    return str(value)


def is_text(arrow_type: Any) -> bool:
    return str(arrow_type) in ("string", "large_string", "string_view")


def is_list(arrow_type: Any) -> bool:
    """Say whether it is a type of lists of numbers."""
    is_any_list = str(arrow_type).startswith(("list", "large_list", "fixed_size_list"))
    is_flat = is_any_list and not arrow_type.value_type.num_fields
    return is_flat and kind_of_arrow(arrow_type.value_type) in (Kind.NUMBER, Kind.EMPTY)


def is_float32(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return bool(column.dtype.kind == "f" and column.dtype.itemsize == 4)
    return str(getattr(column, "type", "")) == "float"


def kind_of_dtype(dtype: np.dtype[Any]) -> Kind:
    kinds = {"c": Kind.COMPLEX, "M": Kind.DATE, "m": Kind.DATE, "V": Kind.OTHER}
    return Kind.NUMBER if dtype.kind in "biuf" else kinds.get(dtype.kind, Kind.TEXT)


def kind_of_arrow(arrow_type: Any) -> Kind:
    from pyarrow import types

    if extension := getattr(arrow_type, "extension_name", None):
        return Kind.VECTOR if extension == _TENSOR else _EXTENSIONS.get(extension, Kind.OTHER)
    if is_list(arrow_type):
        return Kind.VECTOR
    numeric = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal)
    if any(test(arrow_type) for test in numeric):
        return Kind.NUMBER
    if types.is_null(arrow_type):
        return Kind.EMPTY
    if "binary" in str(arrow_type).partition("<")[0]:
        return Kind.BYTES
    if types.is_temporal(arrow_type):
        return Kind.DATE
    return Kind.TEXT if is_text(arrow_type) or types.is_dictionary(arrow_type) else Kind.OTHER


def judge_chunk(
    chunk: Chunk, na_values: tuple[str, ...], decimal: str | None = None, whole: bool = False
) -> tuple[dict[str, Kind], dict[str, Spelling]]:
    """Give the kind and spelling of each column. Text is looked into, as it may spell numbers.

    A typed column without a value counts as empty only where the chunk is the `whole` table.
    """
    kinds = {}
    cells = {}
    for name, column in chunk.columns.items():
        typed = isinstance(column, np.ndarray)
        kinds[name] = kind_of_dtype(column.dtype) if typed else kind_of_arrow(column.type)
        if typed and column.ndim > 1:
            kinds[name] = Kind.VECTOR if column.ndim == 2 and is_real(column) else Kind.OTHER
        elif kinds[name] == Kind.TEXT and (typed or is_text(column.type)):
            cells[name] = as_arrow(column[:SAMPLE_ROWS]).drop_null().to_pylist()
        elif kinds[name] == Kind.NUMBER and whole and is_blank(column[:64]) and is_blank(column):
            kinds[name] = Kind.EMPTY
    judged, spellings = judge_columns(cells, na_values, decimal)
    for name, column in chunk.columns.items():
        is_typed = not isinstance(column, np.ndarray) or column.dtype.kind != "O"
        if is_typed and cells.get(name) and all(map(str.isdecimal, filter(None, cells[name]))):
            spellings[name] = dataclasses.replace(spellings[name], is_coded=True)
    return kinds | judged, spellings


def is_blank(column: Column) -> bool:
    if not isinstance(column, np.ndarray) and str(column.type) not in (
        "double",
        "float",
        "halffloat",
    ):
        return bool(len(column) == column.null_count > 0)
    column = as_numpy(column)
    if column.dtype.kind == "O":
        return all(value is None for value in column)
    return bool(len(column) and column.dtype.kind == "f" and np.isnan(column).all())
