"""Where a table starts and ends, in files as instruments and agencies write them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_holds_frame, run, sample

from lmsstream import DataError, StreamingCoreset, UsageError, compress, fit, load, merge, verify
from lmsstream.coreset import compressor
from lmsstream.sources.text import partitions

ROWS = [[10.5 + k, 3.25 * k * k] for k in range(6)]
FIRST = {"dates": "2021-03-0{}", "names": "Town {}", "index": "{}"}


def body(first="dates", delimiter=","):
    lines = ([FIRST[first].format(k + 1), *map(str, row)] for k, row in enumerate(ROWS))
    return "".join(delimiter.join(line) + "\n" for line in lines)


def read(text, packed=False, **options):
    Path("t.csv").write_bytes(gzip.compress(text.encode()) if packed else text.encode())
    return compress("t.csv", **options)


def assert_is_the_table(coreset, columns=("a", "b")):
    assert coreset.columns == columns and coreset.rows.tolist() == ROWS
    assert coreset.node.n_read == len(ROWS)


HEADINGS = {
    "a logger": (
        '"TOA5","Shed","M1","1"\n"when","a","b"\n"TS","Volts","Deg C"\n"","Avg","Smp"\n',
        ("a", "b"),
    ),
    "a logger whose first line fits": ("TOA5,Shed,1207\nwhen,a,b\nTS,Volts,Deg C\n", ("a", "b")),
    "widths and types": ("# gauge 7\nwhen,a,b\n20d,14n,14n\n", ("a", "b")),
    "bare widths": ("when,a,b\n10,8,8\n", ("a", "b")),
    "a rule": ("when,a,b\n----,---,---\n", ("a", "b")),
    "a rule across the table": ("when,a,b\n----+---+---\n", ("a", "b")),
    "a multiplier": (
        "when,a,b\nUnit:,Percent,Index\nMultiplier:,1,1\nCurrency:,USD,USD\n",
        ("a", "b"),
    ),
    "one ticker": ("Price,a,b\nTicker,AAA,AAA\nDate,,\n", ("a", "b")),
    "long names": ("when,a,b\nDay of year,Air temperature,Wind speed\n", ("a", "b")),
    "two tickers": ("Price,Close,Close\nTicker,AAA,BBB\nDate,,\n", ("AAA", "BBB")),
    "one name in two units": ("when,T,T\n,°C,°F\n", ("T_°C", "T_°F")),
    "a merged cell": (",Rain,\nwhen,mean,most\n", ("mean", "most")),
}


@pytest.mark.parametrize("name", HEADINGS)
def test_a_heading_of_several_lines(name, caplog):
    heading, columns = HEADINGS[name]
    assert_is_the_table(read(heading + body()), columns)
    assert ("is passed over" in caplog.text) == (
        name not in ("one name in two units", "a merged cell")
    )


@pytest.mark.parametrize(
    ("heading", "columns"),
    [
        (",Men,,Women,\nyear,n,mean,n,mean\n", "year Men_n Men_mean Women_n Women_mean"),
        (
            "Price,Close,Close,High,High\nTicker,A,B,A,B\nyear,,,,\n",
            "year Close_A Close_B High_A High_B",
        ),
        (",p,p,p,q\n,x,y,z,x\n", "p_x p_y p_z q_x"),
        (",p,p,q,q\nyear,2020,2021,2020,2021\n", "year p_2020 p_2021 q_2020 q_2021"),
        ("k,p,p,q,q\n,0,1,0,1\n", "k p_0 p_1 q_0 q_1"),
        ("year,u,u,v,w\n", "year u u.1 v w"),
    ],
)
def test_two_lines_name_the_columns_where_one_does_not_tell_them_apart(heading, columns):
    rows = "".join(f"{1990 + k},{k}.5,{k * k},{k % 3}.25,{k % 2}\n" for k in range(7))
    coreset = read(heading + rows)
    assert coreset.columns == tuple(columns.split()) and coreset.n_rows == 7


NOTES = [
    "Prepared by the records office",
    "\nCopyright 2024 The Office",
    "Source: Office of Records, 2020",
    "\nPrepared by the office, 2021",
    "\nFootnotes,,\n1) provisional,,",
    '"Figures for 2020, 2021 and 2022\nare provisional"',
    "(6 rows)",
    "------------\nDownloaded 2024-01-05 10:00:00",
    "\nAll figures, unless stated, are rounded",
    "".join(f"\nA remark{' that goes on' * (k % 5)} since {1960 + k}" for k in range(60)),
]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("first", FIRST)
@pytest.mark.parametrize("note", NOTES, ids=lambda note: note.strip()[:12])
def test_notes_after_the_last_row_are_passed_over(note, first, packed, caplog):
    text = ("k" * (first != "index")) + ",a,b\n" + body(first) + note + "\n"
    coreset = read(text, packed)
    assert_is_the_table(coreset)
    assert caplog.text.count("of notes after the last row") == 1
    assert len(fit(coreset, "b").predict("t.csv")) == 6


@pytest.mark.parametrize("delimiter", [";", "\t", " "])
def test_notes_under_any_delimiter(delimiter):
    text = delimiter.join("kab") + "\n" + body("dates", delimiter)
    assert_is_the_table(read(text + "\nLast revised in March 2024, by the office\n"))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("place", ["first", "within", "last", "before notes"])
@pytest.mark.parametrize(
    ("first", "line"),
    [
        ("dates", "2021-03-09,4.5"),
        ("dates", "2021-03-0"),
        ("dates", "2021-03-09,ERR,ERR"),
        ("dates", "2021-03-09;4.5;7"),
        ("dates", '"oops\n2021-03-09,4.5,7'),
        ("dates", "2021-03-09,4.5,7,8"),
        ("names", "Town 9,4.5"),
        ("names", "Town 9,n.a.,n.a."),
        ("names", "Town 9,absent,absent"),
        ("index", "9,#DIV/0!,#REF!"),
        ("names", "Town 9,<0.5,<1"),
        ("names", "Town 9,12.5*,13*"),
        ("names", "Town 9,12kg,130cm"),
        ("names", "Smith, John,4.5,7"),
        ("index", "9"),
    ],
)
def test_a_damaged_row_is_an_error_wherever_it_is(first, line, place, packed):
    rows, line = body(first), line + "\n"
    text = {
        "first": line + rows,
        "within": rows + line + rows,
        "last": rows + line,
        "before notes": rows + line + "\nPrepared by the office\n",
    }[place]
    with pytest.raises(DataError, match=f"line {2 if place == 'first' else 8}"):
        read("k,a,b\n" + text, packed)


@pytest.mark.parametrize("line", ["Town 9,Ro", "Town 9,12.5 kg,3 m", "Town 9,not measured,lost"])
def test_a_last_line_with_fields_is_no_note(line):
    with pytest.raises(DataError, match="line 8"):
        read(f"k,a,b\n{body('names')}{line}\n")


@pytest.mark.parametrize("label", ["Copyright royalties", "Source: coal", "% female", "#1004"])
def test_a_row_may_be_named_like_a_note(label):
    rows, line = "Rent,$1.5\nFood,$2\nFuel,$4\n", f"{label},$7\n"
    for text in (rows + line, line + rows):
        assert sorted(read("item,amount\n" + text, degree=4).rows.ravel()) == [1.5, 2, 4, 7]


def test_a_heading_is_known_from_one_row_and_beside_a_constant_column():
    heading = "agency\tsite\tday\tflow\n5s\t15s\t20d\t14n\n"
    for count in (1, 12):
        rows = "".join(f"USGS\t1646500\t2020-01-{k + 10}\t{k}.5\n" for k in range(count))
        assert read(heading + rows, columns="flow").n_rows == count


def test_a_first_table_with_one_column_of_numbers():
    text = "k,x\n" + "".join(f"N{k},{k}.5\n" for k in range(20)) + "\nk,a,b\n" + 9 * body()
    with pytest.raises(DataError, match="several tables.*`max_rows=20`"):
        read(text)
    assert read(text, max_rows=5).columns == ("x",)


def test_rows_of_gaps_at_either_end_stay_rows():
    coreset = read("k,a,b\nAlbania,,\n" + body("names") + "Zambia,NA,NA\nZimbabwe,,\n\nThe end\n")
    assert (coreset.n_rows, coreset.n_dropped) == (6, 3)


def test_the_last_lines_of_a_quoted_field_are_no_notes():
    text = "a,b,review\n" + "".join(f'{a},{b},"good\nbut loud"\n' for a, b in ROWS)
    assert_is_the_table(read(text))
    assert_is_the_table(read(text + "Collected by hand\n", packed=True))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("title", ["\nAnnual figures\n", "Annual figures,,\n", "\n"])
@pytest.mark.parametrize(
    ("header", "row", "count"),
    [("k,a,b", "{},1.5,2", 3), ("k,c", "{},7.5", 40), ("k,c,d,e", "{},1,2,3", 40)],
)
def test_the_first_table_of_several(title, header, row, count, packed):
    later = "".join(row.format(f"{1900 + k}-01-01") + "\n" for k in range(count))
    text = f"Monthly figures\n\nk,a,b\n{body()}{title}{header}\n{later}"
    with pytest.raises(DataError, match="`max_rows=[67]`"):  # a padded title is a row of gaps
        read(text, packed)
    assert_is_the_table(read(text, packed, max_rows=6))
    assert read(text, packed, max_rows=4).rows.tolist() == ROWS[:4]
    assert read(text, packed, skip_rows=9 + title.count("\n")).n_rows == count


def test_a_row_of_totals_gets_a_way_on():
    text = "k,a,b\n" + body("names") + "Total,78,178.75\n\nSource: the office\n"
    with pytest.raises(DataError, match="row of totals.*`max_rows=6`"):
        read(text)
    assert_is_the_table(read(text, max_rows=6))


def test_the_advice_for_a_long_preamble_works():
    text = "PLACE,Somewhere\nDESIGN,1,2,3,4,5\nPERIODS,Data\n" + body().replace("2021-03-0", "7.")
    with pytest.raises(DataError, match="`skip_rows=3`"):
        read(text)
    assert_is_the_table(read(text, skip_rows=3, exclude="x0"), ("x1", "x2"))


def test_a_title_or_a_line_of_facts_as_wide_as_the_table_gets_a_way_on(caplog):
    rows = "".join(f"{a},{b}\n" for a, b in ROWS)
    with pytest.raises(DataError, match="line 3 looks like a second header.*`skip_rows=2`"):
        read("Source,Latitude,Height\nSurvey,40.5,200\nk,a,b\n" + body("index"))
    read("Report,By the office\na,b\n" + rows)
    assert "If it is the header, pass `skip_rows=1`" in caplog.text
    assert_is_the_table(compress("t.csv", skip_rows=1))


def test_a_trial_takes_the_table_and_not_the_facts_above_it():
    text = "Station,Shed\nLatitude,45.2\nLongitude,3.1\nHeight,200\nMast,10\n\nk,a,b\n" + body()
    assert read(text, max_rows=3).rows.tolist() == ROWS[:3]


@settings(max_examples=60)
@given(st.integers(20, 400), st.booleans(), st.sampled_from(NOTES[:-1]), st.integers(1, 70))
def test_wherever_the_text_is_cut(monkeypatch, size, packed, note, most):
    monkeypatch.setattr(compressor, "LEAF_ROWS", size // 10)
    monkeypatch.setattr(partitions, "BLOCK_BYTES", size)
    monkeypatch.setattr(partitions, "HELD_BYTES", 200 + size)
    frame = sample(60)
    text = frame.to_csv(index=False)
    assert_holds_frame(read(text + note, packed, folds=2), frame)
    assert_holds_frame(read(text + note, packed, max_rows=most), frame[:most])
    with pytest.raises(DataError, match="`max_rows=60`"):
        read(text + note + "\n" + text, packed)


def test_max_rows_counts_all_the_sources_and_holds_only_those_that_it_reached(caplog):
    frame = sample(300)
    for k in range(3):
        frame[100 * k :][:100].to_csv(f"{k}.csv", index=False)
    coreset = compress("*.csv", "c.npz", max_rows=150, where="a > 0")
    assert coreset.n_rows == (frame.a[:150] > 0).sum() and verify("c.npz", "*.csv")
    assert (
        "Only the first 150 rows" in caplog.text
        and "cut at 150 rows" in run("info", "c.npz").stdout
    )
    assert merge([coreset, compress("2.csv", where="a > 0")]).node.n_read == 250
    assert len(fit(coreset, "y").predict("*.csv", max_rows=120)) == 120
    for attempt in (lambda: compress(frame, max_rows=0), lambda: StreamingCoreset(max_rows=5)):
        with pytest.raises(UsageError, match="max_rows"):
            attempt()


def test_a_pipe_ends_at_its_notes_or_at_max_rows():
    done = run("compress", "-", "--out", "c.npz", input="k,a,b\n" + body() + "End of data\n")
    assert "'End of data'" in done.stderr
    assert_is_the_table(load("c.npz"))
    run(
        "compress",
        "-",
        "--out",
        "d.npz",
        "--max-rows",
        6,
        input="k,a,b\n" + body() + "x\n" + body(),
    )
    np.testing.assert_array_equal(load("d.npz").rows, ROWS)
