"""The download, against a server on this machine that holds a made-up archive."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from steadyrank.datasets import fetch_movielens, movielens

RATINGS = [(1, 10, 5), (2, 10, 3)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("ml-100k/u.data", "1\t10\t5\t881250949\n2\t10\t3\t881250950\n")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.status, server.requests = buffer.getvalue(), 200, []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(movielens, "BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(
            movielens.RELEASES, "100k", ("u.data", hashlib.sha256(server.content).hexdigest())
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_downloads_once_into_the_users_cache(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for _ in range(2):
        log = fetch_movielens()
        assert log.columns == ["user", "item", "rating"] and log.rows() == RATINGS
    assert server.requests == ["/ml-100k.zip"]
    assert (tmp_path / "steadyrank" / "ml-100k.zip").read_bytes() == server.content


def test_a_damaged_cache_is_mended(server, tmp_path):
    fetch_movielens(cache=tmp_path)
    (tmp_path / "ml-100k.zip").write_bytes(b"damaged")
    (tmp_path / "ml-100k" / "u.data").write_text("9\t9\t1\t881250949\n")
    assert fetch_movielens(cache=tmp_path).rows() == RATINGS and len(server.requests) == 2


@pytest.mark.parametrize(("status", "size", "message"), [(200, 50, "SHA-256"), (404, 0, "404.*save it as")])
def test_a_failed_download_leaves_no_file(server, tmp_path, status, size, message):
    server.status, server.content = status, server.content[:size]
    with pytest.raises(OSError, match=message):
        fetch_movielens(cache=tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_an_unknown_release_is_refused(server, tmp_path):
    with pytest.raises(ValueError, match="'100k', '1m'"):
        fetch_movielens("2m", cache=tmp_path)
    assert not server.requests
