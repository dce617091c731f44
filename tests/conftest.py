import os

import hdf5plugin  # noqa: F401  before netCDF4, whose own Blosc filter h5py cannot write with
import pytest
from hypothesis import HealthCheck, settings

from lmsstream.coreset import recipe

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
    monkeypatch.setattr(recipe, "LEAF_ROWS", 700)
    monkeypatch.setattr(recipe, "_GROUPED_LEAF_BYTES", 0)
