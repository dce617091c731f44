"""Principal components, with scikit-learn's signs."""

import dataclasses

import numpy as np

from lmsstream.errors import DataError, UsageError
from lmsstream.models.problem import Problem
from lmsstream.models.results import Pca, Result
from lmsstream.models.settings import Settings


def fit_pca(heading: Result, problem: Problem, settings: Settings) -> Pca:
    total = problem.total.select(range(len(problem.terms)))
    most = min(len(problem.terms), problem.n_rows)
    count = most if settings.components is None else settings.components
    if not 1 <= count <= len(problem.terms):
        raise UsageError(f"`components` must be from 1 to {len(problem.terms)}.")
    if count > most:
        raise DataError(f"There are too few rows for {count} components.")
    if not total.has_variance:
        raise DataError("PCA divides by the sum of the weights less one, so it must exceed one.")
    spreads = total.norms() / np.sqrt(total.weight)
    scales = np.where(settings.standardize & (spreads > 0), spreads, 1.0)
    # Rows of zeros make up for a factor that is too short to give so many axes.
    padded = np.pad(total.centred, ((0, max(count - len(total.centred), 0)), (0, 0)))
    _, singular, axes = np.linalg.svd(padded / scales, full_matrices=False)
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    shares = (singular / (singular[0] or 1.0)) ** 2
    return Pca(
        **vars(dataclasses.replace(heading, target=None)),
        terms=problem.terms,
        standardize=bool(settings.standardize),
        mean=total.mean,
        scale=scales,
        components=axes[:count],
        explained_variance=(singular[:count] / np.sqrt(total.weight - 1)) ** 2,
        explained_variance_ratio=shares[:count] / (shares.sum() or 1.0),
    )
