"""A run of several passes resumes in any of them, and holds its memory."""

import itertools
import os
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars
import pytest
from pyarrow import dataset
from support import COMMAND, PEAK, close, crossed

import lmsstream
from lmsstream.models.glm import sample
from lmsstream.pipeline import memory

FRAME = crossed().assign(name=lambda own: "firm " + own.firm.astype(str), t=lambda own: own.y > 4)
CALLS = {
    "compress": lambda **own: lmsstream.compress(
        "t.parquet", formula="y ~ a + k | name + year:region", **own
    ),
    "clusters": lambda **own: lmsstream.fit(
        "t.parquet", formula="y ~ [d ~ z] | name", cluster_by=["state", "year"], **own
    ),
    "robust": lambda **own: lmsstream.fit(
        "c.npz", "y", ["a"], robust=True, data="t.parquet", **own
    ),
    "logistic": lambda **own: lmsstream.fit(
        "t.parquet", formula="t ~ a + k", model="logistic", robust=True, **own
    ),
    "groups": lambda **own: lmsstream.fit(
        "c.npz", "n", ["b"], model="poisson", cluster_by="firm", data="t.parquet", **own
    ),
}


def stored(made):
    return made.to_dict() if hasattr(made, "to_dict") else (made, made.absorption.values.tolist())


@pytest.mark.parametrize("name", CALLS)
def test_a_run_that_is_stopped_again_and_again_reads_no_row_twice(
    name, small_leaves, monkeypatch, caplog
):
    monkeypatch.setattr(sample, "SAMPLE_NUMBERS", 4000)
    FRAME.to_parquet("t.parquet", row_group_size=500)
    lmsstream.compress("t.parquet", "c.npz", by="k")
    unbroken, ends = [], []
    truth = CALLS[name](progress=lambda rows, _: unbroken.append(rows))

    def stop(rows, share):
        ends.append(rows)
        raise KeyboardInterrupt

    for _ in range(60):
        try:
            made = CALLS[name](out="out", workers=1, progress=stop)
            break
        except KeyboardInterrupt:
            assert os.path.exists("out.checkpoint") and not os.path.exists("out")
    assert stored(made) == stored(truth) and not os.path.exists("out.checkpoint")
    assert ends.count(len(FRAME)) == unbroken.count(len(FRAME)) and "afresh" not in caplog.text
    assert all(later > rows or rows == len(FRAME) for rows, later in itertools.pairwise(ends))


def test_another_models_checkpoint_is_not_used(small_leaves, caplog):
    def stop(rows, share):
        raise KeyboardInterrupt

    FRAME.to_parquet("t.parquet", row_group_size=500)
    lmsstream.compress("t.parquet", "c.npz")
    options = {"robust": True, "data": "t.parquet"}
    with pytest.raises(KeyboardInterrupt):
        lmsstream.fit("c.npz", "y", ["a"], out="m.json", progress=stop, workers=1, **options)
    other = lmsstream.fit("c.npz", "y", ["b"], out="m.json", **options)
    assert other.to_dict() == lmsstream.fit("c.npz", "y", ["b"], **options).to_dict()
    assert "Starting afresh" in caplog.text


def test_a_file_that_changes_between_two_passes_is_an_error():
    def touch(rows, share):
        if len(ends := seen.setdefault("ends", [])) == 1:
            os.utime("t.parquet", (0, 0))
        ends.append(rows)

    seen = {}
    FRAME.to_parquet("t.parquet")
    with pytest.raises(lmsstream.DataError, match="changed while"):
        lmsstream.fit("t.parquet", "y", ["a"], robust=True, progress=touch)


def test_progress_counts_the_passes_and_a_cut_is_told_once(capsys, caplog):
    lmsstream.fit(FRAME, "y", ["a"], absorb="firm", robust=True, progress=True, max_rows=900)
    assert (
        "pass 3, 900 rows" in capsys.readouterr().err and caplog.text.count("Only the first") == 1
    )


@pytest.mark.parametrize("flags", [["--absorb", "p,q"], ["--cluster-by", "p,q"]], ids=str)
def test_memory_follows_the_levels_and_a_limit_is_held(flags, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3_000_000, 3)), columns=["a", "b", "y"])
    frame = frame.assign(
        p=rng.integers(0, 600_000, len(frame)), q=rng.integers(0, 5000, len(frame))
    )
    frame.to_parquet("t.parquet", row_group_size=200_000)
    projected, fitting = [], memory.Workload.workers_that_fit

    def watched(work, most, budget):
        projected.append(work.peak_bytes(1))
        return fitting(work, most, budget)

    def outcome(limit):
        call = "fit", "t.parquet", "--target", "y", *flags, "--workers=2", f"--memory={limit}"
        done = subprocess.run(
            [sys.executable, "-c", PEAK, *COMMAND, *call], capture_output=True, text=True
        )
        status, peak = map(int, done.stdout.split())
        assert peak * (1 if sys.platform == "darwin" else 1024) <= limit
        return status, "the limit is" in done.stderr

    monkeypatch.setattr(memory.Workload, "workers_that_fit", watched)
    lmsstream.fit("t.parquet", "y", **{flags[0][2:].replace("-", "_"): ["p", "q"]})
    assert outcome(max(projected)) == (0, False) and outcome(520 * 10**6) == (1, True)


def test_the_checkpoint_lasts_until_the_model_is_saved(monkeypatch):
    def stop(model, path):
        raise KeyboardInterrupt

    FRAME.to_parquet("t.parquet")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(lmsstream.Model, "save", stop)
        CALLS["clusters"](out="m.json")
    made = CALLS["clusters"](out="m.json", progress=lambda *_: pytest.fail("a row is read again"))
    assert made.to_dict() == CALLS["clusters"]().to_dict()


def test_a_query_is_run_again_for_each_pass_and_a_cursor_is_refused():
    FRAME.to_parquet("t.parquet")
    query = "select * from 't.parquet' order by random()"
    calls = (
        {"formula": "y ~ a | name + year", "cluster_by": "state"},
        {"formula": "t ~ a", "model": "logistic"},
    )
    for call in calls:
        truth = list(lmsstream.fit(FRAME, **call).std_errors.values())
        for source in (
            duckdb.sql(query),
            polars.scan_parquet("t.parquet"),
            dataset.dataset("t.parquet"),
        ):
            close(lmsstream.fit(source, **call).std_errors, truth)
        with pytest.raises(lmsstream.UsageError, match="only once. Save"):
            lmsstream.fit(duckdb.connect().execute(query), **call)
