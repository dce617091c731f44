"""A new reducer gets the whole pass: any source, workers, progress, and faults in their place."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import golden_folds, sample

from lmsstream import DataError
from lmsstream.coreset.reducer import Reducer
from lmsstream.errors import RowError
from lmsstream.pipeline.executors import Executor, InOrder
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.scan import Keeper, scan
from lmsstream.table.options import Options

FRAME = sample().assign(g=np.arange(3000) % 3)
FRAME.loc[::7, "a"] = np.nan


@dataclass(frozen=True)
class Listed:
    n_read: int = 0
    rows: tuple = ()

    def join(self, later):
        return Listed(self.n_read + later.n_read, self.rows + later.rows)


class Lister(Reducer):
    """It lists each used row's position, part and first value."""

    empty, leaf_rows, partition_rows, needs_positions = Listed(), 130, 400, True

    def __init__(self, spec, gathers=False, refused=None):
        self.spec, self.gathers, self.refused = spec, gathers, refused

    def leaf(self, batch):
        start, values = batch.position.row, batch.block.values
        if self.refused in range(start, start + len(batch)):
            raise RowError(self.refused - start, "a", "it is refused.")
        members = batch.split().members()
        rows = [
            (start + row, key.group, key.fold, values[row, 0])
            for key, own in members
            for row in own
        ]
        return Listed(len(batch), tuple(sorted(rows)))


@pytest.fixture(params=["t.csv", "t.parquet", "chunks"])
def inputs(request):
    FRAME.to_csv("t.csv", index=False)
    FRAME.to_parquet("t.parquet", row_group_size=250)
    chunks = [FRAME[start : start + 77] for start in range(0, 3000, 77)]
    source = chunks if request.param == "chunks" else request.param
    return Inputs.open(source, Options.of({"by": "g", "folds": 4}))


@pytest.mark.parametrize("gathers", [False, True])
@pytest.mark.parametrize("executor", [InOrder(), Executor(3, None)], ids=["in order", "threads"])
def test_every_row_is_prepared_once_and_joined_in_order(inputs, executor, gathers):
    shown = []
    found = scan(inputs, Lister(inputs.spec, gathers), executor, lambda rows, _: shown.append(rows))
    rows = zip(range(3000), FRAME.g, golden_folds(3000, 4), FRAME.a, strict=True)
    assert found.rows == tuple((k, str(g), str(f), a) for k, g, f, a in rows if not np.isnan(a))
    assert shown == sorted(shown) and shown[-1] == found.n_read == 3000


def test_a_reducers_fault_is_placed_and_the_rows_before_it_are_kept(inputs):
    keeper = Keeper()
    with pytest.raises(DataError, match="(row 2222|line 2224), column 'a': it is refused"):
        scan(inputs, Lister(inputs.spec, refused=2222), Executor(2, None), keeper=keeper)
    assert keeper.tree.n_read == 2222
