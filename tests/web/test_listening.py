import socket
import sys

import pytest

from handful.errors import InputError
from handful.web.listening import Access, host_name, listen


@pytest.fixture
def no_binding(monkeypatch):
    monkeypatch.delenv("HANDFUL_TOKEN", raising=False)
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("a socket was bound"))


@pytest.mark.parametrize(
    "options",
    [["--host", "0.0.0.0"], ["--host", "::"], ["--host", "0.0.0.0", "--token", ""], ["--allow-host", "parts.example"]],
)
def test_an_open_address_without_a_token_is_refused_before_binding(run, no_binding, options):
    assert "needs a token" in run("serve", "absent.handful", *options, status=1).err


def test_with_a_token_an_open_address_answers_to_the_machine_and_the_given_names(no_binding):
    access = Access.at("0.0.0.0", "secret", ["Parts.Example:8000"])
    assert (access.address, access.token) == ("0.0.0.0", "secret")
    assert {socket.gethostname().lower(), "localhost"} <= access.names
    assert access.outer_names == {"parts.example"}


def test_an_outer_name_may_be_a_pasted_address_but_no_pattern():
    assert Access.at("127.0.0.1", "secret", ["https://parts.example/line-1/"]).outer_names == {"parts.example"}
    with pytest.raises(InputError, match="takes one name"):
        Access.at("127.0.0.1", "secret", ["*.example"])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_loopback_needs_no_token(no_binding, host):
    assert Access.at(host).token is None


@pytest.mark.parametrize("token", ["two words", "pässword", "line\n"])
def test_a_token_that_no_client_could_send_is_refused(token):
    with pytest.raises(InputError, match="cannot be sent"):
        Access.at("127.0.0.1", token)


@pytest.mark.parametrize(
    ("header", "name"),
    [("LocalHost:80", "localhost"), ("[::1]:80", "::1"), ("a@localhost", ""), ("localhost/a", ""), ("[", ""), ("", "")],
)
def test_the_name_in_a_host_header(header, name):
    assert host_name(header) == name


def test_a_taken_port_is_refused_before_any_work(run):
    with listen(Access(), 0) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot listen on port {port}" in run("review", "absent", "--port", port, status=1).err


@pytest.mark.parametrize("command", ["review", "serve"])
def test_a_missing_extra_is_named(run, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "the extra 'web'" in run(command, "absent", status=1).err
