"""Text is never run, and a mistake is pointed at."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import rewrite, sample

import lmsstream
from lmsstream import DataError, UsageError, compress

FRAME = sample(60).assign(city=["Oslo", "Rome"] * 30, sold=pd.Timestamp("2020-01-01"), delay=1.0)
TOUCH = "open('touched', 'w')"
NOT_RUN = [
    TOUCH,
    "__import__('pathlib').Path('touched').touch()",
    "a.__class__",
    "a.tofile('touched')",
    f"(lambda: {TOUCH})()",
    f"[{TOUCH} for x in a]",
    f'f"{{{TOUCH}}}"',
    f"a[{TOUCH}]",
    f"(z := {TOUCH})",
    f"log(a, out={TOUCH})",
    "log(*a)",
    "eval('1')",
    "b'a'",
    "1j",
    "...",
    "a @ b",
    "a << 2",
    "a\0",
    "'a' * 3",
]


def marked(error):
    """Give the cause, and the text that the carets lie under."""
    *cause, line, carets = str(error).split("\n")
    start = carets.index("^")
    return " ".join(cause), line[start : len(carets)]


@pytest.mark.parametrize(
    ("text", "cause", "part"),
    [
        ("a + dealy * 2", "no column 'dealy'. Did you mean 'delay'?", "dealy"),
        ("'é' == city and `de lay` > 0", "Did you mean 'delay'?", "`de lay`"),
        ("1 + np.log(b)", "Did you mean 'log'?", "np.log"),
        ("log(a, 2) > 0", "log takes 1 argument, not 2", "log(a, 2)"),
        ("maximum(a)", "takes 2 or more arguments", "maximum(a)"),
        ("a ^ 2", r"Write ** for a power", "a ^ 2"),
        ("(a > 0) & (b > 0)", "Write and, not &", "(a > 0) & (b > 0)"),
        ("a = 3", "Write == to compare", "="),
        ("a is None", "isna(x)", "a is None"),
        ("1 if a else 2", "where(condition", "1 if a else 2"),
        ("a > 0 # why", "stray #", "#"),
        ("log(a > 0", "never closed", "("),
        ("sold > 2020-01-01", "quotes around a date", "2020-01-01"),
        ("a > 2020-10-15", "quotes around a date", "2020-10-15"),
        ("city != False", "needs text", "False"),
        ("CO(GT) > 0", "backticks", "CO"),
        ("sold > 2020", "is not a date", "2020"),
        ("sold > '03/04/2020'", "is not a date", "'03/04/2020'"),
        ("sold > '2020-13-01'", "is not a date", "'2020-13-01'"),
        ("sold - 1 > 0", "Take days()", "sold"),
        ("log(city) > 0", "city gives text, and this needs numbers", "city"),
        ("city < 'P'", "needs numbers", "city"),
        ("city", "needs numbers", "city"),
        ("city == Oslo", "no column 'Oslo'", "Oslo"),
        ("a in b", "in takes a list", "b"),
        ("round(a, b) > 0", "whole number", "b"),
        ("a > 1e999", "too large", "1e999"),
    ],
)
def test_a_mistake_is_pointed_at(text, cause, part):
    with pytest.raises(UsageError) as caught:
        compress(FRAME, where=text)
    said, found = marked(caught.value)
    assert cause in said and found == part


@pytest.mark.parametrize("text", NOT_RUN)
def test_python_is_refused_wherever_it_is_put(text):
    for options in ({"where": text}, {"derive": {"z": text}}, {"formula": f"y ~ I({text})"}):
        with pytest.raises(UsageError):
            compress(FRAME, **options)
    model = lmsstream.fit(compress(FRAME, "c.npz", derive="z=a * 2", columns=["y", "z"]), "y")
    for change in ({"derive": {"z": text}}, {"where": text}):
        Path("m.json").write_text(json.dumps(model.to_dict() | change))
        with pytest.raises(DataError, match="damaged"):
            lmsstream.load_model("m.json")
        rewrite("c.npz", meta=change)
        with pytest.raises(DataError, match="damaged"):
            lmsstream.load("c.npz")
    assert not Path("touched").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a + " * 3000 + "a", "the limit is 10,000"),
        ("a+" * 4000 + "a", "100 operations deep"),
        ("a+" * 101 + "a", "100 operations deep"),
        ("-" * 9000 + "a", "100 operations deep"),
        ("(" * 4000 + "a" + ")" * 4000, "cannot be read"),
        ("0 < (" * 40 + "a" + ") < 1" * 40, "chain of comparisons"),
        ("0 < abs(" * 40 + "a" + ") < 1" * 40, "chain of comparisons"),
        ("9" * 5000, "cannot be read"),
    ],
    ids=range(8),
)
def test_length_and_depth_are_limited(text, cause):
    with pytest.raises(UsageError, match=cause) as caught:
        compress(FRAME, where=text)
    assert len(str(caught.value)) < 500


def test_what_is_within_the_limits_is_computed():
    chain = {f"d{k}": f"(d{k - 1} + d{k - 1}) / 2" for k in range(999, 0, -1)} | {"d0": "a"}
    coreset = compress(FRAME, derive=chain, columns=["d999", "a"], where="a+" * 97 + "a > 0")
    assert coreset.n_rows == (FRAME.a > 0).sum()
    np.testing.assert_array_equal(*coreset.rows.T)
    with pytest.raises(DataError, match="not finite"):
        compress(FRAME, derive="z=9 ** 9 ** 9 ** 9")


@pytest.mark.parametrize(
    ("derive", "cause"),
    [
        ("log(b)", "takes NAME=EXPRESSION"),
        ("a == b", "takes NAME=EXPRESSION"),
        (["z=a", "z=b"], "names 'z' twice"),
        ("a=log(b)", "There is a column 'a' already"),
        ({"p": "q + 1", "q": "p"}, "derived from itself"),
        ({"z": np.log}, "as text"),
        ("z=", "cannot be read"),
    ],
)
def test_a_bad_definition_is_refused(derive, cause):
    with pytest.raises(UsageError, match=cause):
        compress(FRAME, derive=derive)
