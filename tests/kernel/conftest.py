import pytest

from lmsstream.kernel import recombination


@pytest.fixture
def only_reflections(monkeypatch):
    monkeypatch.setattr(recombination, "TABLEAUS", 0)
