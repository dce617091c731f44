"""`Model`, and the calls that make, load and apply one. They join results to their reports."""

import codecs
import contextlib
import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lmsstream import files
from lmsstream.arrays import Floats
from lmsstream.coreset.request import Naming, names_in
from lmsstream.coreset.value import as_coreset, is_coreset
from lmsstream.errors import DataError, UsageError
from lmsstream.files import PathLike
from lmsstream.frozen import frozen
from lmsstream.models import json_form, json_reading
from lmsstream.models.results import (
    INTERCEPT,
    ByGroup,
    ByTarget,
    Estimated,
    Regression,
    Result,
    Unfitted,
    classes_of,
)
from lmsstream.models.settings import Settings
from lmsstream.pipeline.keywords import FOR_DATA, RUNNING
from lmsstream.pipeline.progress import Progress
from lmsstream.report.plots import plot
from lmsstream.report.summary import as_html, summarise
from lmsstream.table.columns import require_names
from lmsstream.table.labels import typed_labels
from lmsstream.table.options import Options

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from lmsstream.models.scores import Score


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model. Each key of its JSON is an attribute: `coefficients`, `r2`, `alpha`, ...

    Those are plain values, copied from the typed `result`.
    """

    result: Result

    def __getattr__(self, name: str) -> Any:
        if "result" in vars(self):  # which it lacks while it is unpickled
            for key, value in json_form.entries(self.result):
                if key == name:
                    return json_form.plain(value)
        raise AttributeError(f"This model has no {name!r}.")

    def __dir__(self) -> list[str]:
        own = [name for name in super().__dir__() if hasattr(self, name)]
        return [*own, *dict(json_form.entries(self.result))]

    @functools.cached_property
    def groups(self) -> Mapping[str, "Model"]:
        return self._members(ByGroup)

    @functools.cached_property
    def targets(self) -> Mapping[str, "Model"]:
        return self._members(ByTarget)

    def _members(self, kind: type[Result]) -> Mapping[str, "Model"]:
        if not isinstance(self.result, kind):
            raise AttributeError
        return frozen({name: Model(own) for name, own in self.result.members.items()})

    @functools.cached_property
    def effects(self) -> Mapping[str, Mapping[str, float | None]]:
        """Each absorbed factor's effect for each level. They are many, so they are made once."""
        return frozen(self.__getattr__("effects"))

    @property
    def terms(self) -> list[str]:
        """A regression's terms begin with its intercept, where it has just one."""
        if not isinstance(self.result, Regression):
            raise AttributeError
        return [INTERCEPT, *self.result.terms][self.result.shown]

    @property
    def covariance(self) -> Floats | None:
        """A model with errors has one, of shape (terms, terms), with NaN where undetermined."""
        if not isinstance(self.result, Estimated):
            raise AttributeError
        return self.result.covariance_matrix

    def test(self, hypothesis: str) -> Any:
        """Test restrictions such as "a = b, c = 0", or all the levels of a category, by its name.

        The result has the F `statistic` and its `p_value`, under the model's own kind of errors.
        A model with groups or several targets gives a mapping from their names.
        """
        from lmsstream.models.wald import root_of, with_tests

        def found(own: Result) -> Any:
            members = (item for item in own.members.items() if not isinstance(item[1], Unfitted))
            return (
                own.tests[0]
                if isinstance(own, Estimated)
                else {name: found(m) for name, m in members}
            )

        if not isinstance(hypothesis, str):
            raise UsageError("A hypothesis is text, with commas between its restrictions.")
        fitted = (own for own in self.result.singles() if not isinstance(own, Unfitted))
        root_of(next(fitted, self.result), "Tests")
        return found(with_tests(self.result, [hypothesis]))

    def score(self, data: Any, **options: Any) -> "Score":
        """Give the squared error and R² on a coreset or a source. See `lmsstream.score`."""
        return score(self, data, **options)

    def to_frame(self) -> "pandas.DataFrame":
        """Give the table, with a row for each term of each group and target."""
        from lmsstream.report.frames import to_frame

        return to_frame(self.result)

    def _repr_html_(self) -> str:
        return as_html(self.result)

    def to_dict(self) -> dict[str, Any]:
        return json_form.to_json(self.result)

    def summary(self) -> str:
        """Give the table that the command prints."""
        return summarise(self.result)

    def predict(
        self, data: Any, *, interval: float | None = None, progress: Progress = None, **options: Any
    ) -> Any:
        """Predict each row of anything that `compress` reads; NaN where an input is missing.

        The shape is (n,), or (n, outputs) for several targets and for PCA. With an `interval`, such
        as 0.95, each prediction is followed by its lower and upper end. A classifier gives labels.
        Columns are matched by name. An array's are taken in the order of `features`.
        """
        from lmsstream.models.prediction import predict_array

        return predict_array(self.result, data, interval, progress, options)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw what suits the model. With a path, it is also saved as PNG, SVG or PDF."""
        return plot(self.result, path)

    def save(self, path: PathLike) -> None:
        with files.replacing(path) as file:
            text = codecs.getwriter("ascii")(file)  # piece by piece, as effects may be millions
            json.dump(self.to_dict(), text, indent=1, allow_nan=False)
            text.write("\n")

    def __repr__(self) -> str:
        of = f" of {self.target!r}" if self.target else ""
        return f"<Model: {self.model}{of} on {self.n_rows:,} rows>"


def fit(
    source: Any,
    target: str | Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    *,
    formula: str | None = None,
    reference: Mapping[str, Any] | str | Sequence[str] | None = None,
    endog: str | Sequence[str] | None = None,
    instruments: str | Sequence[str] | None = None,
    test: str | Sequence[str] | None = None,
    model: str = "ols",
    alpha: float | Sequence[float] | None = None,
    l1_ratio: float | None = None,
    components: int | None = None,
    intercept: bool = True,
    no_intercept: bool = False,
    standardize: bool = False,
    robust: bool = False,
    poly: int = 1,
    complete_cases: bool = False,
    pooled: bool = False,
    fixed_effects: bool = False,
    cluster: bool = False,
    cluster_by: str | Sequence[str] | None = None,
    data: Any = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Model:
    """Fit the model that all the rows would give. The arguments carry the names of the flags.

    `source` is a coreset or its path; or anything that `compress` reads, with its keyword
    arguments. Name the model by a `formula`, or by a `target` and `features`, which default to
    every other column. Without `alpha`, or with several, the best is chosen: over the folds if
    there are any, and otherwise by GCV for ridge and by AIC for the rest.

    `robust`, `cluster_by` and the logistic and Poisson models read the rows again. For a coreset,
    `data` gives the sources that it was made from. With `out`, the model is saved there, and a run
    that is cut short resumes.
    """
    if isinstance(alpha, str):
        raise UsageError("`alpha` takes a number or several. Leave it out to have it chosen.")
    require_names("cluster_by", cluster_by)
    settings = Settings(
        model=model,
        alphas=() if alpha is None else tuple(map(float, np.ravel(alpha))),
        l1_ratio=l1_ratio,
        components=components,
        intercept=intercept and not no_intercept,
        standardize=standardize,
        robust=robust,
        poly=poly,
        pooled=pooled,
        fixed_effects=fixed_effects,
        cluster=cluster,
        tests=names_in(test),
        cluster_by=names_in(cluster_by),
    )
    naming = Naming(target, features, formula, endog, instruments, settings.cluster_by)
    given = {name: value for name, value in options.items() if value is not None}
    if out is not None:
        files.check_output(out, paths_read(source, data))
        if not overwrite:
            files.require_own_kind(out, "a model", is_model)
    if is_coreset(source):
        from lmsstream.models.from_coreset import fit_stored

        _require_none_for_a_source(given, () if data is None else FOR_DATA)
        arguments = naming, reference, complete_cases, settings, given, out
        fitting = fit_stored(as_coreset(source), data, *arguments)
    elif data is None:
        from lmsstream.models.from_source import fit_source

        fitting = fit_source(source, naming, reference, complete_cases, settings, given, out)
    else:
        raise UsageError(
            "`data` goes with a coreset. A source comes first, with any `formula` after it, and is "
            "itself read again."
        )
    with fitting as result:
        if out is not None:
            Model(result).save(out)
    return Model(result)


def paths_read(source: Any, data: Any) -> list[PathLike]:
    """Give the files that a fit reads, which no output may replace."""
    paths = [source] if is_coreset(source) and isinstance(source, str | os.PathLike) else []
    if (read := data if is_coreset(source) else source) is not None:
        from lmsstream.sources.listing import locations_of

        paths += [own.path for own in locations_of(read, allow_repeats=True) or ()]
    return paths


def _require_none_for_a_source(given: Mapping[str, Any], allowed: Sequence[str] = ()) -> None:
    for name in sorted(given.keys() - {"progress", *allowed}):
        if name not in (*RUNNING, *FOR_DATA):
            Options.of({name: None})  # which refuses a name that is no option at all
        raise UsageError(f"`{name}` is for a source, and this is a coreset. Give it to compress.")


def predict(
    model: Model | PathLike,
    source: Any,
    out: PathLike,
    *,
    interval: float | None = None,
    keep: str | Sequence[str] | None = None,
    overwrite: bool = False,
    progress: Progress = None,
    **options: Any,
) -> int:
    """Write one row of predictions for each row of `source`, as CSV or Parquet, and count them.

    `interval` adds the ends of a prediction interval at that level, and `keep` some of the source's
    columns. The other keyword arguments are `compress`'s for reading. `Model.predict` gives an
    array instead. Without `overwrite`, only earlier predictions are replaced.
    """
    from lmsstream.models.prediction import Wishes, output_names, predict_each
    from lmsstream.report.predictions import has_types, holds_predictions, writing
    from lmsstream.sources.listing import locations_of

    kept = names_in(keep)
    is_ours = functools.partial(holds_predictions, keep=kept)
    locations = locations_of(source, allow_repeats=True, own_output=out if is_ours(out) else None)
    paths = [location.path for location in locations or ()]
    files.check_output(out, paths if isinstance(model, Model) else [model, *paths])
    if not overwrite:
        files.require_own_kind(
            out, "a file of predictions, with no other columns than `keep` names", is_ours
        )
    result = _result_of(model)
    classes = typed_labels(classes_of(result)) if result.model == "classifier" else ()
    wishes = Wishes(interval, kept, has_types(out))
    with writing(out, output_names(result, interval), kept, classes) as write:
        return predict_each(result, locations or source, options, write, wishes, progress)


def score(
    model: Model | PathLike, data: Any, *, complete_cases: bool = False, **options: Any
) -> "Score":
    """Give the model's `mse`, `r2` and `n_rows` on a coreset or a source, exactly.

    On a source a classifier has its `accuracy` too. A source takes `compress`'s keyword arguments
    for reading and running, and `where`, `weights` or `freq_weights` in place of the model's own.
    """
    given = {name: value for name, value in options.items() if value is not None}
    if is_coreset(data):
        from lmsstream.models.coreset_scores import score_coreset

        _require_none_for_a_source(given)
        return score_coreset(_result_of(model), as_coreset(data), complete_cases)
    if complete_cases:
        raise UsageError(
            "`complete_cases` is for a coreset. On a source, choose rows with `where`."
        )
    from lmsstream.models.source_scores import score_source

    return score_source(_result_of(model), data, given)


def _result_of(model: Model | PathLike) -> Result:
    return (model if isinstance(model, Model) else load_model(model)).result


def load_model(path: PathLike) -> Model:
    """Read a model that `Model.save` or the command line wrote."""
    files.require_local(path)
    with files.reporting_damage(path, "a model"):
        with open(os.path.expanduser(path), "rb") as file:
            if file.read(1024).lstrip(b"\xef\xbb\xbf\xff\xfe \r\n\t")[:1] != b"{":
                raise DataError(f"{path} is not a model. Make one with lmsstream fit.")
            file.seek(0)
            stored = json.load(file)
        files.check_version(path, stored["format_version"], json_form.FORMAT_VERSION)
        return Model(json_reading.from_json(stored))


def is_model(path: PathLike) -> bool:
    with contextlib.suppress(OSError, DataError), Path(path).open("rb") as file:
        return b'"model"' in file.read(1024) and bool(load_model(path))
    return False
