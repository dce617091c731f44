"""The paper's regression, and NIST's certified problems."""

import h5py
import numpy as np
import oracle
import pandas as pd
import pytest
import zarr
from support import HOUSE_FEATURES, HOUSES, close, shared

import lmsstream


@pytest.mark.parametrize("form", ["csv", "h5", "zarr", "parquet"])
def test_the_papers_house_regression(form):
    columns = [*HOUSE_FEATURES, "price"]
    frame = pd.read_csv(shared(HOUSES))[columns].astype(float)
    frame.to_parquet("houses.parquet")
    zarr.create_array("houses.zarr", data=frame.to_numpy(), attributes={"columns": columns})
    with h5py.File("houses.h5", "w") as file:
        file.create_dataset("houses", data=frame).attrs["columns"] = columns
    coreset = lmsstream.compress(
        shared(HOUSES) if form == "csv" else f"houses.{form}", columns=columns
    )
    model = lmsstream.fit(coreset, "price")
    # sqft_living = sqft_above + sqft_basement: solve without one, then move to the least norm.
    solution = oracle.least_squares(frame.drop(columns=["sqft_basement", "price"]), frame.price)
    slopes, null = np.insert(solution[1:], 6, 0.0), np.array([0, 1, 0, 0, 0, -1, -1, 0])
    close(
        [model.intercept, *model.coefficients.values()],
        [solution[0], *(slopes - null * (null @ slopes) / 3)],
        1e-9,
    )
    assert len(coreset) <= 55
    assert model.dependencies == [
        {"columns": ["sqft_living", "sqft_above", "sqft_basement"], "intercept": False}
    ]


def nist(name):
    with open(shared(f"nist/{name}.dat")) as file:
        lines = file.read().splitlines()
    certified = np.array(
        [line.split()[1:3] for line in lines[30:60] if line.strip().startswith("B")], float
    )
    data = np.array([line.split() for line in lines[60:] if line.strip()], float)
    intercept = not name.startswith("NoInt")
    features = (
        data[:, 1:]
        if name == "Longley"
        else data[:, 1:] ** np.arange(1, len(certified) + 1 - intercept)
    )
    return features, data[:, 0], intercept, *certified.T


def digits(found, truth):
    return -np.log10(max(np.max(np.abs((np.asarray(found) - truth) / truth)), 1e-16))


NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{k}" for k in range(1, 6)),
]


@pytest.mark.parametrize("name", NIST)
def test_nist_repeated_and_shuffled(name):
    features, target, intercept, certified, errors = nist(name)
    order = np.random.default_rng(0).permutation(2000 * len(target)) % len(target)
    model = lmsstream.fit(
        lmsstream.compress((features[order], target[order])), "y", intercept=intercept
    )
    design = np.column_stack([np.ones(len(order))] * intercept + [features[order]])
    basis, upper = np.linalg.qr(design)
    by_qr = digits(np.linalg.solve(upper, basis.T @ target[order]), certified)
    correct = digits([model.intercept] * intercept + list(model.coefficients.values()), certified)
    print(f"{name}: {correct:.1f} digits, and {by_qr:.1f} by QR")
    assert correct >= max(min(10, by_qr - 1.5), 6 * (name == "Filip"))
    if errors.all():
        repeats = np.sqrt((len(order) - len(certified)) / (len(target) - len(certified)))
        found = np.array([model.intercept_std_error] * intercept + list(model.std_errors.values()))
        assert digits(found * repeats, errors) >= min(correct, 11) - 1
