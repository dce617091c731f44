"""Expressions against NumPy, through the calls that users make."""

import gc
import weakref
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmsstream import DataError, StreamingCoreset, compress
from lmsstream.errors import RowError
from lmsstream.pipeline.inputs import Inputs
from lmsstream.table.options import Options
from lmsstream.table.prepare import Position, prepare

N = 40
RNG = np.random.default_rng(0)
TABLE = {
    "a": RNG.normal(size=N).round(2),
    "b": RNG.integers(-2, 3, N).astype(float),
    "c d": RNG.exponential(size=N) + 0.1,
    "whole": RNG.integers(0, 9, N),
}
TABLE["a"][::5] = TABLE["b"][::7] = np.nan
GAP, FAULT = "gap", "fault"
UNARY = {"-": np.negative, "abs": np.abs} | {
    name: getattr(np, name)
    for name in ("log", "log1p", "log10", "exp", "sqrt", "sin", "cos", "radians", "floor", "round")
}
BINARY = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}
BINARY |= {"//": np.floor_divide, "%": np.remainder, "<": np.less, "<=": np.less_equal}
BINARY |= {">": np.greater, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal}


def unknown_among(values):
    return FAULT if FAULT in values else GAP if GAP in values else None


def strict(function):
    """The oracle takes one row at a time."""

    def apply(*values):
        if unknown := unknown_among(values):
            return unknown
        with np.errstate(all="ignore"):
            result = float(function(*(np.array([value]) for value in values))[0])
        is_rounded = function is np.remainder and abs(values[0]) >= 2**53
        return result if np.isfinite(result) and not is_rounded else FAULT

    return apply


def logical(settling):
    def apply(*values):
        if any(value not in (GAP, FAULT) and bool(value) == settling for value in values):
            return float(settling)
        return unknown_among(values) or float(not settling)

    return apply


def choose(condition, first, second):
    return unknown_among([condition]) or (first if condition else second)


FORMS = [(f"{name}({{}})", strict(own)) for name, own in UNARY.items()]
FORMS += [(f"({{}}) {name} ({{}})", strict(own)) for name, own in BINARY.items()]
FORMS += [
    ("minimum({}, {})", strict(np.minimum)),
    ("maximum({}, {}, {})", strict(lambda *own: np.max(own, axis=0))),
    ("round({}, 1)", strict(lambda own: own.round(1))),
    ("not ({})", strict(np.logical_not)),
    ("({}) in [0, -1, 2]", strict(lambda own: np.isin(own, [0, -1, 2]))),
    ("({}) not in (1, 2)", strict(lambda own: ~np.isin(own, [1, 2]))),
    ("-1 < ({}) <= 1", strict(lambda own: (own > -1) & (own <= 1))),
    *[("({}) and ({})", logical(False)), ("({}) or ({})", logical(True))] * 3,
    *[("where({}, {}, {})", choose)] * 3,
    *[("isna({})", lambda own: FAULT if own == FAULT else float(own == GAP))] * 2,
]
LEAVES = [(f"`{name}`", [GAP if np.isnan(x) else float(x) for x in TABLE[name]]) for name in TABLE]
LEAVES = 3 * LEAVES + [(str(number), [float(number)] * N) for number in (0, 1, 2, 0.5, -3, 700)]


def applied(form, arguments):
    template, function = form
    texts, columns = zip(*arguments[: template.count("{}")], strict=True)
    return template.format(*texts), list(map(function, *columns))


EXPRESSIONS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(applied, st.sampled_from(FORMS), st.tuples(inner, inner, inner)),
    max_leaves=25,
)


def block_of(table, **options):
    inputs = Inputs.open(table, Options.of(options))
    (partition,) = inputs.partitions(10**6)
    return prepare(next(partition.chunks()), inputs.spec, Position()).block


def values_of(text, table=TABLE, **options):
    return block_of(table, derive={"new": text}, columns=["new"], **options).values[:, 0]


