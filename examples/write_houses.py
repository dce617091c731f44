"""Write houses.csv, a made-up table on which the README and the manual run."""

import numpy as np

ROWS = 200_000

rng = np.random.default_rng(0)
area = rng.uniform(40, 240, ROWS).round(1)
rooms = (area / 40 + rng.uniform(0, 3, ROWS)).round()
month = rng.integers(1, 13, ROWS)
price = (80_000 + 2_500 * area + 6_000 * rooms + rng.normal(0, 30_000, ROWS)).round(-2)
assert price.min() > 0

table = np.column_stack([price, area, rooms, month])
np.savetxt("houses.csv", table, "%.7g", ",", header="price,area,rooms,month", comments="")
