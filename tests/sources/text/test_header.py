from pathlib import Path

import pytest
from support import close

from lmsstream import compress, fit

DAYS = "".join(f"{k + 1}/1/2001,{300 + 3 * k}.5,{100 + k}\n" for k in range(8))


@pytest.mark.parametrize(
    ("lines", "rows"),
    [
        ("Code:,5,5\n", 8),
        ("factors,0,1\ntransform,5,2\n", 8),
        ("unknown,297.5,99\n", 9),
        (",297.5,99\n", 9),
    ],
)
def test_a_line_of_codes_is_no_observation(lines, rows, caplog):
    Path("t.csv").write_text("day,output,jobs\n" + lines + DAYS)
    model = fit(compress("t.csv"), "output")
    assert model.n_rows == rows and ("Line 2 of t.csv holds codes" in caplog.text) == (rows == 8)
    close(model.coefficients, [3])


@pytest.mark.parametrize(
    ("line", "rows"),
    [
        ("Transform:,5,2", 8),
        ("tcode,101,205", 8),
        ("Control:,1.75,2.5", 9),
        ("Opening:,1500,20", 9),
    ],
)
@pytest.mark.parametrize("first", ["{}", "Jan {}", "{}-01-01"])
def test_a_line_of_codes_beside_any_first_column(first, line, rows):
    body = "".join(f"{first.format(1990 + k)},{10 + k},{30 + 3 * k}\n" for k in range(8))
    Path("t.csv").write_text(f"when,a,b\n{line}\n{body}")
    assert compress("t.csv", exclude="when").n_rows == rows
