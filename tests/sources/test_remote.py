"""URLs, against servers on loopback."""

import functools
import gc
import http.server
import io
import os
import pickle
import subprocess
import sys
import threading
import traceback
import weakref
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from support import arrow_stream, assert_stands_for, run, sample

import lmsstream
from lmsstream.errors import without_secrets
from lmsstream.sources import remote
from lmsstream.sources.location import Location
from lmsstream.sources.stored.garbage import collector_paused

FRAME = sample()
NAMES = ["t.csv", "t.csv.gz", "t.parquet", "t.h5", "t.zarr"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for name in NAMES[:2]:
        FRAME.to_csv(folder / name, index=False)
    FRAME.to_parquet(folder / "t.parquet", row_group_size=500)
    zarr.create_array(folder / "t.zarr", data=FRAME.to_numpy(), chunks=(500, 4))
    with h5py.File(folder / "t.h5", "w") as file:
        file["t"] = FRAME.to_numpy()
    return folder


class Plain(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class Ranged(Plain):
    def send_head(self):
        path = self.translate_path(self.path)
        if "Range" not in self.headers or not os.path.isfile(path):
            return super().send_head()
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        with open(path, "rb") as file:
            data = file.read()[int(first) : int(last) + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Content-Range", f"bytes {first}-{last}/{os.path.getsize(path)}")
        self.end_headers()
        return io.BytesIO(data)


@pytest.fixture(scope="module", params=[Ranged, Plain])
def site(request, files):
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(request.param, directory=files)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", NAMES)
def test_http(site, name, small_leaves):
    assert_stands_for(lmsstream.compress(f"http://{site}/{name}"), FRAME)


def test_a_secret_in_a_url_is_never_stored_or_shown(site):
    lmsstream.compress(f"http://me:hunter2@{site}/t.csv?token=hunter2", "c.npz")
    assert "hunter2" not in repr(lmsstream.load("c.npz").runs)
    with pytest.raises(lmsstream.DataError, match="absent.csv") as caught:
        lmsstream.compress(f"http://me:hunter2@{site}/absent.csv?token=hunter2")
    assert "hunter2" not in str(caught.value)


class Faulty(Ranged):
    """`fault` is asked about each request, and gives a status, "cut" or None."""

    fault = staticmethod(lambda request: None)
    sends_ranges = True

    def list_directory(self, path):
        self.send_error(403)

    def send_head(self):
        fault = self.fault(self)
        if isinstance(fault, int):
            return self.send_error(fault)
        body = super().send_head() if self.sends_ranges else Plain.send_head(self)
        if fault == "cut" and body:
            with body:
                data = body.read()
            return io.BytesIO(data[: len(data) // 2])
        return body


@pytest.fixture
def own_site(tmp_path, monkeypatch):
    """It serves the test's folder. Gives the URL, and the handler's class to set faults on."""
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0.001)
    handler = type("Handler", (Faulty,), {})
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(handler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", handler
        server.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("fault", [503, 429, "cut"])
@pytest.mark.parametrize("name", NAMES)
def test_a_passing_fault_is_retried(own_site, files, name, fault, ranges):
    url, handler = own_site
    os.symlink(files / name, name)
    seen = set()

    def fails_once(request):
        key = (request.command, request.path, request.headers["Range"])
        is_new = key not in seen
        seen.add(key)
        return fault if is_new else None

    handler.fault, handler.sends_ranges = staticmethod(fails_once), ranges
    assert_stands_for(lmsstream.compress(f"{url}/{name}"), FRAME)


@pytest.mark.parametrize("status", [401, 403, 503])
@pytest.mark.parametrize("after", [0, 3])
def test_a_lasting_fault_is_named_without_the_secret(own_site, status, after):
    url, handler = own_site
    FRAME.to_csv("t.csv", index=False)
    requests = []
    handler.fault = staticmethod(
        lambda request: requests.append(1) or (status if len(requests) > after else None)
    )
    signed = url.replace("//", "//me:hunter2@") + "/t.csv?X-Amz-Signature=hunter2"
    with pytest.raises(lmsstream.DataError, match=f"t.csv: the server answered {status}") as caught:
        lmsstream.compress(signed)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "command",
    [
        "fit {}",
        "merge {} --out c.npz",
        "predict {} t --out p.csv",
        "compress t --out {}",
        "fit c.npz {}",
    ],
)
def test_no_command_prints_a_secret(own_site, command):
    Path("t").write_text("x\n1\n")
    done = run(*command.format(f"{own_site[0]}/c.npz?token=hunter2").split(), status=2)
    assert "c.npz" in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("At https://a:b/c@d@host/t.csv?x=1&y=2: no.", "At https://host/t.csv: no."),
        ("url='https://host/t.csv?SECRET'", "url='https://host/t.csv'"),
        ("https://host:8080/a@b.csv#key", "https://host:8080/a@b.csv"),
        ("zip://t.csv::s3://key:secret@bucket/t.zip", "zip://t.csv::s3://bucket/t.zip"),
        ("s3://bucket/part-?.csv", "s3://bucket/part-?.csv"),
    ],
)
def test_what_is_taken_out_of_a_url(text, shown):
    assert without_secrets(text) == shown


@pytest.mark.parametrize("prefix", ["", "simplecache::"])
def test_each_run_sees_todays_bytes(own_site, prefix):
    url, handler = own_site
    handler.sends_ranges = False
    for table in (FRAME, FRAME + 100):
        np.save("t.npy", table)
        assert_stands_for(lmsstream.compress(f"{prefix}{url}/t.npy"), table)
        on_a_worker = pickle.loads(pickle.dumps(Location.of(f"{url}/t.npy")))
        assert on_a_worker.read(0, 10**6) == Path("t.npy").read_bytes()


def test_a_url_signed_anew_is_the_same_source_and_another_query_is_another(own_site):
    url = f"{own_site[0]}/t.npy?day="
    np.save("t.npy", FRAME[:1000])
    lmsstream.compress(f"{url}1&X-Amz-Signature=a", "c.npz")
    np.save("t.npy", FRAME[1000:])
    with pytest.raises(lmsstream.DataError, match="was read before"):
        lmsstream.compress(f"{url}1&X-Amz-Signature=b", "c.npz", append=True)
    assert_stands_for(lmsstream.compress(f"{url}2", "c.npz", append=True), FRAME)


@pytest.mark.parametrize("key", ["st", "series_key", "author"])
def test_a_query_that_chooses_the_data_is_no_signature(own_site, key):
    for k, rows in enumerate((FRAME[:1000], FRAME[1000:])):
        np.save("t.npy", rows)
        coreset = lmsstream.compress(f"{own_site[0]}/t.npy?{key}={k}", "c.npz", append=True)
    assert_stands_for(coreset, FRAME)


@pytest.mark.parametrize("prefix", ["", "simplecache::"])
def test_a_member_of_an_archive(prefix):
    for table in (FRAME, FRAME[:100]):
        with zipfile.ZipFile("t.zip", "w") as archive:
            archive.writestr("t.csv", table.to_csv(index=False))
        assert_stands_for(lmsstream.compress(f"{prefix}zip://t.csv::t.zip"), table)


def test_a_link_is_not_followed_from_a_url(own_site):
    with h5py.File("other.h5", "w") as file:
        file["t"] = -FRAME
    with h5py.File("t.h5", "w") as file:
        file["t"], file["linked"] = FRAME, h5py.ExternalLink("other.h5", "/t")
    with pytest.raises(lmsstream.DataError, match="lies in other.h5"):
        lmsstream.compress(f"{own_site[0]}/t.h5", dataset="linked")
    assert_stands_for(lmsstream.compress(f"{own_site[0]}/t.h5", dataset="t"), FRAME)
    assert_stands_for(lmsstream.compress(f"file://{os.getcwd()}/t.h5", dataset="linked"), -FRAME)


def test_zarr_on_a_server_that_lists_nothing(own_site):
    url = f"{own_site[0]}/t.zarr"
    zarr.open_group("t.zarr", zarr_format=2).create_array("t", data=FRAME.to_numpy())
    with pytest.raises(lmsstream.DataError, match="`dataset.*consolidate_metadata"):
        lmsstream.compress(url)
    assert_stands_for(lmsstream.compress(url, dataset="t"), FRAME)
    zarr.consolidate_metadata("t.zarr")
    assert_stands_for(lmsstream.compress(url, "c.npz"), FRAME)


@pytest.fixture(scope="module")
def bucket(files):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {
        "AWS_ENDPOINT_URL": address,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        client = boto3.client("s3", endpoint_url=address)
        client.create_bucket(Bucket="data")
        for path in filter(lambda path: path.is_file(), files.rglob("*")):
            client.put_object(
                Bucket="data", Key=path.relative_to(files).as_posix(), Body=path.read_bytes()
            )
        for k in range(3):
            client.put_object(
                Bucket="data", Key=f"parts/{k}.parquet", Body=FRAME[1000 * k :][:1000].to_parquet()
            )
        yield "s3://data"
    server.stop()


@pytest.mark.parametrize("name", [*NAMES, "parts", "parts/*.parquet"])
def test_s3(bucket, name, small_leaves):
    assert_stands_for(lmsstream.compress(f"{bucket}/{name}"), FRAME)


def test_s3_from_the_command_line(bucket):
    run("compress", f"{bucket}/t.csv", "--out", "c.npz")
    assert "no file" in run("compress", f"{bucket}/absent.csv", "--out", "c.npz", status=1).stderr


def test_s3_is_listed_anew_and_as_a_folder_is(bucket):
    import boto3
    import fsspec

    def put(key, rows):
        boto3.client("s3").put_object(Bucket="data", Key=f"inbox/{key}", Body=rows.to_parquet())

    put("_temporary/0.parquet", -FRAME)
    for k in range(2):
        put(f"{k}.parquet", FRAME[1000 * k :][:1000])
        for source in ("inbox", "inbox/*.parquet", "inbox/**/*.parquet"):
            assert_stands_for(lmsstream.compress(f"{bucket}/{source}"), FRAME[: 1000 * k + 1000])
        fsspec.filesystem("s3").ls("data/inbox")
    put("_delta_log/0.checkpoint.parquet", FRAME)
    with pytest.raises(lmsstream.DataError, match="is a Delta table"):
        lmsstream.compress(f"{bucket}/inbox/*.parquet")


def test_lakes_and_the_other_formats_on_s3(bucket, monkeypatch):
    import deltalake

    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    frame = FRAME.assign(k=np.array(["a b", "c/d%"])[np.arange(3000) // 1500])
    deltalake.write_deltalake("delta", frame.assign(y=0.0), partition_by=["k"])
    deltalake.write_deltalake("delta", frame, mode="overwrite")
    frame.to_parquet("hive", partition_cols="k")
    Path("odd").mkdir()
    FRAME.to_feather("odd/t.feather", chunksize=500)
    Path("odd/t.arrows").write_bytes(arrow_stream(FRAME, 500))
    FRAME.to_json("odd/t.jsonl", orient="records", lines=True)
    FRAME.to_xarray().to_netcdf("odd/t.nc", engine="scipy")
    files, _ = remote.filesystem(bucket)
    for path in filter(Path.is_file, Path().rglob("*")):
        files.pipe(f"data/{path.as_posix()}", path.read_bytes())
    for lake in ("delta", "hive"):
        coreset = lmsstream.compress(f"{bucket}/{lake}", where="k == 'c/d%'")
        assert (coreset.n_rows, coreset.n_filtered) == (1500, 1500)
        np.testing.assert_allclose(coreset.factor.mean, FRAME[1500:].mean(), 1e-12)
    for path in Path("odd").iterdir():
        coreset = lmsstream.compress(f"{bucket}/odd/{path.name}", columns=list(FRAME))
        assert_stands_for(coreset, FRAME)


LITTERING_READ = """
import sys
import h5py
from fsspec.implementations.http import HTTPFileSystem
import lmsstream

objects = [h5py.h5s.create_simple((1,)) for _ in range(1000)]
fetch = HTTPFileSystem._cat_file

async def fetch_after_littering(*arguments, **options):
    cycle = [objects.pop()]
    cycle.append(cycle)
    del cycle
    [[] for _ in range(20_000)]  # enough to set off a collection, on fsspec's thread
    return await fetch(*arguments, **options)

HTTPFileSystem._cat_file = fetch_after_littering
lmsstream.compress(sys.argv[1], "c.npz")
"""


def test_garbage_that_holds_an_h5py_object_does_not_hang_a_read(own_site, files):
    os.symlink(files / "t.h5", "t.h5")
    command = [sys.executable, "-c", LITTERING_READ, f"{own_site[0]}/t.h5"]
    subprocess.run(command, check=True, timeout=90)
    assert_stands_for(lmsstream.load("c.npz"), FRAME)


@pytest.mark.parametrize("collects", [True, False])
def test_the_collector_is_left_as_it_was(own_site, files, small_leaves, collects):
    os.symlink(files / "t.h5", "t.h5")
    with h5py.File("gap.h5", "w") as file:
        file["t"] = np.r_[FRAME, np.full((1, 4), np.nan)]
    (gc.enable if collects else gc.disable)()
    try:
        lmsstream.compress(f"{own_site[0]}/t.h5", workers=2)
        assert gc.isenabled() == collects
        with pytest.raises(lmsstream.DataError):
            lmsstream.compress(f"{own_site[0]}/gap.h5", workers=2, missing="error")
        assert gc.isenabled() == collects
    finally:
        gc.enable()


def test_garbage_is_collected_while_pauses_overlap():
    with collector_paused():
        with collector_paused():
            cycle = threading.Event()
            cycle.itself, watch = cycle, weakref.ref(cycle)
            del cycle
        assert watch() is None and not gc.isenabled()
    assert gc.isenabled()
