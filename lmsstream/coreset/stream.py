"""`StreamingCoreset`: a coreset of rows that arrive a chunk at a time."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from lmsstream.coreset.compressor import Leaves
from lmsstream.coreset.forgetter import reducer_for
from lmsstream.coreset.notices import Notices
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.reducer import Accumulator
from lmsstream.coreset.steps import Joiner
from lmsstream.coreset.timeline import Kept
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError, NotExactError, RowError, UsageError
from lmsstream.forks import Lock
from lmsstream.table.choosing import choose_columns
from lmsstream.table.chunks import Chunk, Column, is_real
from lmsstream.table.date_orders import Evidence, with_date_orders
from lmsstream.table.frames import ChunkReader, as_column, is_empty, is_sparse
from lmsstream.table.identity import STREAM_NAME, SourceId
from lmsstream.table.modelling import asks_for_effects
from lmsstream.table.options import Options
from lmsstream.table.prepare import Position
from lmsstream.table.spec import FOLD_ARGUMENT, WEIGHT_ARGUMENT
from lmsstream.table.spelling import units_of
from lmsstream.table.tokens import as_tokens

_FLOAT64 = np.dtype(np.float64)


class StreamingCoreset:
    """Takes chunks through `update`, and gives the coreset of all rows so far from `result`.

    The keyword arguments are those of `compress` that concern columns and parts: `columns`,
    `exclude`, `categorical`, `derive`, `where`, `formula`, `date_order`, `weights`, `freq_weights`,
    `missing`, `na_values`, `keep_values`, `folds`, `fold_by`, `by`, `method`, `degree`,
    `time`, `window`, `step` and `half_life`.
    `columns` chooses among a frame's columns, and names an array's. Threads may share one: their
    chunks are taken one at a time.
    """

    def __init__(self, columns: Any = None, **options: Any) -> None:
        self._options = Options.of({"columns": columns, **options})
        if self._options.spec.fold_rule == "blocks":
            raise UsageError(
                "Folds in blocks need the row count, which a stream lacks. "
                "Name them with update(chunk, fold=...), or use compress."
            )
        if asks_for_effects(self._options.spec):
            raise NotExactError(
                "Effects are found in one pass and taken out in another, but a stream sees each "
                "row once. Save the rows and use compress; or keep one factor with `by`."
            )
        if self._options.max_rows:
            raise UsageError("A stream takes every row that it is given, so it has no `max_rows`.")
        self._id = SourceId.random(STREAM_NAME)
        self._lock = Lock()
        self._reader: ChunkReader | None = None
        self._accumulator: Accumulator[Any] | None = None
        self._joiner = Joiner()
        self._notices = Notices()
        self._plain_shape: tuple[int] | None = None  # of a row that needs no conversion

    @property
    def n_read(self) -> int:
        """The rows taken so far, the dropped ones included."""
        with self._lock.held:
            return self._accumulator.n_read if self._accumulator else 0

    def update(
        self, chunk: Any, y: Any = None, sample_weight: Any = None, fold: Any = None
    ) -> Self:
        """Add the rows of a 2-D array, dense or sparse, a pandas or Polars frame or an Arrow batch.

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
                and self._accumulator
                and self._accumulator.buffer.add_clean(chunk)
            )
            if not is_taken and not is_empty(chunk):
                self._update(chunk, y, sample_weight, fold)
        return self

    def _update(self, data: Any, y: Any, sample_weight: Any, fold: Any) -> None:
        reader = self._reader or ChunkReader(data, self._options, y)
        held = self._accumulator
        accumulator = held.snapshot() if held else self._start(reader, data, y, fold)
        spec = accumulator.reducer.spec
        before = accumulator.n_read
        if sample_weight is not None and spec.weights != WEIGHT_ARGUMENT:
            raise UsageError(f"The weights are column {spec.weights!r}, so pass no sample_weight.")
        if (fold is not None) != (spec.fold_by == FOLD_ARGUMENT):
            raise UsageError("Pass fold with every chunk or with none, and never with `fold_by`.")
        chunks: Iterable[Chunk] = reader.chunks(data, y)
        if is_sparse(data):
            count = data.shape[0]
        else:
            chunks = list(chunks)
            count = len(chunks[0])
        arguments = self._arguments(count, sample_weight, fold)
        try:
            for chunk in chunks:
                rows = slice(done := accumulator.n_read - before, done + len(chunk))
                accumulator.add(chunk.with_columns({k: own[rows] for k, own in arguments.items()}))
        except RowError as error:
            place = f"Row {error.row - before} of the chunk (row {error.row} of the stream)"
            raise error.at(place) from None
        if spec.forgetting and len(accumulator.tree.nodes) > 1:
            accumulator.close_tree()
        accumulator.buffer.release()
        self._reader, self._accumulator = reader, accumulator
        if spec.takes_just(reader.names) and not spec.na_values:
            self._plain_shape = (len(reader.names),)

    def _start(self, reader: ChunkReader, data: Any, y: Any, fold: Any) -> Accumulator[Any]:
        spec = choose_columns(
            reader.with_targets(self._options.spec), reader.kinds, [reader.spellings]
        )

        def evidence(name: str) -> list[Evidence]:
            cells = (chunk.columns[name] for chunk in reader.chunks(data, y))
            return [Evidence(reader.kinds[name], reader.spellings.get(name), cells)]

        spec = dataclasses.replace(
            with_date_orders(spec, evidence, self._options.date_order),
            targets=reader.targets,
            units=units_of(reader.spellings, reader.kinds, spec.read_as_numbers),
            weights=spec.weights or WEIGHT_ARGUMENT,
            fold_by=spec.fold_by or (None if fold is None else FOLD_ARGUMENT),
        )
        return Accumulator.of(reducer_for(spec, Leaves.STREAMED), Position())

    def _arguments(self, rows: int, sample_weight: Any, fold: Any) -> dict[str, Column]:
        columns = {}
        if sample_weight is not None:
            columns[WEIGHT_ARGUMENT] = _for_each_row(sample_weight, rows, "sample_weight")
        if fold is not None:
            folds = columns[FOLD_ARGUMENT] = _for_each_row(fold, rows, "fold")
            count = self._options.spec.folds
            if count and not (is_real(folds) and np.isin(folds, range(count)).all()):
                raise DataError(f"With folds={count}, fold must be one of 0 to {count - 1}.")
        return columns

    def result(self, keep_values: Any = None) -> Coreset:
        """Give the coreset of every row so far. The stream goes on, unaffected.

        A number that looks like a gap mark is refused, unless it is in `keep_values`.
        """
        coreset = self._coreset(self._root())
        self._notices.give(coreset.node)
        return coreset.keeping(
            as_tokens(keep_values),
            "For a stream: StreamingCoreset(na_values={COLUMN: TOKEN}) from its first row on, or "
            "result(keep_values={COLUMN: TOKEN}).",
        )

    def result_as_given(self, after: Coreset | None = None) -> Coreset:
        """Give the coreset with every number taken for data, as scikit-learn takes it.

        `after` is the coreset of earlier rows, from a stream of the same columns, whose identity
        the result keeps.
        """
        if after is None:
            return self._coreset(self._root())
        node = after.node.join(self._root())
        return Coreset.of(node, [dataclasses.replace(after.runs[0], n_read=node.n_read)])

    def _root(self) -> Any:
        with self._lock.held:
            snapshot = self._accumulator and self._accumulator.snapshot()
            if snapshot and snapshot.reducer.spec.forgetting:
                # It is asked often, and each row should be reduced only once.
                snapshot.close_leaf()
                snapshot.close_tree()
                snapshot.buffer.release()
                self._accumulator = snapshot.snapshot()
        if snapshot is None:
            raise DataError("There are no rows: the stream has not been given any.")
        return snapshot.root()

    def _coreset(self, kept: Kept) -> Coreset:
        run = Run((self._id,), kept.n_read, self._options.changed())
        return Coreset.of(kept, [run], joiner=self._joiner).with_rows()

    def __getstate__(self) -> dict[str, Any]:
        """The buffer's spare room is left out, so that a copy shares none with this stream."""
        with self._lock.held:
            state = vars(self) | {"_lock": Lock()}
            if own := self._accumulator:
                state["_accumulator"] = dataclasses.replace(own, buffer=own.buffer.trimmed())
            return state


def _for_each_row(values: Any, count: int, name: str) -> Any:
    column = as_column(values)
    shape = getattr(column, "shape", None)
    if shape == ():
        return np.full(count, column)
    if len(column) != count or len(shape or ()) > 1:
        raise DataError(f"{name} must have one value for each of the chunk's {count} rows.")
    return column
