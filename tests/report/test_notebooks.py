import io
from html.parser import HTMLParser

import numpy as np
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from support import close, panel

import lmsstream
from lmsstream import compress, fit

FRAME = panel(600)
HOSTILE = "<script>alert(1)</script> $\\frac$ &amp;"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_models_frame_is_its_table():
    frame = fit(FRAME, formula="y ~ k + a").to_frame()
    close(frame, smf.ols("y ~ k + a", FRAME).fit().summary2().tables[1], 1e-8, 1e-250)
    assert list(frame.index) == ["(intercept)", "k=q", "k=r", "a"]
    assert "_" not in frame.to_latex() and "| k=q " in frame.to_markdown()


def test_groups_targets_classes_and_components():
    frame = FRAME[(FRAME.g > 0) | (FRAME.index < 9)]
    table = fit(frame, formula="y + c ~ a + b", by="g").to_frame()
    assert table.index.names == ["g", "target", "term"] and len(table) == 11 * 2 * 3
    close(
        table.loc["4"].loc["c"].coefficient, smf.ols("c ~ a + b", frame[frame.g == 4]).fit().params
    )
    model = fit(FRAME, formula="k ~ a + y", model="classifier")
    close(
        model.to_frame().coefficient.unstack().loc["q", "y"], model.targets["q"].coefficients["y"]
    )
    model = fit(FRAME, formula="~ a + b + c", model="pca", components=2)
    close(model.to_frame().T, model.components, 0)
    assert list(fit(FRAME, formula="y ~ a", by="g", fixed_effects=True).to_frame().index) == ["a"]


def test_a_coresets_frame_has_the_tables_rows():
    table = FRAME[["a", "y", "g"]].assign(weight=FRAME.w)
    coreset = compress(table, by="g", folds=2)
    frame = coreset.to_frame()
    assert list(frame) == ["a", "y", "weight", "weight_", "g", "fold"]
    close(frame[list(table)], table.loc[frame.index], 0)
    frame.iloc[0, 0] = 1e6  # it is the caller's own
    assert frame.weight_.sum() == pytest.approx(600) and coreset.rows[0, 0] != 1e6


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"fixed_effects": True},
        {"model": "pca", "pooled": True},
        {"model": "lasso", "pooled": True},
    ],
    ids=str,
)
def test_names_stay_text(asked):
    frame = FRAME[["y"]].assign(**{HOSTILE: FRAME.a, f"{HOSTILE} g": FRAME.k + HOSTILE})
    coreset = compress(frame, by=f"{HOSTILE} g")
    model = fit(coreset, "y", **asked)
    for html in (coreset._repr_html_(), model._repr_html_()):
        page = Page(html)
        assert "table" in page.tags and "script" not in page.tags and HOSTILE in page.text
        assert html.startswith('<div class="tex2jax_ignore mathjax_ignore">')
    figure = model.plot()
    figure.savefig(io.BytesIO(), format="svg")
    assert isinstance(figure, Figure) and figure._repr_png_().startswith(b"\x89PNG")


def test_a_summary_of_thousands_of_groups_is_short():
    frame = panel(12_000).assign(g=np.arange(12_000) % 3000)
    coreset = compress(frame, columns=["a", "y"], by="g")
    model = fit(coreset, "y", fixed_effects=True)
    assert len(model.summary().splitlines()) < 15 and "3,000 intercepts by g" in model.summary()
    assert len(model.fixed_effects) == 3000 and len(model._repr_html_()) < 3000
    assert fit(coreset.select(range(300)), "y").summary().endswith("200 more groups.")


def test_progress_is_shown_on_request(capsys):
    FRAME.to_csv("t.csv", index=False)
    coreset, model = compress("t.csv", progress=False), fit("t.csv", "y")
    assert "rows" not in capsys.readouterr().err
    for call in (
        lambda **own: compress("t.csv", **own),
        lambda **own: fit("t.csv", "y", **own),
        lambda **own: lmsstream.verify(coreset, "t.csv", **own),
        lambda **own: lmsstream.predict(model, "t.csv", "p.csv", **own),
        lambda **own: model.predict("t.csv", **own),
        lambda **own: model.score("t.csv", **own),
    ):
        call(progress=True)
        printed = capsys.readouterr()
        assert "100%, 600 rows" in printed.err and not printed.out


@pytest.mark.parametrize("name", ["weight", "fold"])
def test_a_group_may_have_the_name_of_a_column_that_the_frame_adds(name):
    table = FRAME[["a", "y"]].assign(**{name: FRAME.g})
    frame = compress(table, by=name, folds=2).to_frame()
    assert set(frame) == {"a", "y", "weight", "fold", f"{name}_"}
    assert list(frame[name].astype(int)) == list(FRAME.g[frame.index])
    assert frame["weight_" if name == "weight" else "weight"].sum() == pytest.approx(600)
    assert set(frame["fold_" if name == "fold" else "fold"]) == {0, 1}
