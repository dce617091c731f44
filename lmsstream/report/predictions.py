"""Predictions as a CSV or Parquet file."""

import contextlib
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from csv import reader
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from lmsstream.arrays import Floats
from lmsstream.errors import UsageError, listed
from lmsstream.files import PathLike, replacing
from lmsstream.table.chunks import is_text
from lmsstream.table.limits import MAX_LINE_BYTES

_PREDICTED = re.compile("predicted_.*|pc[0-9]+", re.DOTALL)
_QUOTED = '"(?:[^"]|"")*"'
_FORMULA = r"^\s*[-+=@]"  # a spreadsheet would compute such a cell
_HARMLESS = r"^\s*[-+][0-9.,]*([eE][-+]?[0-9]+)?\s*%?$"
_NOTICES = {
    "blank": "%s rows have no prediction: an input is missing, their group has no model, their "
    "levels have no known effect, or they fail the model's filter and cannot be computed.",
    "open": "%s rows have no interval: they have no weight, their model has no errors, or they "
    "break a dependency among the columns that the model's own rows had.",
    "guarded": "%s cells begin with =, +, - or @, and have a ' before that, so that no spreadsheet "
    "computes them. Parquet keeps them as they are.",
}


def has_types(out: PathLike) -> bool:
    """Tell Parquet from CSV."""
    suffix = os.path.splitext(out)[1].lower()
    if suffix not in (".csv", ".parquet"):
        raise UsageError(f"Name the output .csv or .parquet, not {os.fspath(out)}.")
    return suffix == ".parquet"


def holds_predictions(path: PathLike, keep: Collection[str] = ()) -> bool:
    """A file is known by its columns: any that would be kept again, and then ours alone."""
    names = _names_in(path)
    guarded = {*keep, *(f"'{name}" for name in keep)}
    ours = [name for name in names if name not in guarded]
    ends = {end + name.removeprefix("predicted") for name in ours for end in ("lower", "upper")}
    return bool(ours) and all(_PREDICTED.fullmatch(name) or name in ends for name in ours)


def _names_in(path: PathLike) -> list[str]:
    """In CSV, our own are quoted."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            if file.read(4) == b"PAR1":
                return list(parquet.read_schema(file).names)
            file.seek(0)
            first = file.readline(MAX_LINE_BYTES).decode()
            if re.fullmatch(f"{_QUOTED}(,{_QUOTED})*\n", first):
                return next(reader([first]))
    return []


@contextlib.contextmanager
def writing(
    out: PathLike, names: Sequence[str], keep: Sequence[str], classes: Sequence[Any] = ()
) -> Iterator[Callable[[Floats, Mapping[str, Any]], None]]:
    """Give a function that adds outputs (n, names) after the kept columns.

    A classifier's output is a place among its `classes`. In CSV a missing number is `nan`, and a
    missing label `""`, so that neither makes an empty line.
    """
    if twice := [name for name, count in Counter((*keep, *names)).items() if count > 1]:
        raise UsageError(f"With `keep`, the output would have two columns named {listed(twice)}.")
    is_parquet = has_types(out)
    counts: Counter[str] = Counter()
    header = [*keep, *names]
    if not is_parquet:
        header = _as_text(pa.array(header), Counter()).to_pylist()

    def table_of(values: Floats, kept: Mapping[str, Any]) -> Any:
        columns = [pa.array(column, from_pandas=is_parquet or bool(classes)) for column in values.T]
        if classes:
            labels = pa.array(classes).take(columns[0].cast("int64"))
            columns = [labels if is_parquet else _filled(labels)]
        columns = [*kept.values(), *columns]
        return pa.table(
            columns if is_parquet else [_as_text(own, counts) for own in columns], header
        )

    def write(values: Floats, kept: Mapping[str, Any]) -> None:
        table = table_of(values, kept)
        if is_parquet and not writers:
            words = [field.name for field in table.schema if is_text(field.type)]
            own = parquet.ParquetWriter(file, table.schema, use_dictionary=words)
            writers.append(stack.enter_context(own))
        if is_parquet:
            writers[0].write_table(table)
        else:
            csv.write_csv(table, file, csv.WriteOptions(include_header=not writers))
            writers[:] = [file]
        is_blank = np.isnan(values[:, 0])
        counts["blank"] += int(is_blank.sum())
        if names[-1].startswith("upper_"):
            counts["open"] += int((np.isnan(values[:, -1]) & ~is_blank).sum())

    writers: list[Any] = []
    with replacing(out) as file, contextlib.ExitStack() as stack:
        yield write
        if not writers:
            write(np.empty((0, len(names))), dict.fromkeys(keep, pa.array([], pa.string())))
    for kind, count in (+counts).items():
        logging.getLogger("lmsstream").warning(_NOTICES[kind], f"{count:,}")


def _filled(labels: Any) -> Any:
    if is_text(labels.type):
        return labels.fill_null("")
    return labels.cast("string").fill_null("nan") if labels.null_count else labels


def _as_text(cells: Any, counts: Counter[str]) -> Any:
    """Keep a cell of text from being a spreadsheet's formula."""
    if not is_text(cells.type):
        return cells
    looks, is_number = (compute.match_substring_regex(cells, own) for own in (_FORMULA, _HARMLESS))
    is_formula = compute.and_not(looks, is_number)
    if not (count := compute.sum(is_formula).as_py()):
        return cells
    counts["guarded"] += count
    return compute.if_else(is_formula, compute.utf8_replace_slice(cells, 0, 0, "'"), cells)
