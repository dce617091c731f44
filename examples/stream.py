"""Fit on rows as they arrive, without keeping them."""

import numpy as np

import lmsstream

rng = np.random.default_rng(0)
stream = lmsstream.StreamingCoreset(columns=["temperature", "load", "power"])

for hour in range(1, 25):
    temperature, load = rng.normal([20, 0.6], [5, 0.2], (50_000, 2)).T
    power = 100 + 1.5 * temperature + 80 * load + rng.normal(0, 4, 50_000)
    stream.update(np.column_stack([temperature, load, power]))
    if hour % 8 == 0:
        coreset = stream.result()  # the stream goes on
        model = lmsstream.fit(coreset, "power")
        print(f"{len(coreset)} rows stand for {coreset.n_rows:,}: {model.coefficients}")

assert abs(model.coefficients["load"] - 80) < 4 * model.std_errors["load"]
