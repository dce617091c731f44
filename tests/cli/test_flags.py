import re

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


def test_the_help_lists_every_flag_once_with_the_common_ones_first():
    for name, command in main.commands.items():
        shown = CliRunner().invoke(main, [name, "--help"], catch_exceptions=False).output
        listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)", shown, re.MULTILINE)
        flags = [flag for own in command.params for flag in own.opts if flag.startswith("--")]
        assert sorted(listed) == sorted([*flags, "--help"])
        if name == "fit":
            assert listed.index("--target") < listed.index("--window") < listed.index("--workers")
            assert shown.index("Common:") < shown.index("Forgetting:") < shown.index("Running:")
