"""Load tests of `handful serve`, on loopback.

python -m benchmarks.deploy.serve_load mixed                    # right answers and memory while the model is replaced
python -m benchmarks.deploy.serve_load overhead [MODEL FOLDER]  # what the log, the counters and the drift check cost
python -m benchmarks.deploy.serve_load throughput MODEL FOLDER  # images a second, against handful predict

Without a MODEL, the encoder is a trivial one, so that the server itself bears the load.
"""

import argparse
import base64
import hashlib
import http.client
import json
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
from prometheus_client.parser import text_string_to_metric_families

from handful import ImageClassifier
from handful.files import write_whole
from handful.metrics.description import fingerprint
from handful.model.model_file import load_model
from handful.report.listing import rounded
from handful.sources import find_images
from tests import making
from tests.web.driving import PATIENCE, png, running

MEGABYTE = bytes(1_000_000)
FORM, END = "multipart/form-data; boundary=edge", b"--edge--\r\n"
FILES = {f"{kind}-{variant}.png": png(kind, variant) for kind in range(4) for variant in range(60, 64)}
FILES |= {"cut.png": png(0, 0)[:60], "text.jpg": b"no image", "half.png": png(1, 0)[:-90], "zeros.tif": MEGABYTE * 2}
TIMING_THE_ACCOUNTS = """
import time
from handful.cli import main
from handful.web.service import Service

def timed(method):
    def call(*arguments):
        start = time.thread_time()
        method(*arguments)
        spent.append(time.thread_time() - start)
    return call

spent = []
Service._account_for, Service.observe = timed(Service._account_for), timed(Service.observe)
try:
    main()
finally:
    print(sum(spent))
"""


def ask(url: str, path: str, pieces: list[bytes] | None = None, kind: str = "", chunked: bool = False) -> Any:
    """The status and the body of a GET, or with `pieces` of a POST."""
    headers = {"Content-Type": kind} if pieces else {}
    headers |= {"Content-Length": str(sum(map(len, pieces)))} if pieces and not chunked else {}
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    try:
        connection.request("POST" if pieces else "GET", path, pieces, headers)
        response = connection.getresponse()
        return response.status, response.read().decode() if path == "/metrics" else json.load(response)
    finally:
        connection.close()


def part(name: str, field: str = "files") -> bytes:
    return f'--edge\r\nContent-Disposition: form-data; name="{field}"; filename="{name}"\r\n\r\n'.encode()


def request(number: int) -> tuple[list[str], str, list[bytes], str, int]:
    """The names of its files, its path, body and type, and the status that it should get.

    Of 1,000 requests one is over 100 MB, and 40 are malformed. The rest carry 1 to 4 files, a fifth of them broken.
    """
    chance = random.Random(number)
    names, way = chance.choices(list(FILES), k=chance.randint(1, 4)), chance.choice(["files", "photo", "raw", "JSON"])
    if number % 1000 == 0:
        return [], "/predict", [part("huge.png"), *[MEGABYTE] * 101, b"\r\n", END], FORM, 413
    if number % 50 in (1, 2):
        return [], "/predict", *(([b"no multipart"], FORM, 400) if number % 2 else ([b"{}"], "application/json", 422))
    if way == "raw":
        return names[:1], f"/predict?name={names[0]}", [FILES[names[0]]], "application/octet-stream", 200
    if way == "JSON":
        images = [{"name": name, "image": base64.b64encode(FILES[name]).decode()} for name in names]
        return names, "/predict", [json.dumps({"images": images}).encode()], "application/json", 200
    return names, "/predict", [b"".join(part(name, way) + FILES[name] + b"\r\n" for name in names) + END], FORM, 200


def write_models(scratch: Path) -> list[Path]:
    """Three models that name the same images differently."""
    encoder, files = making.write_tiny_encoder(scratch / "tiny.onnx"), []
    for number, kinds in enumerate([(0, 1, 2), (1, 2, 3), (3, 0, 1)]):
        examples = making.write_patterns(scratch / f"{number}", dict(zip("abc", kinds, strict=True)), range(8))
        files.append(scratch / f"{number}.handful")
        ImageClassifier(encoder=encoder, groups="none").fit(examples).save(files[-1])
    return files


def right_records(model_file: Path) -> tuple[str, dict[str, Any]]:
    model = load_model(model_file)
    rows = zip(FILES, map(model.row, model.classify(FILES.values())), strict=True)
    return fingerprint(model), {name: rounded(row | {"path": name}, model.columns) for name, row in rows}


def series(url: str, name: str, *labels: str) -> Counter[Any]:
    families = text_string_to_metric_families(ask(url, "/metrics")[1])
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return Counter({tuple(one.labels[label] for label in labels): int(one.value) for one in samples})


