"""Arrow on a pipe, and Python objects that give it."""

import io
import itertools
import os
import signal
import sqlite3
import subprocess

import adbc_driver_sqlite.dbapi
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from support import COMMAND, arrow_stream, assert_holds_frame, close, sample, wait_for

from lmsstream import DataError, UsageError, compress, fit, load, verify

pytestmark = pytest.mark.usefixtures("small_leaves")
FRAME = sample()
TABLE = pa.table(FRAME)


class Bare:
    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.to_reader(400).__arrow_c_stream__()


def relation():
    connection = duckdb.connect()
    connection.register("rows", TABLE)
    return connection, connection.sql("SELECT * FROM rows")


def cursor():
    connection = adbc_driver_sqlite.dbapi.connect(":memory:")
    own = connection.cursor()
    own.adbc_ingest("rows", TABLE)
    own.execute("SELECT * FROM rows")
    return connection, own


def dataset():
    FRAME.to_parquet("t.parquet", row_group_size=400)
    return None, pyarrow.dataset.dataset("t.parquet")


OBJECTS = {
    "the protocol alone": lambda: (None, Bare()),
    "a reader": lambda: (None, TABLE.to_reader(400)),
    "a relation": relation,
    "a query's result": lambda: (None, relation()[0].execute("SELECT * FROM rows")),
    "a cursor": cursor,
    "a dataset": dataset,
    "a scanner": lambda: (None, dataset()[1].scanner()),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_whatever_gives_arrow_is_read(name):
    _connection, given = OBJECTS[name]()
    coreset = compress(given)
    assert_holds_frame(coreset, FRAME)
    _again, given = OBJECTS[name]()
    assert verify(coreset, given)


def test_a_stream_is_read_only_as_far_as_it_is_wanted():
    taken = itertools.count()
    batches = ((next(taken) and None) or TABLE.to_batches()[0] for _ in itertools.count())
    assert (
        compress(pa.RecordBatchReader.from_batches(TABLE.schema, batches), max_rows=7000).n_rows
        == 7000
    )
    assert next(taken) == 3


def test_a_query_that_fails_part_of_the_way_is_an_error():
    query = "SELECT range AS a, if(range = 300000, error('boom'), 1) AS b FROM range(400000)"
    with pytest.raises(DataError, match="boom"):
        compress(duckdb.sql(query), method="sketch")


def test_a_cursor_without_arrow_gets_a_way_on():
    with pytest.raises(UsageError, match="read_sql"):
        compress(sqlite3.connect(":memory:").execute("SELECT 1, 2"))


def piped(data, *flags):
    command = [*COMMAND, "compress", "-", "--out", "c.npz", *flags]
    return subprocess.run(command, input=data, capture_output=True)


def feather(writer):
    writer(sink := io.BytesIO())
    return sink.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        arrow_stream(FRAME, 100),
        arrow_stream(FRAME[:1000]) + arrow_stream(TABLE[1000:]),
        feather(FRAME.to_feather),
        feather(pl.from_pandas(FRAME).write_ipc),
    ],
    ids=["a stream", "two streams", "Feather", "Polars' Feather"],
)
def test_arrow_on_a_pipe(data):
    assert piped(data).returncode == 0
    assert_holds_frame(load("c.npz"), FRAME)


def test_two_feather_files_on_a_pipe_are_not_taken_for_the_first():
    done = piped(2 * feather(FRAME.to_feather))
    assert done.returncode == 1 and b"several Feather files" in done.stderr


def test_the_batches_before_a_cut_are_published():
    done = piped(arrow_stream(FRAME, 1000)[:-500])
    assert done.returncode == 1 and b"Cannot read standard input" in done.stderr
    assert_holds_frame(load("c.npz"), FRAME[:2000])


@pytest.mark.parametrize("form", ["Arrow", "JSON Lines"])
def test_a_live_pipe_is_published_as_it_arrives_and_ends_at_a_signal(form):
    lines = FRAME[:1000].to_json(orient="records", lines=True).encode() + b'{"a": 1'
    command = [*COMMAND, "compress", "-", "--out", "c.npz", "--checkpoint-every", "0.1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(arrow_stream(FRAME[:2000], 1000)[:-500] if form == "Arrow" else lines)
        process.stdin.flush()
        wait_for(lambda: os.path.exists("c.npz"))
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    assert_holds_frame(load("c.npz"), FRAME[:1000])


def test_feather_has_labels_and_names_the_row_of_a_fault():
    frame = FRAME.assign(g=np.array(["p", "q", "r"])[np.arange(3000) % 3]).astype({"g": "category"})
    frame.to_feather("t.feather", chunksize=300)
    close(
        fit("t.feather", formula="y ~ a * g").coefficients,
        [*fit(frame, formula="y ~ a * g").coefficients.values()],
        1e-9,
    )
    frame.loc[2345, "b"] = np.inf
    frame.to_feather("t.feather", chunksize=300)
    with pytest.raises(DataError, match="t.feather, row 2345, column 'b'"):
        compress("t.feather")
