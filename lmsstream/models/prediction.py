"""Any source through a model, a chunk at a time."""

import contextlib
import dataclasses
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import UsageError
from lmsstream.files import PathLike, check_output, replacing, require_own_kind
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.selection import Selection
from lmsstream.models.equation import Equation
from lmsstream.models.model import Model, load_model
from lmsstream.pipeline.compression import Progress
from lmsstream.pipeline.inputs import Inputs
from lmsstream.sources.listing import locations_of
from lmsstream.sources.opening import open_sources
from lmsstream.table.blocks import to_block
from lmsstream.table.chunks import Chunk
from lmsstream.table.gaps import screen
from lmsstream.table.limits import MAX_LINE_BYTES
from lmsstream.table.marks import Extent, Extents, added, extents_of, require_no_marks
from lmsstream.table.options import Options
from lmsstream.table.tokens import require_known_columns

_PARTITION_ROWS, _CHUNK_NUMBERS = 1 << 18, 1 << 20
_OWN_NAME = 'predicted_(?:[^"]|"")*|pc[0-9]+'
_FEWEST_JUDGED = 30  # among fewer rows, a positive number that stands apart proves nothing


def predict(
    model: Model | PathLike,
    source: Any,
    out: PathLike,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> int:
    """Write one row of predictions for each row of `source`, as CSV or Parquet. Gives their count.

    The keyword arguments are `compress`'s for reading. `Model.predict` gives an array instead.
    Without `overwrite`, only earlier predictions are replaced.
    """
    import pyarrow as pa

    earlier = out if _holds_predictions(out) else None
    locations = locations_of(source, allow_repeats=True, own_output=earlier)
    check_output(
        out, [*([] if isinstance(model, Model) else [model]), *(at.path for at in locations or ())]
    )
    if not overwrite:
        require_own_kind(out, "a file of predictions", _holds_predictions)
    equation = Equation((model if isinstance(model, Model) else load_model(model)).to_dict())
    rows = blank = 0
    with _writer(out, equation.names) as (writer, nulls):

        def write(values: Floats, share: float) -> None:
            nonlocal rows, blank
            writer.write_table(
                pa.table(
                    [pa.array(column, from_pandas=nulls) for column in values.T], equation.names
                )
            )
            rows, blank = rows + len(values), blank + int(np.isnan(values[:, 0]).sum())
            if progress:
                progress(rows, share)

        _stream(equation, locations or source, options, write)
    if blank:
        logging.getLogger("lmsstream").warning(
            "%s rows have no prediction: an input is missing, or their group has no model.",
            f"{blank:,}",
        )
    return rows


def _holds_predictions(path: PathLike) -> bool:
    """By the names of its columns, which in CSV are quoted."""
    from pyarrow import parquet

    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        if file.read(4) == b"PAR1":
            names = parquet.read_schema(file).names
            return all(re.fullmatch(_OWN_NAME, name) for name in names)
        file.seek(0)
        first = file.readline(MAX_LINE_BYTES).decode()
        return re.fullmatch(f'"({_OWN_NAME})"(,"({_OWN_NAME})")*\n', first) is not None
    return False


@contextlib.contextmanager
def _writer(out: PathLike, names: list[str]) -> Iterator[tuple[Any, bool]]:
    """With whether gaps are nulls. In CSV they are `nan`, as readers pass over an empty line."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    suffix = os.path.splitext(out)[1].lower()
    if suffix not in (".csv", ".parquet"):
        raise UsageError(f"Name the output .csv or .parquet, not {os.fspath(out)}.")
    schema = pa.schema([(name, pa.float64()) for name in names])
    with replacing(out) as file:
        writer = (
            csv.CSVWriter(file, schema)
            if suffix == ".csv"
            else parquet.ParquetWriter(file, schema, use_dictionary=False)
        )
        with writer:
            yield writer, suffix == ".parquet"


def predict_all(report: Mapping[str, Any], data: Any, options: dict[str, Any]) -> Floats:
    equation = Equation(report)
    if isinstance(data, list) and data and isinstance(data[0], list | tuple):
        data = np.array(data, object if equation.schema.labels else None)
    if isinstance(data, np.ndarray) and data.shape[1:] == (len(equation.schema.needed),):
        by = [equation.schema.by] if equation.schema.by else []
        options = {"names": [*equation.schema.columns, *by], **options}
    found = [np.empty((0, len(equation.names)))]
    _stream(equation, data, options, lambda values, _: found.append(values))
    values = np.concatenate(found)
    return (
        values[:, 0] if isinstance(report["target"], str) and report["model"] != "pca" else values
    )


def _stream(
    equation: Equation, source: Any, given: dict[str, Any], emit: Callable[[Floats, float], None]
) -> None:
    if not equation.names:
        raise UsageError("No group of this model was fitted.")
    own = Options.of(given)
    schema = dataclasses.replace(
        equation.schema,
        na_values=(*equation.schema.na_values, *own.na_values),
        keep_values=(*equation.schema.keep_values, *own.keep_values),
    )
    sources = open_sources(
        source, dataclasses.replace(own, na_values=schema.na_values, keep_values=schema.keep_values)
    )
    require_known_columns((*own.na_values, *own.keep_values), sources[0].kinds)
    inputs = Inputs.holding(sources, schema)
    if not schema.needed:
        raise UsageError("The model has no features: its prediction is its intercept.")
    share, rows = 0.0, 0
    extents: Extents = {}

    def take(chunk: Chunk, done: int) -> None:
        nonlocal extents, rows
        block = to_block(chunk, schema)
        used, bounds = screen(block, schema, refuse_gaps=False)[0], Bounds(len(schema.numbers))
        bounds.include(Selection(block.values, used))
        extents = added(
            extents, extents_of(schema.numbers, block.values, used, bounds.low, bounds.high)
        )
        rows += len(block)
        emit(equation(block), share)

    for partition in inputs.partitions(_PARTITION_ROWS):
        if not partition.provisional:
            partition.feed(
                take, max(_CHUNK_NUMBERS // (len(schema.needed) + len(equation.names)), 1)
            )
            share += partition.share
    _require_measurements(extents, rows, equation.centre(), schema.keep_values)


def _require_measurements(
    extents: Extents, rows: int, centre: Mapping[str, float], keep_values: tuple[str, ...]
) -> None:
    """A column that holds nothing but a negative mark is judged against the model's own rows."""
    judged = {}
    for name, extent in extents.items():
        is_negative = min(extent.marks, default=0) < 0
        if is_negative and extent.low > extent.high and name in centre:
            extent += Extent(centre[name], centre[name])
        if is_negative or rows >= _FEWEST_JUDGED:
            judged[name] = extent
    require_no_marks(judged, keep_values)
