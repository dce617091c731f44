"""Cross-validated lasso on a real table: the diabetes study that ships with scikit-learn.

The data are from Efron, Hastie, Johnstone and Tibshirani, "Least Angle Regression" (2004).
"""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LassoCV

import lmsstream

study = load_diabetes()

# A slice of a coreset summarises nothing, so each fold gets a coreset of its own.
coreset = lmsstream.compress(
    (study.data, study.target), columns=study.feature_names, folds=3, fold_rule="blocks"
)

model = lmsstream.fit(coreset, "y", model="lasso")
print(model.summary())

lasso = LassoCV(cv=3, tol=1e-13, max_iter=100_000)
on_coreset = lmsstream.fit_estimator(lasso, coreset, "y")
on_all_rows = lasso.fit(study.data, study.target)
print(
    f"\nscikit-learn's alpha: {on_coreset.alpha_:.10f} on the coreset, {on_all_rows.alpha_:.10f} "
    "on all rows"
)

np.testing.assert_allclose([model.alpha, on_coreset.alpha_], on_all_rows.alpha_)
np.testing.assert_allclose(
    [list(model.coefficients.values()), on_coreset.coef_], [on_all_rows.coef_] * 2, atol=1e-6
)
