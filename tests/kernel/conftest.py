import pytest

from lmsstream.kernel import recombination
from lmsstream.kernel.elimination import carve_workspace, eliminate
from lmsstream.kernel.jit import FLOAT, FLOATS, INTS, MATRIX, entry
from lmsstream.kernel.simd import address


@pytest.fixture(scope="session")
def by_reflections():
    """It has the arguments of the compiled elimination, but never tries the tableau."""

    @entry(MATRIX, FLOATS, FLOAT, FLOATS, INTS)
    def careful(points, old, tolerance, new, table):
        work = carve_workspace(table)
        return eliminate(
            address(points), address(old), old.size, tolerance, True, address(new), work
        )

    return careful


@pytest.fixture
def only_reflections(by_reflections, monkeypatch):
    monkeypatch.setattr(recombination, "_eliminate", by_reflections)
