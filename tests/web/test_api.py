import json
import os
import re

import httpx
import pytest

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
        described = client.get("/model").json()
        assert described == json.loads(run("info", "m.handful", "--format", "json").out)
    assert server.returncode == 0
    assert [record["closest"] for record in records[::3]] == ["bee", "ant"]
    assert [records[index]["status"] for index in (1, 2, 4)] == ["error", "unknown", "error"]
    assert len({record.pop("id") for record in records}) == len(FILES)
    assert {record.pop("fingerprint") for record in records} == {described["fingerprint"]}
    assert records == json.loads(run("predict", "m.handful", *FILES, "--format", "json").out)


def test_openapi_describes_the_api_and_no_page_needs_the_network(client):
    schema = client.get("/openapi.json").json()
    assert set(schema["paths"]) == {"/predict", "/model", "/status", "/metrics", "/health"}
    assert {"200", "413", "503"} <= set(schema["paths"]["/predict"]["post"]["responses"])
    [record] = client.post("/predict?show=drawing&show=picture", content=png(0, 60)).json()
    assert tuple(record)[:7] == Prediction.columns()
    pictures = {name: record.pop(name) for name in ("drawing", "picture")}
    for name, answer in {
        "Prediction": record,
        "Pictures": pictures,
        "ServerStatus": client.get("/status").json(),
    }.items():
        assert list(schema["components"]["schemas"][name]["properties"]) == list(answer)
    assert set(re.findall('"#/components/schemas/(.+?)"', json.dumps(schema))) == set(schema["components"]["schemas"])
    bodies = schema["paths"]["/predict"]["post"]["requestBody"]["content"]
    assert {"multipart/form-data", "application/json", "image/*"} <= set(bodies)
    assert "openapi.json" in client.get("/docs").text
    assert not re.search("https?:|//", client.get("/docs").text + client.get("/redoc").text)


def test_no_file_is_served(client, patterns):
    for route in ("/api.py", "/%2e%2e/__init__.py", str(patterns / "ant" / "0.png")):
        assert client.get(route).status_code == 404
