"""A server that is logged, scraped, given new models, and learned from."""

import base64
import gc
import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import weakref
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import Mock

import httpx
import pytest
from PIL import ImageEnhance

from benchmarks.deploy.serve_load import run_load, series
from handful import EmbeddingClassifier
from handful.errors import EncoderError
from handful.images.thumbnails import as_jpeg
from handful.metrics.description import fingerprint
from handful.model.model_file import load_model, save_model
from handful.web import keeping
from handful.web import service as serving
from handful.web.api import create_api
from handful.web.keeping import KeptImages, reason_to_keep
from handful.web.listening import Access
from handful.web.monitoring import AnswerLog
from handful.web.service import ModelFollower, ReadyModel, Service
from tests.making import clusters, pattern
from tests.web.driving import PATIENCE, contents, png, running
from tests.web.firefox import eventually
from tests.web.programs import free_port, required, started

MANUAL = (Path(__file__).parents[2] / "docs" / "deploy.md").read_text("utf-8")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full, file modes or size limits")


def block(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)


def send(client, *images):
    return client.post("/predict", files=[("files", image) for image in images]).raise_for_status().json()


def lines(log):
    return [json.loads(line) for line in log.read_text("utf-8").splitlines()]


def offer(kept, content, reason):
    return kept.offer(content, hashlib.sha256(content).hexdigest(), reason)


@pytest.fixture
def serve(model, client_of):
    return lambda **parts: client_of(create_api(Service(ReadyModel(model), **parts), Access()))


@pytest.fixture
def followed(model, client_of, cleanup, tmp_path, monkeypatch):
    """A model file, and a client of a server that follows it."""
    monkeypatch.setattr(serving, "POLL_SECONDS", 0.02)
    save_model(model, tmp_path / "m")
    follower = ModelFollower(tmp_path / "m", load_model)
    service = Service(follower.load(), AnswerLog(tmp_path / "log"))
    cleanup.enter_context(follower.following(service))
    return tmp_path / "m", client_of(create_api(service, Access()))


def test_each_answer_can_be_found_in_the_log_which_holds_no_pixels(serve, model, tmp_path):
    client, images = serve(log=AnswerLog(tmp_path / "log")), [png(1, 60), png(1, 60), b"", b"no image"]
    records = send(client, *images)
    pictured = client.post("/predict?show=picture&show=drawing&name=a%0Ab", content=png(0, 60)).json()[0]
    client.post("/predict", json={})
    *answers, refusal = lines(tmp_path / "log")
    logged = {line["id"]: line for line in answers}
    assert len(logged) == len(answers) == 5
    for record, image in zip(records, images, strict=True):
        line = logged[record["id"]]
        assert record.items() <= line.items()
        assert (line["image_sha256"], line["fingerprint"]) == (hashlib.sha256(image).hexdigest(), fingerprint(model))
        assert abs((datetime.now(UTC) - datetime.fromisoformat(line["time"])).total_seconds()) < PATIENCE
    assert (pictured["picture"][:15], pictured["drawing"]) == ("data:image/jpeg", None)
    assert (logged[pictured["id"]]["path"], "data:" in (tmp_path / "log").read_text()) == ("a\nb", False)
    assert (refusal["event"], refusal["code"], "holds no image" in refusal["detail"]) == ("error", 422, True)


def test_any_name_survives_in_the_log(serve, tmp_path):
    name = '猫 "\\\udce9\n'
    body = json.dumps({"name": name, "image": base64.b64encode(png(0, 60)).decode()})
    [record] = serve(log=AnswerLog(tmp_path / "log")).post("/predict", content=body).json()
    assert [record["path"]] == [line["path"] for line in lines(tmp_path / "log")] == [name]


@pytest.mark.parametrize("rotate", [Path.unlink, lambda log: log.rename(f"{log}.1"), lambda log: os.truncate(log, 0)])
def test_the_log_may_be_rotated_at_any_time(serve, tmp_path, rotate):
    client = serve(log=AnswerLog(tmp_path / "log"))
    send(client, png(0, 60))
    rotate(tmp_path / "log")
    assert [send(client, png(1, 60))[0]["id"]] == [line["id"] for line in lines(tmp_path / "log")]


@pytest.mark.parametrize(("fault", "is_bug"), [(ZeroDivisionError, True), (EncoderError, False)])
def test_a_fault_in_the_server_is_a_logged_500(serve, tmp_path, monkeypatch, caplog, fault, is_bug):
    client = serve(log=AnswerLog(tmp_path / "log"))
    monkeypatch.setattr(ReadyModel, "pictures", Mock(side_effect=fault("the cause")))
    assert client.post("/predict", content=png(0, 60)).status_code == 500
    assert ("the cause" in caplog.text, "Traceback" in caplog.text) == (True, is_bug)
    assert [(line["code"], fault.__name__ in line["detail"]) for line in lines(tmp_path / "log")] == [(500, True)]


