from click.testing import CliRunner
from support import run, sample

from lmsstream.cli.main import main

FRAME = sample(900)


def test_a_flag_for_one_value_is_refused_twice(folder):
    for flags in ("--by a --by b", "-o d.npz", "--header --no-header", "--folds=2 --folds 3"):
        assert (
            "given twice"
            in CliRunner().invoke(main, f"compress a.csv --out n.npz {flags}".split()).output
        )
    assert "given twice" in run("fit", "a.npz", "--model", "pca", "--model", "ols", status=2).stderr
