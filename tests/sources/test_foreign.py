"""What is not read is named, and the way on that the message gives works."""

import bz2
import json
import sqlite3
from pathlib import Path

import h5py
import numpy as np
import pyreadstat
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file
from support import assert_stands_for, run, sample

from lmsstream import DataError, compress

FRAME = sample(60)
TABLE = FRAME.to_numpy()


def libsvm(path):
    dump_svmlight_file(TABLE[:, :3], TABLE[:, 3], path, zero_based=False, comment="made up")


def packed_libsvm(path):
    libsvm("plain")
    Path(path).write_bytes(bz2.compress(Path("plain").read_bytes()))


def structs(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["rate"] = [[50.0]]
        file.create_group("trial").attrs["MATLAB_class"] = np.bytes_("struct")
        parts = [file.create_dataset(f"#refs#/{k}", data=TABLE[30 * k :][:30].T) for k in (0, 1)]
        file["trial/signal"] = np.array([[own.ref for own in parts]], h5py.ref_dtype)


def lines_of_arrays(path):
    Path(path).write_text("\n".join(map(json.dumps, TABLE.tolist())))


FILES = {
    "it's.dta": ("Stata", lambda path: FRAME.to_stata(path, write_index=False, version=114)),
    "new.dta": ("Stata", lambda path: FRAME.to_stata(path, write_index=False, version=118)),
    "t.sav": ("SPSS", lambda path: pyreadstat.write_sav(FRAME, path)),
    "t.zsav": ("SPSS", lambda path: pyreadstat.write_sav(FRAME, path, compress=True)),
    "t.por": ("SPSS", lambda path: pyreadstat.write_por(FRAME, path)),
    "t.xpt": ("SAS", lambda path: pyreadstat.write_xport(FRAME, path)),
    "t.xlsx": ("Excel", lambda path: FRAME.to_excel(path, index=False)),
    "t.svm": ("LIBSVM", libsvm),
    "t.svm.bz2": ("LIBSVM", packed_libsvm),
    "structs.mat": ("MATLAB file of struct", structs),
    "old.mat": ("MATLAB", lambda path: scipy.io.savemat(path, {"name": TABLE})),
    "t.db": ("SQLite", lambda path: FRAME.to_sql("name", sqlite3.connect(path), index=False)),
    "records.json": ("JSON document", lambda path: FRAME.to_json(path, orient="records")),
    "indented.json": ("JSON document", lambda path: FRAME.to_json(path, indent=1)),
    "arrays.jsonl": ("JSON arrays", lines_of_arrays),
}


@pytest.mark.parametrize("path", FILES)
def test_the_format_is_named_and_the_way_on_works(path):
    what, write = FILES[path]
    write(path)
    with pytest.raises(DataError, match=what) as refusal:
        compress(path)
    exec(str(refusal.value).splitlines()[1].strip(), names := {})
    assert names["coreset"].n_rows == 60
    np.testing.assert_allclose(names["coreset"].factor.mean, TABLE.mean(axis=0), 1e-9)


@pytest.mark.parametrize(
    ("start", "what"),
    [
        (bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011"), "a SAS file"),
        (bytes.fromhex("d0cf11e0a1b11ae1"), "Excel"),
        (b"RDX3\nX\n", "an R file"),
        (b'{"count": 1, "rows": [{"a": 1, "b": 2}]}', "one JSON document"),
    ],
)
def test_formats_that_are_known_by_their_start(start, what):
    Path("t").write_bytes(start)
    with pytest.raises(DataError, match=what):
        compress("t")


def test_on_a_pipe_too():
    assert (
        "LIBSVM"
        in run("compress", "-", "--out", "c.npz", input="1 1:0.5 3:2\n0 2:1\n", status=1).stderr
    )


def test_times_of_day_are_no_libsvm():
    Path("t.txt").write_text("1.5 10:30\n2.5 11:45\n4 12:00\n")
    assert compress("t.txt").rows.tolist() == [[1.5], [2.5], [4]]


def test_the_notes_beside_a_sparse_anndata_matrix_are_not_taken_for_it():
    matrix = scipy.sparse.csr_array(TABLE)
    with h5py.File("t.h5ad", "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"X/{name}"] = getattr(matrix, name)
        file["obs/counts"], file["obs/genes"], file["obsm/X_pca"] = *TABLE.T[:2], TABLE[:, 2:]
        file.create_group("var")
    with pytest.raises(DataError, match="(?s)AnnData with a sparse matrix.*read_h5ad.*`dataset`"):
        compress("t.h5ad")
    assert_stands_for(compress("t.h5ad", dataset="obsm/X_pca"), TABLE[:, 2:])
