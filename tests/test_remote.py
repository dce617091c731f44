"""URLs, against servers on loopback."""

import functools
import http.server
import io
import os
import threading

import h5py
import pytest
import zarr
from support import assert_stands_for, run, sample

import lmsstream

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
