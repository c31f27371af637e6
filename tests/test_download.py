import hashlib
import time

import pytest

from proteinbert_pytorch import __version__
from proteinbert_pytorch.files import download
from proteinbert_pytorch.weights import published

PATH = f"/{published.FILE_NAME}"


@pytest.fixture(autouse=True)
def payload(monkeypatch, server, small_pickle):
    """A small file stands in for the published one, and the loopback server for its sources."""
    contents = small_pickle.read_bytes()
    # A chunk that is cut short is lost, so these tests cut between chunks.
    contents += bytes(-len(contents) % 100)
    monkeypatch.setattr(download, "_CHUNK_BYTES", 100)
    monkeypatch.setattr(published, "FILE_SHA256", hashlib.sha256(contents).hexdigest())
    monkeypatch.setattr(published, "SOURCES", [f"{server.url}/{name}" for name in "abc"])
    monkeypatch.setattr(download, "_PAUSE_SECONDS", 0)
    return contents


def cut_off(request):
    request.send_response(200)
    request.send_header("Content-Length", "1000")
    request.end_headers()


def serving(contents, *, most=None, honours_ranges=True):
    """An answer that breaks off after `most` bytes, and notes where each request began."""

    def answer(request):
        asked = int(request.headers.get("Range", "bytes=0-")[6:-1])
        answer.starts.append(asked)
        start = asked if honours_ranges else 0
        if start >= len(contents):
            return request.send_error(416)
        request.send_response(206 if start else 200)
        if start:
            whole = len(contents)
            request.send_header("Content-Range", f"bytes {start}-{whole - 1}/{whole}")
        request.send_header("Content-Length", str(len(contents) - start))
        request.end_headers()
        request.wfile.write(contents[start:][:most])

    answer.starts = []
    return answer


def in_turn(*answers):
    """The last one repeats."""
    left = list(answers)
    return lambda request: (left.pop(0) if len(left) > 1 else left[0])(request)


def busy(request):
    request.send_response(503)
    request.send_header("Retry-After", "86400")
    request.send_header("Content-Length", "0")
    request.end_headers()


def leave_a_part(cli, server, part):
    """A run that gets this much, and then finds the source gone."""
    cut = serving(part + b"more", most=len(part))
    server.routes["/a"] = in_turn(cut, lambda request: request.send_error(404))
    cli("download").refused(f"{len(part):,} bytes are kept")
    assert not published.pickle_path().exists()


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


def test_it_names_itself(cli, server, payload):
    def choosy(request):
        is_named = request.headers["User-Agent"] == f"proteinbert-pytorch/{__version__}"
        return serving(payload)(request) if is_named else request.send_error(403)

    server.routes["/a"] = choosy
    cli("download").ok()


def test_a_busy_or_dropping_source_is_tried_again_but_not_for_ever(
    cli, server, payload, monkeypatch
):
    monkeypatch.setattr(download, "_LONGEST_PAUSE_SECONDS", 0.01)
    server.routes["/a"] = busy
    server.routes["/b"] = in_turn(busy, lambda request: None, serving(payload))
    cli("download").ok()
    assert server.requests == ["/a"] * 4 + ["/b"] * 3


def test_it_goes_on_for_as_long_as_each_try_gets_further(cli, server, payload):
    piece = len(payload) // 700 * 100
    answer = server.routes["/a"] = serving(payload, most=piece)
    cli("download").ok()
    assert answer.starts == list(range(0, len(payload), piece))


def test_a_source_that_always_breaks_off_at_one_place_is_given_up(cli, server, payload):
    server.routes["/a"] = serving(payload, most=1000, honours_ranges=False)
    rest = server.routes["/b"] = serving(payload)
    cli("download").ok()
    assert rest.starts == [1000]


@pytest.mark.parametrize(
    ("part", "honours_ranges", "n_requests"),
    [
        (lambda whole: whole[:1000], True, 1),
        (lambda whole: whole[:1000], False, 1),
        (lambda whole: whole, True, 1),
        (lambda whole: b"wrong" * 200, True, 2),
        (lambda whole: whole + bytes(100), True, 2),
    ],
    ids=["resumed", "range ignored", "all there", "wrong part", "too long"],
)
def test_the_next_run_goes_on(cli, server, payload, models_dir, part, honours_ranges, n_requests):
    leave_a_part(cli, server, part(payload))
    answer = server.routes["/a"] = serving(payload, honours_ranges=honours_ranges)
    cli("download").ok()
    assert answer.starts == [len(part(payload)), 0][:n_requests]
    assert [path.read_bytes() for path in models_dir.iterdir()] == [payload]


def test_an_error_page_does_not_cost_the_part_that_is_here(cli, server, payload):
    leave_a_part(cli, server, payload[:1000])
    server.routes.update({"/a": b"<html>Quota exceeded</html>", "/b": serving(payload)})
    cli("download").ok()
    assert server.routes["/b"].starts == [1000]
