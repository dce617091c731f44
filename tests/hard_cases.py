"""Named tables that break a careless reduction. Each gives `(table, weights or None)`."""

import numpy as np

ROWS = 5000


def hard_cases(seed=0, n=ROWS):
    rng = np.random.default_rng(seed)
    steps = np.arange(n)

    def normal(width=4):
        return rng.normal(size=(n, width))

    def beside(*columns):
        return np.column_stack([*columns, normal(2)])

    x, y = normal(2).T
    levels = rng.integers(4, size=n)
    clock = 1.7e9 + steps
    tables = {
        "gaussian": normal(),
        "one column": normal(1),
        "factorial": (steps[:, None] >> np.arange(8)) & 1,
        "huge": normal() * 1e160,
        "tiny": normal() * 1e-160,
        "mixed scales": normal() * [1e-150, 1, 1e9, 1e150],
        "equal to seven digits": beside(x, x + 1e-7 * y),
        "equal to eleven digits": beside(x, x + 1e-11 * y),
        "equal in the first half only": beside(
            x, x + np.where(steps < n // 2, 1e-7, 1) * y, y + normal(1)[:, 0]
        ),
        "close timestamps": beside(clock, clock + rng.random(n)),
        "jump": normal() + 1e9 * (steps > n // 2)[:, None],
        "constant column": beside(np.full(n, 0.1)),
        "zero column": beside(np.zeros(n)),
        "all constant": np.full((n, 3), 0.3),
        "duplicate column": beside(x, x),
        "celsius and fahrenheit": beside(20 + x, (20 + x) * 1.8 + 32),
        "first row huge": normal() * np.where(steps == 0, 1e12, 1)[:, None],
        "one late outlier": normal() * np.where(steps == n - 77, 1e9, 1)[:, None],
        "dummy trap": beside(np.eye(4)[levels]),
        "level seen once": beside(steps == 1234),
        "tiny value seen once": beside(1e-200 * (steps == 1234)),
        "few distinct rows": normal()[levels],
        "sorted": np.sort(normal(), axis=0),
        "nanosecond timestamps": beside(1.7e18 + 1e3 * steps),
        "large offset": beside(1e14 + steps, 3 + 2 * steps + x),
        "cauchy": rng.standard_cauchy((n, 4)),
        "constant in most leaves": beside(np.where(steps > n - 300, x, 5.0)),
        "one row more than m": normal()[:16],
        "powers": (3 + rng.random(n))[:, None] ** np.arange(1, 7),
    }
    cases = {name: (np.asarray(table, float), None) for name, table in tables.items()}
    return cases | {
        "wild weights": (normal() + 100, 10 ** rng.uniform(-12, 12, n)),
        "zero weights": (normal() * np.where(levels == 0, 1e15, 1)[:, None], 1.0 * (levels > 0)),
        "one heavy row": (normal(), np.where(steps == 777, 1e20, 1.0)),
        "huge weights": (normal(), 1e290 * (1 + rng.random(n))),
        "tiny weights": (normal(), 1e-290 * (1 + rng.random(n))),
    }


CASES = hard_cases()
