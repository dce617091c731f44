"""A linear probe on embeddings, scored on rows that it has not seen.

The images are the handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, UCI
repository). A kernel map embeds them, where you would use your own model's vectors.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier

import lmsstream

images, digits = load_digits(return_X_y=True)
is_held_out = np.arange(len(digits)) % 4 == 0
embed = Nystroem(gamma=0.001, n_components=256, random_state=0).fit(images[~is_held_out])
vectors = embed.transform(images).astype(np.float32)
table = pd.DataFrame({"embedding": list(vectors), "digit": digits})

with tempfile.TemporaryDirectory() as folder:
    train, test = Path(folder, "train.parquet"), Path(folder, "test.parquet")
    table[~is_held_out].to_parquet(train)
    table[is_held_out].to_parquet(test)

    # One pass fits every class, and chooses alpha over five folds.
    probe = lmsstream.fit(train, formula="digit ~ embedding", model="classifier", folds=5)
    score = probe.score(test)
    labels = probe.predict(test)

    # A coreset of the test rows gives the same squared error for any number of models.
    held_out = lmsstream.compress(test, formula="C(digit) ~ embedding", method="sketch")

print(probe.summary())
print(f"\nOn {score.n_rows} held-out rows: accuracy {score.accuracy:.4f}, MSE {score.mse:.6f}")
print(f"On their coreset: MSE {probe.score(held_out).mse:.6f}")

exact = vectors.astype(np.float64)
ridge = RidgeClassifier(probe.alpha).fit(exact[~is_held_out], digits[~is_held_out])
np.testing.assert_array_equal(labels, ridge.predict(exact[is_held_out]))
np.testing.assert_allclose(score.accuracy, ridge.score(exact[is_held_out], digits[is_held_out]))
np.testing.assert_allclose(probe.score(held_out).mse, score.mse, rtol=1e-8)
