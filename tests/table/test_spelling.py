from pathlib import Path

from support import run

from lmsstream import compress


def test_addresses_are_text_and_per_mille_is_scaled():
    Path("t.csv").write_text(
        "ip,street,rate,area\n192.168.100.101,120 any st.,5‰,7 mm Hg\n", "utf-8"
    )
    coreset = compress("t.csv")
    assert (coreset.columns, coreset.rows.tolist()) == (("rate", "area"), [[0.005, 7]])


def test_each_unit_that_was_dropped_is_reported():
    Path("t.csv").write_text("net,size,y\n3G,1.5M,1\n4G,2M,4\n5G,3.5M,2\n")
    for command in (["info", "t.csv"], ["compress", "t.csv", "--out", "c.npz"], ["info", "c.npz"]):
        assert "Units dropped: net (G), size (M)\n" in run(*command).stdout
