from pathlib import Path

import pandas as pd

from lmsstream import compress


def test_a_mark_with_a_comma_before_three_digits_is_only_that_text():
    values = [1, 1000, 2500, 1200, 950] * 20
    Path("t.csv").write_text(
        "x,y\n" + "".join(f'"{own:,}",{k % 7}\n' for k, own in enumerate(values))
    )
    assert compress("t.csv", na_values="1,000", decimal=".").n_rows == 80
    assert compress(pd.DataFrame({"x": values}), na_values="1,000").n_rows == 100


def test_a_label_that_one_column_keeps_as_written_is_a_number_in_another():
    frame = pd.DataFrame({"y": range(8), "a": ["7.50", "7.5"] * 4, "b": ["7.50"] * 2 + ["9"] * 6})
    frame.to_csv("t.csv", index=False)
    for where, count in (("b != '7.50'", 6), ("a == '7.50' and b == '7.50'", 1)):
        assert compress("t.csv", columns="y", where=where, keep_values="a=7.50").n_rows == count
