import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support import run, sample

import lmsstream
from lmsstream import StreamingCoreset, compress
from lmsstream.cli.main import main

FRAME = sample(900)


@pytest.fixture
def folder():
    for k, name in enumerate("abc"):
        FRAME[300 * k :][:300].to_csv(f"{name}.csv", index=False)
        compress(f"{name}.csv", f"{name}.npz")
    lmsstream.fit("a.npz", "y").save("m.json")
    np.savez("mine.npz", X=FRAME)
    np.savez("meta.npz", meta=np.arange(3))
    FRAME.to_parquet("mine.parquet")
    FRAME.assign(predicted_y=0).iloc[:, ::-1].to_csv("mine.csv", index=False)
    Path("mine.json").write_text('{"model": "T", "year": 1908}')
    Path("mine.svg").write_text("<svg/>")
    StreamingCoreset().update(FRAME).result().save("stream.npz")
    compress(iter([FRAME]), "chunks.npz")
    compress("c.csv", "history.npz")
    compress("b.csv", "history.npz", append=True)
    shutil.copy("c.csv", "gone.csv")
    compress("gone.csv", "gone.npz")
    os.remove("gone.csv")
    np.save("today.npy", FRAME)
    compress("today.npy", "changed.npz")
    np.save("today.npy", -FRAME)


def test_a_flag_for_one_value_is_refused_twice(folder):
    for flags in ("--by a --by b", "-o d.npz", "--header --no-header", "--folds=2 --folds 3"):
        assert (
            "given twice"
            in CliRunner().invoke(main, f"compress a.csv --out n.npz {flags}".split()).output
        )
    assert "given twice" in run("fit", "a.npz", "--model", "pca", "--model", "ols", status=2).stderr
