import io
import json
import os
import shutil
import sys
from urllib.parse import quote

import pytest
from PIL import Image

from handful.review import inbox
from tests.web.driving import kinds, png, write_files
from tests.web.serving import wait_until


def exported(client, name):
    return client.get(client.post(f"/api/exports/{name}").json()["url"]).content


def test_only_examples_and_assets_are_served(review, patterns):
    (patterns.parent / "private.png").write_bytes(png(9, 0))
    (patterns / "ant" / "text.png").write_text("a secret")
    server = review(patterns)
    client, images = server.client, server.images()
    picture = client.get(f"/api/pictures/{images['ant/0.png']['id']}")
    assert Image.open(io.BytesIO(picture.content)).format == "JPEG"
    names = ["../private.png", str(patterns.parent / "private.png"), "../../api.py", "ant/0.png"]
    for route in [
        start + quote(name, safe="") for start in ("/", "/static/review/", "/api/pictures/") for name in names
    ]:
        assert client.get(route).status_code == 404, route
    text = client.get(f"/api/pictures/{images['ant/text.png']['id']}")
    assert text.status_code == 400
    assert b"a secret" not in text.content + exported(client, "corrected.zip")


def test_a_page_left_open_cannot_decide_about_a_file_that_has_changed(review, patterns):
    server = review(patterns)
    ids = [server.images()[name]["id"] for name in ("ant/0.png", "ant/1.png")]
    (patterns / "ant" / "0.png").write_bytes(png(0, 70))
    server.restart()
    assert [server.ask("exclude", ids=[id]).is_success for id in ids] == [False, True]
    assert "another source" in server.ask("undo", review="of another source").json()["detail"]


def test_bad_requests_get_a_sentence_and_change_nothing(review, patterns):
    (patterns / "ant" / "empty.png").touch()
    server = review(patterns)
    answers = [
        server.ask("undo"),
        server.ask("redo"),
        server.ask("rate"),
        server.ask("rate", rate=1),
        server.ask("rate", rate="nan"),
        server.ask("clear", "ant/0.png"),
        server.ask("label", "ant/0.png"),
        server.ask("label", "ant/0.png", label=3),
        server.ask("label", "ant/empty.png", label="ant"),
        server.ask("label", ids=["none"], labels=["x"]),
        server.ask("label"),
    ]
    assert all(answer.is_client_error and answer.json()["detail"].endswith(".") for answer in answers)
    assert not (patterns / "handful-decisions.json").exists()
    server.act("exclude", "ant/empty.png")
    assert server.images()["ant/empty.png"]["decision"] == "excluded"


def test_a_drop_past_the_limit_is_told_file_by_file(review, patterns, monkeypatch):
    monkeypatch.setattr(inbox, "MOST_DROPPED", 1)
    first, second = review(patterns).drop(kinds({5: 2}))
    assert (first, "1 dropped images at most" in second) == (None, True)


def test_a_folder_of_new_images_is_read_in_place_and_its_decisions_outlast_a_restart(review, patterns, tmp_path):
    folder = write_files(tmp_path / "new", kinds({1: 2, 5: 1}) | {"cut.png": png(1, 0)[:60], "old.png": png(0, 0)})
    server = review(patterns, new=folder)
    wait_until(server.refitter, lambda: not server.state()["reading"])
    server.act("label", "1-60.png", label="bee")
    server.act("exclude", "5-60.png")
    server.restart()
    wait_until(server.refitter, lambda: not server.state()["reading"])
    server.settle()
    images, left_out = server.images(), server.client.get("/api/new/left-out").json()
    assert [images[name].get("decision") for name in ("1-60.png", "1-61.png", "5-60.png")] == [
        "added",
        None,
        "excluded",
    ]
    assert images["1-61.png"]["answer"]["closest"] == "bee"
    assert [one["name"] for one in left_out] == ["cut.png", "old.png"]


def test_a_page_is_sent_only_the_images_that_have_changed(review, patterns):
    server = review(patterns)
    server.settle()
    before, wrong = server.state(), server.images()["ant/wrong.png"]["id"]
    after = server.client.post(
        f"/api/actions?after={before['version']}", json={"kind": "exclude", "ids": [wrong]}
    ).json()
    assert (after["since"], wrong in [image["id"] for image in after["images"]]) == (before["version"], True)
    assert not [image for image in after["images"] if image in before["images"]]


def test_a_zip_can_be_reviewed(review, patterns, tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "photos", "zip", patterns)
    server = review(archive)
    server.act("exclude", "ant/wrong.png")
    assert server.decided() == {"ant/wrong.png": None}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_work(review, patterns):
    label = os.fsdecode(b"caf\xe9")
    (patterns / "cat").rename(patterns / label)
    server = review(patterns)
    action = {"kind": "label", "ids": [server.images()["ant/0.png"]["id"]], "labels": [label]}
    server.client.post("/api/actions", content=json.dumps(action), headers={"Content-Type": "application/json"})
    assert server.images()["ant/0.png"]["label"] == label
    assert b"ant/0.png,caf\xe9" in exported(server.client, "corrected.csv")
    assert exported(server.client, "corrected.zip").startswith(b"PK")
