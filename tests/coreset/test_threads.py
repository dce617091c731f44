import copy
import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from support import assert_stands_for, sample

from lmsstream import StreamingCoreset, compress

FRAME = sample(900)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_threads_share_a_stream(form, small_leaves):
    table = np.random.default_rng(0).normal(size=(60_000, 3))
    stream = StreamingCoreset()

    def feed(rows):
        stream.update(form(rows))
        assert stream.result().n_rows % 300 == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(feed, np.split(table, 200)))
    coreset = stream.result()
    assert coreset.n_rows == 60_000
    np.testing.assert_allclose(
        coreset.rows.T * coreset.weights @ coreset.rows, table.T @ table, atol=1e-7
    )


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_of_a_stream_goes_its_own_way(twin):
    table = FRAME.to_numpy()
    first = StreamingCoreset().update(table[:100]).update(table[100:300])
    second = twin(first).update(-table[300:])
    assert_stands_for(first.update(table[300:]).result(), table)
    assert_stands_for(second.result(), np.vstack([table[:300], -table[300:]]))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_library_works_after_a_fork(small_leaves):
    table, stream = np.tile(FRAME, (10, 1)), StreamingCoreset().update(FRAME)

    def work():
        for source in (table, da.from_array(table, 1000)):
            assert compress(source, workers=2).n_rows == 9000

    def child():
        work()
        assert stream.update(FRAME).result().n_rows == 1800

    work()
    with stream._lock.held:  # as another thread may hold it at the fork
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
    process.join(60)
    assert process.exitcode == 0
