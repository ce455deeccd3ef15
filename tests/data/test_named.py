import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pooch
import pytest
from sklearn.datasets import load_digits

from mlchain.data import named
from mlchain.errors import InputError

FILES = ["yeast-train.arff", "yeast-test.arff", "yeast.xml"]


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """A loopback stand-in for the download host, with an empty cache. No test can reach further."""

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requests.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "host"))
    server.requests, server.folder = [], tmp_path / "host" / named.SOURCES["yeast"].address
    server.folder.mkdir(parents=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(named, "HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("MLCHAIN_DATA", raising=False)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def published(server, monkeypatch):
    for file in FILES:
        (server.folder / file).write_text(file)
        monkeypatch.setitem(named.SHA256, file, hashlib.sha256(file.encode()).hexdigest())


def test_downloads_once_and_again_if_the_copy_is_damaged(server, published):
    files = named.locate("yeast")
    assert [path.read_text() for path in files] == FILES
    assert named.locate("yeast") == files and len(server.requests) == 3
    files.test.write_text("cut short")
    assert named.locate("yeast").test.read_text() == FILES[1] and len(server.requests) == 4


def test_a_wrong_checksum_leaves_nothing(server, published, tmp_path):
    (server.folder / FILES[0]).write_text("something else")
    with pytest.raises(InputError, match="did not match its checksum"):
        named.locate("yeast")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("state", ["down", "silent", "not found"])
def test_offline_the_error_says_what_to_do(server, state, monkeypatch):
    if state != "not found":
        monkeypatch.setattr(named, "TIMEOUT", 0.05)
        server.shutdown()
    if state == "down":
        server.server_close()
    with pytest.raises(InputError, match=f"Could not download.*{', '.join(FILES)}.*MLCHAIN_DATA"):
        named.locate("yeast")


@pytest.mark.parametrize("subfolder", ["", "yeast"])
def test_a_named_folder_is_used_and_never_the_network(server, tmp_path, monkeypatch, subfolder):
    folder = tmp_path / "données [1]"
    (folder / subfolder).mkdir(parents=True)
    paths = [folder / subfolder / file for file in (FILES[0] + ".gz", *FILES[1:])]
    for path in paths:
        path.touch()
    assert list(named.locate("yeast", folder)) == paths
    monkeypatch.setenv("MLCHAIN_DATA", str(folder))
    assert list(named.locate("yeast")) == paths
    with pytest.raises(InputError, match=r"scene-train\.arff is not in"):
        named.locate("scene")
    assert not server.requests


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="emotions, scene, yeast"):
        named.locate("yeest")


@pytest.mark.parametrize("name", named.SOURCES)
def test_checksums_are_those_of_the_published_files(data_dir, name):
    for path in named.locate(name, data_dir):
        if not isinstance(path, int | None):
            content = (
                gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            )
            assert (
                hashlib.sha256(content).hexdigest() == named.SHA256[path.name.removesuffix(".gz")]
            )


def test_digits_light_the_right_segments():
    data = named.digits()
    assert data.features.values.shape == (1797, 64)
    # The usual display codes, with the top segment as the lowest bit and the middle as the highest.
    codes = np.array([0x3F, 0x06, 0x5B, 0x4F, 0x66, 0x6D, 0x7D, 0x07, 0x7F, 0x6F])
    assert (data.targets.values @ 2 ** np.arange(7) == codes[load_digits().target]).all()