def run_load(scratch: Path, requests: int, clients: int, replacements: int, queue: int = 64) -> dict[str, Any]:
    """Send the requests while the model file is replaced, every tenth time by a broken one, starting with the second.

    Every other replacement is written in place, as by `cp`.
    """
    files, served, log = write_models(scratch), scratch / "served.handful", scratch / "answers.jsonl"
    right = dict(map(right_records, files))
    served.write_bytes(files[0].read_bytes())
    outcomes: Counter[str] = Counter()
    received: dict[str, dict[str, Any]] = {}
    memory, replacing, counting = [], threading.Lock(), threading.Lock()

    def replace(turn: int) -> None:
        content, before = files[turn % 3].read_bytes(), series(url, "handful_model_reloads_total", "result").total()
        (Path.write_bytes if turn % 2 else write_whole)(served, content[:-100] if turn % 10 == 2 else content)
        deadline = time.monotonic() + PATIENCE
        while series(url, "handful_model_reloads_total", "result").total() == before:
            assert time.monotonic() < deadline, "the server did not notice the new file"
            time.sleep(0.1)
        memory.append(round(psutil.Process(server.pid).memory_info().rss / 1e6))

    def attempt(number: int) -> None:
        turn, rest = divmod(number, requests // (replacements + 1))
        if not rest and 0 < turn <= replacements:
            with replacing:
                replace(turn)
        names, path, pieces, kind, expected = request(number)
        status, answer = ask(url, path, pieces, kind, chunked=number % 2000 >= 1000)
        is_right = status in (expected, 503)
        if status == 200:  # All of a request's records must be those of the one model that the first names.
            mark = {"fingerprint": answer[0]["fingerprint"]}
            wanted = [right[mark["fingerprint"]][name] | mark | {"id": None} for name in names]
            is_right &= [record | {"id": None} for record in answer] == wanted
        with counting:
            outcomes[str(status) if is_right else "wrong"] += 1
            received.update({record["id"]: record for record in answer} if status == 200 else {})

    with running("serve", served, "--queue", queue, "--log", log, "--keep", scratch / "kept") as server:
        url = server.url
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(attempt, range(requests)))
        answers = series(url, "handful_answers_total", "status", "class")
        codes, reloads = (
            series(url, "handful_requests_total", "code"),
            series(url, "handful_model_reloads_total", "result"),
        )
    return {
        "outcomes": dict(sorted(outcomes.items())),
        "answers": len(received),
        "answers by model": sorted(Counter(record["fingerprint"] for record in received.values()).values()),
        "switched, refused": (reloads["switched",], reloads["refused",]),
        "the counters agree": answers == Counter((one["status"], one["label"] or "") for one in received.values())
        and {code: count for (code,), count in codes.items()} == outcomes,
        "the log agrees": _log_agrees(log, received, outcomes),
        "resident MB after each replacement": memory,
    }


def _log_agrees(log: Path, received: dict[str, dict[str, Any]], outcomes: Counter[str]) -> bool:
    lines = [json.loads(line) for line in log.read_text("utf-8").splitlines()]
    answers, refusals = [line for line in lines if line["event"] == "answer"], Counter(outcomes)
    del refusals["200"]
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    return (
        sorted(line["id"] for line in answers) == sorted(received)
        and all(received[line["id"]].items() <= line.items() for line in answers)
        and all(line["image_sha256"] == hashes[line["path"]] for line in answers)
        and Counter(str(line["code"]) for line in lines if line.get("code")) == refusals
    )


def mixed(scratch: Path, options: argparse.Namespace) -> None:
    figures = run_load(scratch, options.requests, options.clients, options.replacements)
    for name, value in figures.items():
        print(f"{name}: {value}")
    if "wrong" in figures["outcomes"] or not (figures["the counters agree"] and figures["the log agrees"]):
        sys.exit("Something was wrong.")


def overhead(scratch: Path, options: argparse.Namespace) -> None:
    """The CPU time that a server with --log spends on its accounts, against the rest of its time for those requests."""
    model = options.model or write_models(scratch)[0]
    images = [path.read_bytes() for path in islice(find_images([options.folder]), 100)] if options.folder else []
    images = images or [png(number % 3, 60 + number) for number in range(100)]
    with running("serve", model, "--log", scratch / "log", program=("-c", TIMING_THE_ACCOUNTS)) as server:
        before = sum(psutil.Process(server.pid).cpu_times()[:2])
        for image in islice(cycle(images), options.requests):
            assert ask(server.url, "/predict", [image], "application/octet-stream")[0] == 200
        total = sum(psutil.Process(server.pid).cpu_times()[:2]) - before
        server.terminate()
        added = float(server.stdout.read())
    rest, each = total - added, 1000 / options.requests
    print(
        f"A request takes {rest * each:.2f} ms of CPU, and the accounts add {added * each:.3f} ms: {added / rest:.1%}."
    )


def throughput(scratch: Path, options: argparse.Namespace) -> None:
    """Neither side's start-up counts, and no embedding is cached. The server gets one image a request."""
    os.environ["HANDFUL_CACHE"] = str(scratch)
    model, paths = load_model(options.model), list(islice(find_images([options.folder]), options.images))
    model.featurizer.network.start()
    start = time.perf_counter()
    expected = [answer.closest for answer in model.classify(paths)]  # the loop of handful predict
    direct = len(paths) / (time.perf_counter() - start)
    with running("serve", options.model) as server, ThreadPoolExecutor(options.clients) as pool:
        start = time.perf_counter()
        answers = list(pool.map(lambda path: ask(server.url, "/predict", [path.read_bytes()], "image/jpeg"), paths))
        served = len(paths) / (time.perf_counter() - start)
    print(f"{len(paths)} images: predict {direct:.2f}/s, serve {served:.2f}/s, ratio {served / direct:.0%}")
    if [records[0]["closest"] for _, records in answers] != expected:
        sys.exit("The answers differ.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clients", type=int, default=16)
    commands = parser.add_subparsers(required=True)
    load, cost, speed = map(commands.add_parser, ("mixed", "overhead", "throughput"))
    load.add_argument("--requests", type=int, default=20_000)
    load.add_argument("--replacements", type=int, default=20)
    load.set_defaults(run=mixed)
    cost.add_argument("model", type=Path, nargs="?")
    cost.add_argument("folder", type=Path, nargs="?")
    cost.add_argument("--requests", type=int, default=2000)
    cost.set_defaults(run=overhead)
    speed.add_argument("model", type=Path)
    speed.add_argument("folder", type=Path)
    speed.add_argument("--images", type=int, default=100)
    speed.set_defaults(run=throughput)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.run(Path(scratch), options)


if __name__ == "__main__":
    main()
