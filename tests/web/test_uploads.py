"""Requests as people send them."""

import base64
import json
import socket
import sys
import tempfile
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handful.web import uploads
from handful.web.api import create_api
from handful.web.listening import Access
from tests.web.driving import png

ANT, BEE = png(0, 60), png(1, 60)
TEXT = base64.b64encode(BEE).decode()
DATA_URL = f"data:image/png;base64,{TEXT}"
MULTIPART = {"Content-Type": 'multipart/form-data; boundary="a"'}


def part(headers, content):
    return f"--a\r\n{headers}\r\n\r\n".encode() + content + b"\r\n"


def form(*parts):
    return {"content": b"".join(parts) + b"--a--\r\n", "headers": MULTIPART}


def body(content, kind):
    return {"content": content, "headers": {"Content-Type": kind}}


ONE_BEE = {
    "the documented part": {"files": {"files": ("b.png", BEE)}},
    "a part of another name": {"files": {"upload": ("b", BEE)}, "data": {"camera": "line 1"}},
    "a camera's event": form(part("Content-Type: text/xml", b"<event/>"), part("Content-Type: image/png", BEE)),
    "a part without a file name": form(part('Content-Disposition: form-data; name="x"', BEE)),
    "base64 in a part": form(part('Content-Disposition: form-data; name="x"', TEXT.encode())),
    "a raw body": body(BEE, "image/png"),
    "a raw body of no type": {"content": BEE},
    "a raw body as curl sends it": body(BEE, "application/x-www-form-urlencoded"),
    "a raw body in chunks": {"content": [BEE[:3], BEE[3:]]},
    "base64 in JSON": {"json": {"image": TEXT, "camera": "line 1", "number": 3}},
    "a data URL in JSON": {"json": {"image": DATA_URL}},
    "JSON of another shape": {"json": {"instances": [{"b64": TEXT}]}},
    "JSON with a mark and broken lines": body(b'\xef\xbb\xbf{"image": "%s"}' % base64.encodebytes(BEE), "text/plain"),
    "the URL alphabet, unpadded": {"json": {"image": base64.urlsafe_b64encode(BEE).decode().rstrip("=")}},
    "base64 alone": body(base64.encodebytes(BEE), "application/x-www-form-urlencoded"),
    "a data URL alone": body(DATA_URL, "text/plain"),
    "an escaped form": body(f"camera=1&photo={quote(DATA_URL, safe='')}", "application/x-www-form-urlencoded"),
    "an unescaped form": body(f"image={TEXT}", "application/x-www-form-urlencoded"),
}


@pytest.fixture
def client(model, client_of):
    return client_of(create_api(model, Access()))


def test_an_image_gets_one_answer_however_it_is_sent(client, model):
    [expected] = model.classify([BEE])
    for way, request in ONE_BEE.items():
        [record] = client.post("/predict", **request).raise_for_status().json()
        assert record["closest"] == "bee", way
        assert record["unknown_score"] == pytest.approx(expected.unknown_score, abs=1e-6), way


def test_several_images_keep_their_names_and_places(client):
    items = [{"name": "é.png", "image": TEXT}, None, {"filename": "x"}, "bm8=", base64.b64encode(ANT).decode()]
    records = client.post("/predict", json={"images": items}).json()
    assert [(one["path"], one["closest"]) for one in records] == [
        ("é.png", "bee"),
        ("", None),
        ("x", None),
        ("", None),
        ("", "ant"),
    ]
    records = client.post("/predict", files=[("a", ("1", ANT)), ("files", ("2", b"")), ("b", ("猫", BEE))]).json()
    assert [(one["path"], one["closest"]) for one in records] == [("1", "ant"), ("2", None), ("猫", "bee")]
    [record] = client.post("/predict", params={"name": "cut.png"}, **body(BEE[20:], "image/png")).json()
    assert (record["path"], record["status"]) == ("cut.png", "error")


def test_an_address_is_never_fetched(client):
    with socket.create_server(("127.0.0.1", 0)) as own:
        url = f"http://127.0.0.1:{own.getsockname()[1]}/a.png"
        requests = [{"json": {"image": url}}, {"json": {"url": url}}, {"data": {"url": url}}, body(url, "text/plain")]
        for request in [*requests, {"json": {"images": [TEXT, url]}}]:
            answer = client.post("/predict", **request)
            assert (answer.status_code, "never fetches" in answer.text) == (422, True)
        own.setblocking(False)
        with pytest.raises(BlockingIOError):
            own.accept()


def test_a_wrong_request_is_told_what_is_wrong(client):
    file = part('Content-Disposition: form-data; name="files"; filename="x.png"', BEE)
    cases = [
        ({}, 422, "holds no image"),
        ({"json": {}}, 422, "holds no image"),
        (form(), 422, "holds no image"),
        ({"data": {"files": "a.png"}}, 422, "neither base64"),
        ({"json": {"image": "C:\\photos\\é.png"}}, 422, "neither base64"),
        (body(json.dumps({"image": TEXT})[:-9], "application/json"), 400, "JSON is malformed"),
        (body("[" * 5000 + "]" * 5000, "application/json"), 400, "JSON is"),
        ({"json": [0] * 100_001}, 400, "100,000 values"),
        ({"json": {"images": [""] * 1001}}, 400, "1000 files"),
        (form(*[file] * 1001), 400, "1000 files"),
        (body(file, "multipart/form-data"), 400, "no boundary"),
        (body(file, f"multipart/form-data; boundary={'a' * 5000}"), 400, "malformed"),
        ({"content": b"what", "headers": MULTIPART}, 400, "malformed"),
        ({"content": file + file, "headers": MULTIPART}, 400, "cut off"),
        ({"content": file + file[:30], "headers": MULTIPART}, 400, "cut off"),
    ]
    for request, status, words in cases:
        answer = client.post("/predict", **request)
        assert (answer.status_code, words in answer.json()["detail"]) == (status, True), (words, answer.text)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(way=st.sampled_from(list(ONE_BEE)), place=st.floats(0, 1), cut=st.integers(0, 40), noise=st.binary(max_size=8))
def test_a_damaged_request_is_never_a_server_error(client, way, place, cut, noise):
    request = client.build_request("POST", "/predict", **ONE_BEE[way])
    content = request.read()
    start = int(place**3 * len(content))
    damaged = content[:start] + noise + content[start + cut :]
    answer = client.post("/predict", **body(damaged, request.headers.get("Content-Type", "")))
    assert answer.status_code in (200, 400, 422)


def test_uploads_past_the_memory_budget_wait_on_disk(client, monkeypatch):
    monkeypatch.setattr(uploads, "MEMORY_BYTES", 100)
    for way, request in ONE_BEE.items():
        assert client.post("/predict", **request).json()[0]["closest"] == "bee", way


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
@pytest.mark.parametrize("route", ["/predict", "/api/new"])
def test_a_full_temporary_disk_is_the_servers_error_and_is_logged(client, review, patterns, route, monkeypatch, caplog):
    client = client if route == "/predict" else review(patterns).client
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "w+b"))  # noqa: PTH123, SIM115
    requests = [{"files": {"files": BEE + bytes(2_000_000)}}, {"content": BEE}]
    assert [client.post(route, **request).status_code for request in requests] == [200, 200]  # memory is enough
    monkeypatch.setattr(uploads, "MEMORY_BYTES", 100)
    for request in requests:
        caplog.clear()
        answer = client.post(route, **request)
        assert (answer.status_code, "No space left" in answer.text) == (500, True)
        assert ("No space left" in caplog.text, "Traceback" in caplog.text) == (True, False)
