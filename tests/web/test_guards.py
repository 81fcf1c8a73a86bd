import socket
import sys
import urllib.error
import urllib.request

import pytest

from handful.web import guards
from handful.web.api import create_api
from handful.web.listening import Access
from tests.web.driving import PATIENCE, png

FILES = [("files", ("a.png", png(0, 60)))]
MULTIPART = {"Content-Type": "multipart/form-data; boundary=edge"}
PART = b'--edge\r\nContent-Disposition: form-data; name="files"; filename="a.png"\r\n\r\n'


@pytest.fixture(params=["serve", "review"])
def server(request, model, patterns, client_of, review):
    """A client of each server, and the route that takes uploads."""
    if request.param == "serve":
        return client_of(create_api(model, Access())), "/predict"
    return review(patterns).client, "/api/new"


def announce(client, route, size):
    """Send only the headers of an upload. Returns the connection, and the server's first status."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), PATIENCE)
    path = client.base_url.path.rstrip("/") + route
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\nExpect: 100-continue\r\n"
    connection.sendall(f"{head}Content-Type: {MULTIPART['Content-Type']}\r\n\r\n".encode())
    return connection, int(connection.recv(10_000).split()[1])


def test_foreign_hosts_and_origins_are_refused(server):
    client, route = server
    own = client.base_url.netloc.decode()
    foreign = [{"Host": host} for host in ("other.example", "localhost.other.example", "192.0.2.1", "")]
    origins = ("http://other.example", "null", "http://127.0.0.1:1", f"http://{own}.other.example")
    foreign += [{"Origin": origin} for origin in origins] + [{"Host": "a.example", "Origin": "http://a.example"}]
    for headers in foreign:
        for answer in (client.get("/", headers=headers), client.post(route, files=FILES, headers=headers)):
            assert answer.status_code == 403, headers
            assert next(iter(headers)) in answer.json()["detail"]
    for headers in ({}, {"Origin": f"http://{own}"}, {"Host": "localhost:9", "Origin": "http://localhost:9"}):
        assert client.post(route, files=FILES, headers=headers).status_code == 200, headers


def test_other_sites_can_neither_frame_nor_embed_answers(server):
    headers = server[0].get("/").headers
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_over_100_mb_is_refused_from_the_headers_alone(server):
    for size, expected in [(100_000_000, 100), (100_000_001, 413)]:
        connection, status = announce(*server, size)
        connection.close()
        assert status == expected


def test_a_body_of_undeclared_length_is_counted(server, monkeypatch):
    client, route = server
    monkeypatch.setattr(guards, "MAX_REQUEST_BYTES", 2_000_000)
    answer = client.post(route, content=iter([PART] + [bytes(100_000)] * 50), headers=MULTIPART)
    assert (answer.status_code, "limit of 2 MB" in answer.text) == (413, True)
    assert client.post(route, files=FILES).status_code == 200


def test_a_client_that_sends_it_all_before_reading_sees_the_reason(model, client_of):
    url = str(client_of(create_api(model, Access())).base_url.join("/predict"))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        direct.open(urllib.request.Request(url, bytes(100_000_001), MULTIPART))
    assert (refusal.value.code, b"100 MB" in refusal.value.read()) == (413, True)


def test_a_full_queue_gives_503_and_a_stalled_upload_loses_its_place(model, client_of, monkeypatch):
    client = client_of(create_api(model, Access(), queue=2))
    (first, _), (second, _) = (announce(client, "/predict", 1000) for _ in range(2))
    with first, second:
        full = client.post("/predict", files=FILES)
        assert (full.status_code, full.headers["Retry-After"]) == (503, "1")
        assert client.get("/health").status_code == 200
        monkeypatch.setattr(guards, "STALL_SECONDS", 0.1)
        first.sendall(PART)
        assert b" 408 " in first.recv(10_000)
        monkeypatch.undo()
        assert client.post("/predict", files=FILES).status_code == 200


def test_a_token_guards_everything_but_health(model, client_of):
    client = client_of(create_api(model, Access.at("127.0.0.1", "secret")))
    for value in ("", "Bearer wrong", "Bearer secre", "Basic secret", "secret", "Bearer sécret".encode()):
        headers = {"Authorization": value}
        assert client.post("/predict", files=FILES, headers=headers).status_code == 401
        assert {client.get(route, headers=headers).status_code for route in ("/", "/model", "/openapi.json")} == {401}
    assert client.get("/health").json() == {"status": "ok"}
    client.headers["Authorization"] = "Bearer secret"
    assert client.post("/predict", files=FILES).status_code == 200
    assert client.get("/openapi.json").json()["paths"]["/predict"]["post"]["security"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a second loopback address")
def test_on_another_address_that_address_and_the_given_names_are_allowed(model, client_of):
    client = client_of(create_api(model, Access.at("127.0.0.1", "secret", ["parts.example"])), "127.0.0.2")
    client.headers["Authorization"] = "Bearer secret"
    hosts = ["127.0.0.2:80", "PARTS.example", "127.0.0.3", "other.example"]
    assert [client.get("/model", headers={"Host": host}).status_code for host in hosts] == [200, 200, 403, 403]
