"""The secret in the review's address."""

import itertools
import queue
import re
import sys
import webbrowser
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx
import pytest
from platformdirs import user_state_path
from playwright.sync_api import expect

from handful.web.secret import opened_in_browser, secret_of
from tests.web.driving import PATIENCE, contents, png, settle, tile
from tests.web.serving import BoxReview

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it moves the state folder, and reads file modes")


@pytest.fixture
def key_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return user_state_path("handful") / "review.key"


def check_that_no_route_answers_without_the_secret(server, id, action, export):
    parts = {"id": id, "token": export.split("/")[2], "name": export.split("/")[3]}
    routes = [re.sub(r"{(\w+)}", lambda part: parts.get(part[1], "x"), path) for path in server.app.openapi()["paths"]]
    assert {"/api/state", "/api/actions", f"/api/pictures/{id}", f"/{export}"} <= set(routes)
    routes += ["/", "/static/base.css", "/static/review/main.js", "/openapi.json", "/health"]
    starts = ["", "/", f"/{server.secret[:-1]}", f"/{server.secret}0", f"/{secret_of(server.source / 'ant')}", "/é"]
    before = contents(server.source), set(server.images())
    action, upload = {"json": action}, {"files": {"files": ("a.png", png(5, 0))}}
    root = server.url.removesuffix(f"/{server.secret}/")
    with httpx.Client(trust_env=False, verify=False, timeout=PATIENCE) as other:
        for start, route in itertools.product(starts, routes):
            url = root + start + route
            answers = [other.get(url), other.post(url, **action), other.post(url, **upload)]
            assert {answer.status_code for answer in answers} == {403}, url
            assert not re.search(f"patterns|ant/|bee|{id}|{server.secret}", "".join(one.text for one in answers))
    assert (contents(server.source), set(server.images())) == before
    assert server.client.get(export).status_code == 200


def test_without_the_secret_no_route_tells_or_changes_anything(review, patterns):
    server = review(patterns)
    server.settle()
    id, export = server.images()["ant/0.png"]["id"], server.client.post("/api/exports/corrected.csv").json()["url"]
    check_that_no_route_answers_without_the_secret(server, id, {"kind": "exclude", "ids": [id]}, export)


def test_nor_does_any_route_of_a_review_of_boxes(cleanup, patterns):
    server = cleanup.enter_context(closing(BoxReview(patterns)))
    box = {"label": "bee", "corners": [1, 1, 9, 9], "by": "user", "mark": ""}
    server.act("finish", "ant/0.png", added=[box])
    server.settle()
    id, export = server.images()["ant/0.png"]["id"], server.client.post("/api/exports/coco.zip").json()["url"]
    assert "/api/proposals/{id}" in server.app.openapi()["paths"]
    check_that_no_route_answers_without_the_secret(server, id, {"kind": "exclude", "ids": [id]}, export)


def test_a_bookmark_outlasts_a_restart_and_a_tunnel_and_no_cookie_is_set(review, patterns):
    server = review(patterns)
    bookmark = server.url
    server.restart()
    for url in (bookmark, bookmark.rstrip("/")):
        answer = server.client.get(url, follow_redirects=True)
        assert (answer.status_code, answer.url, dict(server.client.cookies)) == (200, bookmark, {})
    tunnelled = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert server.client.post("/api/new/clear", headers=tunnelled).status_code == 200


@on_linux
def test_the_key_is_private_and_one_that_others_could_read_is_replaced(key_file, tmp_path):
    first = secret_of(tmp_path)
    assert (secret_of(tmp_path / "state" / ".."), key_file.stat().st_mode & 0o777) == (first, 0o600)
    key_file.chmod(0o644)
    second = secret_of(tmp_path)
    key_file.write_bytes(b"")
    assert len({first, second, secret_of(tmp_path)}) == 3
    assert (key_file.stat().st_mode & 0o777, key_file.stat().st_size) == (0o600, 32)


@on_linux
def test_where_no_key_can_be_kept_each_run_has_its_own_secret(key_file, tmp_path):
    (tmp_path / "state").write_text("not a folder")
    assert secret_of(tmp_path) != secret_of(tmp_path)


@on_linux
def test_the_browser_reaches_the_page_with_no_secret_on_its_command_line(
    review, patterns, browser, tmp_path, monkeypatch
):
    server, arguments = review(patterns), queue.Queue()
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(webbrowser, "open", arguments.put)
    with opened_in_browser(server.url), browser.new_page() as opened:
        argument = arguments.get(timeout=PATIENCE)
        file = Path(url2pathname(urlsplit(argument).path))
        assert (server.secret in argument, file.stat().st_mode & 0o777) == (False, 0o600)
        opened.goto(argument, wait_until="commit")
        opened.wait_for_url(f"{server.url}**")
        opened.reload()
        settle(opened)
        expect(tile(opened, "ant/0.png")).to_be_visible()
    assert not file.exists()
