"""CSV as people and spreadsheets save it."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_holds_frame, sample

from lmsstream import DataError, UsageError, compress, fit, merge
from lmsstream.coreset import compressor
from lmsstream.sources.text import partitions, records

ROWS = [[1.5, 1200, -3], [2.25, 950, 4], [-0.5, 31000, 7], [4.0, 5, 2]]
CLEAN = "a,b,c\n1.5,1200,-3\n2.25,950,4\n-0.5,31000,7\n4.0,5,2\n"
BODY = CLEAN.partition("\n")[2]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(text, encoding="utf-8", **options):
    Path("t.csv").write_bytes(text.encode(encoding))
    return compress("t.csv", **options)


def edited(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "bare returns": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "a DOS end mark": CLEAN + "\x1a",
    "tabs beside commas in text": edited(lambda line: line.replace(",", "\t") + "\tDoe, J, jr"),
    "bars within a field": edited(lambda line: line + ",x|y"),
    "spaces within a field": edited(lambda line: line + ",Store 1 of 2"),
    "bars and decimal commas": EUROPEAN.replace(";", "|"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": edited(lambda line: "".join(f"{cell:>9}" for cell in line.split(",")) + "  "),
    "padded": CLEAN.replace(",", " ,  "),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": CLEAN.replace("1200", '"1,200"').replace("31000", '"31,000"'),
    "european thousands": EUROPEAN.replace("1200", "1.200").replace("31000", "31.000"),
    "spaced thousands": EUROPEAN.replace("1200", "1\u202f200").replace("31000", "31 000"),
    "all quoted": edited(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "padded quotes": CLEAN.replace("1200", ' "1,200"'),
    "currency": CLEAN.replace("1200", '"$1,200.00"')
    .replace("950", "$950")
    .replace("31000", "$31000"),
    "units": CLEAN.replace("-3\n", "-3 kg\n")
    .replace("4\n", "4 kg\n")
    .replace("7\n", "7 kg\n")
    .replace("2\n", "2kg\n"),
    "percent": "a,b,c\n150%,1200,-3\n225%,950,4\n-50%,31000,7\n400 %,5,2\n",
    "accounting": CLEAN.replace("-3", "(3)").replace("-0.5", "−0.5"),
    "title": "Sales by region\nExported 2024-01-01, 10:00\n\n" + CLEAN,
    "padded title": "Sales,,\nRows,4,\n,,\n" + CLEAN,
    "comments": '# a 5" disk, measured\n# x,y,z\n' + CLEAN,
    "commented header": "# " + CLEAN,
    "stated delimiter": "sep=;\n" + EUROPEAN,
    "units row": "a,b,c\n[m],(kg),°C\n" + BODY,
    "fenced": f"```csv\n{CLEAN}```\n",
    "closing remark": CLEAN + "# end of export\n",
    "full-width digits": CLEAN.replace("2.25", "２．２５"),
    "a stray NUL": edited(lambda line: line + (",x\0y" if "950" in line else ",word")),
    "hashes in the first column": "order,who,a,b,c\n"
    + "".join(f"#10{k},Al,{line}\n" for k, line in enumerate(BODY.split())),
    "two commented lines": "#a b c\n#m kg m/s\n" + BODY.replace(",", " "),
    "spaces and decimal commas": "a b c\n"
    + EUROPEAN.partition("\n")[2].replace(";", " ").replace(" 5 ", " 5,0 "),
    "two-word units": CLEAN.replace("1200", "1200 sq ft")
    .replace("950", "950 sq ft")
    .replace("31000", "31000 sq ft")
    .replace(",5,", ",5 sq ft,"),
    "other currencies": CLEAN.replace("1200", "NZD 1200").replace("2.25", "฿2.25"),
    "quarters and seats": "when,seat,a,b,c\n"
    + "".join(f"199{k}Q{k + 1},{k}{'ABCD'[k]},{line}\n" for k, line in enumerate(BODY.split())),
    "two index levels": ",,a,b,c\n"
    + "".join(f"7,{k},{line}\n" for k, line in enumerate(BODY.split())),
    "blank lines": CLEAN.replace("\n", "\n\n  \n"),
    "empty rows below": CLEAN + ",,\n,,\n",
    "empty columns": edited(lambda line: f",{line},,"),
    "trailing delimiters": "a,b,c\n" + BODY.replace("\n", ",\n"),
    "row names": "a,b,c\n" + "".join(f'"{k}",{line}\n' for k, line in enumerate(BODY.split())),
    "text and dates": "id,day,a,b,c\n"
    + "".join(f'"x,\n{k}",2020-01-0{k + 1},{line}\n' for k, line in enumerate(BODY.split())),
    "inches": "size,a,b,c\n"
    + "".join(f'pipe {k}" wide,{line}\n' for k, line in enumerate(BODY.split())),
    "escaped quotes": "n,a,b,c\n"
    + "".join(f'"say \\"hi, there\\" now",{line}\n' for line in BODY.split()),
}


@pytest.mark.parametrize("name", SAME)
def test_as_people_save_it(name):
    coreset = read(SAME[name], missing="error")
    assert coreset.columns == ("a", "b", "c")
    assert coreset.rows.tolist() == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_encodings(encoding):
    coreset = read(EUROPEAN.replace("a;b", "Größe;Preis €"), encoding)
    assert coreset.columns == ("Größe", "Preis €", "c") and coreset.rows.tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "options", "columns"),
    [
        (BODY, {}, ("x0", "x1", "x2")),
        ("\ufeff" + BODY, {}, ("x0", "x1", "x2")),
        ("A title\n" + BODY, {}, ("x0", "x1", "x2")),
        ("0,1,2\n" + BODY, {}, ("0", "1", "2")),
        ("0,1,y\n" + BODY, {}, ("0", "1", "y")),
        ("a,a,\n" + BODY, {}, ("a", "a.1", "x2")),
        ("2019,2020,2021\n" + BODY, {"header": True}, ("2019", "2020", "2021")),
        ("# a,b,c\n" + BODY, {"header": True}, ("a", "b", "c")),
        ("#,% fat,c\n" + BODY, {}, ("#", "% fat", "c")),
        ("By,Al,today\n\nt [s],T [°C],Cost ($)\n" + BODY, {}, ("t [s]", "T [°C]", "Cost ($)")),
        (
            ",4.5,5,9\n" + "".join(f"{k},{line}\n" for k, line in enumerate(BODY.split())),
            {},
            ("4.5", "5", "9"),
        ),
        (CLEAN, {"names": ["p", "q", "r"]}, ("p", "q", "r")),
        ("9,9,9\n" + CLEAN, {"skip_rows": 1}, ("a", "b", "c")),
    ],
)
def test_headers(text, options, columns):
    coreset = read(text, **options)
    assert coreset.columns == columns and coreset.rows.tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        (CLEAN + "1,2\n" + BODY, "line 6: it has 2 fields, but the table has 3"),
        (CLEAN + "1,2,3,4\n", "line 6: it has 4 fields"),
        ("a,b,c\n1,2\n" + BODY, "line 2: it has 2 fields"),
        ("1,2\n" + BODY, "line 1: it has 2 fields"),
        (CLEAN + '1,"2,3\n' + BODY, "line 6: a quote is opened"),
        (CLEAN + '1,"2,3\n4,"5",6\n' + BODY, "line 6: a quote is opened"),
        (CLEAN + "#DIV/0!,2,3\n", "line 6, column 'a': '#DIV/0!' is not a number"),
        ("a,b,c\n#DIV/0!,2,3\n" + BODY, "line 2, column 'a'"),
        ("a,b,c\n#DIV/0!,#DIV/0!,#DIV/0!\n" + BODY, "line 2, column 'a'"),
        (CLEAN + "1,twelve,3\n", "line 6, column 'b': 'twelve'"),
        (CLEAN + "1,inf,3\n", "line 6, column 'b': the value is infinite"),
        ("a,b\n5 kg,1\n6 kg,2\n700 g,3\n", "line 4, column 'a'.*'kg'"),
        ("a;b\n1,234;5\n2,345;6\n", "`decimal"),
        ("2019,2020,2021\n" + BODY, "`header"),
        ("0,1\n5,7\n3,2\n", "`header"),
        ("1990,2000,2005\n" + BODY, "`header"),
        ("land,2019\nA,1.5\nB,2.5\nC,0.5\n", "`header"),
        ("a,b,c\n-,-,-\n" + BODY, "line 2"),
        (
            "a,b\n" + "1,pending\n" * 1100 + "".join(f"2,{k}.5\n" for k in range(9000)),
            "line 2, column 'b'",
        ),
        (
            "who,a,b\nAl,1,2\nBo,3,5\nTotal,4,7\nSource: us,,\n",
            "line 4: it looks like a row of totals",
        ),
        ("oops,5\n1,7\n3,2\n", "`header"),
        ("x\n1,5\n2,25\n1,75\n", "`delimiter"),
        ("who,a,b\nAl,1,2\nBo,3,5\nTotal,4,7\n", "line 4: it looks like a row of totals"),
        ("a,b\nx,y\nz,w\n", "no numeric column"),
    ],
)
def test_faults_name_their_place_or_the_flag(text, cause):
    with pytest.raises(DataError, match=cause):
        read(text)


def test_late_surprises_in_a_long_file():
    lines = ["k,v,nothing", *(f"{k % 7},{k % 11}," for k in range(1_000_000))]
    coreset = read("\n".join([*lines, "1.7,2,", ",3,"]))
    assert (coreset.n_rows, coreset.n_dropped) == (1_000_001, 1)
    assert coreset.weights @ coreset.rows[:, 0] == pytest.approx(
        sum(k % 7 for k in range(10**6)) + 1.7, rel=1e-12
    )
    with pytest.raises(DataError, match="line 1000002, column 'nothing': the column was empty"):
        read("\n".join([*lines, "1,2,3"]))


def test_a_late_point_in_a_semicolon_file_is_not_guessed_at():
    text = "a;b\n" + "17;4\n18;5\n" * 40_000 + "1.234;6\n"
    with pytest.raises(DataError, match="line 80002.*`decimal"):
        read(text)
    assert 1234 in read(text, decimal=",").rows


def test_a_late_byte_of_another_encoding():
    text = "a,b,town\n" + "1,2,Bern\n3,5,Chur\n" * 20_000 + "4,4,Zürich\n"
    assert read(text, "cp1252").n_rows == 40_001
    with pytest.raises(DataError, match="line 40002.*`encoding"):
        read(text, "cp1252", categorical="town")


@pytest.mark.parametrize("before", [0, 100_000])
def test_an_overlong_line_is_refused(before):
    with pytest.raises(DataError, match=f"line {before + 2}: .*longer than the limit"):
        read("a,b\n" + "1,2\n" * before + "1," + "9" * 1_100_000 + "\n3,4\n")


@pytest.mark.parametrize(("first", "second"), [(" kg", " g"), ("%", "")])
def test_other_units_are_refused_wherever_they_meet(first, second):
    for name, unit in (("1.csv", first), ("2.csv", second)):
        Path(name).write_text(f"m,v\n1{unit},2\n2{unit},5\n4{unit},6\n")
    for attempt in (
        lambda: compress(["1.csv", "2.csv"]),
        lambda: merge([compress("1.csv"), compress("2.csv")]),
        lambda: fit(compress("1.csv"), "v").predict("2.csv"),
    ):
        with pytest.raises(DataError, match="other units"):
            attempt()


def test_marks_for_missing_and_for_zero_among_dressed_numbers():
    coreset = read("p,q\n5%, $ -   \n-999%,$2\n7%,$3\n8%,.\n", na_values="-999")
    assert coreset.rows.tolist() == [[0.05, 0], [0.07, 3]]


def test_an_ordinary_value_named_like_a_total():
    text = "k,x\n" + "low,1\n" * 60_000 + "average,2\n" * 50
    assert read(text).n_rows == 60_050


def test_a_file_without_rows_among_others():
    Path("empty.csv").write_text("a,b,c\n")
    read(CLEAN)
    assert compress(["t.csv", "empty.csv"]).n_rows == 4


def test_neither_a_table_nor_a_grown_log_is_taken_by_mistake():
    Path("keep.csv").write_text(CLEAN)
    read(CLEAN, out="c.npz")
    with pytest.raises(UsageError, match="not a coreset"):
        compress("t.csv", "keep.csv")
    with pytest.raises(DataError, match="counted twice"):
        read(CLEAN + "1,2,3\n", out="c.npz", append=True)


def test_missing_values_are_dropped_and_counted():
    text = EUROPEAN + "NA;1;1\n1;?;\n-200,0;1;1\n1;-200;1\n;;\n1;1;none\n9;9;9\n"
    coreset = read(text, na_values=["-200", "none"])
    assert coreset.index.tolist() == [0, 1, 2, 3, 10]
    assert coreset.node.dropped.by_column == {"a": 3, "b": 3, "c": 3}
    with pytest.raises(DataError, match="line 6, column 'a': the value is missing"):
        read(text, na_values=["none"], missing="error")


CELLS = st.lists(st.text('a,"\n 1', max_size=6), min_size=1, max_size=5)


@given(CELLS, st.integers(20, 300), st.booleans())
def test_cuts_never_fall_inside_quotes(monkeypatch, notes, size, packed):
    monkeypatch.setattr(compressor, "LEAF_ROWS", size // 10)
    monkeypatch.setattr(partitions, "BLOCK_BYTES", size)
    monkeypatch.setattr(partitions, "HELD_BYTES", 3 * size)
    frame = sample(60)
    data = (
        frame.assign(note=[f"x{notes[k % len(notes)]}z" for k in range(60)])
        .to_csv(index=False)
        .encode()
    )
    Path("t.csv").write_bytes(gzip.compress(data) if packed else data)
    assert_holds_frame(compress("t.csv", exclude="note", folds=2), frame)


@given(st.text('a,"\n', max_size=40))
def test_records_end_where_the_csv_module_ends_them(text):
    reader, ends = csv.reader(io.StringIO(text + "a\n", newline="")), []
    ends += [reader.line_num for _ in reader]
    data = (text + "a\n").encode()
    quotes = records.find_quotes(data, ",")
    found = [data.count(b"\n", 0, end) for end in records.record_ends(data, quotes)]
    assert found == (ends if len(quotes.opens) == len(quotes.closes) else ends[:-1])


def test_a_delimiter_that_is_a_control_character():
    assert read(CLEAN.replace(",", "\x01"), delimiter="\x01").rows.tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1.5,7,1|2|3\n2.5,9,4|5|6\n", [[1.5, 7], [2.5, 9]]),
        ("n,tags\n1065,0|7|0\n6314,1|8|9\n", [[1065], [6314]]),
    ],
)
def test_lists_of_numbers_within_a_field_are_not_taken_for_columns(text, rows):
    with pytest.raises(DataError, match=r"may be '\|' or ','. Pass `delimiter`"):
        read(text)
    assert read(text, delimiter=",").rows.tolist() == rows


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("-10,17 true\n3,5 true\n", [[-10.17, 1], [3.5, 1]]),
        ("1,5 200,5\n2,25 310,75\n", [[1.5, 200.5], [2.25, 310.75]]),
    ],
)
def test_decimal_commas_between_spaces_are_not_taken_for_delimiters(text, rows):
    with pytest.raises(DataError, match="may be ',' or ' '. Pass `delimiter`"):
        read(text)
    assert read(text, delimiter="space").rows.tolist() == rows
    assert read("a b\n" + text).rows.tolist() == rows


def test_a_quoted_field_ends_at_the_delimiter():
    text = '"a b" cde 9927 -0,5\n"c d" ab 6786 5,5\n'
    assert read(text).rows.tolist() == [[9927, -0.5], [6786, 5.5]]


def test_one_column():
    assert read("unit price\n1.5\n\n2\n7\n").rows.tolist() == [[1.5], [2], [7]]
    assert read("price\n1,5\n2,25\n", delimiter=";").rows.tolist() == [[1.5], [2.25]]


def test_a_wide_file():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 800)).round(3)).add_prefix("v")
    frame.to_csv("t.csv", index=False)
    coreset = compress("t.csv")
    assert coreset.method == "sketch" and coreset.n_rows == 90
    np.testing.assert_allclose(coreset.factor.mean, frame.mean(), atol=1e-14)
