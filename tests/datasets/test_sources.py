import gzip
import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

from evenhand.core.errors import EvenhandError
from evenhand.core.version import __version__
from evenhand.datasets import adult, diabetes130, pima, thyroid
from evenhand.datasets.sources import RemoteFile, locate

CONTENT = b"a,b\n1,2\n"
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A publisher on the loopback interface, which serves `folder` and lists what was `requested`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            self.server.requested.append(self.path)
            self.server.agent = self.headers["User-Agent"]

    folder = tmp_path / "published"
    folder.mkdir()
    (folder / "x.csv").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as httpd:
        httpd.folder, httpd.requested, httpd.url = folder, [], f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


def test_nothing_is_fetched_unless_asked(server, tmp_path):
    sources = [RemoteFile("set/x.csv", f"{server.url}/x.csv", CHECKSUM)]
    with pytest.raises(EvenhandError, match=r"data_dir=DIR, where DIR holds set/x\.csv.*download=True"):
        locate(sources, None, download=False)
    with pytest.raises(EvenhandError, match=r"no set/x\.csv in .*download=True"):
        locate(sources, tmp_path, download=False)
    assert server.requested == []


def test_a_download_is_cached_and_a_damaged_cache_is_fetched_again(server):
    sources = [RemoteFile("set/x.csv", f"{server.url}/x.csv", CHECKSUM)]
    [path] = locate(sources, None, download=True)
    assert locate(sources, None, download=True) == [path]
    assert len(server.requested) == 1
    path.write_text("damaged")
    assert locate(sources, None, download=True)[0].read_bytes() == CONTENT


@pytest.mark.parametrize("name", ["x.csv", "x.zip"])
def test_a_download_says_that_it_is_evenhand(server, name):
    with zipfile.ZipFile(server.folder / "x.zip", "w") as archive:
        archive.writestr("x.csv", CONTENT)
    locate([RemoteFile("x.csv", f"{server.url}/{name}", CHECKSUM, zipped=name == "x.zip")], None, download=True)
    assert server.agent == f"evenhand/{__version__}"


def test_a_users_own_copy_is_never_overwritten(server, tmp_path):
    (tmp_path / "x.csv").write_text("mine")
    assert (
        locate([RemoteFile("x.csv", f"{server.url}/x.csv", CHECKSUM)], tmp_path, download=True)[0].read_text() == "mine"
    )


@pytest.mark.parametrize(
    ("name", "checksum", "zipped", "cause"),
    [("x.csv", "0" * 64, False, "checksum"), ("gone.csv", CHECKSUM, False, "404"), ("x.csv", CHECKSUM, True, "zip")],
)
def test_a_failed_download_says_why_and_leaves_no_file(server, tmp_path, name, checksum, zipped, cause):
    with pytest.raises(EvenhandError, match=cause):
        locate([RemoteFile("set/x.csv", f"{server.url}/{name}", checksum, zipped)], tmp_path, download=True)
    assert list((tmp_path / "set").iterdir()) == []


def test_an_archive_is_fetched_once_and_each_file_in_it_is_checked(server, tmp_path):
    with zipfile.ZipFile(server.folder / "all.zip", "w") as archive:
        for name, content in {"deep/a.csv": CONTENT, "b.csv": CONTENT, "changed.csv": b"other"}.items():
            archive.writestr(name, content)
    a, b, changed, absent = (
        RemoteFile(f"set/{name}.csv", f"{server.url}/all.zip", CHECKSUM, True)
        for name in ("a", "b", "changed", "absent")
    )
    assert [path.read_bytes() for path in locate([a, b], tmp_path, download=True)] == [CONTENT, CONTENT]
    assert server.requested == ["/all.zip"]
    with pytest.raises(EvenhandError, match="checksum"):
        locate([changed], tmp_path, download=True)
    with pytest.raises(EvenhandError, match=r"has no absent\.csv"):
        locate([absent], tmp_path, download=True)


def test_a_loader_gives_the_same_table_from_a_download(server, data_dir, monkeypatch):
    with zipfile.ZipFile(server.folder / "d.zip", "w") as archive:
        content = gzip.decompress((data_dir / "diabetes130/diabetic_data.csv.gz").read_bytes())
        archive.writestr("diabetic_data.csv", content)
    monkeypatch.setattr(diabetes130, "SOURCES", [replace(diabetes130.SOURCES[0], url=f"{server.url}/d.zip")])
    assert diabetes130.load_length_of_stay(download=True).equals(diabetes130.load_length_of_stay(data_dir))


@pytest.mark.parametrize("source", [*adult.SOURCES, *pima.SOURCES, *thyroid.SOURCES], ids=lambda source: source.path)
def test_checksums_are_those_of_the_real_files(source, data_dir):
    assert hashlib.sha256((data_dir / source.path).read_bytes()).hexdigest() == source.sha256


@pytest.mark.parametrize(("content", "cause"), [("1,1,1,1,1,1,1,1,1\n", "has 1 rows"), ("<html>\n", "cannot be read")])
def test_a_cut_or_foreign_file_is_refused(tmp_path, content, cause):
    (tmp_path / "pima").mkdir()
    (tmp_path / "pima/pima-indians-diabetes.csv").write_text(content)
    with pytest.raises(EvenhandError, match=cause):
        pima.load_pima(tmp_path)
