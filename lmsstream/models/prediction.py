"""Any source through a model, a chunk at a time."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import UsageError
from lmsstream.files import PathLike, check_output, replacing
from lmsstream.models.equation import Equation
from lmsstream.models.model import Model, load_model
from lmsstream.pipeline.compression import Progress
from lmsstream.pipeline.inputs import Inputs
from lmsstream.sources.opening import locations_of, open_sources
from lmsstream.table.blocks import to_block
from lmsstream.table.chunks import Chunk
from lmsstream.table.gaps import check_block
from lmsstream.table.options import Options

_PARTITION_ROWS, _CHUNK_NUMBERS = 1 << 18, 1 << 20


def predict(
    model: Model | PathLike,
    source: Any,
    out: PathLike,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> int:
    """Write one row of predictions for each row of `source`, as CSV or Parquet. Gives their count.

    The keyword arguments are `compress`'s for reading. `Model.predict` gives an array instead.
    """
    import pyarrow as pa

    locations = locations_of(source, allow_repeats=True)
    check_output(
        out, [*([] if isinstance(model, Model) else [model]), *(at.path for at in locations or ())]
    )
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
    na_values = (*equation.schema.na_values, *Options.of(given).na_values)
    schema = dataclasses.replace(equation.schema, na_values=na_values)
    inputs = Inputs.holding(
        open_sources(source, Options.of(given | {"na_values": na_values})), schema
    )
    if not schema.needed:
        raise UsageError("The model has no features: its prediction is its intercept.")
    share = 0.0

    def take(chunk: Chunk, done: int) -> None:
        block = to_block(chunk, schema)
        check_block(block, schema, refuse_gaps=False)
        emit(equation(block), share)

    for partition in inputs.partitions(_PARTITION_ROWS):
        if not partition.provisional:
            partition.feed(
                take, max(_CHUNK_NUMBERS // (len(schema.needed) + len(equation.names)), 1)
            )
            share += partition.share
