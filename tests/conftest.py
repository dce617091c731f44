import os
import shutil
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  before netCDF4, whose own Blosc filter h5py cannot write with
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from support import sample

import lmsstream
from lmsstream.coreset import compressor

settings.register_profile(
    "quick",
    max_examples=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_sessionstart(session):
    """Compile once, before the test processes would each do so."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        import lmsstream.kernel.precompile  # noqa: F401


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_leaves(monkeypatch):
    """So that a few thousand rows make a tree."""
    monkeypatch.setattr(compressor, "LEAF_ROWS", 700)
    monkeypatch.setattr(compressor, "_GROUPED_LEAF_BYTES", 0)


@pytest.fixture(scope="session")
def long_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.h5"
    with h5py.File(path, "w") as file:
        file["t"] = np.random.default_rng(0).integers(-100, 100, (40_000_000, 2), np.int8)
    return path, lmsstream.compress(path, folds=3)


@pytest.fixture
def folder():
    """Fill the folder with tables, our own outputs, and files that only look like them."""
    frame = sample(900)
    for k, name in enumerate("abc"):
        frame[300 * k :][:300].to_csv(f"{name}.csv", index=False)
        lmsstream.compress(f"{name}.csv", f"{name}.npz")
    lmsstream.fit("a.npz", "y").save("m.json")
    np.savez("mine.npz", X=frame)
    np.savez("meta.npz", meta=np.arange(3))
    frame.to_parquet("mine.parquet")
    frame.assign(predicted_y=0).iloc[:, ::-1].to_csv("mine.csv", index=False)
    Path("mine.json").write_text('{"model": "T", "year": 1908}')
    Path("mine.svg").write_text("<svg/>")
    lmsstream.StreamingCoreset().update(frame).result().save("stream.npz")
    lmsstream.compress(iter([frame]), "chunks.npz")
    lmsstream.compress("c.csv", "history.npz")
    lmsstream.compress("b.csv", "history.npz", append=True)
    shutil.copy("c.csv", "gone.csv")
    lmsstream.compress("gone.csv", "gone.npz")
    os.remove("gone.csv")
    np.save("today.npy", frame)
    lmsstream.compress("today.npy", "changed.npz")
    np.save("today.npy", -frame)
