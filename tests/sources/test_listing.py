import os
import shutil
from pathlib import Path

import pytest
import zarr
from support import assert_stands_for, sample, write

from lmsstream import DataError, compress

FRAME = sample(1500)
TABLE = FRAME.to_numpy()


@pytest.mark.parametrize(
    "given", ["t", "t/*/*.parquet", "t/day=1", ".", "file://{}/t", "each", "link"]
)
@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_never_read_as_plain_parquet(mark, kind, given):
    files = [write(f"t/day=1/part-{k}.parquet", TABLE[500 * k :][:500]) for k in (0, 1)]
    Path("t", mark).parent.mkdir()
    Path("t", mark).write_text("{}")
    if given == "link":
        os.symlink("t/day=1", "link")
    is_read_by_its_log = kind == "Delta" and given.endswith(("/t", "t")) and "*" not in given
    with pytest.raises(
        DataError, match="Cannot read" if is_read_by_its_log else f"t is an? {kind}"
    ):
        compress(files if given == "each" else given.format(os.getcwd()))
    assert compress(files[0]).n_rows == 500


def test_one_table_in_two_formats_is_not_read_twice():
    paths = [write("f/d.csv", TABLE), write("f/d.parquet", TABLE.astype("f4"))]
    with pytest.raises(DataError, match="two formats.*`allow_repeats"):
        compress("f")
    with pytest.raises(DataError, match="counted twice"):
        compress(paths)
    assert compress("f/*.csv").n_rows == 1500 and compress("f", allow_repeats=True).n_rows == 3000
    os.remove("f/d.parquet")
    shutil.copy("f/d.csv", "f/d - Copy.csv")
    with pytest.raises(DataError, match="is a copy of"):
        compress("f")


@pytest.mark.parametrize("given", ["t", "t/**/*.parquet", "t/*", "t/**", "file://{}/t", "shell"])
def test_hidden_folders_and_markers_are_passed_over(given):
    write("t/part-0.parquet", TABLE[:1000])
    write("t/_temporary/0/part-0.parquet", TABLE[1000:])
    write("t/.trash/part-0.parquet", -TABLE)
    Path("t/_SUCCESS").write_text("done")
    source = sorted(Path("t").glob("[!.]*")) if given == "shell" else given.format(os.getcwd())
    assert_stands_for(compress(source), TABLE[:1000])


def test_consolidated_metadata_does_not_hide_rows_added_since():
    array = zarr.open_group("d.zarr", zarr_format=2).create_array("X", data=TABLE[:1000])
    zarr.consolidate_metadata("d.zarr")
    array.append(TABLE[1000:])
    assert_stands_for(compress("d.zarr"), TABLE)
