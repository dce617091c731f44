"""`Model`, and the calls that make, load and apply one. They join results to their reports."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lmsstream import files
from lmsstream.arrays import Floats
from lmsstream.coreset.request import request_for
from lmsstream.coreset.value import as_coreset, is_coreset
from lmsstream.errors import MALFORMED, DataError, UsageError
from lmsstream.files import PathLike
from lmsstream.frozen import frozen
from lmsstream.models import json_form
from lmsstream.models.results import INTERCEPT, ByGroup, ByTarget, Ols, Regression, Result
from lmsstream.models.settings import Settings
from lmsstream.plain import to_plain
from lmsstream.report.plots import plot
from lmsstream.report.summary import summarise
from lmsstream.table.options import RUNNING, Options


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
                    return to_plain(value)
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

    @property
    def terms(self) -> list[str]:
        """A regression's terms begin with its intercept, where it has just one."""
        if not isinstance(self.result, Regression):
            raise AttributeError
        return [INTERCEPT, *self.result.terms][0 if self.result.has_one_intercept else 1 :]

    @property
    def covariance(self) -> Floats | None:
        """OLS has one, of shape (terms, terms), with NaN where undetermined. A file keeps none."""
        if not isinstance(self.result, Ols):
            raise AttributeError
        matrix = self.result.covariance.matrix
        return matrix if matrix is None or self.result.has_one_intercept else matrix[1:, 1:]

    def to_dict(self) -> dict[str, Any]:
        return json_form.to_json(self.result)

    def summary(self) -> str:
        """Give the table that the command prints."""
        return summarise(self.result)

    def predict(self, data: Any, **options: Any) -> Floats:
        """Predict each row of anything that `compress` reads; NaN where an input is missing.

        The shape is (n,), or (n, outputs) for several targets and for PCA. Columns are matched by
        name. An array's are taken in the order of `features`.
        """
        from lmsstream.models.prediction import predict_array

        return predict_array(self.result, data, options)

    def plot(self, path: PathLike) -> None:
        """Draw what suits the model, as PNG, SVG or PDF."""
        plot(self.result, path)

    def save(self, path: PathLike) -> None:
        with files.replacing(path) as file:
            file.write(json.dumps(self.to_dict(), indent=1, allow_nan=False).encode() + b"\n")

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
    **options: Any,
) -> Model:
    """Fit the model that all the rows would give. The arguments carry the names of the flags.

    `source` is a coreset or its path; or anything that `compress` reads, with its keyword
    arguments. Name the model by a `formula`, or by a `target` and `features`, which default to
    every other column. Without `alpha`, or with several, the best is chosen: over the folds if
    there are any, and otherwise by GCV for ridge and by AIC for the rest.
    """
    from lmsstream.models.fitting import fit_coreset

    if isinstance(alpha, str):
        raise UsageError("`alpha` takes a number or several. Leave it out to have it chosen.")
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
    )
    given = {name: value for name, value in options.items() if value is not None}
    if is_coreset(source):
        for name in given.keys() - {"progress"}:
            if name not in RUNNING:
                Options.of({name: None})  # which refuses a name that is no option at all
            raise UsageError(
                f"`{name}` is for a source, and this is a coreset. Give it to compress."
            )
        coreset = as_coreset(source)
    else:
        from lmsstream.models.from_source import coreset_for

        coreset = coreset_for(source, target, features, formula, reference, settings, given)
        formula = None  # the coreset holds it, with its point spelt out
    request = request_for(coreset.node.spec, target, features, formula)
    return Model(fit_coreset(coreset, request, reference, complete_cases, settings))


def predict(
    model: Model | PathLike,
    source: Any,
    out: PathLike,
    *,
    overwrite: bool = False,
    progress: Callable[[int, float], None] | None = None,
    **options: Any,
) -> int:
    """Write one row of predictions for each row of `source`, as CSV or Parquet, and count them.

    The keyword arguments are `compress`'s for reading. `Model.predict` gives an array instead.
    Without `overwrite`, only earlier predictions are replaced.
    """
    from lmsstream.models.prediction import output_names, predict_each
    from lmsstream.report.predictions import holds_predictions, writing
    from lmsstream.sources.listing import locations_of

    earlier = out if holds_predictions(out) else None
    locations = locations_of(source, allow_repeats=True, own_output=earlier)
    paths = [location.path for location in locations or ()]
    files.check_output(out, paths if isinstance(model, Model) else [model, *paths])
    if not overwrite:
        files.require_own_kind(out, "a file of predictions", holds_predictions)
    result = (model if isinstance(model, Model) else load_model(model)).result
    with writing(out, output_names(result)) as write:
        return predict_each(result, locations or source, options, write, progress)


def load_model(path: PathLike) -> Model:
    """Read a model that `Model.save` or the command line wrote."""
    files.require_local(path)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if file.read(1024).lstrip(b"\xef\xbb\xbf\xff\xfe \r\n\t")[:1] != b"{":
                raise DataError(f"{path} is not a model. Make one with lmsstream fit.")
            file.seek(0)
            stored = json.load(file)
        files.check_version(path, stored["format_version"], json_form.FORMAT_VERSION)
        return Model(json_form.from_json(stored))
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except MALFORMED as error:
        cause = f"{type(error).__name__}: {error}"
        raise DataError(f"{path} is damaged or is not a model: {cause}.") from error


def is_model(path: PathLike) -> bool:
    with contextlib.suppress(OSError, DataError), Path(path).open("rb") as file:
        return b'"model"' in file.read(1024) and bool(load_model(path))
    return False
