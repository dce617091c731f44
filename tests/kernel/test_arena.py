"""Compiled code checks no index, so every buffer is given guard words."""

from itertools import pairwise

import numpy as np
import pytest
from hard_cases import CASES
from support import assert_stands_for

import lmsstream
from lmsstream.kernel import arena
from lmsstream.kernel.booster import boost
from lmsstream.kernel.deviations import Deviations
from lmsstream.kernel.layouts import Metric, Pool, Reflector, Space, Transform, Tray, Workspace
from lmsstream.kernel.likelihood import likelihood_at
from lmsstream.kernel.selection import Selection, edges_of

GUARD = np.uint64(0x7FF8_DEAD_BEEF_0001)  # a NaN, which also spoils any sum that reads it


class Guards:
    def __init__(self):
        self.arenas = []

    def set(self, own, layout, zeroed):
        is_guard = np.ones(len(own.memory), bool)
        for span in own.spans.values():
            is_guard[span] = False
        own.memory.view(np.uint64)[is_guard if zeroed else slice(None)] = GUARD
        self.arenas.append((own, type(layout), is_guard))

    def broken(self):
        """Name the buffer that lies before each guard word that has changed."""
        return {
            max((span.start, name) for name, span in own.spans.items() if span.start <= place)[1]
            for own, _, is_guard in self.arenas
            for place in np.flatnonzero(is_guard & (own.memory.view(np.uint64) != GUARD))
        }


@pytest.fixture
def guards(monkeypatch):
    found, allocate = Guards(), arena.Arena.__init__

    def guarded(self, layout, zeroed=False):
        allocate(self, layout, zeroed)
        found.set(self, layout, zeroed)

    monkeypatch.setattr(arena, "GUARD_WORDS", 64)
    monkeypatch.setattr(arena.Arena, "__init__", guarded)
    return found


@pytest.mark.parametrize("width", [1, 2, 3, 4, 6, 7, 8, 12, 15, 16, 23, 24, 25, 31, 32, 36])
@pytest.mark.parametrize("weighted", [False, True])
def test_no_kernel_leaves_its_buffers(guards, width, weighted):
    rng = np.random.default_rng(width)
    n = 6000 + 1000 * width + 3
    table = rng.normal(size=(n, width)) + (5 * rng.normal(size=(n, 1)) if weighted else 0)
    weights = rng.uniform(0.1, 2, n) if weighted else None
    coreset = lmsstream.StreamingCoreset().update(table, sample_weight=weights).result()
    assert {kind for _, kind, _ in guards.arenas} == {Transform, Metric, Space, Workspace, Tray} | (
        {Pool} if width > 24 else set()
    )
    assert not guards.broken()
    assert_stands_for(coreset, table, weights)


@pytest.mark.parametrize("name", CASES)
def test_nor_on_a_hard_case(guards, name):
    table, weights = CASES[name]
    stream = lmsstream.StreamingCoreset(folds=3 if len(table) > 100 else None)
    assert (
        stream.update(table, sample_weight=weights).result().n_rows
        and guards.arenas
        and not guards.broken()
    )


@pytest.mark.parametrize("dims", [2, 7, 8, 9, 70])
def test_nor_do_the_reflections(guards, only_reflections, dims):
    points = np.random.default_rng(dims).normal(size=(20 * dims + 1, dims - 1))
    index, weights = lmsstream.caratheodory(points)
    np.testing.assert_allclose(weights @ points[index], points.sum(axis=0), atol=1e-10)
    assert not np.isnan(guards.arenas[1][0]["mirror"][0]) and not guards.broken()


@pytest.mark.parametrize("width", [1, 6, 7, 8, 15, 23, 64])
def test_nor_does_the_sketch_of_many_groups(guards, width):
    rng = np.random.default_rng(width)
    sizes = [1, 2, width, width + 1, width + 2, 255, 256, 257, 600, *range(3, 14)]
    table = rng.normal(size=(sum(sizes), width))
    columns = dict(enumerate(table.T)) | {"g": np.repeat(range(len(sizes)), sizes)}
    coreset = lmsstream.merge([lmsstream.compress(columns, by="g", method="sketch") for _ in "ab"])
    assert {kind for _, kind, _ in guards.arenas} - {Tray} == {Reflector} and not guards.broken()
    np.testing.assert_allclose(
        coreset.rows.T * coreset.weights @ coreset.rows, 2 * table.T @ table, atol=1e-9
    )


@pytest.mark.parametrize("width", [1, 3, 9])
def test_nor_do_the_lists_of_segments_of_any_lengths(guards, width):
    rng = np.random.default_rng(width)
    size = (width + 1) * (width + 2) // 2
    for limit in (size, 5 * size, 72 * size):
        for longest in (2 * limit, 127 * size, 511 * size, 2047 * size, 2050 * size):
            sizes = [limit + 1, max(longest // 4, limit + 1), max(longest, limit + 1)]
            rows = Selection(rng.normal(size=(sum(sizes), width)), np.arange(sum(sizes)))
            kept, edges = boost(rows, edges_of(sizes), limit)
            np.testing.assert_allclose(np.add.reduceat(kept.weights, edges[:-1]), sizes)
    assert not guards.broken()


def test_a_buffer_that_is_too_short_is_caught(guards, monkeypatch):
    short = Transform(1, 1)._replace(offsets=arena.ints(lambda layout: 60))[2:]
    monkeypatch.setattr(Transform.__new__, "__defaults__", short)
    lmsstream.compress(CASES["gaussian"][0])
    assert guards.broken() == {"offsets"}


def test_buffers_start_on_cache_lines_and_do_not_overlap():
    own = arena.Arena(Workspace(most=21, dims=10, dgeqrf=1, dormqr=2))
    assert own.table[:4].tolist() == [21, 10, 1, 2] and not (own.table[4:] % 64).any()
    assert own.table[4:].tolist() == [own[name].ctypes.data for name in own.spans]
    spans = list(own.spans.values())
    assert all(first.stop <= later.start for first, later in pairwise(spans))


@pytest.mark.parametrize("is_poisson", [False, True])
@pytest.mark.parametrize(
    ("n", "terms", "directions"), [(1, 0, 0), (63, 1, 1), (64, 8, 2), (201, 17, 1)]
)
def test_nor_does_a_likelihood(guards, is_poisson, n, terms, directions):
    table = np.random.default_rng(n).random((n, terms + 1))
    points = np.zeros((1 + directions, 1 + terms))
    found = likelihood_at(points, Deviations.as_they_are(table), None, is_poisson)
    np.testing.assert_allclose(found.scores, table[:, -1] - (1 if is_poisson else 0.5))
    assert guards.arenas and not guards.broken()
