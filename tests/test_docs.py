"""The examples, the manual's Python and the benchmarks all run."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT

from lmsstream.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_each_example_passes_its_own_checks(path):
    assert "assert" in path.read_text()
    assert subprocess.run([sys.executable, path], stdout=subprocess.DEVNULL).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_python_runs_and_its_links_lead_somewhere(page):
    rng = np.random.default_rng(0)
    houses = pd.DataFrame(
        {
            "area": rng.normal(120, 30, 2000),
            "rooms": rng.integers(1, 7, 2000),
            "month": rng.integers(1, 13, 2000),
        }
    )
    houses.assign(price=3 * houses.area + rng.normal(0, 20, 2000)).to_csv("houses.csv", index=False)
    Path("page.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    )
    assert subprocess.run([sys.executable, "page.py"], stdout=subprocess.DEVNULL).returncode == 0
    for target in re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text()):
        assert (page.parent / target).exists()


def test_every_flag_is_in_the_manual():
    manual = (ROOT / "docs" / "commands.md").read_text()
    flags = {
        name
        for command in main.commands.values()
        for option in command.params
        for name in option.opts
        if name.startswith("--")
    }
    assert {flag for flag in flags if f"`{flag}" not in manual} == set()


@pytest.mark.parametrize("suites", [["speed"], ["paper", "memory", "large"]], ids="-".join)
def test_the_benchmarks_run(suites, tmp_path):
    command = [sys.executable, "-m", "benchmarks", *suites, "--quick", "--charts", tmp_path]
    printed = subprocess.run(
        command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert printed.count("\n|") > 20 and list(tmp_path.glob("*.png"))
