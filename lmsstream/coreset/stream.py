"""`StreamingCoreset`: a coreset of rows that arrive a chunk at a time."""

import copy
import dataclasses
import math
from typing import Any, Self

import numpy as np

from lmsstream.coreset.accumulator import Accumulator
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError, RowError, UsageError
from lmsstream.table.chunks import Chunk, ColumnChunk, is_real
from lmsstream.table.frames import FrameReader, as_column, is_empty
from lmsstream.table.identity import SourceId
from lmsstream.table.options import Options
from lmsstream.table.schema import choose_schema

WEIGHT_ARGUMENT, FOLD_ARGUMENT = "<sample_weight>", "<fold>"
_FLOAT64 = np.dtype(np.float64)


class StreamingCoreset:
    """Takes chunks through `update`, and gives the coreset of all rows so far from `result`.

    The keyword arguments are those of `compress` that concern columns and parts: `columns`,
    `exclude`, `categorical`, `weights`, `missing`, `na_values`, `folds`, `fold_by`, `by`, `method`
    and `degree`. `columns` chooses among a frame's columns, and names an array's.
    """

    def __init__(self, columns: Any = None, **options: Any) -> None:
        self._options = Options.of({"columns": columns, **options})
        if self._options.fold_rule == "blocks":
            raise UsageError(
                "Folds in blocks need the row count, which a stream lacks. "
                "Name them with update(chunk, fold=...), or use compress."
            )
        self._id = SourceId.random("stream")
        self._reader: FrameReader | None = None
        self._accumulator: Accumulator | None = None
        self._plain_shape: tuple[int] | None = None  # of a row that needs no conversion

    @property
    def n_read(self) -> int:
        """Rows taken so far, the dropped ones included."""
        return self._accumulator.n_read if self._accumulator else 0

    def update(
        self, chunk: Any, y: Any = None, sample_weight: Any = None, fold: Any = None
    ) -> Self:
        """Add the rows of a 2-D array, a pandas or Polars frame or an Arrow batch.

        `y` becomes the last column. `sample_weight` and `fold` give one value for each row, or one
        for the chunk. The rows are copied, and a chunk that is refused changes nothing.
        """
        if (
            type(chunk) is np.ndarray
            and y is None
            and sample_weight is None
            and fold is None
            and chunk.shape[1:] == self._plain_shape
            and chunk.dtype is _FLOAT64
            and len(chunk) < 65536
            and math.isfinite(np.vdot(chunk, chunk))
            and self._accumulator
            and self._accumulator.add_clean(chunk)
        ):
            return self
        if not is_empty(chunk):
            self._update(chunk, y, sample_weight, fold)
        return self

    def _update(self, data: Any, y: Any, sample_weight: Any, fold: Any) -> None:
        reader = self._reader or FrameReader(data, self._options, y)
        accumulator = copy.copy(self._accumulator) or Accumulator(self._recipe(reader, fold))
        schema = accumulator.recipe.schema
        if sample_weight is not None and schema.weights != WEIGHT_ARGUMENT:
            raise UsageError(
                f"The weights come from column {schema.weights!r}; do not pass sample_weight too."
            )
        if (fold is not None) != (schema.fold_by == FOLD_ARGUMENT):
            raise UsageError(
                "Pass fold with every chunk or with none, and not together with fold_by."
            )
        try:
            accumulator.add(self._with_arguments(reader.read(data, y), sample_weight, fold))
        except RowError as error:
            raise error.at(
                f"Row {error.row} of the chunk (row {self.n_read + error.row} of the stream)"
            ) from None
        self._reader, self._accumulator = reader, accumulator
        if reader.names == schema.numbers and not schema.labels and not schema.na_values:
            self._plain_shape = (len(reader.names),)

    def _recipe(self, reader: FrameReader, fold: Any) -> Recipe:
        schema = choose_schema(reader.kinds, reader.with_targets(self._options))
        schema = dataclasses.replace(
            schema,
            weights=schema.weights or WEIGHT_ARGUMENT,
            fold_by=schema.fold_by or (None if fold is None else FOLD_ARGUMENT),
        )
        return Recipe.of(schema, self._options)

    def _with_arguments(self, chunk: Chunk, sample_weight: Any, fold: Any) -> Chunk:
        extra = {}
        if sample_weight is not None:
            extra[WEIGHT_ARGUMENT] = _for_each_row(sample_weight, len(chunk), "sample_weight")
        if fold is not None:
            folds = extra[FOLD_ARGUMENT] = _for_each_row(fold, len(chunk), "fold")
            count = self._options.folds
            if count and not (is_real(folds) and np.isin(folds, range(count)).all()):
                raise DataError(
                    f"With folds={count}, fold must be a whole number from 0 to {count - 1}."
                )
        return (
            ColumnChunk({**chunk.columns, **extra}, len(chunk), chunk.spellings) if extra else chunk
        )

    def result(self) -> Coreset:
        """The coreset of every row so far. The stream goes on, unaffected."""
        if self._accumulator is None:
            raise DataError("There are no rows: the stream has not been given any.")
        summary = self._accumulator.summary()
        return Coreset.of(summary, [Run((self._id,), summary.n_read, self._options.changed())])


def _for_each_row(values: Any, count: int, name: str) -> Any:
    column = as_column(values)
    shape = getattr(column, "shape", None)
    if shape == ():
        return np.full(count, column)
    if len(column) != count or len(shape or "1") != 1:
        raise DataError(f"{name} must have one value for each of the chunk's {count} rows.")
    return column
