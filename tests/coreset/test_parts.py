"""Both kinds of parts, through the one protocol."""

import copy
import dataclasses
import pickle
from collections.abc import Mapping

import numpy as np
import oracle
import pytest
from support import golden_folds, sample

from lmsstream import StreamingCoreset, compress, load, merge
from lmsstream.table.splitting import PartKey

pytestmark = pytest.mark.usefixtures("small_leaves")
FRAME = sample().assign(g=np.arange(3000) ** 2 % 5, k=np.arange(3000) // 1700)
FRAME.loc[::50, "a"] = np.nan


@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_each_part_stands_for_the_rows_of_its_key(method):
    parts = compress(FRAME, by="g", folds=2, exclude="k", method=method).parts
    assert list(parts) == [PartKey(group=group, fold=fold) for group in "014" for fold in "01"]
    for key, part in parts.items():
        is_own = (FRAME.g == int(key.group)) & (golden_folds(3000, 2) == int(key.fold))
        table = FRAME.loc[is_own, list("abcy")].dropna().to_numpy()
        error, bound = oracle.distortion(table, None, part.rows, part.weights)
        assert part.n_rows == len(table) and error <= bound
    np.testing.assert_array_equal(parts.rows, np.vstack([part.rows for part in parts.values()]))


def editable(value, path="coreset"):
    """Yield the path of whatever within the value could be changed in place."""
    if isinstance(value, list | dict | set) or getattr(getattr(value, "flags", 0), "writeable", 0):
        yield path
    if dataclasses.is_dataclass(value) and value:  # no parts have no factor
        if not value.__dataclass_params__.frozen:
            yield path
        for name in dir(value):
            if not name.startswith("_") and not callable(inner := getattr(value, name)):
                is_copy = isinstance(getattr(type(value), name, None), property)
                if not (is_copy and inner is not getattr(value, name)):
                    yield from editable(inner, f"{path}.{name}")
    elif isinstance(value, Mapping):
        yield from (own for key in value for own in editable(value[key], f"{path}[{key!r}]"))
    elif isinstance(value, tuple):
        yield from (own for item in value for own in editable(item, f"{path}[]"))


@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_nothing_in_a_coreset_can_be_edited_in_place(method):
    options = {"by": "g", "folds": 2, "categorical": "k", "method": method}
    made = compress(FRAME.assign(note="text"), "c.npz", **options)
    assert made.factor.weight  # what is cached counts too
    for coreset in (
        made,
        load("c.npz"),
        made.select(1),
        merge([made.select(1), made.select(4)]),
        StreamingCoreset(**options).update(FRAME).result(),
        copy.deepcopy(made),
        pickle.loads(pickle.dumps(made, protocol=4)),
    ):
        assert list(editable(coreset)) == []
        part = next(iter(coreset.parts.values()))
        assert list(editable(part)) == []
        with pytest.raises(TypeError):
            coreset.parts[PartKey()] = part
        with pytest.raises(AttributeError):
            coreset.parts.rows = part.rows


def test_a_coreset_neither_shares_nor_freezes_the_callers_arrays():
    table, weights = FRAME[list("bcy")][:5].to_numpy(copy=True), np.ones(5)
    coresets = [compress(table), StreamingCoreset().update(table, sample_weight=weights).result()]
    table[:], weights[:] = 0, 7
    for coreset in coresets:
        np.testing.assert_array_equal(coreset.rows, FRAME[list("bcy")][:5])
        assert coreset.weights.tolist() == [1] * 5