@settings(max_examples=400)
@given(EXPRESSIONS)
def test_random_expressions_equal_numpy_with_their_gaps_and_faults(expression):
    text, expected = expression
    is_fault = np.array([value == FAULT for value in expected])
    if is_fault.any():
        with pytest.raises(RowError) as caught:
            values_of(text)
        assert caught.value.row == is_fault.argmax()
    found = values_of(text, TABLE | {"sound": ~is_fault}, where="sound")[~is_fault]
    sound = [np.nan if value == GAP else value for value in expected if value != FAULT]
    np.testing.assert_allclose(found, sound, rtol=1e-12)


@settings(max_examples=100)
@given(EXPRESSIONS)
def test_a_random_filter_keeps_the_rows_in_which_it_is_known_to_hold(expression):
    text, expected = expression
    sound = np.array([value != FAULT for value in expected])
    kept = block_of(TABLE | {"sound": sound}, where=f"sound and ({text})").kept
    wanted = [value not in (GAP, FAULT, 0.0) for value in expected]
    assert ([True] * N if kept is None else kept.tolist()) == wanted


WORDS = {"g": np.array(["x", "y", None, "z", "7.0"], object), "h": ["x", "x", "x", None, "7"]}
WORDS |= {"n": np.arange(5.0), "id": 2**60 + np.arange(5), "single": np.float32([0.1] * 5)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("g == 'x'", [1, 0, None, 0, 0]),
        ("'x' != g", [0, 1, None, 1, 1]),
        ("g == h", [1, 0, None, None, 1]),
        ("g in ['y', 'z', 'absent']", [0, 1, None, 1, 0]),
        ("g not in ('x')", [0, 1, None, 1, 1]),
        ("'Zu\u0308rich' == 'Z\u00fcrich'", [1] * 5),
        ("g == 7", [0, 0, None, 0, 1]),
        ("n == '3'", [0, 0, 0, 1, 0]),
        ("isna(g) or g == 'y'", [0, 1, 1, 0, 0]),
        ("where(n < 2, 'x', h) == g", [1, 0, None, None, 1]),
        (f"id == {2**60 + 3}", [0, 0, 0, 1, 0]),
        ("single == 0.1 and single <= 0.1 and single in [0.1, 2]", [1] * 5),
        ("True + 2 ** -1", [1.5] * 5),
        ("(n > 1) + (n > 2)", [0, 0, 1, 2, 2]),
        ("-(n > 3)", [0, 0, 0, 0, -1]),
    ],
)
def test_text_truths_and_long_identifiers(text, expected):
    np.testing.assert_array_equal(values_of(text, WORDS), np.array(expected, float))


@pytest.mark.parametrize(
    ("start", "kind"), [(2**60, "Int64"), (-(2**60), "Int64"), (10**19, "UInt64")]
)
@pytest.mark.parametrize("test", ["a == b", "a != b", "a < b", "a >= b", "a > {}", "{} >= b"])
def test_long_integers_are_compared_by_their_digits(test, start, kind, small_leaves):
    steps = np.random.default_rng(1).integers(0, 4, (3000, 2)).tolist()
    pairs = [[start + a, start + b] for a, b in steps]
    pairs[:2000] = [[k % 3, k % 2] for k in range(2000)]  # a file shows none in its first rows
    where = test.format(start + 1)
    expected = np.array([eval(where, {"a": a, "b": b}) for a, b in pairs])
    frame = pd.DataFrame(pairs, columns=["a", "b"], dtype=kind).assign(row=np.arange(3000.0))
    plain = frame.astype({"a": kind.lower(), "b": kind.lower()})
    with h5py.File("t.h5", "w") as file:
        file.update({name: plain[name].to_numpy() for name in plain})
    frame = frame.reindex(range(3001)).fillna({"row": 3000})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    for source in (frame, plain, "t.csv", "t.parquet", "t.h5"):
        coreset = compress(source, where=where, columns="row")
        assert coreset.n_rows == expected.sum()
        assert coreset.weights @ coreset.rows == pytest.approx(np.flatnonzero(expected).sum())


