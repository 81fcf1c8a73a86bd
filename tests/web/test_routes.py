import io
import json
import os
import sys
from urllib.parse import quote

import pytest
from PIL import Image

from handful.web.review import inbox as inbox_module
from tests.web.driving import png


def example(client, name):
    return next(one for one in client.get("/api/state").json()["examples"] if one["name"] == name)


def test_only_examples_and_assets_are_served(review, patterns):
    (patterns.parent / "private.png").write_bytes(png(9, 0))
    (patterns / "ant" / "text.png").write_text("a secret")
    client = review(patterns)
    picture = client.get(f"/api/pictures/{example(client, 'ant/0.png')['id']}")
    assert Image.open(io.BytesIO(picture.content)).format == "JPEG"
    names = ["../private.png", str(patterns.parent / "private.png"), "../routes.py", "ant/0.png"]
    for route in [start + quote(name, safe="") for start in ("/", "/api/pictures/") for name in names]:
        assert client.get(route).status_code == 404, route
    text = client.get(f"/api/pictures/{example(client, 'ant/text.png')['id']}")
    assert text.status_code == 400
    assert b"a secret" not in text.content + client.get("/api/corrected.zip").content


def test_a_page_left_open_cannot_decide_about_a_file_that_has_changed(review, patterns):
    first = review(patterns)
    changed, same = example(first, "ant/0.png"), example(first, "ant/1.png")
    (patterns / "ant" / "0.png").write_bytes(png(0, 70))
    second = review(patterns)
    assert [second.post(f"/api/examples/{one['id']}/exclude").status_code for one in (changed, same)] == [404, 200]


def test_bad_requests_get_a_sentence_and_change_nothing(review, patterns, monkeypatch):
    (patterns / "ant" / "empty.png").touch()
    monkeypatch.setattr(inbox_module, "MOST_IMAGES", 1)
    client = review(patterns)
    good, empty = (f"/api/examples/{example(client, name)['id']}" for name in ("ant/0.png", "ant/empty.png"))
    answers = [
        client.post("/api/undo"),
        client.post("/api/rate", json={"rate": 1}),
        client.post("/api/rate", json={"rate": "nan"}),
        client.post(f"{good}/clear"),
        client.post(f"{good}/label", json={"label": 3}),
        client.post(f"{empty}/label", json={"label": "ant"}),
        client.post("/api/new/add", json={"ids": ["none"], "label": "x"}),
        client.post("/api/new/add", json={"ids": [], "label": "x"}),
        client.post("/api/new", files=[("files", ("a.png", png(5, variant))) for variant in range(2)]),
    ]
    assert all(answer.is_client_error and answer.json()["detail"].endswith(".") for answer in answers)
    assert not (patterns / "handful-decisions.json").exists()
    client.post(f"{empty}/exclude").raise_for_status()
    assert client.get(empty).json()["state"] == "excluded"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_work(review, patterns):
    label = os.fsdecode(b"caf\xe9")
    (patterns / "cat").rename(patterns / label)
    client = review(patterns)
    route = f"/api/examples/{example(client, 'ant/0.png')['id']}"
    client.post(f"{route}/label", content=json.dumps({"label": label}), headers={"Content-Type": "application/json"})
    assert client.get(route).json()["label"] == label
    assert b"ant/0.png,caf\xe9" in client.get("/api/corrected.csv").content
    assert client.get("/api/corrected.zip").content.startswith(b"PK")
