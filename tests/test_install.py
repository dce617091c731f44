"""The wheel and the Docker files. No engine is needed: their commands are run directly."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, assert_stands_for, run, sample

import lmsstream

SERVICES = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]
DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text()
FRAME = sample()


def test_the_cluster_is_published_to_loopback_only_and_runs_unprivileged():
    assert [port for service in SERVICES.values() for port in service.get("ports", ())] == [
        "127.0.0.1:8786:8786"
    ]
    assert all(service["volumes"] == ["data:/data"] for service in SERVICES.values())
    assert DOCKERFILE.index("\nUSER lmsstream") > DOCKERFILE.index("RUN sh /src/install.sh")
    for line in DOCKERFILE.splitlines():
        if line.startswith("COPY"):
            assert all((ROOT / name).exists() for name in line.split()[1:-1])


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_accepts_the_file():
    printed = subprocess.check_output(
        ["docker-compose", "-f", ROOT / "docker" / "compose.yaml", "config"]
    )
    assert yaml.safe_load(printed)["services"].keys() == {"scheduler", "worker"}


def test_an_install_where_nothing_can_be_cached():
    """A file where each cache folder would go stops root too, as permissions would not."""
    shutil.copytree(
        ROOT / "lmsstream", "site/lmsstream", ignore=shutil.ignore_patterns("__pycache__")
    )
    Path("site/lmsstream/kernel/__pycache__").touch()
    FRAME.to_csv("t.csv", index=False)
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.path.abspath("t.csv"))
    done = run(
        "compress",
        "t.csv",
        "--out",
        "c.npz",
        env=os.environ | nowhere | {"PYTHONPATH": os.path.abspath("site")},
    )
    assert "Compiling" in done.stderr and not list(Path("site").rglob("*.bin"))
    assert_stands_for(lmsstream.load("c.npz"), FRAME)


@pytest.mark.skipif(
    "LMSSTREAM_TEST_INSTALL" not in os.environ, reason="installs every dependency afresh"
)
def test_the_wheel_as_the_image_installs_and_starts_it(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ROOT], check=True)
    prefix = tmp_path / "image"
    subprocess.run(
        ["sh", ROOT / "docker" / "install.sh", next(tmp_path.glob("*.whl")), prefix], check=True
    )
    environment = os.environ | {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "NUMBA_CACHE_DIR": f"{prefix}/kernels",
        "PYTHONPATH": "",
    }
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])

    def on_loopback(name, *more):
        words = [
            word.replace("scheduler", "127.0.0.1").replace("8786", port)
            for word in SERVICES[name]["command"]
        ]
        return subprocess.Popen(
            [*SERVICES[name]["entrypoint"], *words, *more],
            env=environment,
            stderr=subprocess.DEVNULL,
        )

    def installed(*arguments):
        done = subprocess.run(
            ["lmsstream", *arguments], env=environment, capture_output=True, text=True, timeout=120
        )
        assert (done.returncode, done.stderr) == (0, "")  # nothing is compiled again
        return done.stdout

    FRAME.to_csv("t.csv", index=False)
    FRAME.to_parquet("t.parquet")
    installed("compress", "t.parquet", "--out", "c.npz", "--folds", "3")
    assert "cross-validation" in installed("fit", "c.npz", "--target", "y", "--model", "lasso")
    with (
        on_loopback("scheduler") as scheduler,
        on_loopback("worker", "--host", "127.0.0.1") as worker,
    ):
        try:
            installed(
                "compress", "t.csv", "--out", "c.npz", "--scheduler", f"tcp://127.0.0.1:{port}"
            )
        finally:
            worker.terminate()
            worker.wait(60)
            scheduler.terminate()
    assert_stands_for(lmsstream.load("c.npz"), FRAME)
