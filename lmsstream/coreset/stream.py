"""`StreamingCoreset`: a coreset of rows that arrive a chunk at a time."""

import copy
import dataclasses
import math
from typing import Any, Self

import numpy as np

from lmsstream.coreset.accumulator import Accumulator
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError, RowError, UsageError
from lmsstream.forks import Lock
from lmsstream.table.chunks import Chunk, ColumnChunk, is_real
from lmsstream.table.frames import FrameReader, as_column, is_empty
from lmsstream.table.identity import STREAM_NAME, SourceId
from lmsstream.table.options import Options, as_tokens
from lmsstream.table.schema import FOLD_ARGUMENT, WEIGHT_ARGUMENT, choose_schema
from lmsstream.table.spelling import units_of

_FLOAT64 = np.dtype(np.float64)


class StreamingCoreset:
    """Takes chunks through `update`, and gives the coreset of all rows so far from `result`.

    The keyword arguments are those of `compress` that concern columns and parts: `columns`,
    `exclude`, `categorical`, `weights`, `missing`, `na_values`, `keep_values`, `folds`, `fold_by`,
    `by`, `method` and `degree`. `columns` chooses among a frame's columns, and names an array's.
    Threads may share one: their chunks are taken one at a time.
    """

    def __init__(self, columns: Any = None, **options: Any) -> None:
        self._options = Options.of({"columns": columns, **options})
        if self._options.fold_rule == "blocks":
            raise UsageError(
                "Folds in blocks need the row count, which a stream lacks. "
                "Name them with update(chunk, fold=...), or use compress."
            )
        self._id = SourceId.random(STREAM_NAME)
        self._lock = Lock()
        self._reader: FrameReader | None = None
        self._accumulator: Accumulator | None = None
        self._plain_shape: tuple[int] | None = None  # of a row that needs no conversion

    @property
    def n_read(self) -> int:
        """Rows taken so far, the dropped ones included."""
        with self._lock.held:
            return self._accumulator.n_read if self._accumulator else 0

    def update(
        self, chunk: Any, y: Any = None, sample_weight: Any = None, fold: Any = None
    ) -> Self:
        """Add the rows of a 2-D array, a pandas or Polars frame or an Arrow batch.

        `y` becomes the last column. `sample_weight` and `fold` give one value for each row, or one
        for the chunk. The rows are copied, and a chunk that is refused changes nothing.
        """
        with self._lock.held:
            is_taken = (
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
            )
            if not is_taken and not is_empty(chunk):
                self._update(chunk, y, sample_weight, fold)
        return self

    def _update(self, data: Any, y: Any, sample_weight: Any, fold: Any) -> None:
        reader = self._reader or FrameReader(data, self._options, y)
        accumulator = copy.copy(self._accumulator) or Accumulator(self._recipe(reader, fold))
        schema, before = accumulator.recipe.schema, accumulator.n_read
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
                f"Row {error.row} of the chunk (row {before + error.row} of the stream)"
            ) from None
        self._reader, self._accumulator = reader, accumulator
        if reader.names == schema.numbers and not schema.labels and not schema.na_values:
            self._plain_shape = (len(reader.names),)

    def _recipe(self, reader: FrameReader, fold: Any) -> Recipe:
        schema = choose_schema(reader.kinds, reader.with_targets(self._options))
        schema = dataclasses.replace(
            schema,
            targets=reader.targets,
            units=units_of(reader.spellings, reader.kinds, schema),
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

    def result(self, keep_values: Any = None) -> Coreset:
        """The coreset of every row so far. The stream goes on, unaffected.

        A number that looks like a gap mark is refused, unless it is in `keep_values`.
        """
        summary = self._summary().keeping(() if keep_values is None else as_tokens(keep_values))
        summary.require_no_marks(
            "For a stream: StreamingCoreset(na_values={COLUMN: TOKEN}) from its first row on, or "
            "result(keep_values={COLUMN: TOKEN})."
        )
        return self._coreset(summary)

    def result_as_given(self) -> Coreset:
        """With every number taken for data, as scikit-learn takes it."""
        return self._coreset(self._summary())

    def _summary(self) -> Summary:
        with self._lock.held:
            snapshot = copy.copy(self._accumulator)
        if snapshot is None:
            raise DataError("There are no rows: the stream has not been given any.")
        return snapshot.summary()

    def _coreset(self, summary: Summary) -> Coreset:
        return Coreset.of(summary, [Run((self._id,), summary.n_read, self._options.changed())])

    def __getstate__(self) -> dict[str, Any]:
        """Without the spare room in the buffers, so that a copy shares none with this one."""
        with self._lock.held:
            accumulator = self._accumulator and self._accumulator.trimmed()
            return vars(self) | {"_accumulator": accumulator, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())


def _for_each_row(values: Any, count: int, name: str) -> Any:
    column = as_column(values)
    shape = getattr(column, "shape", None)
    if shape == ():
        return np.full(count, column)
    if len(column) != count or len(shape or "1") != 1:
        raise DataError(f"{name} must have one value for each of the chunk's {count} rows.")
    return column