@on_linux
def test_a_full_disk_costs_the_log_and_the_kept_images_loudly_and_no_answer(model, tmp_path, capfd):
    import resource

    save_model(model, tmp_path / "m")
    log, kept, large = tmp_path / "log", tmp_path / "kept", png(7, 0) + bytes(2_000_000)
    with (
        running("serve", tmp_path / "m", "--log", log, "--keep", kept) as server,
        httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False, verify=False) as client,
    ):
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (2000, -1))  # a write past it fails as on a full disk
        assert [record["status"] for record in send(client, large, *[png(7, 1) + bytes(3000)] * 9)] == ["unknown"] * 10
        whole = len(lines(log))
        assert (0 < whole < 10, contents(kept)) == (True, {})
        assert series(server.url, "handful_lost_writes_total", "part") == {("log",): 10 - whole, ("keep",): 10}
        assert series(server.url, "handful_failing", "part") == {("log",): 1, ("keep",): 1, ("model",): 0}
        assert set(client.get("/status").json()["problems"]) == {"log", "keep"}
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (-1, -1))
        send(client, large)
        assert (len(lines(log)), client.get("/status").json()["problems"]) == (whole + 1, {})
    assert contents(kept) == {lines(log)[-1]["kept"]: large}
    assert (log.stat().st_mode & 0o777, kept.stat().st_mode & 0o777) == (0o600, 0o700)
    printed = capfd.readouterr().err
    assert (printed.count("not being logged"), printed.count("not being kept")) == (1, 1)


def test_outputs_that_cannot_be_written_are_refused_at_the_start(run, model, tmp_path):
    save_model(model, tmp_path / "m")
    for option, target in [("--log", tmp_path), ("--log", tmp_path / "m"), ("--keep", tmp_path / "m" / "kept")]:
        assert str(target) in run("serve", tmp_path / "m", option, target, "--port", 0, status=1).err
    assert fingerprint(load_model(tmp_path / "m")) == fingerprint(model)


