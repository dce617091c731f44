"""JSON Lines as programs write it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import close, run, sample

from lmsstream import DataError, UsageError, compress, fit, load, verify
from lmsstream.pipeline.inputs import Inputs
from lmsstream.sources.text import json_parsing, partitions, source
from lmsstream.table.blocks import to_block
from lmsstream.table.options import Options

ROWS = [[1, 2.5], [2, -4], [3.75, 1e-3], [5, 1200]]
LINES = [json.dumps({"a": a, "b": b}) for a, b in ROWS]
CLEAN = "\n".join(LINES) + "\n"


def read(text, encoding="utf-8", **options):
    Path("t.jsonl").write_bytes(text.encode(encoding))
    return compress("t.jsonl", **options)


@pytest.fixture
def short_head(monkeypatch):
    """So that most lines lie beyond the sample."""
    monkeypatch.setattr(source, "_HEAD_BYTES", 1)
    monkeypatch.setattr("lmsstream.sources.feed._READ_BYTES", 2000)
    monkeypatch.setattr(partitions, "BLOCK_BYTES", 3000)


SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bare returns": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last line break": CLEAN.rstrip(),
    "blank and padded lines": "\n" + CLEAN.replace("\n", " \n\n  "),
    "fenced": f"```json\n{CLEAN}```\n",
    "keys in another order": CLEAN.replace('{"a": 2, "b": -4}', '{"b": -4, "a": 2}'),
    "numbers in quotes": CLEAN.replace("2.5", '"2.5"').replace("1200", '"1,200"'),
    "decimal commas in quotes": CLEAN.replace("2.5", '"2,5"'),
    "text, dates and nesting": CLEAN.replace(
        "}", ', "s": "x,\\"\\n{", "t": "2020-01-01", "m": {"n": 1}, "l": [{}]}'
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_as_programs_write_it(name):
    coreset = read(SAME[name], missing="error")
    assert coreset.columns == ("a", "b") and coreset.rows.tolist() == ROWS


def test_utf16_and_a_pipe():
    assert read(CLEAN, "utf-16").rows.tolist() == ROWS
    run("compress", "-", "--out", "c.npz", input=CLEAN)
    assert load("c.npz").rows.tolist() == ROWS
    assert "t.jsonl: JSON Lines, utf-16" in run("info", "t.jsonl").stdout


def test_the_fit_is_that_of_pandas_rows(short_head):
    frame = sample(2000).assign(
        g=np.array(["NA", "p", None])[np.arange(2000) % 3], on=lambda own: own.a > 0
    )
    frame.loc[::7, "b"] = np.nan
    frame.to_json("t.jsonl", orient="records", lines=True)
    model, truth = (
        fit(own, formula="y ~ a + b + g + on")
        for own in ("t.jsonl", pd.read_json("t.jsonl", lines=True, precise_float=True))
    )
    assert (model.n_rows, model.features) == (truth.n_rows, ["a", "b", "g=p", "on"])
    close(model.coefficients, list(truth.coefficients.values()), 1e-9)


@pytest.mark.parametrize("before", [0, 400])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": 1, "b": 2', "not one JSON object"),
        ('{"a": 1, "b": 2} {"a": 1, "b": 2}', "not one JSON object"),
        ('{"a": 1,\n"b": 2}', "not one JSON object"),
        ("null", "no object"),
        ("a,b", "not one JSON object"),
        ('{"a": 1, "a": 2, "b": 3}', "the key 'a' twice"),
        ('{"a": 1, "b": "twelve"}', "'twelve' is not a number"),
        ('{"a": 1, "b": [2]}', "not a single value"),
        ('{"a": 1, "b": Infinity}', "infinite"),
        ('{"a": 1, "b": 1e999}', "infinite"),
        ('{"a": 1, "b": 2, "c": ' + "[" * 200_000 + "]" * 200_000 + "}", "nested too deeply"),
    ],
    ids=lambda text: text[:24],
)
def test_a_damaged_line_is_an_error_with_its_number(line, cause, before, short_head):
    with pytest.raises(DataError, match=f"line {4 * before + 5}.*{cause}"):
        read(CLEAN * (before + 1) + line + "\n" + CLEAN)


def test_deep_lists_under_a_late_key_are_left_out(short_head):
    line = '{"a": 1, "b": 2, "c": ' + "[" * 600 + "]" * 600 + "}\n"
    assert read(CLEAN * 300 + line).n_rows == 1201


def test_nulls_absent_keys_and_words_for_gaps(short_head):
    gaps = '{"a": 1}\n{"a": null, "b": 1}\n{"a": NaN, "b": 1}\n{"a": "NA", "b": ""}\n{}\n'
    for text in (gaps + CLEAN, CLEAN * 200 + gaps):
        assert read(text).n_dropped == 5


def test_a_number_under_a_key_that_the_first_lines_lack(short_head):
    text = CLEAN * 300 + CLEAN.replace("}", ', "late": 7, "note": "x"}')
    with pytest.raises(DataError, match="line 1201, column 'late': the first lines lack this key"):
        read(text)
    assert read(text, exclude="late").n_rows == read(text, columns=["a", "b"]).n_rows == 1204
    coreset = read(text, columns=["a", "late"], by="note")
    assert coreset.n_rows == 4 and verify(coreset, "t.jsonl")
    with pytest.raises(UsageError, match="no column 'lat'"):
        read(text, columns=["a", "lat"])


def test_nested_numbers_are_read_when_named_and_long_integers_keep_their_digits():
    lines = (
        json.dumps({"id": 2**60 + k % 2, "s": {"t": a, "u": {"v": b}}})
        for k, (a, b) in enumerate(ROWS)
    )
    coreset = read("\n".join([*lines, '{"id": 1, "s": null}']), columns=["s.t", "s.u.v"], by="id")
    assert coreset.groups == (str(2**60), str(2**60 + 1)) and coreset.n_dropped == 1
    assert sorted(coreset.rows.tolist()) == ROWS
    assert compress("t.jsonl").node.spec.left_out["s.t"] == "nested number"


def test_an_empty_key_and_objects_whose_keys_never_repeat():
    assert read(CLEAN.replace('"b"', '""')).rows.tolist() == ROWS
    lines = (json.dumps({"a": k % 7, "counts": {f"word {k}": 1}}) for k in range(12_000))
    assert read("\n".join(lines)).n_rows == 12_000


def test_text_with_json_in_it_is_not_json_lines():
    assert read('{"run": 7}\na,b\n' + "".join(f"{a},{b}\n" for a, b in ROWS)).rows.tolist() == ROWS
    assert read("".join(f"{{0A-{a}}},{a},{b},{{B}}\n" for a, b in ROWS)).rows.tolist() == ROWS


NUMBERS = st.none() | st.floats(-1e9, 1e9) | st.integers(-(2**70), 2**70)


@settings(max_examples=60)
@given(st.lists(st.tuples(NUMBERS, NUMBERS, st.text(max_size=4)), max_size=6), st.booleans())
def test_both_readers_give_the_numbers_that_were_written(monkeypatch, rows, is_careful):
    rows = [*((a, b, "") for a, b in ROWS), *rows]
    text = "\n".join(
        json.dumps(dict(zip("abs", row, strict=True)), ensure_ascii=False) for row in rows
    )
    with monkeypatch.context() as patch:
        if is_careful:
            patch.setattr(json_parsing.JsonParser, "_read_typed", lambda *_: None)
        Path("t.jsonl").write_text(text)
        inputs = Inputs.open("t.jsonl", Options.of({"columns": ["a", "b"]}))
        (chunk,) = next(inputs.partitions(100)).read()
    expected = np.array([row[:2] for row in rows], float)
    np.testing.assert_array_equal(to_block(chunk, inputs.spec).values, expected)
