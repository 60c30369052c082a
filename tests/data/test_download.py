import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from crfbench.data.named import download
from crfbench.errors import UserError

CONTENT = b"0123456789" * 1000


@pytest.fixture
def home(tmp_path, monkeypatch):
    source = download.PinnedFiles("unused", {"toy.bin": hashlib.sha256(CONTENT).hexdigest()})
    monkeypatch.setattr(download, "pinned", lambda: {"toy": source})
    monkeypatch.setenv("CRFBENCH_DATA", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return tmp_path


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_response(self.server.status)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(self.server.body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as serving:
        serving.asked, serving.status, serving.body = [], 200, CONTENT
        threading.Thread(target=serving.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("CRFBENCH_MIRROR", f"http://127.0.0.1:{serving.server_port}/")
        yield serving
        serving.shutdown()


def test_a_file_is_downloaded_once(home, server):
    assert download.fetch("toy") == download.fetch("toy") == home / "toy"
    assert (home / "toy/toy.bin").read_bytes() == CONTENT
    assert server.asked == ["/toy/toy.bin"]


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (200, CONTENT[:500], "Cannot download"),
        (200, CONTENT[::-1], "SHA-256 differs"),
        (404, CONTENT, "HTTP 404"),
    ],
    ids=["cut off", "wrong", "absent"],
)
def test_a_bad_download_leaves_nothing(home, server, status, body, cause):
    server.status, server.body = status, body
    with pytest.raises(UserError, match=cause):
        download.fetch("toy")
    assert not list(home.iterdir())


def test_offline_the_message_names_the_file_its_address_and_the_folder(home, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("CRFBENCH_MIRROR", mirror)
        with pytest.raises(UserError) as error:
            download.fetch("toy")
    assert all(part in str(error.value) for part in ("toy.bin", f"{mirror}/toy/", str(home / "toy")))


def test_a_damaged_file_is_named_and_left_alone(home, server):
    (file := download.fetch("toy") / "toy.bin").write_bytes(b"edited")
    with pytest.raises(UserError, match=r"toy\.bin is damaged"):
        download.fetch("toy")
    assert (file.read_bytes(), len(server.asked)) == (b"edited", 1)


def test_without_a_home_a_download_goes_to_the_temporary_folder(home, server, homeless, monkeypatch):
    monkeypatch.delenv("CRFBENCH_DATA")
    assert download.fetch("toy").parent.parent == homeless


def test_a_download_with_nowhere_to_go_names_the_mend(home, server, homeless, monkeypatch):
    monkeypatch.setenv("CRFBENCH_DATA", str(home / "file"))
    with pytest.raises(UserError, match=r"lacks toy\.bin: set CRFBENCH_DATA"):
        download.fetch("toy")
    monkeypatch.delenv("CRFBENCH_DATA")
    monkeypatch.setattr("tempfile.tempdir", str(home / "file"))
    with pytest.raises(UserError, match="Set CRFBENCH_DATA"):
        download.fetch("toy")
    assert not server.asked