@pytest.mark.parametrize(
    "text", ["end - start", "start - {}", "end // 1000 - {} // 1000", "n - end"]
)
def test_differences_and_quotients_of_long_integers_keep_their_digits(text):
    origin = 1_700_000_000 * 10**9
    start = origin + 990 * np.arange(5)
    table = {"start": start, "end": start + np.array([10, 9, 0, 700, -3]), "n": np.arange(5)}
    pd.DataFrame(table).to_csv("t.csv", index=False)
    pd.DataFrame(table).to_parquet("t.parquet")
    text = text.format(origin)
    expected = eval(text, {}, table).astype(float)
    for source in (table, "t.csv", "t.parquet"):
        np.testing.assert_array_equal(values_of(text, source), expected)


def test_a_long_integer_meets_a_float_as_a_float():
    table = {"id": 2**60 + np.arange(4), "near": np.full(4, 2.0**60), "n": np.arange(4.0)}
    pd.DataFrame(table).to_csv("t.csv", index=False)
    for source in (table, "t.csv"):
        assert compress(source, where="id == near and id == id + 0", columns="n").n_rows == 4


def test_long_integers_in_text_are_compared_however_they_are_dressed():
    cells = [f'"{2**60 + k:,}", {2**60 + 1}.0,{k}' for k in range(4)]
    Path("t.csv").write_text("\n".join(["a,b,n", *cells, "inf,inf,9"]))
    assert compress("t.csv", where="n < 9 and a > b", columns="n").n_rows == 2


def test_a_remainder_of_a_rounded_identifier_is_refused():
    with pytest.raises(DataError, match="id % 5 cannot be computed"):
        compress(WORDS, derive="fold=id % 5", fold_by="fold", columns="n")


def test_awkward_names_are_read_as_they_are_written():
    names = ["µ", "μ", "Sepal.Length", "class", "a`", "größe (m²)", "log", "it's"]
    table = {name: np.full(3, 2.0**k) for k, name in enumerate(names)}
    text = "µ + μ + Sepal.Length + `class` + `größe (m²)`\n + exp(log(log)) + `it's`"
    np.testing.assert_allclose(values_of(text, table), 255 - 16)


def test_a_fault_names_its_line_its_operation_and_its_operands():
    pd.DataFrame({"x": [3, 2, 1, 0, 0], "y": 1.5}).to_csv("t.csv", index=False)
    wanted = r"t.csv, line 5, column 'z': y / x is not finite, as y is 1.5 and x is 0\. .*`where`"
    with pytest.raises(DataError, match=wanted):
        compress("t.csv", derive={"z": "1 + exp(-(y / x))"})
    with pytest.raises(DataError, match=r"line 5: log\(x\) is not finite, as x is 0"):
        compress("t.csv", where="log(x) < 1")
    assert compress("t.csv", derive={"z": "log(x)"}, where="z < 1 and x > 0").n_rows == 2


def test_an_infinite_input_is_an_error_although_the_result_is_finite():
    table = {"x": np.array([1, np.inf, 2]), "y": np.arange(3.0)}
    with pytest.raises(DataError, match="row 1.*in 'x', the value is infinite"):
        compress(table, derive="z=1 / x", columns=["z", "y"])
    assert compress(table, derive="z=1 / x", columns=["z", "y"], na_values="inf").n_dropped == 1


def test_a_chunks_memory_is_freed_without_the_garbage_collector():
    stream = StreamingCoreset(formula="y ~ I(where(x > 0, log(x), 0))", where="y > -1")
    stream.update({"x": np.ones(9), "y": np.ones(9)})
    column = np.linspace(-1, 1, 9)
    alive = weakref.ref(column)
    gc.disable()
    try:
        stream.update({"x": column, "y": column})
        del column
        assert alive() is None
    finally:
        gc.enable()
