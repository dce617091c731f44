"""Python's callers are told keywords, and the command line's are told flags."""

import ast
import re
import shlex

import pytest
from support import ROOT, run, sample

import lmsstream
from lmsstream.cli.main import in_flags
from lmsstream.errors import keyword


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Pass `fold_by` or `folds=5`.", "Pass --fold-by or --folds 5."),
        (
            "`header=True`, `header=False`, `intercept=False`",
            "--header, --no-header, --no-intercept",
        ),
        ("Compress with `by=COLUMN`.", "Compress with --by COLUMN."),
        ("`na_values=['a=-9', 'b c=99']`", "--na-values a=-9 --na-values 'b c=99'"),
        ("The column's `exclude`, the row's `by`", "The column's --exclude, the row's --by"),
        ("Column '`by`' is not `known`", "Column '`by`' is not `known`"),
    ],
)
def test_keywords_become_flags(message, shown):
    assert in_flags(message) == shown


@pytest.mark.parametrize("name", ["it's", 'a"b', "`by`", "$(touch x)", "a\\", "'\"`"])
def test_a_users_name_stays_one_word_of_text(name):
    advice = in_flags(keyword("na_values", [f"{name}=99"]))
    assert shlex.split(advice) == ["--na-values", f"{name}=99"]


def test_one_fault_in_both_languages():
    sample().assign(b=lambda frame: frame.b.mask(frame.index == 7, -9999)).to_csv("t.csv")
    with pytest.raises(lmsstream.DataError, match="pass `na_values='b=-9999'`") as caught:
        lmsstream.compress("t.csv")
    said = run("compress", "t.csv", "--out", "c.npz", status=1).stderr
    assert "--" not in str(caught.value) and "`" not in said
    assert "pass --na-values b=-9999\n" in said


def library_messages():
    for path in (ROOT / "lmsstream").rglob("*.py"):
        if path.parent.name != "cli":
            tree = ast.parse(path.read_text())
            docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            for node in ast.walk(tree):
                if isinstance(node, ast.Constant) and id(node) not in docstrings:
                    yield str(node.value)


def test_the_library_names_no_flag_and_only_keywords_that_are_flags():
    messages = list(library_messages())
    assert [text for text in messages if re.search(r"(^|\s)--[a-z]", text)] == []
    named = {found for text in messages for found in re.findall(r"`\w+(?:=[^`]+)?`", text)}
    assert len(named) > 40 and [own for own in named if "`" in in_flags(own)] == []
