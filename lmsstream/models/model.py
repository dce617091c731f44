"""`Model`: a fitted model, which is its JSON report and nothing more."""

import contextlib
import copy
import json
import os
from pathlib import Path
from typing import Any

from lmsstream.arrays import Floats
from lmsstream.errors import DataError
from lmsstream.files import PathLike, check_version, replacing, require_local
from lmsstream.models.display import to_plain

FORMAT_VERSION = 2
_SHARED = ("format_version", "na_values", "keep_values", "units")


class Model:
    """Each key of the report is an attribute: `model.coefficients`, `model.r2`, `model.alpha`.

    `groups` and `targets`, where there are several, map each name to a `Model` of its own.
    """

    def __init__(self, report: dict[str, Any]) -> None:
        self._report: dict[str, Any] = to_plain(report)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._report:
            raise AttributeError(f"This model has no {name!r}.")
        if name in ("groups", "targets"):
            shared = {key: self._report[key] for key in _SHARED if key in self._report}
            return {key: Model(shared | report) for key, report in self._report[name].items()}
        return copy.deepcopy(self._report[name])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._report]

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._report)

    def summary(self) -> str:
        """The table that the command prints."""
        from lmsstream.models.summary import summarise

        return summarise(self._report)

    def predict(self, data: Any, **options: Any) -> Floats:
        """One value for each row of anything that `compress` reads; NaN where an input is missing.

        Columns are matched by name. An array's are taken in the order of `features`.
        """
        from lmsstream.models.prediction import predict_all

        return predict_all(self._report, data, options)

    def plot(self, path: PathLike) -> None:
        """Draw what suits the model, as PNG, SVG or PDF."""
        from lmsstream.models.plots import plot

        plot(self._report, path)

    def save(self, path: PathLike) -> None:
        with replacing(path) as file:
            file.write(json.dumps(self._report, indent=1, allow_nan=False).encode() + b"\n")

    def __repr__(self) -> str:
        report = self._report
        of = f" of {report['target']!r}" if report["target"] else ""
        return f"<Model: {report['model']}{of} on {report['n_rows']:,} rows>"


def load_model(path: PathLike) -> Model:
    """Read a model that `Model.save` or `fit --out` wrote."""
    from lmsstream.models.equation import Equation
    from lmsstream.models.summary import summarise

    require_local(path)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if file.read(1024).lstrip(b"\xef\xbb\xbf\xff\xfe \r\n\t")[:1] != b"{":
                raise DataError(
                    f"{path} is not a model. Make one with: lmsstream fit coreset.npz --out "
                    "model.json"
                )
            file.seek(0)
            report = json.load(file)
        check_version(path, report["format_version"], FORMAT_VERSION)
        Equation(report)
        summarise(report)  # so that a damaged value is found now, and not when it is shown
        repr(Model(report))
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (
        ValueError,
        TypeError,
        AttributeError,
        LookupError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise DataError(
            f"{path} is damaged or is not a model: {type(error).__name__}: {error}."
        ) from error
    return Model(report)


def is_model(path: PathLike) -> bool:
    with contextlib.suppress(OSError, DataError), Path(path).open("rb") as file:
        return b'"model"' in file.read(1024) and bool(load_model(path))
    return False
