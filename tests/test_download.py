import hashlib
import time

import pytest

from proteinbert_pytorch.weights import published

PATH = f"/{published.FILE_NAME}"


@pytest.fixture(autouse=True)
def payload(monkeypatch, server, small_pickle):
    """A small file stands in for the published one, and the loopback server for its sources."""
    contents = small_pickle.read_bytes()
    monkeypatch.setattr(published, "FILE_SHA256", hashlib.sha256(contents).hexdigest())
    monkeypatch.setattr(published, "SOURCES", [f"{server.url}/{name}" for name in "abc"])
    return contents


def cut_off(request):
    request.send_response(200)
    request.send_header("Content-Length", "1000")
    request.end_headers()
    request.wfile.write(b"short")


def test_goes_on_to_the_source_that_has_the_file(cli, server, payload):
    server.routes.update({"/b": b"<html>Quota exceeded</html>", "/c": payload})
    assert cli("download").ok().json["downloaded"]
    assert published.pickle_path().read_bytes() == payload
    assert not cli("download").ok().json["downloaded"]
    assert server.requests == ["/a", "/b", "/c"]


@pytest.mark.parametrize("suffix", ["", "/", PATH])
def test_a_mirror_is_the_only_source(cli, server, payload, suffix):
    server.routes[PATH] = payload
    cli("download", "--mirror", server.url + suffix).ok()
    assert server.requests == [PATH]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "404"),
        (b"other bytes", "11 bytes, with SHA-256"),
        (b"<html></html>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1", "LFS pointer"),
        (cut_off, "cut off"),
        (lambda request: time.sleep(1), "no answer within 0.3 s"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_nothing(cli, server, models_dir, answer, message):
    server.routes[PATH] = answer
    timeout = 0.3 if "no answer" in message else 30  # a busy machine may be slow to answer
    cli("download", "--mirror", server.url, "--timeout", timeout).refused(message)
    assert list(models_dir.iterdir()) == []


def test_another_file_under_the_name_is_replaced_only_by_force(cli, server, payload):
    server.routes["/a"] = payload
    published.pickle_path().write_bytes(b"mine")
    cli("download").refused("--force")
    assert published.pickle_path().read_bytes() == b"mine"
    cli("download", "--force").ok()
    assert published.pickle_path().read_bytes() == payload


def test_download_then_convert_need_no_arguments(cli, server, payload, models_dir):
    server.routes["/a"] = payload
    cli("download").ok()
    assert cli("convert").ok().json["output"] == str(models_dir / "proteinbert_pytorch.pt")
