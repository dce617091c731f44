"""Compress a table too large for memory to a few of its own rows, for exact least squares."""

import importlib
from typing import TYPE_CHECKING, Any

from lmsstream.errors import (
    DataError,
    LmsstreamError,
    NotExactError,
    NumericalError,
    RunError,
    UsageError,
)
from lmsstream.version import __version__

if TYPE_CHECKING:
    from lmsstream.coreset.merging import merge
    from lmsstream.coreset.stream import StreamingCoreset
    from lmsstream.coreset.value import Coreset, load
    from lmsstream.kernel.recombination import caratheodory
    from lmsstream.model import Model, fit, load_model, predict
    from lmsstream.models.bridge.estimator import fit_estimator
    from lmsstream.models.bridge.regressor import CoresetRegressor
    from lmsstream.pipeline.compression import compress
    from lmsstream.pipeline.verification import verify

_HOMES = {
    "Coreset": "coreset.value",
    "CoresetRegressor": "models.bridge.regressor",
    "Model": "model",
    "StreamingCoreset": "coreset.stream",
    "caratheodory": "kernel.recombination",
    "compress": "pipeline.compression",
    "fit": "model",
    "fit_estimator": "models.bridge.estimator",
    "load": "coreset.value",
    "load_model": "model",
    "merge": "coreset.merging",
    "predict": "model",
    "verify": "pipeline.verification",
}

__all__ = [
    "Coreset",
    "CoresetRegressor",
    "DataError",
    "LmsstreamError",
    "Model",
    "NotExactError",
    "NumericalError",
    "RunError",
    "StreamingCoreset",
    "UsageError",
    "__version__",
    "caratheodory",
    "compress",
    "fit",
    "fit_estimator",
    "load",
    "load_model",
    "merge",
    "predict",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lmsstream' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lmsstream.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
