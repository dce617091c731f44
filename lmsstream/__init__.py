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
    from lmsstream.model import Model, fit, load_model, predict, score
    from lmsstream.models.bridge.estimator import fit_estimator
    from lmsstream.models.bridge.regressor import CoresetRegressor
    from lmsstream.pipeline.compression import compress
    from lmsstream.pipeline.verification import verify

# Each name is imported at its first use, so that a command loads only what it needs.
_HOMES = {
    "coreset.merging": ["merge"],
    "coreset.stream": ["StreamingCoreset"],
    "coreset.value": ["Coreset", "load"],
    "kernel.recombination": ["caratheodory"],
    "model": ["Model", "fit", "load_model", "predict", "score"],
    "models.bridge.estimator": ["fit_estimator"],
    "models.bridge.regressor": ["CoresetRegressor"],
    "pipeline.compression": ["compress"],
    "pipeline.verification": ["verify"],
}
__all__ = ["Coreset", "StreamingCoreset", "caratheodory", "compress", "load", "merge", "verify"]
__all__ += ["CoresetRegressor", "Model", "fit", "fit_estimator", "load_model", "predict", "score"]
__all__ += ["DataError", "LmsstreamError", "NotExactError", "NumericalError", "RunError"]
__all__ += ["UsageError", "__version__"]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"lmsstream.{home}"), name)
    raise AttributeError(f"module 'lmsstream' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
