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


def widened(table, width):
    """The same columns among ordinary ones, up to `width`."""
    rng = np.random.default_rng(width)
    return np.column_stack([table, rng.normal(size=(len(table), width - table.shape[1]))])


def misleading(name, n, width):
    """Tables on which a sample of evenly spaced rows, or of the earlier ones, is wrong."""
    rng = np.random.default_rng(n)
    table = rng.normal(size=(n, width))
    twins = table[:, 0] + 1e-8 * table[:, 1]
    late = np.arange(n) > 0.6 * n
    few = np.isin(np.arange(n), [n // 2 + 1, n - 2])
    if name == "twins part":
        table[:, 1] = np.where(late, table[:, 1], twins)
    if name == "twins meet, and grow":
        table[:, 1] = np.where(late, twins, table[:, 1])
        table[late, :2] *= 1e7
    if name == "twins part in two rows":
        table[:, 1] = np.where(few, 1e3, twins)
    if name == "a copy parts in two rows":
        table[:, 1] = table[:, 0] + 1e-6 * few
    if name == "two rows outweigh the rest":
        table[few] = 1e8 * (1 + 1e-7 * table[few])
    if name == "the same, beside twins":
        table[:, 1] = twins
        table[few, 2:] *= 1e9
    if name == "a constant moves in two rows":
        table[:, 0] = np.where(few, 7.0, 1e6)
    if name == "rare flags meet":
        table[:, :3] = (rng.random((n, 3)) < 0.004) | few[:, None]
    return table


MISLEADING = [
    "twins part",
    "twins meet, and grow",
    "twins part in two rows",
    "a copy parts in two rows",
    "two rows outweigh the rest",
    "the same, beside twins",
    "a constant moves in two rows",
    "rare flags meet",
]
