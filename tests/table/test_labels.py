from decimal import Decimal
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pyarrow as pa
import pytest
from support import close, sample

from lmsstream import DataError, StreamingCoreset, compress, fit

FRAME = sample()


def test_na_is_a_label_where_the_format_has_nulls():
    frame = FRAME.assign(zone=["NA", "EU", None] * 1000)
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv", index=False)
    for source, options in ((frame, {}), ("t.parquet", {}), ("t.csv", {"keep_values": "zone=NA"})):
        coreset = compress(source, by="zone", **options)
        assert (coreset.groups, coreset.n_rows) == (("EU", "NA"), 2000)
    assert compress("t.csv", by="zone").groups == ("EU",)


def test_a_number_is_one_level_however_it_is_spelt():
    Path("1.csv").write_text("k,y\n7,1.5\n7.5,2.5\n1200,3.25\n007,1\n")
    Path("2.csv").write_text('k,y\n7.00,1.25\n7.50,2.75\n"1,200",0.5\n')
    Path("3.csv").write_text("k;y\n7,0;4,5\n7,5;6,5\n1.200;2,25\n")
    pd.DataFrame({"k": [Decimal("7.00"), Decimal("7.50")], "y": [8.0, 9.0]}).to_parquet("4.parquet")
    coreset = compress("[1-4].*", by="k")
    assert {g: own.n_rows for g, own in coreset.by_group().items()} == {
        "007": 1,
        "7": 4,
        "7.5": 4,
        "1200": 3,
    }


def test_codes_that_are_one_number_are_not_joined_unasked():
    frame = FRAME.assign(v=["3.1", "3.10", "3.9"] * 1000)
    with pytest.raises(DataError, match=r"`keep_values='v=3\.10'"):
        compress(frame, categorical="v")
    model = fit(compress(frame, categorical="v", keep_values="v=3.10"), "y")
    design = pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float)
    truth = oracle.least_squares(design, frame.y)
    close(model.predict(frame), truth[0] + design @ truth[1:], atol=1e-10)


SORTED_CODES = FRAME.assign(v=np.repeat(["3.1", "3.9", "3.10"], 1000))


@pytest.mark.parametrize("role", ["by", "fold_by", "categorical"])
@pytest.mark.parametrize("way", ["frame", "parquet", "chunks", "stream"])
def test_codes_that_are_one_number_are_found_however_far_apart(small_leaves, way, role):
    SORTED_CODES.to_parquet("t.parquet", row_group_size=500)
    chunks = [SORTED_CODES[start : start + 100] for start in range(0, 3000, 100)]

    def read(**options):
        if way != "stream":
            sources = {"frame": SORTED_CODES, "parquet": "t.parquet", "chunks": chunks}
            return compress(sources[way], **options)
        stream = StreamingCoreset(**options)
        for chunk in chunks:
            stream.update(chunk)
        return stream.result()

    with pytest.raises(DataError, match=r"`keep_values='v=3\.10'"):
        read(**{role: "v"})
    kept = read(**{role: "v"}, keep_values="v=3.10")
    assert set(kept.node.labels_of("v")) == {"3.1", "3.9", "3.10"}


def test_codes_that_are_one_number_are_found_across_a_resumed_run(small_leaves, caplog):
    SORTED_CODES.to_parquet("t.parquet", row_group_size=1000)

    def stop(rows, share):
        assert rows <= 2000
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compress("t.parquet", "c.npz", by="v", workers=1, checkpoint_every=0, progress=stop)
    with pytest.raises(DataError, match=r"`keep_values='v=3\.10'"):
        compress("t.parquet", "c.npz", by="v")
    assert "Resuming" in caplog.text


@pytest.mark.parametrize(
    "convert",
    [
        lambda codes: pa.array(codes),
        lambda codes: pa.array(codes, pa.float32()),
        lambda codes: pa.array(codes).cast("string"),
        lambda codes: pa.array(codes).cast("string").dictionary_encode(),
        lambda codes: pa.array(codes).cast(pa.decimal128(22, 2)),
    ],
)
def test_chunks_that_list_their_levels_in_any_order_and_type_share_their_groups(convert):
    rng = np.random.default_rng(0)
    stream, seen = StreamingCoreset(by="g", na_values={"g": 3}), []
    for number in range(12):
        codes = [None, *rng.integers(4 + number, size=30).tolist()]
        column = (pa.array if number == 5 else convert)(codes)[1 - number % 2 :]
        seen += codes[1 - number % 2 :]
        stream.update({"x": np.ones(len(column)), "g": column})
    coreset = stream.result()
    counts = {str(code): seen.count(code) for code in set(seen) - {None, 3}}
    assert {key.group: part.n_rows for key, part in coreset.parts.items()} == counts
    assert coreset.n_dropped == seen.count(None) + seen.count(3)
