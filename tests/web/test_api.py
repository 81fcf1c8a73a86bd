import json
import os
import re

import httpx
import pytest

from benchmarks.deploy.serve_load import run_load
from handful.model.model_file import save_model
from handful.model.rule import Prediction
from handful.web.api import create_api
from handful.web.listening import Access
from tests.web.driving import PATIENCE, png, running

FILES = {
    "bee.png": png(1, 60),
    "cut.png": png(1, 60)[:60],
    "=<b>é 猫.png": png(7, 0),
    "ant.jpg": png(0, 60),
    "none": b"",
}


@pytest.fixture
def client(model, client_of):
    return client_of(create_api(model, Access()))


def test_the_command_answers_as_predict_and_info_do(model, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model, "m.handful")
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    with (
        running("serve", "m.handful", environment=os.environ | {"HANDFUL_TOKEN": "secret"}) as server,
        httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False) as client,
    ):
        assert client.get("/model").status_code == 401
        client.headers["Authorization"] = "Bearer secret"
        records = client.post("/predict", files=[("files", file) for file in FILES.items()]).json()
        assert client.get("/model").json() == json.loads(run("info", "m.handful", "--format", "json").out)
    assert server.returncode == 0
    assert [record["closest"] for record in records[::3]] == ["bee", "ant"]
    assert [records[index]["status"] for index in (1, 2, 4)] == ["error", "unknown", "error"]
    assert records == json.loads(run("predict", "m.handful", *FILES, "--format", "json").out)


def test_openapi_describes_the_api_and_no_page_needs_the_network(client):
    schema = client.get("/openapi.json").json()
    assert set(schema["paths"]) == {"/predict", "/model", "/health"}
    assert {"200", "413", "503"} <= set(schema["paths"]["/predict"]["post"]["responses"])
    assert tuple(schema["components"]["schemas"]["Prediction"]["properties"]) == Prediction.columns()
    assert "openapi.json" in client.get("/docs").text
    assert not re.search("https?:|//", client.get("/docs").text + client.get("/redoc").text)


def test_no_file_is_served(client, patterns):
    for route in ("/api.py", "/%2e%2e/__init__.py", str(patterns / "ant" / "0.png")):
        assert client.get(route).status_code == 404


def test_under_load_every_request_gets_its_own_answer_or_a_clear_refusal(model, client_of):
    url = str(client_of(create_api(model, Access(), queue=8)).base_url)
    outcomes = run_load(url, model, requests=300, clients=16)
    assert outcomes.total() == 300
    assert outcomes["wrong"] == 0
    assert all(outcomes[status] for status in ("200", "413"))


def test_the_front_page_classifies_in_a_browser(client, page, patterns):
    page.goto(str(client.base_url))
    with page.expect_response("**/look") as response:
        page.set_input_files("#files", patterns / "cat" / "0.png")
    assert response.value.json()[0]["closest"] == "cat"