@pytest.mark.parametrize(
    "spoil",
    [Path.unlink, lambda file: os.truncate(file, 500), lambda file: file.write_text("<html>")],
    ids=["deleted", "cut", "no model"],
)
def test_a_bad_model_file_leaves_the_old_model_serving_and_says_so(followed, model, spoil, caplog):
    (file, client), old = followed, fingerprint(model)
    spoil(file)
    problem = eventually(lambda: client.get("/status").json()["problems"].get("model"))
    [record] = send(client, png(1, 60))
    assert (record["closest"], record["fingerprint"], old in problem) == ("bee", old, True)
    assert eventually(lambda: [line for line in lines(file.with_name("log")) if line.get("detail") == problem])
    assert (problem, logging.ERROR) in [(entry.message, entry.levelno) for entry in caplog.records]
    save_model(model.with_rate(0.5), file)
    eventually(lambda: not client.get("/status").json()["problems"])
    assert client.get("/model").json()["false_reject_rate"] == 0.5
    send(client, png(1, 60))
    assert lines(file.with_name("log"))[-1]["model_sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()


def test_a_replaced_model_leaves_memory(model, client_of):
    service = Service(ReadyModel(model))
    client, first = client_of(create_api(service, Access())), weakref.ref(service.current)
    send(client, png(0, 60))
    client.get("/openapi.json")
    service.switch_to(ReadyModel(model))
    eventually(lambda: gc.collect() >= 0 and first() is None)


def test_a_model_that_loads_but_cannot_answer_images_is_refused(followed):
    file, client = followed
    EmbeddingClassifier(head="prototype").fit(*clusters([5, 5])).save(file.with_name("vectors"))
    file.with_name("vectors").replace(file)
    assert "fitted on vectors" in eventually(lambda: client.get("/status").json()["problems"].get("model"))
    assert send(client, png(1, 60))[0]["closest"] == "bee"


def test_under_load_and_new_models_no_answer_is_lost_or_wrong_and_the_accounts_agree(tmp_path):
    figures = run_load(tmp_path, requests=400, clients=16, replacements=3)
    assert set(figures["outcomes"]) == {"200", "400", "413", "422"}
    assert (sum(figures["outcomes"].values()), figures["switched, refused"]) == (400, (2, 1))
    assert len(figures["answers by model"]) > 1
    assert (figures["the counters agree"], figures["the log agrees"]) == (True, True)


def test_what_is_kept():
    rows = {
        "unknown": {"status": "unknown", "confidence": 1.0},
        "doubtful": {"status": "known", "confidence": 0.6},
        "failed": {"status": "unknown", "decision": "fail"},
        "unreadable": {"status": "error", "decision": "review"},
        None: {"status": "known", "confidence": 0.6, "decision": "pass"},
    }
    assert [reason_to_keep(row) for row in rows.values()] == list(rows)


def test_the_kept_images_stay_within_their_size_across_restarts_and_other_files_stay(tmp_path):
    (tmp_path / "unknown").mkdir()
    (tmp_path / "unknown" / "mine.png").write_bytes(bytes(50_000))
    images = [png(7, number).ljust(1000, b"\0") for number in range(30)]
    rare = offer(KeptImages(tmp_path, 10_000), png(0, 0).ljust(1000, b"\0"), "failed")
    for start in (0, 15):
        kept = KeptImages(tmp_path, 10_000)
        files = [offer(kept, image, "unknown") for image in images[start : start + 15]]
        assert sum(map(len, contents(tmp_path).values())) == 60_000
    assert set(contents(tmp_path).values()) == {bytes(50_000), rare.read_bytes(), *images[-9:]}
    assert offer(kept, images[-1], "doubtful") == files[-1]
    assert [offer(kept, content, "unknown") for content in (images[0] + bytes(10_000), b"no image")] == [None, None]
    shutil.rmtree(tmp_path / "unknown")
    assert offer(kept, images[-1], "unknown").read_bytes() == images[-1]


def test_a_small_sample_of_sure_answers_is_kept_too(tmp_path):
    keeping.random.seed(0)
    kept, image = KeptImages(tmp_path, 10**9), png(0, 0)
    files = [offer(kept, image + b"%d" % number, None) for number in range(3000)]
    assert 15 < len(list(tmp_path.glob("sample/*.png"))) == len(set(files) - {None}) < 50


def test_the_whole_loop_teaches_the_running_server_a_new_kind(patterns, tiny_encoder, run, tmp_path):
    file, kept, options = tmp_path / "m", tmp_path / "kept", ("--encoder", tiny_encoder, "--groups", "none")
    run("fit", patterns, "-o", file, *options)
    settings = {"timeout": PATIENCE, "trust_env": False, "verify": False}
    with running("serve", file, "--keep", kept) as server, httpx.Client(base_url=server.url, **settings) as client:
        assert {one["status"] for one in send(client, *(png(5, number) for number in range(8)))} == {"unknown"}
        with (
            running("review", patterns, "--new", kept, "-o", file, *options) as review,
            httpx.Client(base_url=review.url, **settings) as page,
        ):
            eventually(lambda: not page.get("/api/state").json()["reading"])
            ids = [one["id"] for one in page.get("/api/state").json()["images"] if one["name"].startswith("unknown/")]
            page.post("/api/actions", json={"kind": "label", "ids": ids, "labels": ["moth"] * 8}).raise_for_status()
            eventually(lambda: "moth" in client.get("/model").json()["classes"])
        assert [one["label"] for one in send(client, png(5, 60), png(1, 60))] == ["moth", "bee"]
    shutil.rmtree(kept)  # what was taught does not depend on a folder whose old files are deleted
    run("fit", patterns, "-o", tmp_path / "again", *options)
    assert fingerprint(load_model(tmp_path / "again")) == fingerprint(load_model(file))


def test_prometheus_scrapes_it_as_the_manual_says_and_sees_the_images_darken(model, client_of, tmp_path):
    model.classes[1] = '"\n\\'  # a name that the format must escape
    client, port = client_of(create_api(model, Access.at("127.0.0.1", "secret"))), free_port()
    assert client.get("/metrics").status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    settings, rules = block("yaml")
    settings = settings.replace(":8000", f":{client.base_url.port}").replace("15s", "1s")
    for name, text in {"prometheus.yml": settings, "handful.rules": rules, "handful-token": "secret"}.items():
        (tmp_path / name).write_text(text)
    command = [required("prometheus"), f"--config.file={tmp_path}/prometheus.yml", "--log.level=error"]
    command += [f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address=127.0.0.1:{port}"]

    def value(query):
        answer = client.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": query})
        return [float(one["value"][1]) for one in answer.json()["data"]["result"]] if answer.is_success else []

    with started(command, port):
        ordinary = send(client, *(png(number % 3, 100 + number) for number in range(150)))
        eventually(lambda: value("sum(handful_answers_total)") == [150])
        assert value("handful_drift") == [0]
        odd = sum(record["label"] == '"\n\\' for record in ordinary)
        assert value(f"handful_answers_total{{class={json.dumps(model.classes[1])}}}") == [odd] != [0]
        send(client, *(as_jpeg(ImageEnhance.Brightness(pattern(n % 3, n)).enhance(0.2)) for n in range(50)))
        eventually(lambda: value("handful_drift") == [1])
        eventually(lambda: value('count(ALERTS{alertname="HandfulDrift"})') == [1])
        assert (value("handful_request_seconds_count"), value("handful_queue_size")) == ([2], [64])
    text = client.get("/metrics").text
    subprocess.run([required("promtool"), "check", "metrics"], input=text, text=True, check=True)
    assert all(f"`{name}" in MANUAL for name in re.findall(r"^# TYPE (handful_\w+)", text, re.MULTILINE))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="there is no systemd")
def test_systemd_accepts_the_manuals_unit(tmp_path):
    [unit], file = block("ini"), tmp_path / "handful.service"
    file.write_text(unit.replace("/opt/handful/bin/handful", sys.executable))
    checked = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True, check=True)
    assert "handful.service" not in checked.stderr
