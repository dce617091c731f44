"""A level of an identifier is what it is as a label, which is the oracle."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import close, crossed

from lmsstream import DataError, UsageError, compress, fit, load, load_model
from lmsstream.kernel.keys import NO_KEY, combined, numbered
from lmsstream.table import identifiers
from lmsstream.table.chunks import as_arrow
from lmsstream.table.identifiers import to_identifiers
from lmsstream.table.labels import Codebook, to_labels
from lmsstream.table.rosters import Roster, name_at
from lmsstream.table.spelling import Spelling

FRAME = crossed(1500, firms=60)
DAY = datetime.datetime(2020, 2, 29)
TEXTS = [
    "7",
    " 7 ",
    "7.0",
    "7.00",
    "7,0",
    "007",
    "007.0",
    "-7",
    "-0",
    "0",
    "+7",
    "7.5",
    "7,50",
    "1,234",
]
TEXTS += [
    "",
    "NA",
    "-99",
    "true",
    "True",
    "é",
    "\u00a0é",
    "a|b",
    "%7C",
    "2020-02-29",
    str(DAY),
    None,
]
TEXTS += ["999999999999999999", "1000000000000000000", "12345678901234567890123", ".5", "5.", "-"]
COLUMNS = [
    pa.array(TEXTS),
    pa.array(TEXTS).dictionary_encode()[3:],
    pa.array(TEXTS, pa.string_view()),
    pa.array([7, None, -99, -7, 0], pa.int8()),
    pa.array([7, 2**63 - 1, -(2**63), 10**18, None]),
    pa.array([7, 2**64 - 1], pa.uint64()),
    pa.array([7.0, 7.5, np.nan, None, -99.0, 1e15, 1e300, np.inf]),
    pa.array([7.0, 0.1, np.nan], pa.float32()),
    pa.array([Decimal("7.00"), Decimal("7.50"), None]),
    pa.array([True, False, None]),
    pa.array([DAY.date(), None]),
    pa.array([DAY, DAY + datetime.timedelta(hours=1), None]),
    pa.array([None, None]),
]


def read(column, gaps=("NA", "-99")):
    given = as_arrow(column), "c", Spelling(), gaps, (), Codebook()
    return to_identifiers(*given)[0], to_labels(*given)[0]


def test_every_type_has_the_levels_that_labels_have_and_one_key_for_each():
    keys = {}
    for column in COLUMNS:
        found, (codes, levels) = read(column)
        assert ((found.keys == NO_KEY) == (codes < 0)).all(), column
        for row in np.flatnonzero(codes >= 0):
            assert name_at(row, [found]) == levels[codes[row]]
            assert keys.setdefault(levels[codes[row]], found.keys[row]) == found.keys[row]
    assert len(set(keys.values())) == len(keys) > 25


@given(st.lists(st.tuples(*[st.text("01 -|%7Cé", max_size=3)] * 2), min_size=1, max_size=30))
def test_the_names_of_combinations_give_their_keys_back(rows):
    columns = [
        read(pa.array([f"{own or 0}" for own in side]), ())[0] for side in zip(*rows, strict=True)
    ]
    is_whole = (columns[0].keys != NO_KEY) & (columns[1].keys != NO_KEY)
    columns = [own._replace(keys=own.keys[is_whole]) for own in columns]
    keys = combined([own.keys for own in columns])
    roster = Roster.of_digests(numbered(keys)[0], keys, columns)
    assert len(roster) == len(set(zip(*(own.keys for own in columns), strict=True)))
    assert not len(roster) or np.array_equal(Roster.of_names(roster.names, 2)[0].keys, roster.keys)


SPELLINGS = {
    "text": lambda firm: "firm " + firm.astype(str),
    "category": lambda firm: ("firm " + firm.astype(str)).astype("category"),
    "float": lambda firm: firm * 1.0,
    "fraction": lambda firm: firm / 8,
    "long": lambda firm: firm + 2**62,
    "zip": lambda firm: firm.astype(str).str.zfill(5),
    "date": lambda firm: pd.to_datetime(firm, unit="D"),
    "hour": lambda firm: pd.to_datetime(firm, unit="h"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_in_any_format_gives_one_model(spelling, small_leaves):
    options = {"formula": "y ~ a | firm + year", "cluster_by": "firm"}
    truth, frame = fit(FRAME, **options), FRAME.assign(firm=SPELLINGS[spelling](FRAME.firm))
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet", row_group_size=400)
    frame.to_csv("comma.csv", index=False, sep=";", decimal=",")
    for source in (frame, "t.csv", "t.parquet", "comma.csv"):
        close(fit(source, out="m.json", **options).std_errors, [truth.std_errors["a"]])
        close(load_model("m.json").predict("t.parquet"), truth.predict(FRAME))
    compress("t.csv", "c.npz", formula=options["formula"])
    close(
        fit(load("c.npz"), cluster_by="firm", data="t.parquet").std_errors, [truth.std_errors["a"]]
    )


def test_an_arrays_column_is_an_identifier_too():
    table = FRAME[["a", "firm", "y"]].to_numpy()
    model = fit(table, "x2", absorb="x1", cluster_by="x1")
    close(
        model.std_errors, [fit(FRAME, "y", ["a"], absorb="firm", cluster_by="firm").std_errors["a"]]
    )
    close(model.predict(table[:, :2]), model.predict(table))
    truth = [fit(FRAME, "y", ["a"], cluster_by=name).std_errors["a"] for name in ("firm", "region")]
    close(fit(table, "y", columns=["a", "firm", "y"], cluster_by="firm").std_errors, truth[:1])
    close(fit(FRAME, "y", columns=["a", "region", "y"], cluster_by="region").std_errors, truth[1:])


def test_codes_that_differ_by_a_last_zero_are_not_joined_unasked(small_leaves):
    frame = FRAME.assign(code=np.where(FRAME.index < 1000, "250.1", "250.10"))
    frame.to_csv("t.csv", index=False)
    for options in ({"absorb": "code"}, {"cluster_by": "code"}):
        with pytest.raises(DataError, match="one number or two codes"):
            fit("t.csv", "y", ["a"], **options)
    frame.to_parquet("t.parquet", row_group_size=500)
    with pytest.raises(DataError, match="one number or two codes"):
        fit(compress("t.csv", columns=["y", "a"]), "y", cluster_by="code", data="t.parquet")
    fit("t.csv", "y", ["a"], absorb="code", keep_values="code=250.10", out="m.json")
    assert list(load_model("m.json").effects["code"]) == ["250.1", "250.10"]
    assert np.isfinite(load_model("m.json").predict("t.csv")).all()


@pytest.mark.parametrize("mark", [".", "NULL", "N/A", "None"])
def test_a_mark_among_numbers_is_a_gap_and_among_words_a_level(mark):
    is_marked, options = FRAME.index % 9 == 0, {"formula": "y ~ a | firm", "cluster_by": "firm"}
    FRAME.assign(firm=FRAME.firm.astype(str).mask(is_marked, mark)).to_csv("t.csv", index=False)
    close(fit("t.csv", **options).std_errors, [fit(FRAME[~is_marked], **options).std_errors["a"]])
    assert mark in fit("t.csv", keep_values=f"firm={mark}", **options).effects["firm"]
    FRAME.assign(firm=FRAME.region.mask(is_marked, mark)).to_csv("t.csv", index=False)
    assert mark in fit("t.csv", **options).effects["firm"]


def test_a_date_is_one_level_however_it_is_written():
    frame = FRAME.assign(
        day=pd.to_datetime(FRAME.year.astype(str) + "-03-14").mask(FRAME.index == 900)
    )
    options = {"formula": "y ~ a | day", "cluster_by": "day"}
    frame[:700].to_csv("a.csv", index=False)
    frame[700:].to_csv("b.csv", index=False, date_format="%d/%m/%Y")
    model, truth = fit(["a.csv", "b.csv"], **options), fit(frame, **options)
    close([*model.std_errors.values(), model.n_dropped], [truth.std_errors["a"], 1])
    close(truth.predict("b.csv"), truth.predict(frame[700:]))
    compress("b.csv", "c.npz", absorb="day")
    assert fit("c.npz", "y", ["a"], cluster_by="day", data="b.csv").n_clusters == {"day": 12}
    frame.assign(day=frame.day - pd.Timedelta(days=9)).to_csv("c.csv", date_format="%d/%m/%Y")
    with pytest.raises(DataError, match="date_order"):
        fit("c.csv", **options)
    assert "2003-03-05" in fit("c.csv", date_order="dmy", **options).effects["day"]


def test_bins_are_levels():
    frame = FRAME.assign(bin=pd.qcut(FRAME.z, 5))
    truth = fit(frame.assign(bin=frame.bin.cat.codes), "y", ["a"], absorb="bin", cluster_by="bin")
    close(
        fit(frame, "y", ["a"], absorb="bin", cluster_by="bin").std_errors, [truth.std_errors["a"]]
    )


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("firm+year", r"`absorb=\['firm', 'year'\]`.*`absorb='firm:year'`"),
        ("floor(z)", r"`derive='level=floor\(z\)'`"),
        (FRAME.firm, "names of the source's columns"),
    ],
    ids=["sum", "expression", "values"],
)
def test_a_factor_as_other_programs_take_it_gets_the_way_on(given, advice):
    with pytest.raises(UsageError, match=advice):
        fit(FRAME, "y", absorb=given)


@pytest.mark.parametrize("first_rows", [10, 700], ids=["in one leaf", "in two"])
def test_two_levels_with_one_digest_are_refused(first_rows, small_leaves, monkeypatch):
    keyed = identifiers.keyed
    monkeypatch.setattr(
        identifiers, "keyed", lambda texts: keyed(pc.replace_substring(texts, "twin", "first"))
    )
    levels = np.where(np.arange(1400) < first_rows, "first", "twin")
    with pytest.raises(DataError, match=r"'(first|twin)' and '(first|twin)' have the same digest"):
        compress(FRAME[:1400][["a", "b"]].assign(level=levels), absorb="level")


def test_two_combinations_with_one_digest_are_refused():
    keys = np.full(2, 1 << 62)
    columns = [identifiers.Identifiers(np.array(own)) for own in ([1, 1], [2, 3])]
    with pytest.raises(DataError, match="Two combinations"):
        Roster.of_digests(keys[:1], keys, columns)
