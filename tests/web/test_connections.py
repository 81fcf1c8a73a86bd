"""Clients that half-close or drip, and servers that are stopped under them."""

import os
import select
import signal
import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from handful.model.model_file import save_model
from handful.web import guards, listening
from handful.web.api import create_api
from handful.web.listening import Access
from tests.web.driving import PATIENCE, png, running

FORM = b'--a\r\nContent-Disposition: form-data; name="files"; filename="b.png"\r\n\r\n%s\r\n--a--\r\n' % png(1, 60)
IMPATIENT = "from handful.web import listening; listening.GRACE_SECONDS = 0.2; from handful.cli import main; main()"


def head(size=None, version="1.1", more=""):
    start = f"POST /predict HTTP/{version}\r\nHost: localhost\r\nContent-Length: {size or len(FORM)}\r\n{more}"
    return f"{start}Content-Type: multipart/form-data; boundary=a\r\n\r\n".encode()


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(str(url)).port), PATIENCE)


def drip(connection, pieces, pause):
    """Send until the server speaks or hangs up. Returns what it said, or None if it took all in silence."""
    with suppress(ConnectionError):
        for piece in pieces:
            connection.sendall(piece)
            if select.select([connection], [], [], pause)[0]:
                return connection.recv(10_000)
        return None
    return b""


@pytest.fixture
def client(model, client_of):
    return client_of(create_api(model, Access(), queue=1))


@pytest.mark.parametrize(
    "sent",
    [head() + FORM, head(version="1.0") + FORM, (head() + FORM) * 2],
    ids=["HTTP 1.1", "HTTP 1.0", "two requests"],
)
def test_a_client_that_half_closes_gets_its_answer(client, sent):
    with connect(client.base_url) as connection:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        received = connection.makefile("rb").read()
    assert (received.count(b"HTTP/1.1 200 "), b'"bee"' in received) == (sent.count(b"POST"), True)


def test_a_client_that_leaves_in_mid_upload_frees_its_place_quietly(client, caplog):
    with connect(client.base_url) as connection:
        connection.sendall(head() + FORM[:100])
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1000) == b""
    assert (client.post("/predict", content=png(1, 60)).status_code, caplog.text) == (200, "")


@pytest.mark.parametrize("start", [b"", FORM[:-20] + bytes(1_000_000)], ids=["at once", "after a fast start"])
def test_a_dripping_upload_loses_its_place(client, monkeypatch, start):
    monkeypatch.setattr(guards, "STALL_SECONDS", 0.5)
    with connect(client.base_url) as connection:
        connection.sendall(head(2_000_000) + start)
        assert b" 408 " in drip(connection, [bytes([byte]) for byte in FORM[:100]], 0.05)
        assert client.post("/predict", content=png(1, 60)).status_code == 200


def test_a_slow_upload_that_keeps_the_pace_is_answered(client, monkeypatch):
    monkeypatch.setattr(guards, "STALL_SECONDS", 1)
    with connect(client.base_url) as connection:
        assert drip(connection, [head(len(FORM) + 75_000), FORM[:-9], *[bytes(5000)] * 15], 0.1) is None
        connection.sendall(FORM[-9:])
        assert b" 200 " in connection.recv(10_000)


@pytest.mark.parametrize("earlier", [0, 1], ids=["first request", "second request"])
def test_dripping_headers_lose_their_connection(client, monkeypatch, earlier):
    monkeypatch.setattr(listening, "HEAD_SECONDS", 0.5)
    with connect(client.base_url) as connection:
        for _ in range(earlier):
            connection.sendall(b"HEAD /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert b" 200 " in connection.recv(10_000)
        assert drip(connection, [bytes([byte]) for byte in head()[:100]], 0.05) == b""


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize("signals", [[signal.SIGTERM], [signal.SIGINT] * 2], ids=["SIGTERM", "Ctrl+C twice"])
def test_a_stopped_server_tells_its_clients_and_prints_no_traceback(model, tmp_path, capfd, signals):
    save_model(model, tmp_path / "m")
    with running("serve", tmp_path / "m", program=("-c", IMPATIENT)) as server, connect(server.url) as connection:
        connection.sendall(head(more="Expect: 100-continue\r\n"))
        assert b" 100 " in connection.recv(10_000)
        for number in signals:
            server.send_signal(number)
            time.sleep(0.05)
        assert b" 503 " in connection.recv(10_000)
        connection.close()
        assert server.wait(PATIENCE) == 0
    printed = capfd.readouterr().err
    assert ("Traceback" in printed, printed.count("\n") < 4) == (False, True), printed


@pytest.mark.skipif(os.name != "posix", reason="other accounts cannot read a command line there")
def test_a_token_on_the_command_line_does_not_stay_there(model, tmp_path):
    save_model(model, tmp_path / "m")
    with running("serve", tmp_path / "m", "--token", "s3cr3t", "--token=s3cr3t") as server:
        assert "s3cr3t" not in " ".join(psutil.Process(server.pid).cmdline())
        with httpx.Client(base_url=server.url, trust_env=False, verify=False) as client:
            assert client.get("/model").status_code == 401
            assert client.get("/model", headers={"Authorization": "Bearer s3cr3t"}).status_code == 200
