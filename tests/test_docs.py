"""The examples, the manual's Python and the benchmarks all run."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import HOUSES, ROOT, sample, shared

import lmsstream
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


def assert_prints_what_it_shows(page):
    """Three points stand for the rest of an output."""
    shown = "".join(re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL))
    for step in shown.replace("\\\n", "").split("$ ")[1:]:
        line, _, output = step.partition("\n")
        words = shlex.split(line.replace("lmsstream", "python -m lmsstream"), comments=True)
        done = subprocess.run([sys.executable, *words[1:]], stdout=subprocess.PIPE, text=True)
        start, points, _ = output.partition("...\n")
        assert done.returncode == 0 and done.stdout[: len(start) if points else None] == start


def test_the_readmes_first_example_prints_what_it_shows():
    Path("examples").symlink_to(ROOT / "examples")
    assert_prints_what_it_shows(PAGES[0])


def test_the_tutorial_prints_what_it_shows():
    Path("kc_house_data.csv").symlink_to(shared(HOUSES))
    assert_prints_what_it_shows(ROOT / "docs" / "tutorial.md")


def keys_in(stored):
    """Yield each object within the JSON, with each of its keys."""
    if isinstance(stored, dict):
        yield from ((stored, key) for key in list(stored))
    if isinstance(stored, dict | list):
        for own in list(stored.values() if isinstance(stored, dict) else stored):
            yield from keys_in(own)


def needed_keys(stored, load):
    for holder, key in keys_in(stored):
        value = holder.pop(key)
        try:
            load(json.dumps(stored))
        except lmsstream.DataError:
            yield key
        holder[key] = value


@pytest.mark.parametrize(
    "options",
    [{"method": "sketch"}, {"degree": 4}, {"formula": "y ~ a * b", "where": "a < 2"}],
    ids=str,
)
def test_every_key_that_loading_needs_is_in_the_manual(options):
    frame = sample()[["a", "b", "y"]].assign(g=np.arange(3000) % 2, again=lambda own: own.a)
    frame.loc[::9, "b"] = np.nan
    frame.to_csv("t.csv", index=False)
    coreset = lmsstream.compress("t.csv", "t.npz", by="g", folds=2, **options)
    arrays = dict(np.load("t.npz"))

    def load_coreset(text):
        np.savez("edited.npz", **arrays | {"meta": np.array(text)})
        lmsstream.load("edited.npz")

    def load_model(text):
        Path("edited.json").write_text(text)
        lmsstream.load_model("edited.json")

    needed = {*arrays, *needed_keys(json.loads(str(arrays["meta"])), load_coreset)}
    fits = [("y", {}), ("y", {"fixed_effects": True}), (["y", "b"], {"pooled": True})]
    fits += [("y", {"model": "elasticnet", "pooled": True}), (None, {"model": "pca"})]
    for target, settings in fits:
        needed |= {*needed_keys(lmsstream.fit(coreset, target, **settings).to_dict(), load_model)}
    listed = re.findall(r"`(\w+)`", (ROOT / "docs" / "file-format.md").read_text())
    assert len(needed) > 60 and needed - {*listed} <= {*frame, "a:b", "0", "1"}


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


@pytest.mark.parametrize(
    "suites",
    [["speed"], ["live", "fits", "passes", "paper", "memory", "sources", "large"]],
    ids="-".join,
)
def test_the_benchmarks_run(suites, tmp_path):
    command = [sys.executable, "-m", "benchmarks", *suites, "--quick", "--charts", tmp_path]
    printed = subprocess.run(
        command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert printed.count("\n|") > 20 and list(tmp_path.glob("*.png"))
