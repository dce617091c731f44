"""Every row is counted once: in appends and merges."""

import os
import socket

import h5py
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from support import assert_stands_for, sample, write

from lmsstream import DataError, compress, load, merge, verify
from lmsstream.sources.location import Location

FRAME = sample(1500)
TABLE = FRAME.to_numpy()
NAMES = ["d.csv", "d.csv.gz", "d.parquet", "d.npy", "d.h5", "d.zarr"]


@pytest.mark.parametrize("change", ["grown", "corrected", "replaced"])
@pytest.mark.parametrize("name", NAMES)
def test_a_source_that_changed_under_its_name_is_refused(name, change):
    old = compress(write(name, TABLE[:1000]), "c.npz")
    corrected = TABLE[:1000] + (np.arange(1000) == 500)[:, None]
    new = {"grown": TABLE, "corrected": corrected, "replaced": TABLE[1000:]}[change]
    write(name, new)
    with pytest.raises(DataError, match=f"{name} was read before.*`allow_repeats"):
        compress(os.path.abspath(name), "c.npz", append=True)
    with pytest.raises(DataError, match=f"{name} was read before"):
        merge([old, compress(name)])
    assert load("c.npz") == old
    both = compress(name, "c.npz", append=True, allow_repeats=True)
    assert_stands_for(both, np.vstack([TABLE[:1000], new]))


@pytest.mark.parametrize("name", NAMES)
def test_a_source_that_grew_and_was_renamed_or_converted_is_known_by_its_rows(name):
    old = compress(write("log.csv", TABLE[:1000]), "c.npz")
    with pytest.raises(DataError, match="begins with the same rows as log.csv"):
        compress(write(name, TABLE), "c.npz", append=True)
    with pytest.raises(DataError, match="begins with the same rows"):
        merge([compress(name), old])


def test_the_same_name_elsewhere_is_another_source(monkeypatch):
    first = compress(write("d.csv", TABLE[:500]))
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    second = compress(write("d.csv", TABLE[500:1000]))
    write("other/d.csv", TABLE[1000:])
    monkeypatch.chdir("other")
    assert_stands_for(merge([first, second, compress("d.csv")]), TABLE)


@pytest.mark.parametrize("ends", ["gaps", "rows"])
@pytest.mark.parametrize("name", ["d.npy", "d.zarr"])
def test_files_that_share_only_their_ends_are_both_read(name, ends):
    table = np.random.default_rng(0).normal(size=(200_000 if name == "d.npy" else 3000, 2))
    if ends == "gaps":
        table[: len(table) // 3] = table[-len(table) // 3 :] = np.nan
    other = table.copy()
    other[len(table) // 2 + 77, 1] += 1
    first = compress(write(f"1{name}", table), "c.npz")
    both = compress(write(f"2{name}", other), "c.npz", append=True)
    assert both.runs[0].sources[0].key == both.runs[1].sources[0].key
    assert both.n_rows == 2 * first.n_rows == compress([f"1{name}", f"2{name}"]).n_rows


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(1, 3000), st.sampled_from([None, 3]))
def test_a_trace_is_the_same_however_the_rows_are_reduced(seed, width, n, folds):
    table = np.random.default_rng(seed).normal(size=(n, width))
    table[1::7, 0] = np.nan
    write("d.npy", table)
    traces = {
        compress("d.npy", folds=folds, method=method).runs[0].sources[0].trace
        for method in ("rows", "sketch")
    }
    assert len(traces) == 1 and traces.pop().n_read == n


def test_days_of_small_counts_with_equal_sums_are_not_copies():
    rng = np.random.default_rng(0)
    counts = rng.poisson(12, 24)
    days = [np.c_[np.arange(24), rng.permutation(counts)] for _ in range(20)]
    paths = [write(f"days/{k}.npy", day) for k, day in enumerate(days)]
    assert_stands_for(compress(paths), np.vstack(days))


def test_a_run_resumes_where_its_output_lies_among_its_sources(small_leaves, caplog):
    table = np.tile(TABLE, (4, 1))
    write("d/t.npy", table)

    def stop(rows, share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compress("d/*", "d/parts.npz", workers=1, progress=stop)
    assert_stands_for(compress("d/*", "d/parts.npz"), table)
    assert "Resuming" in caplog.text and verify("d/parts.npz", "d")


def test_other_arrays_of_one_file_are_other_sources():
    with h5py.File("d.h5", "w") as file:
        file["train"], file["test"] = TABLE[:1000], TABLE[1000:]
    assert_stands_for(merge([compress("d.h5", dataset=name) for name in ("train", "test")]), TABLE)


def test_an_open_array_is_the_file_that_holds_it():
    compress(zarr.open(write("d.zarr", TABLE[:1000])), "c.npz")
    with pytest.raises(DataError, match="was read before"):
        compress(zarr.open(write("d.zarr", TABLE)), "c.npz", append=True)


def test_appending_reads_each_new_file_a_fixed_number_of_times(monkeypatch):
    rng, reads, read = np.random.default_rng(0), [], Location.read
    for folder, rows in (("old", 30), ("new", 60)):
        for k in range(20):
            write(f"{folder}/{k}.npy", rng.normal(size=(rows + k, 2)))
    monkeypatch.setattr(Location, "read", lambda *args: reads.append(1) or read(*args))
    compress("old", "c.npz")
    alone = len(reads)
    compress("new", "c.npz", append=True)
    assert len(reads) == 2 * alone


def test_selections_merge_where_they_share_no_group():
    frame = FRAME.assign(g=np.arange(1500) % 3, a=FRAME.a.mask(FRAME.index == 7))
    frame.to_csv("d.csv", index=False)
    whole = compress("d.csv", by="g")
    both = merge([whole.select(2), whole.select([0, 1])])
    assert both == whole and both.n_dropped == 1 and verify(both, "d.csv")
    frame.assign(y=-frame.y).to_csv("e.csv", index=False)
    other = compress("e.csv", by="g")
    assert merge([whole.select(2), other, whole.select([0, 1])]) == merge([whole, other])
    assert verify(merge([whole.select(0), other.select(1)]), ["d.csv", "e.csv"])
    merge([whole.select(0), other.select(1)]).save("c.npz")
    assert merge(["c.npz", whole.select(1)]).n_rows == 1498
    with pytest.raises(DataError, match="counted twice"):
        merge(["c.npz", whole.select([0, 2])])


@pytest.mark.parametrize("kind", ["virtual", "link"])
def test_a_run_starts_afresh_where_a_linked_file_has_changed(kind, small_leaves, caplog):
    table = np.tile(TABLE, (10, 1))
    write("part.h5", table)
    with h5py.File("main.h5", "w") as file:
        if kind == "link":
            file["X"] = h5py.ExternalLink("part.h5", "X")
        else:
            layout = h5py.VirtualLayout(table.shape, "f8")
            layout[:] = h5py.VirtualSource("part.h5", "X", table.shape)
            file.create_virtual_dataset("X", layout)

    def stop(rows, share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compress("main.h5", "c.npz", workers=1, progress=stop)
    write("part.h5", 5 * table)
    assert_stands_for(compress("main.h5", "c.npz"), 5 * table)
    assert "Starting afresh" in caplog.text
