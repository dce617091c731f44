"""Predictions as a CSV or Parquet file."""

import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from lmsstream.arrays import Floats
from lmsstream.errors import UsageError
from lmsstream.files import PathLike, replacing
from lmsstream.table.limits import MAX_LINE_BYTES

_OWN_NAME = 'predicted_(?:[^"]|"")*|pc[0-9]+'


def holds_predictions(path: PathLike) -> bool:
    """A file is known by the names of its columns, which in CSV are quoted."""
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        if file.read(4) == b"PAR1":
            return all(re.fullmatch(_OWN_NAME, name) for name in parquet.read_schema(file).names)
        file.seek(0)
        first = file.readline(MAX_LINE_BYTES).decode()
        return re.fullmatch(f'"({_OWN_NAME})"(,"({_OWN_NAME})")*\n', first) is not None
    return False


@contextlib.contextmanager
def writing(out: PathLike, names: list[str]) -> Iterator[Callable[[Floats], None]]:
    """Give a function that adds rows (n, names). In CSV a gap is `nan`, not an empty line."""
    suffix = os.path.splitext(out)[1].lower()
    if suffix not in (".csv", ".parquet"):
        raise UsageError(f"Name the output .csv or .parquet, not {os.fspath(out)}.")
    schema = pa.schema([(name, pa.float64()) for name in names])
    blank = 0

    def write(values: Floats) -> None:
        nonlocal blank
        columns = [pa.array(column, from_pandas=suffix == ".parquet") for column in values.T]
        writer.write_table(pa.table(columns, names))
        blank += int(np.isnan(values[:, 0]).sum())

    with replacing(out) as file:
        if suffix == ".csv":
            writer = csv.CSVWriter(file, schema)
        else:
            writer = parquet.ParquetWriter(file, schema, use_dictionary=False)
        with writer:
            yield write
    if blank:
        logging.getLogger("lmsstream").warning(
            "%s rows have no prediction: an input is missing, their group has no model, or they "
            "fail the model's filter and cannot be computed.",
            f"{blank:,}",
        )
