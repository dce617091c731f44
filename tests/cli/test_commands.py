import os
import pty
import select
import subprocess
from pathlib import Path

import oracle
import pandas as pd
import pytest
from support import COMMAND, close, run, run_json, sample

import lmsstream

FRAME = sample()


@pytest.fixture
def table():
    FRAME.assign(c=FRAME.c.mask(FRAME.index == 5), note="text").to_csv("t.csv", index=False)
    lmsstream.compress("t.csv", "c.npz", folds=3)
    return pd.read_csv("t.csv")


def test_the_main_job(table):
    said = run("compress", "t.csv", "--out", "new.npz").stdout
    assert "15 rows for 2,999" in said and "note (text)" in said and "Missing: c 1" in said
    report, complete = (
        run_json("fit", "new.npz", "--target", "y", "--out", "m.json"),
        table.dropna(),
    )
    close(
        [report["intercept"], *report["coefficients"].values()],
        oracle.least_squares(complete[["a", "b", "c"]], complete.y),
        1e-11,
    )
    assert report == lmsstream.load_model("m.json").to_dict()
    assert report.keys() >= {
        "model",
        "target",
        "n_rows",
        "r2",
        "rank",
        "std_errors",
        "intercept_std_error",
    }
    assert run_json("verify", "new.npz", "t.csv")["ok"] is True
    close(run_json("info", "new.npz")["std"], complete[list(FRAME)].std())


@pytest.mark.parametrize(("out", "read"), [("p.csv", pd.read_csv), ("p.parquet", pd.read_parquet)])
def test_predict_gives_a_row_for_each_row(table, out, read):
    model = lmsstream.fit("c.npz", "y")
    model.save("m.json")
    table[["c", "note", "a", "b"]].to_csv("new.csv", index=False, sep=";", decimal=",")
    run("predict", "m.json", "new.csv", "--out", out)
    close(
        read(out).predicted_y,
        model.intercept + table[["a", "b", "c"]] @ pd.Series(model.coefficients),
        atol=1e-12,
    )


def test_info_shows_what_compress_would_do(table):
    said = run("info", "t.csv", "--folds", "2").stdout
    for fact in (
        "commas, header on line 1",
        "Rows: about",
        "Columns: a, b, c, y",
        "note (text)",
        "at most 30 rows",
        "Memory:",
    ):
        assert fact in said


def test_merge_may_write_over_an_input(table):
    lmsstream.compress(FRAME, "d.npz", folds=3)
    assert run_json("merge", "c.npz", "d.npz", "--out", "c.npz")["n_rows"] == 5999
    assert "--allow-repeats" in run("merge", "c.npz", "d.npz", "--out", "c.npz", status=1).stderr


def test_a_failed_verify_exits_with_one(table):
    FRAME.to_csv("other.csv", index=False)
    assert run_json("verify", "c.npz", "other.csv", status=1)["ok"] is False


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("compress absent.csv --out c.npz", 1, "no file absent.csv"),
        ("compress t.csv --out t.csv", 2, "is an input"),
        ("compress t.csv --out nowhere/c.npz", 1, "Cannot write"),
        ("compress t.csv --out c.npz --weights a", 1, "line 3, column 'a': the weight is negative"),
        ("compress t.csv --out c.npz --columns a,z", 2, "no column 'z'"),
        ("compress t.csv --out c.npz --memory 10MB", 1, "but the limit is 10 MB"),
        ("compress t.csv --out c.npz --memory lots", 2, "512MB"),
        ("compress t.csv", 2, "--out"),
        ("fit t.csv", 2, "with --target, or give a --formula"),
        ("fit c.npz c.npz --target y", 2, "one coreset"),
        ("fit c.npz --target y --where a>0", 2, "--where is for a source"),
        ("fit c.npz", 2, "--target"),
        ("fit c.npz --target note", 2, "left out"),
        ("fit c.npz --target y --out c.npz", 2, "is an input"),
        ("predict c.npz t.csv --out p.csv", 1, "not a model"),
    ],
)
def test_a_mistake_gets_one_message_and_harms_nothing(table, arguments, status, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run(*arguments.split(), status=status)
    assert cause in done.stderr and not done.stdout
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_stay_text():
    names = ["[bold]a[/red]", r"$\frac{b$", "c\x1b[2J, or so", "=SUM(A1)"]
    lmsstream.compress(FRAME.set_axis(names, axis=1), "c.npz")
    said = run(
        "fit",
        "c.npz",
        "--target",
        names[3],
        "--features",
        f'{names[0]},{names[1]},"{names[2]}"',
        "--out",
        "m.json",
        "--plot",
        "p.svg",
    ).stdout
    assert names[0] in said and "\x1b" not in said
    assert names[1] in Path("p.svg").read_text()
    lmsstream.predict("m.json", FRAME.set_axis(names, axis=1), "p.csv")
    assert Path("p.csv").read_text().startswith('"predicted_=SUM(A1)"\n')


def test_progress_is_shown_on_a_terminal_only(table):
    assert run("compress", "t.csv", "--out", "c.npz").stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run(
        [*COMMAND, "compress", "t.csv", "--out", "c.npz"],
        stderr=theirs,
        check=True,
        env=os.environ | {"TERM": "xterm"},
    )
    shown = ""
    while select.select([ours], [], [], 0.2)[0]:
        shown += os.read(ours, 1 << 16).decode(errors="replace")
    assert "3,000 rows" in shown and "left" in shown


def test_help_loads_no_heavy_library():
    loaded = run("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "click" in loaded and "numpy" not in loaded
